/* The parts of env.h that file_systems.c leaves: links, permissions, temporary files, threads, clocks and libraries. */

#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "file_check.h"

static const char *with(const char *scheme, const char *name) {
  static char uri[1100];
  snprintf(uri, sizeof uri, "%s%s", scheme, at(name));
  return uri;
}

static void deleting_follows_no_link(const char *scheme) {
  make_folder(at("outside")), put(at("outside/kept"), "x");
  make_folder(at("tree")), make_folder(at("tree/inner"));
  CHECK(!symlink(at("outside"), at("tree/inner/folder")) && !symlink(at("outside/kept"), at("tree/file")));
  CHECK(!symlink("nowhere", at("tree/dangling")) && !symlink("..", at("tree/inner/circle")));
  CHECK(!symlink("outside", at("link")) && !symlink("outside", at("slashed")));
  CHECK_DELETES(with(scheme, "tree"), TF_OK, 0, 0);
  CHECK_DELETES(with(scheme, "link"), TF_OK, 0, 0);
  CHECK_DELETES(with(scheme, "slashed/"), TF_OK, 0, 0);
  CHECK_STR(children(root), "outside");
  CHECK_STR(children(at("outside")), "kept");
  CHECK_DELETES(at("outside"), TF_OK, 0, 0);
}

/* A plugin cannot say that something is a link, so one to a folder counts as a folder there. */
static void deleting_goes_on_and_counts(const char *scheme, bool knows_links) {
  const char *folders[] = {"outside", "tree", "tree/a", "tree/locked", "tree/sealed", "tree/z"};
  const char *files[] = {"outside/kept", "tree/a/1", "tree/locked/1", "tree/locked/2", "tree/sealed/1", "tree/z/1"};
  for (int i = 0; i < COUNT(folders); i++) make_folder(at(folders[i]));
  for (int i = 0; i < COUNT(files); i++) put(at(files[i]), "x");
  CHECK(!symlink(at("outside"), at("tree/locked/link")));
  CHECK(!chmod(at("tree/locked"), 0500) && !chmod(at("tree/sealed"), 0));

  CHECK_DELETES(with(scheme, "tree/sealed"), TF_PERMISSION_DENIED, 0, 1);
  CHECK_DELETES(with(scheme, "tree"), TF_PERMISSION_DENIED, 2 + knows_links, 4 - knows_links);
  CHECK_STR(children(at("tree")), "locked sealed");
  CHECK_STR(children(at("outside")), "kept");
  CHECK(!chmod(at("tree/locked"), 0700) && !chmod(at("tree/sealed"), 0700));
  CHECK_DELETES(at("tree"), TF_OK, 0, 0);
  CHECK_DELETES(at("outside"), TF_OK, 0, 0);
}

/* Deeper than a path can be long, and than the usual limit on open files. */
static void deleting_a_deep_tree(void) {
  int folder = open(root, O_RDONLY);
  for (int depth = 0; depth < 1500; depth++) {
    CHECK(!mkdirat(folder, "deep", 0700));
    int inner = openat(folder, "deep", O_RDONLY);
    close(folder);
    folder = inner;
  }
  close(folder);
  CHECK_DELETES(at("deep"), TF_OK, 0, 0);
  CHECK_STR(children(root), "");
}

static void bad_arguments(void) {
  CHECK_DELETES("", TF_NOT_FOUND, 0, 1);
  CHECK_DELETES(NULL, TF_INVALID_ARGUMENT, 0, 1);
  TF_DeleteRecursively(at("no"), NULL, NULL, NULL);
  TF_CreateDir("", status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "");
  TF_CreateDir("unheard://a", status);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "File system scheme 'unheard' not implemented");
  TF_FileStatistics stats = {.length = 7};
  TF_FileStat(at("no"), &stats, status);
  CHECK(TF_GetCode(status) == TF_NOT_FOUND && stats.length == 7);
  TF_FileStat(root, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "stats");
  TF_NewWritableFile(at("file"), NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "handle");
  CHECK(!exists(at("file")));
  TF_CloseWritableFile(NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "handle");

  TF_StringStream *list = TF_GetChildren(NULL, status);
  const char *name = "";
  CHECK(list && !TF_StringStreamNext(list, &name) && !name && !TF_StringStreamNext(NULL, NULL));
  TF_StringStreamDone(list);
  TF_StringStreamDone(NULL);

  TF_WritableFileHandle *file;
  TF_NewWritableFile("/dev/full", &file, status);
  CHECK_OK(status);
  TF_AppendWritableFile(file, "x", 1, status);
  TF_CloseWritableFile(file, status);
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "/dev/full");
}

static void temporary_files(void) {
  CHECK(!setenv("TEST_TMPDIR", at("no"), 1) && !setenv("TMPDIR", root, 1));
  TF_StringStream *list = TF_GetLocalTempDirectories();
  const char *folder;
  CHECK(TF_StringStreamNext(list, &folder));
  CHECK_STR(folder, at(""));
  CHECK(!TF_StringStreamNext(list, &folder));
  TF_StringStreamDone(list);

  char *first = TF_GetTempFileName("txt"), *second = TF_GetTempFileName("txt");
  CHECK(strcmp(first, second) && !strncmp(first, root, strlen(root)));
  CHECK_STR(strrchr(first, '.'), ".txt");
  struct stat facts;
  CHECK(!stat(first, &facts) && facts.st_size == 0 && (facts.st_mode & 077) == 0);
  TF_FileStatistics stats;
  TF_FileStat(first, &stats, status);
  CHECK_EQ(stats.mtime_nsec, facts.st_mtim.tv_sec * 1000000000LL + facts.st_mtim.tv_nsec);
  free(first), free(second);
  CHECK(!TF_GetTempFileName("no/such"));
}

typedef struct {
  char name[16];
  size_t stack_size, guard_size;
} Seen;

static void look_around(void *argument) {
  Seen *seen = argument;
  pthread_attr_t attributes;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstacksize(&attributes, &seen->stack_size);
  pthread_attr_getguardsize(&attributes, &seen->guard_size);
  pthread_attr_destroy(&attributes);
  pthread_getname_np(pthread_self(), seen->name, sizeof seen->name);
}

static void threads(void) {
  TF_ThreadOptions options = {1, 1, 1};
  TF_DefaultThreadOptions(&options);
  CHECK(options.stack_size == 0 && options.guard_size == 0 && options.numa_node == -1);
  options.stack_size = 32 << 20, options.guard_size = 1 << 17;
  Seen seen = {0};
  TF_JoinThread(TF_StartThread(&options, "a name that is too long", look_around, &seen));
  CHECK_STR(seen.name, "a name that is ");
  CHECK(seen.stack_size >= options.stack_size && seen.guard_size == options.guard_size);
  options.stack_size = 1, seen.stack_size = 0;
  TF_JoinThread(TF_StartThread(&options, NULL, look_around, &seen));
  CHECK(seen.stack_size > 1);
  options.stack_size = SIZE_MAX / 4;
  CHECK(!TF_StartThread(&options, "", look_around, &seen) && !TF_StartThread(NULL, "", NULL, NULL));
  TF_JoinThread(NULL);
}

static void clocks(void) {
  uint64_t before = time(NULL), seconds = TF_NowSeconds(), micros = TF_NowMicros(), nanos = TF_NowNanos();
  CHECK(before <= seconds && seconds <= micros / 1000000 && micros <= nanos / 1000);
  CHECK(nanos / 1000000000 <= (uint64_t)time(NULL) + 1);
}

static void libraries(void) {
  void *library = TF_LoadSharedLibrary("libm.so.6", status);
  double (*root_of)(double);
  *(void **)&root_of = TF_GetSymbolFromLibrary(library, "sqrt", status);
  CHECK_OK(status);
  CHECK(root_of(49) == 7);
  CHECK(!TF_GetSymbolFromLibrary(library, "no_such", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "no_such");
  CHECK(!TF_GetSymbolFromLibrary(NULL, "sqrt", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "handle");
  CHECK(!TF_LoadSharedLibrary("no/such.so", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "no/such.so");
  CHECK(TF_GetSymbolFromLibrary(TF_LoadSharedLibrary("", status), "TF_Version", status));
}

int main(void) {
  /* Without its capabilities, root obeys permissions as others do. */
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  CHECK(!syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{0}}));
  status = TF_NewStatus();
  char *made = scratch_folder();
  root = realpath(made, NULL);
  free(made);
  TF_FilesystemPluginInfo basic = local_tables("basic");
  basic.ops->filesystem_ops->delete_recursively = NULL;
  register_tables(basic);
  register_tables(local_tables("local"));

  const char *schemes[] = {"", "file://", "local://", "basic://"};
  for (int i = 0; i < COUNT(schemes); i++) {
    deleting_follows_no_link(schemes[i]);
    deleting_goes_on_and_counts(schemes[i], i < 3);
  }
  deleting_a_deep_tree();
  bad_arguments();
  temporary_files();
  threads();
  clocks();
  libraries();
  CHECK_DELETES(root, TF_OK, 0, 0);
  TF_DeleteStatus(status);
  return 0;
}

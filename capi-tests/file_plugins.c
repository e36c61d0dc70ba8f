/* The host's side of file-system plugins: what it refuses, what it frees and which calls it makes. */

#include <stdatomic.h>

#include "file_check.h"

#define ANY PLUGIN_DIR "any_file_system.so"

static TFE_Context *context;
static TF_FilesystemOps local;
static TF_RandomAccessFileOps local_reading;
static TF_WritableFileOps local_writing;
static TF_FilesystemPluginInfo *offer;
static atomic_int frees, inits, cleanups, reads, renames;

static void counting_free(void *memory) {
  frees++;
  free(memory);
}

static void counting_init(TF_Filesystem *fs, TF_Status *s) {
  inits++;
  local.init(fs, s);
}

static void counting_cleanup(TF_Filesystem *fs) {
  cleanups++;
  local.cleanup(fs);
}

static void failing_init(TF_Filesystem *fs, TF_Status *s) {
  (void)fs;
  TF_SetStatus(s, TF_UNAUTHENTICATED, "no key");
}

/* Offers the schemes "good" and "other", and returns the second for the test to spoil. */
static TF_FilesystemPluginOps *offer_two(void) {
  TF_FilesystemPluginOps *ops = malloc(2 * sizeof *ops);
  for (int i = 0; i < 2; i++) {
    TF_FilesystemPluginInfo info = local_tables(i ? "other" : "good");
    ops[i] = *info.ops;
    ops[i].filesystem_ops->init = counting_init;
    ops[i].filesystem_ops->cleanup = counting_cleanup;
    free(info.ops);
  }
  *offer = (TF_FilesystemPluginInfo){2, ops, malloc, counting_free};
  frees = inits = cleanups = 0;
  return &ops[1];
}

#define DROP(pointer) (free(pointer), (pointer) = NULL)
#define RENAME(ops, name) (free((ops)->scheme), (ops)->scheme = strdup(name))

/* After `damage` to `other`, neither scheme is registered, and whatever was set up is undone. */
#define CHECK_FAULT(damage, code, fragment)                                      \
  do {                                                                           \
    TF_FilesystemPluginOps *other = offer_two();                                 \
    damage, (void)other;                                                         \
    TF_RegisterFilesystemPlugin(ANY, status);                                    \
    CHECK_STATUS(status, code, fragment);                                        \
    CHECK_STATUS(status, code, "any_file_system.so");                            \
    CHECK_EQ(cleanups, inits);                                                   \
    TF_FileStat("good:///", &(TF_FileStatistics){0}, status);                    \
    CHECK_STATUS(status, TF_UNIMPLEMENTED, "File system scheme 'good' not impl"); \
  } while (0)

#define CHECK_LACKS(damage, name) CHECK_FAULT(damage, TF_FAILED_PRECONDITION, "lacks the required `" name "`")
#define CHECK_NEEDS(member) CHECK_LACKS(other->member = NULL, #member)

static void libraries_that_are_no_plugins(void) {
  TF_RegisterFilesystemPlugin("no/such.so", status);
  CHECK_STATUS(status, TF_NOT_FOUND, "no/such.so");
  TF_RegisterFilesystemPlugin("libm.so.6", status);
  CHECK_STATUS(status, TF_NOT_FOUND, "TF_InitPlugin");
  TF_RegisterFilesystemPlugin(PLUGIN_DIR "cpp_file_system.so", status);
  CHECK_STATUS(status, TF_NOT_FOUND, "needs TensorFlow's C++ symbols");
  TF_RegisterFilesystemPlugin(NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "plugin_filename");
  Millrace_RegisterFilesystem(NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "info");
}

static void faulty_plugins(void) {
  CHECK_LACKS(offer->plugin_memory_allocate = NULL, "plugin_memory_allocate");
  CHECK_LACKS(offer->plugin_memory_free = NULL, "plugin_memory_free");
  CHECK_FAULT(offer->ops = NULL, TF_INVALID_ARGUMENT, "`ops` has length 2");

  CHECK_FAULT(other->filesystem_ops_abi = 1, TF_FAILED_PRECONDITION, "`filesystem_ops` has ABI version 1");
  CHECK_FAULT(other->random_access_file_ops_abi = 2, TF_FAILED_PRECONDITION, "ABI version 2");
  CHECK_FAULT(other->writable_file_ops_abi = 3, TF_FAILED_PRECONDITION, "ABI version 3");
  CHECK_FAULT(other->read_only_memory_region_ops_abi = -1, TF_FAILED_PRECONDITION, "ABI version -1");
  CHECK_FAULT(other->filesystem_ops_size = 0, TF_FAILED_PRECONDITION, "`filesystem_ops_size` is 0");
  CHECK_FAULT(other->writable_file_ops_size = 13, TF_FAILED_PRECONDITION, "`writable_file_ops_size` is 13");
  CHECK_LACKS(other->filesystem_ops_size = sizeof local.init, "filesystem_ops->cleanup");

  CHECK_LACKS(DROP(other->filesystem_ops), "filesystem_ops");
  CHECK_LACKS(DROP(other->random_access_file_ops), "random_access_file_ops");
  CHECK_LACKS(DROP(other->writable_file_ops), "writable_file_ops");
  CHECK_LACKS(DROP(other->read_only_memory_region_ops), "read_only_memory_region_ops");
  CHECK_NEEDS(filesystem_ops->init);
  CHECK_NEEDS(filesystem_ops->cleanup);
  CHECK_NEEDS(random_access_file_ops->cleanup);
  CHECK_NEEDS(writable_file_ops->cleanup);
  CHECK_NEEDS(read_only_memory_region_ops->cleanup);
  CHECK_NEEDS(read_only_memory_region_ops->data);
  CHECK_NEEDS(read_only_memory_region_ops->length);
  /* Each scheme's name and four tables, and the array. */
  CHECK_EQ(frees, 11);

  CHECK_FAULT(DROP(other->scheme), TF_INVALID_ARGUMENT, "`scheme` must not be NULL");
  CHECK_FAULT(RENAME(other, "a/b"), TF_INVALID_ARGUMENT, "'a/b' cannot be a URI scheme");
  const char *taken[] = {"", "file", "ram", "good"};
  for (int i = 0; i < COUNT(taken); i++) CHECK_FAULT(RENAME(other, taken[i]), TF_ALREADY_EXISTS, "already registered");
  CHECK_FAULT(other->filesystem_ops->init = failing_init, TF_UNAUTHENTICATED, "'other': no key");
  CHECK_EQ(cleanups, 1);
}

static void older_and_newer_plugins(void) {
  TF_FilesystemPluginOps *older = offer_two(), *newer = offer->ops;
  older->filesystem_ops_size = offsetof(TF_FilesystemOps, stat);
  newer->filesystem_ops_size += 64;
  newer->filesystem_ops = realloc(newer->filesystem_ops, newer->filesystem_ops_size);
  memset(newer->filesystem_ops + 1, 0xff, 64);
  TF_RegisterFilesystemPlugin(ANY, status);
  CHECK_OK(status);
  CHECK(inits == 2 && cleanups == 0 && frees == 11);
  CHECK(exists("good:///"));
  TF_FileStat("other:///", &(TF_FileStatistics){0}, status);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "has no `stat`");

  frees = 0;
  char *folder;
  CHECK(asprintf(&folder, "good://%s", root) > 0);
  put(at("a"), ""), put(at("b"), "");
  CHECK_STR(children(folder), "a b");
  /* The translated name, two entries and their array. */
  CHECK_EQ(frees, 4);
  free(folder);

  offer_two();
  TF_RegisterFilesystemPlugin(ANY, status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "'good'");
  CHECK_EQ(inits, 0);
}

/* Registers a scheme, and moves the root to a new folder in it. */
static void work_in(TF_FilesystemPluginInfo info, const char *scratch) {
  static char name[900];
  snprintf(name, sizeof name, "%s://%s/%s", info.ops->scheme, scratch, info.ops->scheme);
  register_tables(info);
  make_folder(root = name);
}

static int64_t counting_read(const TF_RandomAccessFile *file, uint64_t offset, size_t n, char *buffer, TF_Status *s) {
  reads++;
  return local_reading.read(file, offset, n, buffer, s);
}

static void a_checkpoint_takes_few_reads(const char *scratch) {
  TF_FilesystemPluginInfo info = local_tables("counted");
  info.ops->random_access_file_ops->read = counting_read;
  work_in(info, scratch);

  enum { TENSORS = 200, LARGE = 9 << 18 };
  static float values[LARGE + TENSORS];
  for (int i = 0; i < COUNT(values); i++) values[i] = i;
  char names[TENSORS][8];
  const char *keys[TENSORS];
  TFE_TensorHandle *tensors[TENSORS];
  for (int i = 0; i < TENSORS; i++) {
    sprintf(names[i], "t%d", i);
    keys[i] = names[i];
    tensors[i] = matrix(1, i == 100 ? LARGE : i * 7 % 50, values + i);
  }
  TFE_Op *save = checkpoint_op(context, "SaveV2", at("model"), keys, TENSORS);
  TFE_OpAddInputList(save, tensors, TENSORS, status);
  run(save);
  for (int i = 0; i < TENSORS; i++) TFE_DeleteTensorHandle(tensors[i]), keys[i] = names[TENSORS - 1 - i];

  TFE_Op *restore = checkpoint_op(context, "RestoreV2", at("model"), keys, TENSORS);
  TFE_Execute(restore, tensors, &(int){TENSORS}, status);
  CHECK_OK(status);
  TFE_DeleteOp(restore);
  /* The index, the large tensor, and the small ones on either side of it. */
  CHECK_EQ(reads, 4);
  for (int i = 0; i < TENSORS; i++) {
    TFE_TensorHandle *handle = tensors[TENSORS - 1 - i];
    TF_Tensor *tensor = resolve(handle);
    CHECK_EQ(TF_TensorElementCount(tensor), i == 100 ? LARGE : i * 7 % 50);
    CHECK(!TF_TensorByteSize(tensor) || !memcmp(TF_TensorData(tensor), values + i, TF_TensorByteSize(tensor)));
    TF_DeleteTensor(tensor);
    TFE_DeleteTensorHandle(handle);
  }
}

/* Writes half, and fails, if the bytes start with '!'. */
static void fragile_append(const TF_WritableFile *file, const char *buffer, size_t n, TF_Status *s) {
  bool fails = n && *buffer == '!';
  local_writing.append(file, buffer, fails ? n / 2 : n, s);
  if (fails) TF_SetStatus(s, TF_RESOURCE_EXHAUSTED, "the disk is full");
}

static void a_failed_write_leaves_the_old_file(const char *scratch) {
  TF_FilesystemPluginInfo info = local_tables("fragile");
  info.ops->writable_file_ops->append = fragile_append;
  work_in(info, scratch);
  run(string_op(context, "WriteFile", at("kept"), "old"));
  CHECK_FAILS(string_op(context, "WriteFile", at("kept"), "! new"), TF_RESOURCE_EXHAUSTED, "the disk is full");
  CHECK_STR(children(root), "kept");
  CHECK_STR(contents(context, at("kept")), "old");
}

static void counting_rename(const TF_Filesystem *fs, const char *from, const char *to, TF_Status *s) {
  (void)fs, (void)from, (void)to, (void)s;
  renames++;
}

static void an_object_store_is_written_directly(void) {
  void *example = TF_LoadSharedLibrary(PLUGIN_DIR "../../c-examples/plugins/file_system/plugin.so", status);
  void (*init)(TF_FilesystemPluginInfo *);
  *(void **)&init = TF_GetSymbolFromLibrary(example, "TF_InitPlugin", status);
  CHECK_OK(status);
  TF_FilesystemPluginInfo info = {0};
  init(&info);
  info.ops->filesystem_ops->rename_file = counting_rename;
  work_in(info, "");
  run(string_op(context, "WriteFile", at("object"), "whole"));
  CHECK_EQ(renames, 0);
  CHECK_STR(children(root), "object");
}

static char *odd_translate(const TF_Filesystem *fs, const char *uri) {
  (void)fs;
  return strstr(uri, "nameless") ? NULL : strdup(uri + strlen("odd://"));
}

static int64_t odd_read(const TF_RandomAccessFile *file, uint64_t offset, size_t n, char *buffer, TF_Status *s) {
  return local_reading.read(file, offset, n, buffer, s) + 1;
}

static int odd_children(const TF_Filesystem *fs, const char *path, char ***entries, TF_Status *s) {
  (void)fs, (void)path, (void)entries, (void)s;
  return 3;
}

static int odd_matches(const TF_Filesystem *fs, const char *glob, char ***entries, TF_Status *s) {
  (void)fs, (void)s;
  *entries = malloc(sizeof **entries);
  **entries = strdup(glob);
  return 1;
}

static int64_t odd_size(const TF_Filesystem *fs, const char *path, TF_Status *s) {
  (void)fs, (void)s;
  return strstr(path, "negative") ? -1 : 1;
}

static void answers_that_cannot_be_true(const char *scratch) {
  TF_FilesystemPluginInfo info = local_tables("odd");
  info.ops->filesystem_ops->translate_name = odd_translate;
  info.ops->filesystem_ops->get_children = odd_children;
  info.ops->filesystem_ops->get_matching_paths = odd_matches;
  info.ops->filesystem_ops->get_file_size = odd_size;
  info.ops->random_access_file_ops->read = odd_read;
  work_in(info, scratch);
  put(at("file"), "x"), put(at("negative"), "x");
  TF_DeleteFile(at("nameless"), status);
  CHECK_STATUS(status, TF_INTERNAL, "`translate_name` gave NULL");
  TF_StringStreamDone(TF_GetChildren(root, status));
  CHECK_STATUS(status, TF_INTERNAL, "malformed list");
  CHECK_FAILS(string_op(context, "ReadFile", at("file"), NULL), TF_INTERNAL, "read 2 of 1 bytes");
  CHECK_FAILS(string_op(context, "ReadFile", at("negative"), NULL), TF_INTERNAL, "the size -1");
  CHECK_STR(take_text(run(string_op(context, "MatchingFiles", at("as/*/given"), NULL))), "as/*/given");
}

static void a_host_alone_is_not_the_machines_root(void) {
  register_tables(local_tables("slip"));
  TF_FileStatistics statistics;
  TF_FileStat("slip://scratch", &statistics, status);
  CHECK_EQ(TF_GetCode(status), TF_NOT_FOUND);
  TF_FileStat("slip:///", &statistics, status);
  CHECK_OK(status);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  offer = TF_GetSymbolFromLibrary(TF_LoadSharedLibrary(ANY, status), "offer", status);
  CHECK_OK(status);
  TF_FilesystemPluginOps *tables = local_tables("unused").ops;
  local = *tables->filesystem_ops;
  local_reading = *tables->random_access_file_ops;
  local_writing = *tables->writable_file_ops;
  char *scratch = realpath(scratch_folder(), NULL);
  root = scratch;

  libraries_that_are_no_plugins();
  faulty_plugins();
  older_and_newer_plugins();
  a_host_alone_is_not_the_machines_root();
  a_checkpoint_takes_few_reads(scratch);
  a_failed_write_leaves_the_old_file(scratch);
  an_object_store_is_written_directly();
  answers_that_cannot_be_true(scratch);
  CHECK_DELETES(scratch, TF_OK, 0, 0);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

/* Stops a save at each of its steps in turn, by SIGKILL and by a full disk, and always finds a whole model.
 *
 * The program stands in for the C library's functions that change files, and counts their calls. A few
 * direct system calls, such as the exchange of two folders, lie between counted ones. Only child processes use
 * the library, so that forking is safe. With an argument, the program prints what it has seen. */

#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "saving.h"
#include "tensorflow/c/c_api_experimental.h"

typedef enum { NONE, KILL, FULL_DISK } Fault;
enum { NOTHING, OLD, NEW };
enum { LENGTH = 20000, MOST_STEPS = 500 };

/* What a child does and reports. */
static struct {
  Fault fault;
  int at, steps, is_saving;
  TF_Code code;
} *trial;

/* Whether the call must fail. A disk that has filled stays full. */
static int step(int needs_room) {
  if (!trial || !trial->is_saving) return 0;
  int is_due = trial->steps++ >= trial->at;
  if (is_due && trial->fault == KILL) raise(SIGKILL);
  if (!(is_due && trial->fault == FULL_DISK && needs_room)) return 0;
  errno = ENOSPC;
  return 1;
}

#define REAL(name) (__extension__(__typeof__(name) *) dlsym(RTLD_NEXT, #name))
#define COUNTED(name, needs_room, parameters, arguments) \
  int name parameters { return step(needs_room) ? -1 : REAL(name) arguments; }

COUNTED(mkdir, 1, (const char *path, mode_t mode), (path, mode))
COUNTED(linkat, 1, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags))
COUNTED(fsync, 1, (int file), (file))
COUNTED(unlink, 0, (const char *path), (path))
COUNTED(unlinkat, 0, (int folder, const char *path, int flags), (folder, path, flags))
COUNTED(rmdir, 0, (const char *path), (path))

/* The moment after a model's last file has appeared is a step too. */
int rename(const char *from, const char *to) {
  if (step(1) || REAL(rename)(from, to)) return -1;
  return strstr(to, "saved_model.pb") ? step(0) : 0;
}

int open64(const char *path, int flags, ...) {
  return (flags & O_CREAT) && step(1) ? -1 : REAL(open64)(path, flags, 0666);
}

/* Writes in pieces, so that files are also cut in the middle. */
ssize_t write(int file, const void *bytes, size_t length) {
  return step(1) ? -1 : REAL(write)(file, bytes, length < 50000 ? length : 50000);
}

static TF_Tensor *filled(int value) {
  static float values[LENGTH];
  for (int i = 0; i < LENGTH; i++) values[i] = value;
  return vector(values, LENGTH);
}

typedef struct {
  const char *name;
  void (*save)(int version);
  int (*find)(void);
  int before; /* NOTHING or OLD */
  int is_in_place;
} Scenario;
static const Scenario *scenario;

static Model two_variables(int version) {
  Model model = empty_model(status);
  add_variable(model, "VarHandleOp", "a");
  add_variable(model, "VariableV2", "b");
  assign(model, "a", filled(version));
  assign(model, "b", filled(version));
  return model;
}

/* In place, the graph and the assets cannot change. */
static int graph_version(int version) { return scenario->is_in_place ? OLD : version; }

static void save_model(int version) {
  Model model = two_variables(version);
  add_constant(model, "version", vector((float[]){graph_version(version)}, 1));
  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsAddAsset(options, add_constant(model, "path", string_tensor(0, "")),
                               graph_version(version) == OLD ? "../../old/asset" : "../../new/asset");
  trial->is_saving = 1;
  Millrace_SaveModel(model.session, scenario->is_in_place ? "." : "../model", options, status);
}

/* Every part must be of the same version. */
static int find_model(void) {
  CHECK(scenario->is_in_place || !chdir("../model") || errno == ENOENT);
  Model model = load(".", status);
  if (TF_GetCode(status) == TF_NOT_FOUND && access("saved_model.pb", F_OK)) return NOTHING;
  CHECK_OK(status);
  int version = fetch_last(model, "a/read");
  CHECK(fetch_last(model, "b/read") == version && fetch_last(model, "version") == graph_version(version));
  CHECK(file_holds("assets/asset", graph_version(version) == OLD ? "old" : "new"));
  CHECK(scenario->before == NOTHING || file_holds("notes/mine", "mine"));
  return version;
}

static TF_Output add_save(Model model, const char *key, const char *prefix) {
  char name[32];
  snprintf(name, sizeof name, "%s/prefix", key);
  TF_Output place = add_constant(model, name, string_tensor(0, prefix));
  snprintf(name, sizeof name, "%s/save", key);
  TF_OperationDescription *description = start(model, "SaveV2", name, place);
  snprintf(name, sizeof name, "%s/key", key);
  TF_AddInput(description, add_constant(model, name, string_tensor(1, key)));
  snprintf(name, sizeof name, "%s/slice", key);
  TF_AddInput(description, add_constant(model, name, string_tensor(1, "")));
  snprintf(name, sizeof name, "%s/read", key);
  TF_AddInputList(description, (TF_Output[]){named(model, name)}, 1);
  return finish(description, status);
}

static void save_checkpoint(int version) {
  Model model = two_variables(version);
  TF_Output saver = add_save(model, "a", "checkpoint");
  trial->is_saving = 1;
  run_target(model, saver.oper);
}

static void merge_checkpoint(int version) {
  Model model = two_variables(version);
  TF_Output savers[] = {add_save(model, "a", "parts/a"), add_save(model, "b", "parts/b")};
  TF_OperationDescription *description = TF_NewOperation(model.graph, "Pack", "parts");
  TF_AddInputList(description, (TF_Output[]){named(model, "a/prefix"), named(model, "b/prefix")}, 2);
  description = start(model, "MergeV2Checkpoints", "merge", finish(description, status));
  TF_AddInput(description, add_constant(model, "whole", string_tensor(0, "checkpoint")));
  for (int i = 0; i < 2; i++) TF_AddControlInput(description, savers[i].oper);
  TF_Output merge = finish(description, status);
  trial->is_saving = 1;
  run_target(model, merge.oper);
}

static int find_checkpoint(void) {
  TF_CheckpointReader *reader = TF_NewCheckpointReader("checkpoint", status);
  CHECK_OK(status);
  int versions[2], count = scenario->save == merge_checkpoint ? 2 : 1;
  for (int i = 0; i < count; i++) {
    TF_Tensor *tensor = TF_CheckpointReaderGetTensor(reader, i ? "b" : "a", status);
    CHECK_OK(status);
    versions[i] = *(float *)TF_TensorData(tensor);
  }
  CHECK_EQ(versions[0], versions[count - 1]);
  return versions[0];
}

/* Saves `version`, or with NOTHING returns the one that is there. */
static int in_child(int version, Fault fault, int at) {
  *trial = (__typeof__(*trial)){.fault = fault, .at = at};
  pid_t child = fork();
  if (!child) {
    status = TF_NewStatus();
    CHECK(!chdir(scenario->is_in_place ? "trial/model" : "trial/elsewhere"));
    if (version == NOTHING) _exit(100 + scenario->find());
    if (fault == NONE && at) {
      signal(SIGXFSZ, SIG_IGN);
      CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){at, at}));
    }
    scenario->save(version);
    trial->code = TF_GetCode(status);
    _exit(100);
  }
  int outcome;
  CHECK(waitpid(child, &outcome, 0) == child);
  trial->is_saving = 0;
  if (fault == KILL && WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGKILL) return NOTHING;
  if (!WIFEXITED(outcome) || WEXITSTATUS(outcome) < 100) FAIL("%s: a child failed", scenario->name);
  return WEXITSTATUS(outcome) - 100;
}

static uint64_t tree_hash;

/* A temporary file counts without its name, which is random. */
static int add_to_hash(const char *path, const struct stat *about, int kind, struct FTW *place) {
  uint64_t hash = kind == FTW_F ? about->st_size : 0;
  size_t length = strstr(path + place->base, ".tmp") ? (size_t)place->base : strlen(path);
  for (size_t i = 0; i < length; i++) hash = (hash ^ path[i]) * 0x100000001b3;
  tree_hash += hash ^ hash >> 29;
  return 0;
}

/* Stands for the names and sizes of everything in and beside the model's folder. */
static uint64_t state_of_files(void) {
  tree_hash = 0;
  CHECK(!nftw("trial", add_to_hash, 16, FTW_PHYS));
  return tree_hash;
}

static void start_afresh(void) { shell("rm -rf trial && cp -R start trial"); }

static void interrupt_everywhere(int is_verbose) {
  shell("rm -rf start trial && mkdir -p trial/elsewhere %s", scenario->is_in_place ? "trial/model" : "");
  if (scenario->before == OLD) {
    in_child(OLD, NONE, 0);
    shell("mkdir trial/model/notes && printf mine > trial/model/notes/mine");
  }
  shell("cp -R trial start");
  uint64_t untouched = state_of_files();
  in_child(NEW, NONE, 0);
  int steps = trial->steps, is_model = scenario->save == save_model;
  uint64_t finished = state_of_files();
  CHECK(trial->code == TF_OK && steps < MOST_STEPS && in_child(NOTHING, NONE, 0) == NEW);

  uint64_t states[MOST_STEPS];
  int different = 0, found_new = 0, failures = 0;
  for (int at = 0; at < steps; at++) {
    start_afresh();
    in_child(NEW, KILL, at);
    CHECK_EQ(trial->steps, at + 1);
    uint64_t state = state_of_files();
    int found = in_child(NOTHING, NONE, 0), seen = 0;
    CHECK(found == NEW || (found == scenario->before && !found_new));
    found_new += found == NEW;
    while (seen < different && states[seen] != state + found) seen++;
    if (seen == different) states[different++] = state + found;
    /* The next save succeeds, and a model's also clears up. */
    in_child(NEW, NONE, 0);
    CHECK_EQ(trial->code, TF_OK);
    if (is_model && state_of_files() != finished) FAIL("%s: step %d leaves litter", scenario->name, at);

    start_afresh();
    in_child(NEW, FULL_DISK, at);
    TF_Code code = trial->code;
    found = in_child(NOTHING, NONE, 0);
    CHECK(found == NEW || (found == scenario->before && code != TF_OK));
    CHECK(code == TF_OK || code == TF_RESOURCE_EXHAUSTED);
    if (!scenario->is_in_place && code != TF_OK) CHECK(found != NEW && state_of_files() == untouched);
    failures += code != TF_OK;
  }
  CHECK(different >= 10 && found_new > 0 && found_new < steps && failures >= 10);

  /* A failure that the system itself gives. */
  start_afresh();
  in_child(NEW, NONE, LENGTH);
  CHECK(trial->code == TF_OUT_OF_RANGE && in_child(NOTHING, NONE, 0) == scenario->before);
  if (is_verbose) {
    printf("%-32s %3d kills left %2d different states, %2d times the new one; %2d full disks failed it\n",
           scenario->name, steps, different, found_new, failures);
    fflush(stdout);
  }
}

int main(int argc, char **argv) {
  (void)argv;
  static const Scenario scenarios[] = {
      {"a first model", save_model, find_model, NOTHING, 0},
      {"a model over another", save_model, find_model, OLD, 0},
      {"a first model, in place", save_model, find_model, NOTHING, 1},
      {"new variables, in place", save_model, find_model, OLD, 1},
      {"SaveV2 over a checkpoint", save_checkpoint, find_checkpoint, OLD, 1},
      {"MergeV2Checkpoints over another", merge_checkpoint, find_checkpoint, OLD, 1},
  };
  void *page = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  trial = page;
  const char *scratch = enter_scratch();
  shell("mkdir old new && printf old > old/asset && printf new > new/asset");
  for (scenario = scenarios; scenario < scenarios + COUNT(scenarios); scenario++) interrupt_everywhere(argc > 1);
  shell("rm -r '%s'", scratch);
}

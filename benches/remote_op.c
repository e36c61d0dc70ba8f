// Times small eager ops on a server in another process, on any libtensorflow.so.2 or on two side by side. Each library
// is both client and server.
//
// TensorFlow's server listens on every interface, so this runs only in a network that has nothing but loopback.

#include <net/if.h>
#include <signal.h>
#include <sys/prctl.h>

#include "harness.h"
#include "tensorflow/c/eager/c_api_experimental.h"

static const char USAGE[] =
    "usage: unshare --map-root-user --net sh -c 'ip link set lo up && exec \"$@\"' sh \\\n"
    "         remote_op [OPTION]... LIBRARY_A [LIBRARY_B]\n" COMMON_USAGE;

// clang-format off
#define REMOTE_FUNCTIONS(X)                                                                                      \
  X(TF_NewServer) X(TF_ServerJoin) X(TF_ServerStart) X(TFE_ContextAsyncWait) X(TFE_ContextSetExecutorForThread)  \
  X(TFE_ContextSetServerDef) X(TFE_DeleteOp) X(TFE_DeleteTensorHandle) X(TFE_Execute) X(TFE_NewContext)          \
  X(TFE_NewContextOptions) X(TFE_NewExecutor) X(TFE_NewOp) X(TFE_NewTensorHandle) X(TFE_OpAddInput)              \
  X(TFE_OpSetDevice) X(TFE_TensorHandleCopyToDevice) X(TFE_TensorHandleResolve)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(name)* name;
  REMOTE_FUNCTIONS(DECLARE)
#undef DECLARE
} api;

static void load_remote_functions(const char* path) {
  load_library(path);
  void* library = dlopen(path, RTLD_LAZY);
#define RESOLVE(name) \
  if (!(*(void**)&api.name = dlsym(library, #name))) fail("%s", dlerror());
  REMOTE_FUNCTIONS(RESOLVE)
#undef RESOLVE
}

static const char WORKER[] = "/job:w/replica:0/task:1/device:CPU:0";

// A ServerDef: the job "w" with two tasks (field 1), this one's job (2) and index (3), its threads (4) and "grpc" (5).
static size_t server_def(char* def, int port, int index) {
#define TASK(index) "\x12\x13\x08" index "\x12\x0f" "localhost:%05d"
  return (size_t)sprintf(def, "\x0a\x2f\x0a\x2d\x0a\x01w" TASK("%c") TASK("\x01") "\x12\x01w\x18%c\x22\x02\x10%c\x2a\x04grpc",
                         0, port, port + 1, index, settings.threads);
#undef TASK
}

static TFE_Context* context;
static TFE_TensorHandle *here, *there;
static TF_Tensor* result;

static TFE_TensorHandle* add(TFE_TensorHandle* x) {
  TFE_Op* op = api.TFE_NewOp(context, "AddV2", status);
  api.TFE_OpSetDevice(op, WORKER, status);
  api.TFE_OpAddInput(op, x, status);
  api.TFE_OpAddInput(op, there, status);
  TFE_TensorHandle* sum;
  api.TFE_Execute(op, &sum, &(int){1}, status);
  check();
  api.TFE_DeleteOp(op);
  return sum;
}

static void fetch(TFE_TensorHandle* handle) {
  if (result) tf.DeleteTensor(result);
  result = api.TFE_TensorHandleResolve(handle, status);
  check();
  api.TFE_DeleteTensorHandle(handle);
}

// A sample has enough ops to include the freeing of their results, which either library may put off.
enum { OPS_PER_SAMPLE = 100 };

static void run_ops(void) {
  for (int i = 0; i < OPS_PER_SAMPLE; i++) api.TFE_DeleteTensorHandle(add(there));
  api.TFE_ContextAsyncWait(context, status);
  check();
}

static void run_and_fetch(void) {
  for (int i = 0; i < OPS_PER_SAMPLE; i++) fetch(add(there));
}

static const char* const FIGURES[] = {"an op, us", "an op and its value, us", "a queued op, us"};

static void measure(const char* library, Report* report) {
  char def[100];
  int port = 10000 + getpid() % 10000 * 2;
  pid_t server = fork();
  if (server < 0) fail("cannot start the server");
  load_remote_functions(library);
  if (server == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    TF_Server* own = api.TF_NewServer(def, server_def(def, port, 1), status);
    check();
    api.TF_ServerStart(own, status);
    check();
    api.TF_ServerJoin(own, status);
    fail("the server stopped");
  }
  context = api.TFE_NewContext(api.TFE_NewContextOptions(), status);
  check();
  api.TFE_ContextSetServerDef(context, 0, def, server_def(def, port, 0), status);
  check();
  here = api.TFE_NewTensorHandle(generate(TF_FLOAT, (int64_t[]){2, 2}, 2, 0), status);
  there = api.TFE_TensorHandleCopyToDevice(here, context, WORKER, status);
  check();

  report->figures[0] = median_time(run_ops) / OPS_PER_SAMPLE * 1e6;
  report->figures[1] = median_time(run_and_fetch) / OPS_PER_SAMPLE * 1e6;
  api.TFE_ContextSetExecutorForThread(context, api.TFE_NewExecutor(true, true, 0));
  report->figures[2] = median_time(run_ops) / OPS_PER_SAMPLE * 1e6;
  fetch(add(here));
  add_answers(report, result);
  kill(server, SIGKILL);
  waitpid(server, NULL, 0);
}

int main(int argc, char** argv) {
  for (int option; (option = getopt(argc, argv, COMMON_OPTIONS)) != -1;) take_option(option, USAGE);
  take_libraries(argv + optind, argc - optind, USAGE);
  struct if_nameindex* interfaces = if_nameindex();
  if (!interfaces || !interfaces[0].if_name || interfaces[1].if_name) fail("the network is not loopback alone\n%s", USAGE);
  if_freenameindex(interfaces);
  compare(measure, FIGURES, COUNT(FIGURES));
}

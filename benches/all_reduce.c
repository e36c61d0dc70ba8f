// Times an all-reduce between two processes on loopback, on any libtensorflow.so.2 or on two side by side.
//
// TensorFlow's server listens on every interface, so this runs only in a network that has nothing but loopback:
//   unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh all_reduce LIBRARY_A LIBRARY_B

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "harness.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api.h"

static const char USAGE[] = "usage: all_reduce [OPTION]... LIBRARY_A [LIBRARY_B]\n" COMMON_USAGE
                            "  -m N        megabytes of floats in each process (default 64)";

// clang-format off
#define EAGER_FUNCTIONS(X)                                                                                          \
  X(ContextOptionsSetConfig) X(DeleteOp) X(DeleteTensorHandle) X(EnableCollectiveOps) X(Execute) X(NewContext)      \
  X(NewContextOptions) X(NewOp) X(NewTensorHandle) X(OpAddInput) X(OpAddInputList) X(OpSetAttrString)               \
  X(TensorHandleResolve)
// clang-format on

static struct {
#define DECLARE_EAGER(name) __typeof__(TFE_##name)* name;
  EAGER_FUNCTIONS(DECLARE_EAGER)
} tfe;

static int64_t megabytes = 64;
static TFE_Context* context;

static void require_isolation(void) {
  struct ifaddrs* all;
  if (getifaddrs(&all)) fail("cannot list the network's interfaces");
  for (struct ifaddrs* one = all; one; one = one->ifa_next) {
    if (one->ifa_flags & IFF_UP && !(one->ifa_flags & IFF_LOOPBACK)) {
      fail("%s is up. Run this with:\n  unshare --map-root-user --net sh -c 'ip link set lo up && exec \"$@\"' sh ...",
           one->ifa_name);
    }
  }
  freeifaddrs(all);
}

// An encoded protocol buffer, whose fields are all shorter than 128 bytes.
typedef struct {
  unsigned char data[256];
  size_t length;
} Message;

static void put_number(Message* message, int field, int value) {
  message->data[message->length++] = (unsigned char)(field << 3);
  message->data[message->length++] = (unsigned char)value;
}

static void put_bytes(Message* message, int field, const void* bytes, size_t length) {
  message->data[message->length++] = (unsigned char)(field << 3 | 2);
  if (field >= 16) message->data[message->length++] = 1;
  message->data[message->length++] = (unsigned char)length;
  memcpy(message->data + message->length, bytes, length);
  message->length += length;
}

static void put_text(Message* message, int field, const char* text) { put_bytes(message, field, text, strlen(text)); }

static void choose_ports(int ports[2]) {
  int sockets[2];
  for (int i = 0; i < 2; i++) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    sockets[i] = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr* any = (struct sockaddr*)&address;
    if (bind(sockets[i], any, size) || getsockname(sockets[i], any, &size)) fail("cannot find a free port on loopback");
    ports[i] = ntohs(address.sin_port);
  }
  for (int i = 0; i < 2; i++) close(sockets[i]);
}

static void join(const char* library, const int ports[2], int index) {
  load_library(library);
  void* loaded = dlopen(library, RTLD_LAZY);
#define RESOLVE_EAGER(name) \
  if (!(*(void**)&tfe.name = dlsym(loaded, "TFE_" #name))) fail("%s", dlerror());
  EAGER_FUNCTIONS(RESOLVE_EAGER)

  Message job = {0}, cluster = {0}, experimental = {0}, config = {0}, def = {0};
  put_text(&job, 1, "w");
  for (int i = 0; i < 2; i++) {
    char address[32];
    Message task = {0};
    sprintf(address, "127.0.0.1:%d", ports[i]);
    put_number(&task, 1, i);
    put_text(&task, 2, address);
    put_bytes(&job, 2, task.data, task.length);
  }
  put_bytes(&cluster, 1, job.data, job.length);
  put_text(&experimental, 1, "/job:w/replica:0/task:0");  // collective_group_leader
  put_number(&config, 2, settings.threads);
  put_bytes(&config, 16, experimental.data, experimental.length);
  put_bytes(&def, 1, cluster.data, cluster.length);
  put_text(&def, 2, "w");
  put_number(&def, 3, index);
  put_bytes(&def, 4, config.data, config.length);
  put_text(&def, 5, "grpc");

  TFE_ContextOptions* options = tfe.NewContextOptions();
  tfe.ContextOptionsSetConfig(options, config.data, config.length, status);
  context = tfe.NewContext(options, status);
  check();
  tfe.EnableCollectiveOps(context, def.data, def.length, status);
  check();
}

static TFE_TensorHandle* wrap(TF_Tensor* tensor) {
  TFE_TensorHandle* handle = tfe.NewTensorHandle(tensor, status);
  check();
  tf.DeleteTensor(tensor);
  return handle;
}

static TFE_TensorHandle* scalar(TF_DataType type, const void* value) {
  TF_Tensor* tensor = tf.AllocateTensor(type, NULL, 0, 4);
  memcpy(tf.TensorData(tensor), value, 4);
  return wrap(tensor);
}

// The caller frees the result.
static TF_Tensor* sum(TFE_TensorHandle* input, int32_t instance) {
  const int32_t keys[] = {2, 1, instance};  // the group's size and key
  TFE_Op* op = tfe.NewOp(context, "CollectiveReduceV2", status);
  tfe.OpAddInput(op, input, status);
  for (int i = 0; i < COUNT(keys); i++) {
    TFE_TensorHandle* key = scalar(TF_INT32, &keys[i]);
    tfe.OpAddInput(op, key, status);
    tfe.DeleteTensorHandle(key);
  }
  tfe.OpSetAttrString(op, "merge_op", "Add", 3);
  tfe.OpSetAttrString(op, "final_op", "Id", 2);
  TFE_TensorHandle* output;
  tfe.Execute(op, &output, &(int){1}, status);
  check();
  TF_Tensor* result = tfe.TensorHandleResolve(output, status);
  check();
  tfe.DeleteTensorHandle(output);
  tfe.DeleteOp(op);
  return result;
}

static TFE_TensorHandle *large, *small;

static void sum_large(void) { tf.DeleteTensor(sum(large, 1)); }

// Its sum tells the other process what comes next.
static float sum_small(TFE_TensorHandle* input) {
  TF_Tensor* result = sum(input, 2);
  float value = *(float*)tf.TensorData(result);
  tf.DeleteTensor(result);
  return value;
}

enum { ANOTHER_SMALL, A_LARGE_ONE };

static void one_small(void) { sum_small(small); }

static _Noreturn void follow(void) {
  for (;;)
    if (sum_small(small) == A_LARGE_ONE) sum_large();
}

static void measure(const char* library, Report* report) {
  int ports[2];
  choose_ports(ports);
  pid_t other = fork();
  if (other < 0) fail("cannot start the second process");
  if (!other) prctl(PR_SET_PDEATHSIG, SIGKILL);
  join(library, ports, !other);
  large = wrap(generate(TF_FLOAT, &(int64_t){megabytes << 18}, 1, !other));
  small = scalar(TF_FLOAT, &(float){ANOTHER_SMALL});
  if (!other) follow();

  TFE_TensorHandle* announcement = scalar(TF_FLOAT, &(float){A_LARGE_ONE});
  sum_small(announcement);
  add_answers(report, sum(large, 1));
  static double times[1 << 12];
  int count = 0;
  for (double end = now() + settings.seconds; count < 9 || (count < COUNT(times) && now() < end); count++) {
    sum_small(announcement);
    double start = now();
    sum_large();
    // Its end shows that the other process has its result too.
    one_small();
    times[count] = now() - start;
  }
  report->figures[0] = median(times, count) * 1e3;
  report->figures[1] = median_time(one_small) * 1e3;
  kill(other, SIGKILL);
  waitpid(other, NULL, 0);
}

int main(int argc, char** argv) {
  for (int option; (option = getopt(argc, argv, COMMON_OPTIONS "m:")) != -1;) {
    if (option == 'm') {
      megabytes = (int64_t)number_between(optarg, 1, 2048);
    } else {
      take_option(option, USAGE);
    }
  }
  take_libraries(argv + optind, argc - optind, USAGE);
  require_isolation();
  char name[32];
  sprintf(name, "%d MB (ms)", (int)megabytes);
  compare(measure, (const char*[]){name, "one float (ms)"}, 2);
}

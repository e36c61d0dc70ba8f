/* The server is frozen or killed halfway through a transfer. The caller gets an error, and no partial object appears.
 *
 * The plugin talks to the server through a relay, which sends the signal when a given number of bytes has passed. */

#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../model.h"
#include "millrace/saved_model.h"
#include "store.h"

enum { MEBIBYTES = 24, ELEMENTS = MEBIBYTES * MIB / 4, HALF = MEBIBYTES * MIB / 2 };

/* Far more than the timeouts below add up to. The alarm ends a test that hangs. */
enum { SECONDS_TO_FAIL = 60 };

/* The server. */

static struct sockaddr_in server_address;
static atomic_long bytes_to_go;
static atomic_int planned_signal;

static pid_t server_pid(void) {
  FILE *file = fopen(getenv("S3_SERVER_PID_FILE"), "r");
  int pid = 0;
  CHECK(file && fscanf(file, "%d", &pid) == 1 && pid > 1);
  fclose(file);
  return pid;
}

/* For some seconds after it starts, the server stalls on the parts of an upload. */
static void wait_for_uploads(void) {
  for (int attempt = 0; attempt < 30; attempt++) {
    write_zeros(BUCKET "/trial", MEBIBYTES);
    if (TF_GetCode(status) == TF_OK) return;
  }
  CHECK_OK(status);
}

static void restart_server(void) {
  CHECK(!unlink(getenv("S3_SERVER_PID_FILE")));
  while (access(getenv("S3_SERVER_PID_FILE"), F_OK)) usleep(50000);
}

static int pass_on(int from, int to) {
  char bytes[1 << 16];
  ssize_t count = read(from, bytes, sizeof bytes);
  if (count <= 0) return 0;
  long left = atomic_fetch_sub(&bytes_to_go, count);
  if (left > 0 && left <= count) CHECK(!kill(server_pid(), planned_signal));
  /* What the sockets' buffers hold might be enough to finish the transfer. */
  if (left <= count && planned_signal) return planned_signal == SIGSTOP;
  return send(to, bytes, count, MSG_NOSIGNAL) == count;
}

static void *relay(void *connection) {
  int client = (int)(intptr_t)connection, server = socket(AF_INET, SOCK_STREAM, 0);
  struct pollfd ends[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
  int is_open = !connect(server, (struct sockaddr *)&server_address, sizeof server_address);
  while (is_open && poll(ends, 2, -1) > 0) is_open = ends[0].revents ? pass_on(client, server) : pass_on(server, client);
  close(client);
  close(server);
  return NULL;
}

static void in_thread(void *(*work)(void *), int descriptor) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, work, (void *)(intptr_t)descriptor) && !pthread_detach(thread));
}

static void *accept_all(void *listener) {
  for (int client; (client = accept((int)(intptr_t)listener, NULL, NULL)) >= 0;) in_thread(relay, client);
  return NULL;
}

static void start_relay(int server_port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  server_address = address;
  server_address.sin_port = htons(server_port);
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 64));
  CHECK(!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
  char endpoint[32];
  snprintf(endpoint, sizeof endpoint, "http://127.0.0.1:%d", ntohs(address.sin_port));
  setenv("AWS_ENDPOINT_URL", endpoint, 1);
  in_thread(accept_all, listener);
}

static void stop_halfway(int signal) {
  bytes_to_go = HALF;
  planned_signal = signal;
  alarm(SECONDS_TO_FAIL);
}

/* The call has failed because of the outage, which then ends. */
static void check_failure_and_recover(void) {
  alarm(0);
  CHECK(bytes_to_go <= 0);
  if (planned_signal == SIGSTOP) CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, BUCKET);
  else CHECK_STATUS(status, TF_UNAVAILABLE, BUCKET);
  if (planned_signal == SIGSTOP) CHECK(!kill(server_pid(), SIGCONT));
  else restart_server();
  planned_signal = 0;
  wait_for_uploads();
}

/* The model: one large variable. */

static TF_Output typed(Model model, const char *op, const char *name, int count, const TF_Output *inputs) {
  TF_OperationDescription *description = TF_NewOperation(model.graph, op, name);
  for (int i = 0; i < count; i++) TF_AddInput(description, inputs[i]);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  if (count == 0) TF_SetAttrShape(description, "shape", (int64_t[]){ELEMENTS}, 1);
  return finish(description, status);
}

static Model new_model(void) {
  Model model = empty_model(status);
  TF_Output variable = typed(model, "VarHandleOp", "weights", 0, NULL);
  typed(model, "AssignVariableOp", "assign", 2, (TF_Output[]){variable, add_placeholder(model, "value", status)});
  typed(model, "ReadVariableOp", "read", 1, &variable);
  return model;
}

/* Saves the numbers that count up from `first`. */
static void save(Model model, int first, const char *uri) {
  TF_Tensor *value = TF_AllocateTensor(TF_FLOAT, (int64_t[]){ELEMENTS}, 1, ELEMENTS * sizeof(float));
  float *numbers = TF_TensorData(value);
  for (int i = 0; i < ELEMENTS; i++) numbers[i] = (float)(first + i);
  TF_Output input = named(model, "value");
  const TF_Operation *assign = named(model, "assign").oper;
  TF_SessionRun(model.session, NULL, &input, &value, 1, NULL, NULL, 0, &assign, 1, NULL, status);
  CHECK_OK(status);
  TF_DeleteTensor(value);
  Millrace_SaveModel(model.session, uri, NULL, status);
}

static void check_saved(int first, const char *uri) {
  Model model = load(uri, status);
  CHECK_OK(status);
  TF_Tensor *value = run(model.session, named(model, "value"), NULL, named(model, "read"), status);
  CHECK_OK(status);
  const float *numbers = TF_TensorData(value);
  for (int i = 0; i < ELEMENTS; i++) CHECK(numbers[i] == (float)(first + i));
  TF_DeleteTensor(value);
  unload(model);
}

/* The tree, if there is one, has nothing but folders, and the empty file that marks a save as unfinished. */
static void check_no_files_in(const char *folder) {
  if (length_of(folder) < 0) return;
  TF_StringStream *names = TF_GetChildren(folder, status);
  CHECK_OK(status);
  for (const char *name; TF_StringStreamNext(names, &name);) {
    char uri[400];
    snprintf(uri, sizeof uri, "%s/%s", folder, name);
    TF_FileStatistics statistics;
    TF_FileStat(uri, &statistics, status);
    CHECK_OK(status);
    if (statistics.is_directory) check_no_files_in(uri);
    else if (strcmp(name, "started")) FAIL("%s has appeared, with %lld bytes", uri, (long long)statistics.length);
  }
  TF_StringStreamDone(names);
}

int main(void) {
  setenv("S3_REQUEST_TIMEOUT_MSEC", "4000", 1);
  setenv("MILLRACE_STORE_RETRY_SECS", "1", 1);
  setenv("MILLRACE_STORE_CACHE_MAX_AGE", "0", 1);
  /* One at a time, so that the server has taken a whole part when it stops. */
  setenv("MILLRACE_STORE_PARALLEL", "1", 1);
  start_relay(load_plugin());
  wait_for_uploads();
  Model model = new_model();
  save(model, 1, BUCKET "/kept");
  CHECK_OK(status);

  stop_halfway(SIGSTOP);
  write_zeros(BUCKET "/file", MEBIBYTES);
  check_failure_and_recover();
  CHECK_EQ(length_of(BUCKET "/file"), -1);

  stop_halfway(SIGSTOP);
  save(model, 2, BUCKET "/kept");
  check_failure_and_recover();

  stop_halfway(SIGSTOP);
  TF_DeleteGraph(load(BUCKET "/kept", status).graph);
  check_failure_and_recover();
  check_saved(1, BUCKET "/kept");

  stop_halfway(SIGKILL);
  save(model, 3, BUCKET "/new");
  check_failure_and_recover();
  check_no_files_in(BUCKET "/new");
  save(model, 4, BUCKET "/new");
  CHECK_OK(status);
  check_saved(4, BUCKET "/new");

  stop_halfway(SIGKILL);
  TF_DeleteGraph(load(BUCKET "/new", status).graph);
  CHECK_STATUS(status, TF_UNAVAILABLE, BUCKET);
  unload(model);
  return 0;
}

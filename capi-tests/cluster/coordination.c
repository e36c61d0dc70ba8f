/* The coordination service: keys and values, barriers, task states and reported errors. */

#include <pthread.h>

#include "../kernel_check.h"
#include "millrace/coordination.h"
#include "remote.h"
#include "tensorflow/c/experimental/next_pluggable_device/c_api.h"

#define PATIENT 120000

/* Adds a coordination_config with this leader, health checks, and two seconds for a heartbeat. */
static Message coordinated(Message def, const char *leader) {
  Message config = {0}, experimental = {0}, coordination = {0};
  put_text(&coordination, 1, "standalone");
  put_text(&coordination, 2, leader);
  put_int(&coordination, 3, 1);
  put_int(&coordination, 4, PATIENT);
  put_int(&coordination, 5, 2000);
  put_message(&experimental, 23, &coordination);
  put_message(&config, 16, &experimental);
  put_message(&def, 4, &config);
  return def;
}

/* Whether the buffer, which is freed, holds `text` and no more. */
static int take_text(TF_Buffer *buffer, const char *text) {
  int is_same = buffer && buffer->length == strlen(text) && mentions(buffer, text);
  TF_DeleteBuffer(buffer);
  return is_same;
}

static TF_Buffer *get(TFE_Context *context, const char *key, int64_t timeout_in_ms) {
  TF_Buffer *value = TF_NewBuffer();
  TFE_GetConfigKeyValue(context, key, timeout_in_ms, value, status);
  return value;
}

static void insert(TFE_Context *context, const char *key, const char *value) {
  TFE_InsertConfigKeyValue(context, key, value, status);
  CHECK_OK(status);
}

static void meet(TFE_Context *context, const char *barrier) {
  TFE_WaitAtBarrier(context, barrier, PATIENT, status);
  CHECK_OK(status);
}

static TF_Code state_of(TFE_Context *context, const char *task) {
  TF_Status *state = TF_NewStatus();
  Millrace_GetTaskState(context, task, state, status);
  CHECK_OK(status);
  TF_Code code = TF_GetCode(state);
  TF_DeleteStatus(state);
  return code;
}

/* Gives 1 if it has an agent, with which it turns the key "question" into the key "answer". */
static void use_agent(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  TF_CoordinationServiceAgent *agent = TF_GetCoordinationServiceAgent(ctx);
  output_int(ctx, 0, TF_CoordinationServiceIsInitialized(agent));
  if (!agent) {
    TF_CoordinationServiceInsertKeyValue("a", 1, "b", 1, agent, inner());
    CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "agent");
    return;
  }
  CHECK(take_text(TF_CoordinationServiceGetKeyValue("question", 8, agent, inner()), "why"));
  CHECK(take_text(TF_CoordinationServiceTryGetKeyValue("question", 8, agent, inner()), "why"));
  CHECK(take_text(TF_CoordinationServiceGetKeyValueWithTimeout("question", 8, 100, agent, inner()), "why"));
  TF_CoordinationServiceDeleteKeyValue("question", 8, agent, inner());
  CHECK_OK(inner());
  CHECK(!TF_CoordinationServiceTryGetKeyValue("question", 8, agent, inner()));
  CHECK_STATUS(inner(), TF_NOT_FOUND, "question");
  CHECK(!TF_CoordinationServiceGetKeyValueWithTimeout("question", 8, 1, agent, inner()));
  CHECK_STATUS(inner(), TF_DEADLINE_EXCEEDED, "question");
  CHECK(!TF_CoordinationServiceGetKeyValueWithTimeout("question", 8, 0, agent, inner()));
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "positive");
  TF_CoordinationServiceInsertKeyValue("answers", 6, "because!", 7, agent, inner());
  CHECK_OK(inner());
}

static void test_without_the_service(void) {
  TFE_Context *context = new_context();
  TFE_InsertConfigKeyValue(context, "key", "value", status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "not enabled");
  TFE_WaitAtBarrier(context, "barrier", 1, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "not enabled");
  CHECK_EQ(take_handle(run(new_op(context, "UseAgent", NULL, NULL))), 0);
  Message def = coordinated(server_def("client=localhost:0", "client", 0), WORKER_TASK(0));
  TFE_ContextSetServerDef(context, 0, def.data, def.length, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "leader");
  TFE_DeleteContext(context);
}

static void check_store(TFE_Context *context) {
  insert(context, "folder/one", "1");
  insert(context, "folders", "2");
  TFE_InsertConfigKeyValue(context, "/folder//one", "3", status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "folder");
  CHECK(take_text(get(context, "folder/one", 0), "1"));
  TFE_DeleteConfigKeyValue(context, "folder", status);
  CHECK_OK(status);
  TF_DeleteBuffer(get(context, "folder/one", 100));
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "folder/one");
  CHECK(take_text(get(context, "folders", 0), "2"));

  insert(context, "question", "why");
  CHECK_EQ(take_handle(run(new_op(context, "UseAgent", NULL, NULL))), 1);
  CHECK(take_text(get(context, "answer", 0), "because"));
}

/* The client makes a server the leader. Another server is frozen, and then the leader is killed. */
static void test_a_client_and_its_servers(void) {
  start_worker(start_peer, 0);
  start_worker(start_server, 1);
  TFE_Context *context = new_context();
  Message def = coordinated(server_def(layout(), "client", 0), WORKER_TASK(0));
  TFE_ContextSetServerDef(context, 0, def.data, def.length, status);
  CHECK_OK(status);
  check_store(context);

  TF_Buffer none = {0}, some = {.data = "task", .length = 1};
  TFE_GetTaskStates(context, &none, NULL, status);
  CHECK_OK(status);
  TFE_GetTaskStates(context, &some, NULL, status);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "Millrace_GetTaskState");
  TFE_ReportErrorToCluster(context, TF_OK, "all is well", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "not the code of an error");
  TFE_WaitAtBarrier(context, "alone", 100, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "alone");

  CHECK_EQ(state_of(context, WORKER_TASK(1)), TF_OK);
  freeze_process(workers[1]);
  TF_DeleteBuffer(get(context, "never", 0));
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  CHECK_EQ(state_of(context, WORKER_TASK(1)), TF_UNAVAILABLE);
  TFE_WaitAtBarrier(context, "too late", PATIENT, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "error state");
  remove_worker(1);
  remove_worker(0);
  TF_DeleteBuffer(get(context, "folders", 0));
  CHECK_STATUS(status, TF_UNAVAILABLE, "folders");
  TFE_DeleteContext(context);
}

static TFE_Context *enable(const Message *def) {
  TFE_Context *context = new_context();
  TFE_EnableCollectiveOps(context, def->data, def->length, status);
  CHECK_OK(status);
  return context;
}

/* What task 1 does, as in coordinated.py. */
static void *play_partner(void *def) {
  status = TF_NewStatus();
  TFE_Context *context = enable(def);
  CHECK(take_text(get(context, "ping", 0), "from 0"));
  insert(context, "pong", "from 1");
  meet(context, "twice");
  meet(context, "twice");
  TF_DeleteBuffer(get(context, "fail now", 0));
  TFE_ReportErrorToCluster(context, TF_DATA_LOSS, "the disk is gone", status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
  return context;
}

/* Each task is a client. */
static void test_partners(const char *leader) {
  char cluster[64], hex[2 * sizeof(Message)];
  int first = free_port();
  sprintf(cluster, "worker=localhost:%d,localhost:%d", first, free_port());
  Message own = coordinated(server_def(cluster, "worker", 0), leader);
  Message theirs = coordinated(server_def(cluster, "worker", 1), leader);
  for (size_t i = 0; i < theirs.length; i++) sprintf(hex + 2 * i, "%02x", theirs.data[i]);
  pthread_t thread = {0};
  pid_t process = 0;
  if (peers_are_tensorflow())
    process = start_process((const char *[]){getenv("PYTHON"), "capi-tests/cluster/coordinated.py", hex, NULL});
  else
    pthread_create(&thread, NULL, play_partner, &theirs);

  TFE_Context *context = enable(&own);
  insert(context, "ping", "from 0");
  CHECK(take_text(get(context, "pong", 0), "from 1"));
  meet(context, "twice");
  meet(context, "twice");
  CHECK_EQ(state_of(context, WORKER_TASK(1)), TF_OK);
  insert(context, "fail now", "");
  /* The report may come before the barrier or during it. */
  TFE_WaitAtBarrier(context, "never", PATIENT, status);
  CHECK(TF_GetCode(status) == TF_INTERNAL || TF_GetCode(status) == TF_FAILED_PRECONDITION);
  CHECK_EQ(state_of(context, WORKER_TASK(1)), TF_DATA_LOSS);

  void *partner = NULL;
  if (process) kill_process(process);
  if (!process) pthread_join(thread, &partner);
  TFE_DeleteContext(context);
  TFE_DeleteContext(partner);
}

int main(void) {
  status = TF_NewStatus();
  plug("UseAgent", "o has_agent: int32", use_agent);
  test_without_the_service();
  test_a_client_and_its_servers();
  test_partners(WORKER_TASK(0));
  test_partners(WORKER_TASK(1));
  TF_DeleteStatus(status);
}

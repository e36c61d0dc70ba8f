/* How an eager context joins a cluster, follows its changes, and is forgotten when it falls silent. */

#include "remote.h"

typedef TFE_TensorHandle *Handle;

static void test_bad_definitions(void) {
  TFE_Context *context = new_context();
  Message def = server_def(layout(), "client", 0), stranger = server_def(layout(), "nobody", 0);
  TFE_ContextUpdateServerDef(context, 0, def.data, def.length, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "in no cluster");
  CHECK(!TFE_ContextCheckAlive(context, WORKER_TASK(0), status));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "in no cluster");
  TFE_ContextSetServerDef(context, 0, "\xff", 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ServerDef");
  TFE_ContextSetServerDef(context, 0, stranger.data, stranger.length, status);
  CHECK_STATUS(status, TF_INTERNAL, "nobody");
  CHECK_EQ(twice_on(context, CPU(0), 2), 4);

  TFE_ContextSetServerDef(context, 0, def.data, def.length, status);
  CHECK_OK(status);
  TFE_ContextUpdateServerDef(context, 0, stranger.data, stranger.length, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "cannot make it /job:nobody");
  CHECK(!TFE_ContextCheckAlive(context, WORKER_TASK(7), status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no task");
  CHECK_EQ(twice_on(context, WORKER(0), 2), 4);
  TFE_DeleteContext(context);
}

static void test_a_definition_from_text(void) {
  CHECK(!TFE_GetServerDef("cluster { nonsense: 1 }", status));
  CHECK_STATUS(status, TF_INTERNAL, "ServerDef");
  char text[300];
  sprintf(text,
          "cluster { job { name: 'chief' tasks { key: 0 value: 'localhost:0' } }"
          "          job { name: 'worker' tasks { key: 0 value: 'localhost:%d' } } } job_name: 'chief' protocol: 'grpc'",
          worker_ports[0]);
  TF_Buffer *def = TFE_GetServerDef(text, status);
  CHECK_OK(status);
  TFE_Context *context = join(0);
  /* A second definition replaces the first. */
  TFE_ContextSetServerDef(context, 0, def->data, def->length, status);
  CHECK_OK(status);
  CHECK_EQ(twice_on(context, "/job:chief", 1) + twice_on(context, WORKER(0), 2), 6);
  TFE_DeleteContext(context);
  TF_DeleteBuffer(def);
}

static void test_waiting_for_a_task(void) {
  TFE_Context *context = new_context();
  worker_ports[1] = free_port();
  Message def = server_def(layout(), "client", 0);
  TFE_ContextSetServerDefWithTimeout(context, 0, def.data, def.length, 200, status, false);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "waiting for /job:worker");
  CHECK_EQ(device_count(context), 1);
  CHECK_EQ(twice_on(context, CPU(0), 2), 4);

  /* The worker is frozen through the first attempts. */
  start_worker(start_server, 1);
  freeze_process(workers[1]);
  char script[64];
  sprintf(script, "echo; sleep 0.5; kill -CONT %d", workers[1]);
  pid_t waker = start_process((const char *[]){"sh", "-c", script, NULL});
  TFE_ContextSetServerDefWithTimeoutAndRetries(context, 0, def.data, def.length, 100, 1000, status, false);
  CHECK_OK(status);
  CHECK_EQ(twice_on(context, WORKER(1), 2), 4);
  waitpid(waker, NULL, 0);
  TFE_DeleteContext(context);
  remove_worker(1);
}

static void test_adding_and_removing_tasks(void) {
  TFE_Context *context = new_context();
  Message def = server_def(layout(), "client", 0);
  TFE_InitializeLocalOnlyContext(context, 0, def.data, def.length, status);
  CHECK_OK(status);
  CHECK_EQ(device_count(context), 1);
  Handle local = variable_on(context, CLIENT, 3);
  update_cluster(context);
  Handle old = variable_on(context, WORKER(0), 5);
  define_with_constant(context, "next", "AddV2", 1);

  /* An update that cannot reach a task changes nothing. */
  worker_ports[1] = free_port();
  def = server_def(layout(), "client", 0);
  TFE_ContextUpdateServerDefWithTimeout(context, 0, def.data, def.length, 1000, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "waiting for " WORKER_TASK(1));
  CHECK_EQ(device_count(context), 2);

  start_worker(start_server, 1);
  update_cluster(context);
  CHECK_EQ(device_count(context), 3);
  CHECK(TFE_ContextCheckAlive(context, "/job:worker/task:1", status));
  /* Each of the two has learnt where the other is. */
  Handle five = run(read_op(context, old)), six = run(on(WORKER(1), new_op(context, "next", five, NULL)));
  CHECK_EQ(take_handle(run(on(WORKER(0), new_op(context, "next", six, NULL)))), 7);

  int port = worker_ports[1];
  worker_ports[1] = 0;
  update_cluster(context);
  CHECK_EQ(device_count(context), 2);
  CHECK_FAILS(on(WORKER(1), new_op(context, "Neg", five, NULL)), TF_INVALID_ARGUMENT, "task:1");
  CHECK_FAILS(on(WORKER(0), new_op(context, "Neg", six, NULL)), TF_ABORTED, "removed from the cluster");

  /* It may come back, though without its values. */
  worker_ports[1] = port;
  update_cluster(context);
  CHECK_EQ(take_handle(run(on(WORKER(1), new_op(context, "next", five, NULL)))), 6);
  CHECK_EQ(value_of(context, old) + value_of(context, local), 8);
  Handle all[] = {local, old, five, six};
  for (int i = 0; i < COUNT(all); i++) TFE_DeleteTensorHandle(all[i]);
  TFE_DeleteContext(context);
  remove_worker(1);
}

static void test_clearing_other_contexts(void) {
  TFE_Context *first = join(0), *second = new_context();
  Message def = server_def(layout(), "client", 0);
  TFE_ContextSetServerDefWithTimeout(second, 0, def.data, def.length, 0, status, true);
  CHECK_OK(status);
  Handle x = int_handle(1);
  CHECK_FAILS(on(WORKER(0), new_op(first, "Neg", x, NULL)), TF_ABORTED, "Unable to find a context_id");
  CHECK_EQ(twice_on(second, WORKER(0), 1), 2);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteContext(first);
  TFE_DeleteContext(second);
}

static void test_keep_alive(void) {
  TFE_Context *watched = join_with(TFE_NewContextOptions(), 2), *unwatched = join(0);
  Handle variable = variable_on(watched, WORKER(0), 1);
  sleep(4);
  CHECK_EQ(value_of(watched, variable), 1);

  /* This process falls silent. */
  char script[64];
  sprintf(script, "echo; kill -STOP %d; sleep 5; kill -CONT %d", getpid(), getpid());
  waitpid(start_process((const char *[]){"sh", "-c", script, NULL}), NULL, 0);
  CHECK_FAILS(read_op(watched, variable), TF_ABORTED, "Unable to find a context_id");
  CHECK_EQ(twice_on(unwatched, WORKER(0), 1), 2);
  update_cluster(watched);
  CHECK_EQ(twice_on(watched, WORKER(0), 1), 2);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteContext(watched);
  TFE_DeleteContext(unwatched);
}

int main(void) {
  status = TF_NewStatus();
  start_worker(start_peer, 0);
  test_bad_definitions();
  test_a_definition_from_text();
  test_waiting_for_a_task();
  test_adding_and_removing_tasks();
  test_clearing_other_contexts();
  test_keep_alive();
  remove_worker(0);
  TF_DeleteStatus(status);
}

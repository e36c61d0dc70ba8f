/* A worker is killed, frozen or replaced while an op waits on it. The op ends, and the others go on. */

#include <pthread.h>

#include "remote.h"

typedef TFE_TensorHandle *Handle;

static TFE_Context *context;
static TFE_CancellationManager *manager;

static void *after_a_pause(void *fault) {
  status = TF_NewStatus();
  usleep(300000);
  (*(void (**)(void))fault)();
  TF_DeleteStatus(status);
  return NULL;
}

/* Runs an op that would wait for ever, while `fault` strikes. Its outcome is left in `status`. */
static void suffer(TFE_Op *op, void (*fault)(void)) {
  pthread_t thread;
  pthread_create(&thread, NULL, after_a_pause, &fault);
  Handle output = attempt(op);
  if (output) TFE_ContextAsyncWait(context, status);
  pthread_join(thread, NULL);
  TFE_DeleteTensorHandle(output);
}

static void kill_worker(void) { kill_process(workers[0]); }

static void freeze_worker(void) { freeze_process(workers[0]); }

static void cancel(void) { TFE_CancellationManagerStartCancel(manager); }

static pid_t former;

static void replace_worker(void) {
  former = workers[0];
  workers[0] = workers[2];
  worker_ports[0] = worker_ports[2];
  worker_ports[2] = 0;
  update_cluster(context);
}

/* The cluster works again, and the worker that was spared has kept its variable. */
static void check_recovery(Handle spared, Handle lost) {
  CHECK(TFE_ContextCheckAlive(context, WORKER_TASK(0), status));
  Handle value = run(read_op(context, spared)), next = run(on(WORKER(0), new_op(context, "next", value, NULL)));
  CHECK_EQ(take_handle(run(on(WORKER(1), new_op(context, "next", next, NULL)))), 7);
  CHECK(!TFE_TensorHandleResolve(lost, status));
  CHECK_STATUS(status, TF_ABORTED, "replaced");
  Handle all[] = {value, next, spared, lost};
  for (int i = 0; i < COUNT(all); i++) TFE_DeleteTensorHandle(all[i]);
  TFE_DeleteContext(context);
}

/* Joins, and leaves a variable on worker 1, and a value and a queue on worker 0. */
static Handle prepare(int is_async, Handle *spared, Handle *lost) {
  context = join(is_async);
  define_with_constant(context, "next", "AddV2", 1);
  *spared = variable_on(context, WORKER(1), 5);
  Handle value = run(read_op(context, *spared)), queue = queue_on(context, WORKER(0));
  *lost = run(on(WORKER(0), new_op(context, "next", value, NULL)));
  TFE_DeleteTensorHandle(value);
  TFE_ContextAsyncWait(context, status);
  CHECK_OK(status);
  return queue;
}

static void test_killed_and_restarted(int is_async) {
  Handle spared, lost, queue = prepare(is_async, &spared, &lost);
  suffer(dequeue_op(context, queue), kill_worker);
  CHECK_STATUS(status, TF_UNAVAILABLE, WORKER_TASK(0));
  CHECK(!TFE_ContextCheckAlive(context, WORKER_TASK(0), status));
  CHECK_OK(status);
  CHECK_EQ(value_of(context, spared), 5);

  /* The new process has the address, but not the context. */
  start_worker(start_peer, 0);
  CHECK(!TFE_TensorHandleResolve(lost, status));
  CHECK_STATUS(status, TF_ABORTED, "Unable to find a context_id");
  update_cluster(context);
  TFE_DeleteTensorHandle(queue);
  check_recovery(spared, lost);
}

static void test_frozen_and_thawed(int is_async) {
  Handle spared, lost, queue = prepare(is_async, &spared, &lost);
  suffer(dequeue_op(context, queue), freeze_worker);
  CHECK_STATUS(status, TF_UNAVAILABLE, WORKER_TASK(0));
  CHECK(!TFE_ContextCheckAlive(context, WORKER_TASK(0), status));
  CHECK_EQ(value_of(context, spared), 5);
  thaw_process(workers[0]);
  /* It still has the context, so nothing is lost. */
  CHECK_EQ(take_handle(lost), 6);
  TFE_DeleteTensorHandle(spared);
  TFE_DeleteTensorHandle(queue);
  TFE_DeleteContext(context);
}

static void test_replaced_by_a_new_address(int is_async) {
  Handle spared, lost, queue = prepare(is_async, &spared, &lost);
  /* The spare was started under another name. */
  start_worker(start_server, 2);
  suffer(dequeue_op(context, queue), replace_worker);
  CHECK(TF_GetCode(status) == TF_ABORTED);
  kill_process(former);
  TFE_DeleteTensorHandle(queue);
  check_recovery(spared, lost);
}

/* A function has a part on each worker, and the one on worker 0 waits. */
static void test_killed_in_a_function_that_spans_tasks(void) {
  Handle spared, lost, queue = prepare(0, &spared, &lost);
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "queue", TF_RESOURCE);
  TF_OperationDescription *desc = unary(body, "QueueDequeueV2", "item", x);
  TF_SetAttrTypeList(desc, "component_types", (TF_DataType[]){TF_INT32}, 1);
  desc = unary(body, "Neg", "negated", out(finish(desc), 0));
  TF_SetDevice(desc, WORKER(1));
  define(context, "take", body, 1, &x, out(finish(desc), 0));
  suffer(new_op(context, "take", queue, NULL), kill_worker);
  CHECK_STATUS(status, TF_UNAVAILABLE, "function take");
  worker_ports[0] = 0;
  start_worker(start_server, 0);
  update_cluster(context);
  TFE_DeleteTensorHandle(queue);
  check_recovery(spared, lost);
}

static void test_cancelled(int is_async) {
  Handle spared, lost, queue = prepare(is_async, &spared, &lost);
  manager = TFE_NewCancellationManager();
  TFE_Op *op = dequeue_op(context, queue);
  TFE_OpSetCancellationManager(op, manager, status);
  suffer(op, cancel);
  CHECK_STATUS(status, TF_CANCELLED, "");
  CHECK_EQ(take_handle(lost), 6);
  TFE_DeleteCancellationManager(manager);
  TFE_DeleteTensorHandle(spared);
  TFE_DeleteTensorHandle(queue);
  TFE_DeleteContext(context);
}

static void test_timed_out(void) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  Message config = {0};
  put_int(&config, 11, 1500); /* operation_timeout_in_ms */
  TFE_ContextOptionsSetConfig(options, config.data, config.length, status);
  context = join_with(options, 0);
  Handle queue = queue_on(context, WORKER(0));
  CHECK_FAILS(dequeue_op(context, queue), TF_DEADLINE_EXCEEDED, WORKER_TASK(0));
  CHECK_EQ(twice_on(context, WORKER(0), 2), 4);
  TFE_DeleteTensorHandle(queue);
  TFE_DeleteContext(context);
}

static void test_deleting_a_context_whose_op_waits(void) {
  context = join(1);
  Handle queue = queue_on(context, WORKER(1)), item = run(dequeue_op(context, queue));
  TFE_DeleteContext(context);
  TFE_TensorHandleGetStatus(item, status);
  CHECK_STATUS(status, TF_CANCELLED, "deleted");
  TFE_DeleteTensorHandle(item);
  TFE_DeleteTensorHandle(queue);
}

int main(void) {
  setenv("MILLRACE_PEER_TIMEOUT_MS", "3000", 1);
  status = TF_NewStatus();
  start_worker(start_peer, 0);
  start_worker(start_server, 1);
  test_timed_out();
  test_deleting_a_context_whose_op_waits();
  for (int is_async = 0; is_async < 2; is_async++) test_cancelled(is_async);
  /* A queued op that waits takes the one thread with which TensorFlow serves streams, so its process has to go. */
  test_frozen_and_thawed(0);
  test_killed_and_restarted(0);
  test_killed_and_restarted(1);
  test_replaced_by_a_new_address(0);
  test_replaced_by_a_new_address(1);
  test_frozen_and_thawed(1);
  test_killed_in_a_function_that_spans_tasks();
  remove_worker(0);
  remove_worker(1);
  TF_DeleteStatus(status);
}

/* Executors, their errors, cancellation, and many threads on one context. */

#include <pthread.h>
#include <stdatomic.h>

#include "eager_check.h"

enum { THREADS = 32, ROUNDS = 200 };

static TFE_Context *context; /* asynchronous */
static TFE_Executor *queued, *direct;
static TFE_TensorHandle *one;

static TFE_Op *over_channel(TFE_Op *op) {
  set_string(op, "tensor_name", "gate");
  set_string(op, "send_device", CPU(0));
  set_string(op, "recv_device", CPU(0));
  TFE_OpSetAttrInt(op, "send_device_incarnation", 1);
  return op;
}

/* An op that holds up its executor until `open_gate`. */
static TFE_Op *gate_op(void) {
  TFE_Op *op = over_channel(new_op(context, "Recv", NULL, NULL));
  TFE_OpSetAttrType(op, "tensor_type", TF_INT32);
  return op;
}

static void open_gate(void) {
  TFE_ContextSetExecutorForThread(context, direct);
  run(over_channel(new_op(context, "Send", one, NULL)));
  TFE_ContextSetExecutorForThread(context, queued);
}

static void ops_wait_their_turn(void) {
  CHECK(TFE_ExecutorIsAsync(queued) && !TFE_ExecutorIsAsync(direct));
  TFE_TensorHandle *gate = run(gate_op()), *sum = run(new_op(context, "AddV2", gate, one));
  TFE_TensorHandle *copy = TFE_TensorHandleCopyToDevice(sum, context, CPU(0), status);
  CHECK_EQ(TFE_TensorHandleDataType(copy), TF_INT32);
  TFE_DeleteTensorHandle(gate);
  TFE_DeleteTensorHandle(sum);
  open_gate();
  CHECK_EQ(take_handle(copy), 2);
  TFE_ExecutorWaitForAllPendingNodes(queued, status);
  CHECK_OK(status);
}

static void a_failure_stops_the_queue(void) {
  TFE_TensorHandle *variable = run(variable_op(context, "v"));
  update(context, "AssignVariableOp", variable, 1);
  TFE_TensorHandle *gate = run(gate_op()), *failed = run(new_op(context, "MatMul", one, one));
  TFE_TensorHandle *dropped = run(new_op(context, "Neg", one, NULL));
  update(context, "AssignVariableOp", variable, 2);
  open_gate();

  CHECK(!TFE_TensorHandleResolve(dropped, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MatMul");
  CHECK_EQ(TFE_TensorHandleNumDims(failed, status), -1);
  CHECK_FAILS(new_op(context, "Neg", one, NULL), TF_INVALID_ARGUMENT, "MatMul");
  TFE_ExecutorWaitForAllPendingNodes(queued, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MatMul");

  TFE_ExecutorClearError(queued);
  CHECK_EQ(take_handle(gate), 1);
  CHECK_EQ(take_handle(run(read_op(context, variable))), 1);
  TFE_TensorHandleGetStatus(failed, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MatMul");

  /* An op that reads a failed handle fails too. Waiting for the whole context clears that. */
  TFE_DeleteTensorHandle(run(new_op(context, "Neg", failed, NULL)));
  TFE_ContextAsyncWait(context, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MatMul");
  TFE_ContextAsyncWait(context, status);
  CHECK_OK(status);

  /* What can be refused at once does not reach the queue. */
  CHECK_FAILS(new_op(context, "AddV2", one, NULL), TF_INVALID_ARGUMENT, "2 inputs");
  CHECK_EQ(take_handle(run(new_op(context, "Neg", one, NULL))), -1);
  TFE_TensorHandle *all[] = {variable, failed, dropped};
  for (int i = 0; i < COUNT(all); i++) TFE_DeleteTensorHandle(all[i]);
}

static void note_thread(void *data, size_t length, void *thread) {
  CHECK(data && length);
  *(pthread_t *)thread = pthread_self();
}

/* tfjs-node's deallocators may run only on JavaScript's thread. */
static void a_deallocator_runs_on_the_callers_thread(void) {
  static _Alignas(64) int32_t value = 4;
  pthread_t freed_on = 0;
  TFE_TensorHandle *lent = wrap(TF_NewTensor(TF_INT32, NULL, 0, &value, sizeof value, note_thread, &freed_on));
  TFE_DeleteTensorHandle(run(gate_op()));
  TFE_TensorHandle *negated = run(new_op(context, "Neg", lent, NULL));
  TFE_DeleteTensorHandle(lent);
  open_gate();
  CHECK_EQ(take_handle(negated), -4);
  CHECK(pthread_equal(freed_on, pthread_self()));
}

static TFE_Op *endless_op(TFE_Context *in) {
  define_with_constant(in, "always", "Less", 2);
  define_with_constant(in, "same", "Mul", 1);
  return while_op(in, "always", "same", one);
}

static void cancel_queued(TFE_Op *op) {
  TFE_CancellationManager *manager = TFE_NewCancellationManager();
  TFE_OpSetCancellationManager(op, manager, status);
  TFE_TensorHandle *result = run(op);
  TFE_CancellationManagerStartCancel(manager);
  TFE_DeleteCancellationManager(manager);
  TFE_TensorHandleGetStatus(result, status);
  CHECK_STATUS(status, TF_CANCELLED, "");
  TFE_ExecutorClearError(queued);
  TFE_DeleteTensorHandle(result);
}

static void cancelling_ops(void) {
  cancel_queued(gate_op());
  cancel_queued(endless_op(context));

  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, 1);
  TFE_Context *brief = context_with(options);
  TFE_TensorHandle *result = run(endless_op(brief));
  TFE_DeleteContext(brief);
  TFE_TensorHandleGetStatus(result, status);
  CHECK_STATUS(status, TF_CANCELLED, "context");
  TFE_DeleteTensorHandle(result);
}

typedef struct {
  TFE_CancellationManager *manager;
  int calls;
} Watcher;

static void on_cancel(void *argument) {
  Watcher *watcher = argument;
  CHECK(TFE_CancellationManagerIsCancelling(watcher->manager) && !TFE_CancellationManagerIsCancelled(watcher->manager));
  watcher->calls++;
}

static void cancellation_callbacks(void) {
  TFE_CancellationManager *manager = TFE_NewCancellationManager();
  Watcher watcher = {manager, 0};
  TFE_CancelCallback callback = {on_cancel, &watcher};
  TFE_CancellationToken tokens[4];
  for (int i = 0; i < COUNT(tokens); i++) tokens[i] = TFE_CancellationManagerGetToken(manager);
  for (int i = 0; i < 3; i++) CHECK(TFE_CancellationManagerRegisterCallback(manager, tokens[i], &callback, "watch"));
  CHECK(TFE_CancellationManagerDeregisterCallback(manager, tokens[0]));
  CHECK(TFE_CancellationManagerTryDeregisterCallback(manager, tokens[1]));
  CHECK(!TFE_CancellationManagerIsCancelled(manager));

  TFE_CancellationManagerStartCancel(manager);
  TFE_CancellationManagerStartCancel(manager);
  CHECK(watcher.calls == 1 && TFE_CancellationManagerIsCancelled(manager));
  CHECK(!TFE_CancellationManagerRegisterCallback(manager, tokens[3], &callback, "late"));
  CHECK(!TFE_CancellationManagerDeregisterCallback(manager, tokens[2]));
  TFE_DeleteCancellationManager(manager);

  manager = watcher.manager = TFE_NewCancellationManager();
  TFE_CancellationManagerRegisterCallback(manager, TFE_CancellationManagerGetToken(manager), &callback, "watch");
  TFE_DeleteCancellationManager(manager);
  CHECK_EQ(watcher.calls, 2);
}

/* Counts up with ops and functions: at once, on an executor of its own, or on the context's. */
static void *count_up(void *total) {
  static atomic_int started;
  int kind = started++ % 3;
  status = TF_NewStatus();
  if (kind < 2) {
    TFE_Executor *own = TFE_NewExecutor(kind, true, 4);
    TFE_ContextSetExecutorForThread(context, own);
    TFE_DeleteExecutor(own);
  }
  TFE_TensorHandle *count = int_handle(0);
  for (int round = 0; round < ROUNDS; round++) {
    TFE_Op *op = round % 2 ? new_op(context, "AddV2", count, one) : new_op(context, "next", count, NULL);
    TFE_TensorHandle *next = run(op);
    TFE_DeleteTensorHandle(count);
    count = next;
    run(new_op(context, "AssignAddVariableOp", total, one));
    if (round == ROUNDS / 2) TFE_ContextClearCaches(context);
  }
  CHECK_EQ(take_handle(count), ROUNDS);
  TF_DeleteStatus(status);
  return NULL;
}

static void many_threads(void) {
  define_with_constant(context, "next", "AddV2", 1);
  TFE_TensorHandle *total = run(variable_op(context, "total"));
  update(context, "AssignVariableOp", total, 0);
  TFE_ContextAsyncWait(context, status);
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, count_up, total));
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
  TFE_ContextAsyncWait(context, status);
  CHECK_OK(status);
  CHECK_EQ(take_handle(run(read_op(context, total))), THREADS * ROUNDS);
  TFE_DeleteTensorHandle(total);
}

int main(void) {
  status = TF_NewStatus();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, 1);
  context = context_with(options);
  queued = TFE_ContextGetExecutorForThread(context);
  direct = TFE_NewExecutor(false, false, 0);
  one = int_handle(1);
  cancellation_callbacks();
  ops_wait_their_turn();
  a_failure_stops_the_queue();
  a_deallocator_runs_on_the_callers_thread();
  cancelling_ops();
  many_threads();
  TFE_DeleteTensorHandle(one);
  TFE_DeleteExecutor(queued);
  TFE_DeleteContext(context);
  TFE_DeleteExecutor(direct);
  TF_DeleteStatus(status);
}

/* Kernels that finish after they have returned, and the rendezvous. */

#include <pthread.h>
#include <semaphore.h>

#include "kernel_check.h"

typedef struct {
  TF_OpKernelContext *ctx;
  TF_AsyncOpKernelDoneCallback *done;
} Job;

static pthread_t worker;
static sem_t may_finish, was_deleted;

static Job *new_job(TF_OpKernelContext *ctx, TF_AsyncOpKernelDoneCallback *done) {
  Job *job = malloc(sizeof *job);
  *job = (Job){ctx, done};
  return job;
}

static void *finish_job(void *argument) {
  Job *job = argument;
  sem_wait(&may_finish);
  output_int(job->ctx, 0, 2 * input_int(job->ctx, 0));
  TF_DeleteStatus(inner());
  if (job->done) TF_RunAsyncOpKernelDoneCallback(job->done);
  if (!job->done) TF_DecNumDeferredOps(job->ctx);
  free(job);
  return NULL;
}

static void double_later(void *kernel, TF_OpKernelContext *ctx, TF_AsyncOpKernelDoneCallback *done) {
  (void)kernel;
  CHECK(!pthread_create(&worker, NULL, finish_job, new_job(ctx, done)));
}

static void double_deferred(void *kernel, TF_OpKernelContext *ctx) {
  TF_IncNumDeferredOps(ctx);
  double_later(kernel, ctx, NULL);
}

static void join_worker(void *kernel) {
  (void)kernel;
  CHECK(!pthread_join(worker, NULL));
  sem_post(&was_deleted);
}

static void release(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  sem_post(&may_finish);
  output_int(ctx, 0, 1);
}

static void test_other_steps_go_on(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = int_constant(graph, "x", 20), later = node(unary(graph, "DoubleLater", "later", x));
  TF_Output released = node(unary(graph, "Release", "release", node(unary(graph, "Neg", "delay", x))));
  CHECK_EQ(compute_int(graph, apply(graph, "AddV2", "sum", later, released)), 41);
  CHECK(!sem_trywait(&was_deleted));
  TF_DeleteGraph(graph);
}

static void test_eager(const char *op) {
  TFE_Context *context = new_context();
  TFE_TensorHandle *x = int_handle(4);
  sem_post(&may_finish);
  CHECK_EQ(take_handle(run(new_op(context, op, x, NULL))), 8);
  TFE_DeleteTensorHandle(x);
  TFE_DeleteContext(context);
  CHECK(!sem_trywait(&was_deleted));
}

static void time_out(TF_Session *session, TF_Output y) {
  TF_Buffer *options = TF_NewBufferFromString("\x10\x64", 2); /* timeout_in_ms: 100 */
  TF_Tensor *result = NULL;
  TF_SessionRun(session, options, NULL, NULL, 0, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_EQ(TF_GetCode(status), TF_DEADLINE_EXCEEDED);
  TF_DeleteBuffer(options);
}

/* The kernel and its context must stay valid until the work is done. */
static void test_work_outlives_its_session(const char *op) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output y = node(unary(graph, op, "y", int_constant(graph, "x", 1)));
  TF_Session *session = open_session(graph);
  time_out(session, y);
  end_session(session);
  TF_DeleteGraph(graph);
  CHECK(sem_trywait(&was_deleted));
  sem_post(&may_finish);
  sem_wait(&was_deleted);
}

static char key_text[] = CPU(0) ";00000000000000ff;" CPU(0) ";parcel;0:0";
static const TF_RendezvousParsedKey key = {key_text, sizeof key_text - 1}, bad_key = {key_text, 5};
static const TF_RendezvousArgsStruct no_args;
static TF_Code last_arrival;

/* Sends its input: dead if that is 0, under a bad key if it is 1. For 2 it aborts instead. */
static void post(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  TF_RendezvousThunk thunk = TF_GetRendezvous(ctx);
  TF_Tensor *x = input_of(ctx, 0);
  TF_RendezvousSend_Params params = {*ints_of(x) == 1 ? &bad_key : &key, &no_args, x, *ints_of(x) == 0, TF_NewStatus()};
  if (*ints_of(x) == 2) {
    TF_SetStatus(params.status, TF_UNAVAILABLE, "no post today");
    thunk.start_abort_func(thunk.rendezvous, params.status);
  } else {
    thunk.send_func(thunk.rendezvous, &params);
    TF_OpKernelContext_Failure(ctx, params.status);
  }
  TF_DeleteStatus(params.status);
  TF_DeleteTensor(x);
}

static void arrived(void *argument, TF_RendezvousDoneCallback_Params *params) {
  Job *job = argument;
  last_arrival = TF_GetCode(params->status);
  if (last_arrival == TF_OK) output_int(job->ctx, 0, params->is_dead ? -1 : *ints_of(params->tensor));
  TF_OpKernelContext_Failure(job->ctx, (TF_Status *)params->status);
  TF_RunAsyncOpKernelDoneCallback(job->done);
  free(job);
}

static void collect(void *kernel, TF_OpKernelContext *ctx, TF_AsyncOpKernelDoneCallback *done) {
  (void)kernel;
  TF_RendezvousThunk thunk = TF_GetRendezvous(ctx);
  TF_RendezvousAsyncRecv_Params params = {NULL, &key, &no_args, {new_job(ctx, done), arrived}};
  thunk.async_recv_func(thunk.rendezvous, &params);
}

/* A `Send` or a `Recv` with the plugin's key. */
static TF_Operation *keyed(TF_OperationDescription *desc) {
  TF_SetAttrString(desc, "tensor_name", "parcel", 6);
  TF_SetAttrString(desc, "send_device", CPU(0), strlen(CPU(0)));
  TF_SetAttrString(desc, "recv_device", CPU(0), strlen(CPU(0)));
  TF_SetAttrInt(desc, "send_device_incarnation", 255);
  return finish(desc);
}

static TF_Tensor *exchange(TF_Session *session, TF_Output x, int value, const TF_Operation *sender, TF_Output y) {
  TF_Tensor *fed = int_scalar(value), *result = NULL;
  TF_SessionRun(session, NULL, &x, &fed, 1, &y, &result, 1, &sender, 1, NULL, status);
  TF_DeleteTensor(fed);
  return result;
}

static void test_rendezvous(void) {
  plug("Post", "i x: int32", post);
  stateful_op("Collect", "o y: int32");
  register_kernel(TF_NewAsyncKernelBuilder("Collect", "CPU", NULL, collect, NULL));
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32), collected = source(graph, "Collect", "collect");
  TF_Operation *posted = finish(unary(graph, "Post", "post", x)), *sent = keyed(unary(graph, "Send", "send", x));
  TF_OperationDescription *desc = TF_NewOperation(graph, "Recv", "receive");
  TF_SetAttrType(desc, "tensor_type", TF_INT32);
  TF_Output received = out(keyed(desc), 0);
  TF_Session *session = open_session(graph);
  CHECK_EQ(take_int(exchange(session, x, 5, posted, collected)), 5);
  CHECK_EQ(take_int(exchange(session, x, 6, sent, collected)), 6);
  CHECK_EQ(take_int(exchange(session, x, 7, posted, received)), 7);
  CHECK_EQ(take_int(exchange(session, x, 0, posted, collected)), -1);
  CHECK(!exchange(session, x, 0, posted, received));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "does not have value");
  CHECK(!exchange(session, x, 1, posted, collected));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Invalid rendezvous key");
  CHECK(!exchange(session, x, 2, posted, collected));
  CHECK_STATUS(status, TF_UNAVAILABLE, "no post today");
  time_out(session, collected);
  CHECK_EQ(last_arrival, TF_CANCELLED);
  end_session(session);
  TF_DeleteGraph(graph);

  TFE_Context *context = new_context();
  TFE_TensorHandle *eight = int_handle(8);
  run(new_op(context, "Post", eight, NULL));
  CHECK_EQ(take_handle(run(new_op(context, "Collect", NULL, NULL))), 8);
  TFE_DeleteTensorHandle(eight);
  TFE_DeleteContext(context);
}

int main(void) {
  status = TF_NewStatus();
  sem_init(&may_finish, 0, 0);
  sem_init(&was_deleted, 0, 0);
  stateful_op("DoubleLater", "i x: int32|o y: int32");
  stateful_op("DoubleDeferred", "i x: int32|o y: int32");
  register_kernel(TF_NewAsyncKernelBuilder("DoubleLater", "CPU", NULL, double_later, join_worker));
  register_kernel(TF_NewKernelBuilder("DoubleDeferred", "CPU", NULL, double_deferred, join_worker));
  plug("Release", "i x: int32|o y: int32", release);
  test_other_steps_go_on();
  test_eager("DoubleLater");
  test_eager("DoubleDeferred");
  test_work_outlives_its_session("DoubleLater");
  test_work_outlives_its_session("DoubleDeferred");
  test_rendezvous();
  TF_DeleteStatus(status);
  return 0;
}

/* Runs that wait for a queue: across threads, until a timeout, and until the session closes. */

#include <pthread.h>
#include <sched.h>

#include "graph_check.h"

enum { PRODUCERS = 3, EACH = 200, BATCH = 5 };

static TF_Session *session;
static TF_Output value, batch, size;
static TF_Operation *enqueue, *close_queue;

/* A queue of int32 scalars that holds fewer than a batch. */
static void build(TF_Graph *graph) {
  TF_DataType types[] = {TF_INT32};
  TF_OperationDescription *desc = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(desc, "component_types", types, 1);
  TF_SetAttrShapeList(desc, "shapes", (const int64_t *[]){NULL}, (int[]){0}, 1);
  TF_SetAttrInt(desc, "capacity", 2);
  TF_Output queue = out(finish(desc), 0);
  value = placeholder(graph, "value", TF_INT32);
  desc = unary(graph, "QueueEnqueueV2", "enqueue", queue);
  TF_AddInputList(desc, &value, 1);
  enqueue = finish(desc);
  desc = binary(graph, "QueueDequeueUpToV2", "batch", queue, int_constant(graph, "n", BATCH));
  TF_SetAttrTypeList(desc, "component_types", types, 1);
  batch = out(finish(desc), 0);
  TF_Status *status = TF_NewStatus();
  CHECK_EQ(TF_GraphGetTensorNumDims(graph, batch, status), 1);
  TF_DeleteStatus(status);
  size = out(finish(unary(graph, "QueueSizeV2", "size", queue)), 0);
  close_queue = finish(unary(graph, "QueueCloseV2", "close", queue));
}

static void put(int32_t number, const TF_Buffer *options, TF_Status *status) {
  TF_Tensor *tensor = int_scalar(number);
  const TF_Operation *target = enqueue;
  TF_SessionRun(session, options, &value, &tensor, 1, NULL, NULL, 0, &target, 1, NULL, status);
  TF_DeleteTensor(tensor);
}

static TF_Tensor *get(const TF_Buffer *options, TF_Status *status) {
  TF_Tensor *result = NULL;
  TF_SessionRun(session, options, NULL, NULL, 0, &batch, &result, 1, NULL, 0, NULL, status);
  return result;
}

static void *produce(void *producer) {
  TF_Status *status = TF_NewStatus();
  for (int i = 0; i < EACH; i++) {
    put((intptr_t)producer * EACH + i, NULL, status);
    CHECK_OK(status);
  }
  TF_DeleteStatus(status);
  return NULL;
}

static void each_producers_elements_arrive_in_order(TF_Status *status) {
  pthread_t threads[PRODUCERS];
  int received[PRODUCERS] = {0};
  for (intptr_t i = 0; i < PRODUCERS; i++) CHECK(!pthread_create(&threads[i], NULL, produce, (void *)i));
  for (int round = 0; round < PRODUCERS * EACH / BATCH; round++) {
    TF_Tensor *tensor = get(NULL, status);
    CHECK_OK(status);
    CHECK_EQ(TF_TensorElementCount(tensor), BATCH);
    const int32_t *numbers = TF_TensorData(tensor);
    for (int i = 0; i < BATCH; i++) CHECK_EQ(numbers[i] % EACH, received[numbers[i] / EACH]++);
    TF_DeleteTensor(tensor);
  }
  for (int i = 0; i < PRODUCERS; i++) CHECK(!pthread_join(threads[i], NULL));
  CHECK_EQ(fetch_int(session, size), 0);
}

static void a_timeout_leaves_the_queue_as_it_was(TF_Status *status) {
  /* RunOptions with timeout_in_ms: 20. */
  const TF_Buffer impatient = {"\x10\x14", 2, NULL};
  put(1, NULL, status);
  put(2, NULL, status);
  put(3, &impatient, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "");
  CHECK(!get(&impatient, status));
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "");

  const TF_Operation *target = close_queue;
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_OK(status);
  TF_Tensor *rest = get(NULL, status);
  CHECK_OK(status);
  CHECK_EQ(TF_TensorElementCount(rest), 2);
  CHECK(!memcmp(TF_TensorData(rest), (int32_t[]){1, 2}, TF_TensorByteSize(rest)));
  TF_DeleteTensor(rest);
}

static void *wait_in_vain(void *status) { return get(NULL, status); }

static void closing_the_session_ends_a_wait(TF_Status *status) {
  TF_Status *waited = TF_NewStatus();
  pthread_t thread;
  put(1, NULL, status);
  CHECK(!pthread_create(&thread, NULL, wait_in_vain, waited));
  /* The reader takes that element for its batch once it is waiting. */
  while (fetch_int(session, size) > 0) sched_yield();
  TF_CloseSession(session, status);
  CHECK_OK(status);
  CHECK(!pthread_join(thread, NULL));
  CHECK_STATUS(waited, TF_CANCELLED, "");
  TF_DeleteStatus(waited);
}

int main(void) {
  void (*tests[])(TF_Status *) = {each_producers_elements_arrive_in_order, a_timeout_leaves_the_queue_as_it_was,
                                  closing_the_session_ends_a_wait};
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  build(graph);
  for (int i = 0; i < COUNT(tests); i++) {
    session = open_session(graph);
    tests[i](status);
    end_session(session);
  }
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

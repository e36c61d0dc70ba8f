/* Graphs with devices, and sessions on servers. */

#ifndef CAPI_TESTS_CLUSTER_SESSIONS_H_
#define CAPI_TESTS_CLUSTER_SESSIONS_H_

#include <pthread.h>

#include "../graph_check.h"
#include "cluster.h"

#define TASK_0 "/job:worker/task:0"
#define TASK_1 "/job:worker/task:1"

/* The addresses of a job "worker" with two tasks. */
typedef struct {
  int ports[2];
  char cluster[64], targets[2][32];
} Pair;

static inline Pair new_pair(void) {
  Pair pair = {.ports = {free_port(), free_port()}};
  sprintf(pair.cluster, "worker=localhost:%d,localhost:%d", pair.ports[0], pair.ports[1]);
  for (int i = 0; i < 2; i++) sprintf(pair.targets[i], "grpc://localhost:%d", pair.ports[i]);
  return pair;
}

/* `config` is a ConfigProto or NULL. */
static inline TF_SessionOptions *options_for(const char *target, const Message *config) {
  TF_Status *status = TF_NewStatus();
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetTarget(options, target);
  if (config) TF_SetConfig(options, config->data, config->length, status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
  return options;
}

static inline TF_Session *session_at(TF_Graph *graph, const char *target, const Message *config) {
  TF_Status *status = TF_NewStatus();
  TF_SessionOptions *options = options_for(target, config);
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return session;
}

/* Finishes an operation on a device, and gives its first output. */
static inline TF_Output on(const char *device, TF_OperationDescription *desc) {
  TF_SetDevice(desc, device);
  return out(finish(desc), 0);
}

/* Runs for one int32 scalar, which is -1 if the run fails. */
static inline int32_t try_int(TF_Session *session, TF_Output output, TF_Status *status) {
  TF_Tensor *result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &output, &result, 1, NULL, 0, NULL, status);
  return result ? take_int(result) : -1;
}

static inline void run_target(TF_Session *session, TF_Output node) {
  TF_Status *status = TF_NewStatus();
  const TF_Operation *target = node.oper;
  TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_OK(status);
  TF_DeleteStatus(status);
}

/* A graph with one int32 variable. Only the variable names a device. */
typedef struct {
  TF_Graph *graph;
  TF_Output set_to_ten, add_ten, value;
} Counter;

static inline Counter new_counter(const char *device, const char *container) {
  TF_Graph *graph = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(graph, "VarHandleOp", "counter");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_SetAttrString(desc, "shared_name", "counter", 7);
  TF_SetAttrString(desc, "container", container, strlen(container));
  TF_Output handle = on(device, desc), ten = int_constant(graph, "ten", 10);
  desc = unary(graph, "ReadVariableOp", "value", handle);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_Output value = on("", desc);
  return (Counter){graph, apply(graph, "AssignVariableOp", "set", handle, ten),
                   apply(graph, "AssignAddVariableOp", "add", handle, ten), value};
}

/* A dequeue that waits for ever, from a queue on `device`. `size` gets an output that needs no waiting. */
static inline TF_Output endless_wait(TF_Graph *graph, const char *device, TF_Output *size) {
  TF_DataType type = TF_INT32;
  TF_OperationDescription *desc = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(desc, "component_types", &type, 1);
  TF_Output queue = on(device, desc);
  *size = on("", unary(graph, "QueueSizeV2", "size", queue));

  /* The size is 1 from the moment when the wait begins. */
  TF_Output one = int_constant(graph, "one", 1);
  desc = unary(graph, "QueueEnqueueV2", "enqueue", queue);
  TF_AddInputList(desc, &one, 1);
  TF_Operation *enqueue = finish(desc);
  desc = TF_NewOperation(graph, "FIFOQueueV2", "empty");
  TF_SetAttrTypeList(desc, "component_types", &type, 1);
  desc = unary(graph, "QueueDequeueV2", "dequeue", on(device, desc));
  TF_SetAttrTypeList(desc, "component_types", &type, 1);
  TF_AddControlInput(desc, enqueue);
  return on("", desc);
}

/* A run on a thread of its own. */
typedef struct {
  TF_Session *session;
  TF_Output output;
  TF_Status *status;
  pthread_t thread;
} Waiter;

static inline void *wait_in_run(void *argument) {
  Waiter *waiter = argument;
  try_int(waiter->session, waiter->output, waiter->status);
  return NULL;
}

/* Starts a run of `output`, and returns once the `endless_wait` with this `size` has begun. */
static inline void start_waiting(Waiter *waiter, TF_Session *session, TF_Output output, TF_Output size,
                                 TF_Status *status) {
  *waiter = (Waiter){.session = session, .output = output, .status = status};
  int32_t before = fetch_int(session, size);
  CHECK(pthread_create(&waiter->thread, NULL, wait_in_run, waiter) == 0);
  while (fetch_int(session, size) == before) usleep(2000);
}

static inline void finish_waiting(Waiter *waiter) { CHECK(pthread_join(waiter->thread, NULL) == 0); }

#endif /* CAPI_TESTS_CLUSTER_SESSIONS_H_ */

/* Eager contexts in a cluster. The test is the task "client", and its servers are the job "worker". */

#ifndef CAPI_TESTS_CLUSTER_REMOTE_H_
#define CAPI_TESTS_CLUSTER_REMOTE_H_

#include "../eager_check.h"
#include "cluster.h"

#define CLIENT "/job:client/replica:0/task:0/device:CPU:0"
#define WORKER_TASK(index) "/job:worker/replica:0/task:" #index
#define WORKER(index) WORKER_TASK(index) "/device:CPU:0"

enum { MOST_WORKERS = 3 };

/* A worker without a port is not in the cluster. */
static int worker_ports[MOST_WORKERS];
static pid_t workers[MOST_WORKERS];

/* The client takes any free port. */
static inline const char *layout(void) {
  static char text[200];
  int length = sprintf(text, "client=localhost:0;worker=");
  for (int i = 0; i < MOST_WORKERS; i++) {
    if (worker_ports[i]) length += sprintf(text + length, "localhost:%d", worker_ports[i]);
    if (i + 1 < MOST_WORKERS) text[length++] = ',';
  }
  text[length] = 0;
  return text;
}

typedef pid_t Start(const char *cluster, const char *job, int index);

/* Starts a worker at its old port, if it has one. A server learns of its peers from its clients. */
static inline void start_worker(Start *start, int index) {
  if (!worker_ports[index]) worker_ports[index] = free_port();
  char own[64];
  sprintf(own, "worker=%.*slocalhost:%d", index, ",,", worker_ports[index]);
  workers[index] = start(own, "worker", index);
}

static inline void remove_worker(int index) {
  kill_process(workers[index]);
  worker_ports[index] = 0;
}

static inline TFE_Context *join_with(TFE_ContextOptions *options, int keep_alive_secs) {
  TFE_Context *context = context_with(options);
  Message def = server_def(layout(), "client", 0);
  TFE_ContextSetServerDef(context, keep_alive_secs, def.data, def.length, status);
  CHECK_OK(status);
  return context;
}

static inline TFE_Context *join(int is_async) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_ContextOptionsSetAsync(options, is_async);
  return join_with(options, 0);
}

static inline void update_cluster(TFE_Context *context) {
  Message def = server_def(layout(), "client", 0);
  TFE_ContextUpdateServerDef(context, 0, def.data, def.length, status);
  CHECK_OK(status);
}

static inline TFE_Op *on(const char *device, TFE_Op *op) {
  TFE_OpSetDevice(op, device, status);
  CHECK_OK(status);
  return op;
}

static inline TFE_TensorHandle *variable_on(TFE_Context *context, const char *device, int32_t value) {
  /* The name with which TensorFlow asks for a variable that lives as long as its handle. */
  TFE_TensorHandle *variable = run(on(device, variable_op(context, "cd2c89b7-88b7-44c8-ad83-06c2a9158347")));
  update(context, "AssignVariableOp", variable, value);
  return variable;
}

static inline int32_t value_of(TFE_Context *context, TFE_TensorHandle *variable) {
  return take_handle(run(read_op(context, variable)));
}

/* Doubles a number on a device. */
static inline int32_t twice_on(TFE_Context *context, const char *device, int32_t value) {
  TFE_TensorHandle *x = int_handle(value), *sum = run(on(device, new_op(context, "AddV2", x, x)));
  TFE_DeleteTensorHandle(x);
  return take_handle(sum);
}

/* An empty queue of int32, from which to dequeue is to wait. */
static inline TFE_TensorHandle *queue_on(TFE_Context *context, const char *device) {
  static int count;
  char name[32];
  sprintf(name, "queue%d", count++);
  TFE_Op *op = on(device, new_op(context, "FIFOQueueV2", NULL, NULL));
  TFE_OpSetAttrTypeList(op, "component_types", (TF_DataType[]){TF_INT32}, 1);
  set_string(op, "shared_name", name);
  return run(op);
}

static inline TFE_Op *dequeue_op(TFE_Context *context, TFE_TensorHandle *queue) {
  TFE_Op *op = new_op(context, "QueueDequeueV2", queue, NULL);
  TFE_OpSetAttrTypeList(op, "component_types", (TF_DataType[]){TF_INT32}, 1);
  return op;
}

static inline int device_count(TFE_Context *context) {
  TF_DeviceList *devices = TFE_ContextListDevices(context, status);
  int count = TF_DeviceListCount(devices);
  TF_DeleteDeviceList(devices);
  return count;
}

#endif /* CAPI_TESTS_CLUSTER_REMOTE_H_ */

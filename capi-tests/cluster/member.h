/* Makes this process a member of collectives, as a task of the job "worker". */

#ifndef CAPI_TESTS_CLUSTER_MEMBER_H_
#define CAPI_TESTS_CLUSTER_MEMBER_H_

#include "../collective_ops.h"
#include "cluster.h"

#define WORKER(index) "/job:worker/replica:0/task:" #index

static inline Message with_leader(Message def, const char *leader) {
  Message config = {0}, experimental = {0};
  put_text(&experimental, 1, leader);
  put_message(&config, 16, &experimental);
  put_message(&def, 4, &config);
  return def;
}

/* Task 0 leads. */
static inline void enable(const char *cluster, int index) {
  Message def = with_leader(server_def(cluster, "worker", index), WORKER(0));
  TFE_EnableCollectiveOps(context, def.data, def.length, status);
  CHECK_OK(status);
}

/* Tells `start_process` that this one is ready. */
static inline void report_ready(void) {
  puts("ready");
  fflush(stdout);
}

/* A vector whose element i is scale * (i % 7 + 1). */
static inline Handle ramp(int64_t length, float scale) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, &length, 1, length * sizeof(float));
  float *values = TF_TensorData(tensor);
  for (int64_t i = 0; i < length; i++) values[i] = scale * (i % 7 + 1);
  return keep(wrap(tensor));
}

/* Frees the handle. */
static inline void check_ramp(Handle handle, int64_t length, float scale) {
  TF_Tensor *tensor = resolve(handle);
  const float *values = TF_TensorData(tensor);
  CHECK_EQ(TF_TensorElementCount(tensor), length);
  for (int64_t i = 0; i < length; i++) CHECK(values[i] == scale * (i % 7 + 1));
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
}

#endif /* CAPI_TESTS_CLUSTER_MEMBER_H_ */

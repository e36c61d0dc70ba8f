/* Describing collective ops on floats, for the tests within one process and between several. */

#ifndef CAPI_TESTS_COLLECTIVE_OPS_H_
#define CAPI_TESTS_COLLECTIVE_OPS_H_

#include "parallel_check.h"

typedef struct {
  int size, key;
} Group;

/* Starts an op of the second version. `x` is NULL for one that only receives. */
static inline TFE_Op *collective(const char *name, Handle x, Group group, int instance) {
  TFE_Op *op = new_op(context, name, x, NULL);
  const int keys[] = {group.size, group.key, instance};
  for (int i = 0; i < COUNT(keys); i++) {
    Handle key = int_handle(keys[i]);
    add_input(op, key);
    TFE_DeleteTensorHandle(key);
  }
  return op;
}

static inline TFE_Op *sum_op(Handle x, Group group, int instance) {
  TFE_Op *op = collective("CollectiveReduceV2", x, group, instance);
  set_string(op, "merge_op", "Add");
  set_string(op, "final_op", "Id");
  return op;
}

static inline TFE_Op *receive_op(int length, Group group, int instance) {
  TFE_Op *op = collective("CollectiveBcastRecvV2", NULL, group, instance);
  add_input(op, INTS(length));
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  return op;
}

static inline TFE_Op *within(float seconds, TFE_Op *op) {
  TFE_OpSetAttrFloat(op, "timeout_seconds", seconds);
  return op;
}

static inline TFE_Op *communicator_op(Group group, Handle rank) {
  TFE_Op *op = new_op(context, "CollectiveInitializeCommunicator", keep(int_handle(group.key)), rank);
  add_input(op, keep(int_handle(group.size)));
  return op;
}

/* Starts an op of the third version. */
static inline TFE_Op *communicating(const char *name, Handle x, Handle communicator) {
  TFE_Op *op = new_op(context, name, x, communicator);
  add_input(op, shaped(TF_INT32, (int64_t[]){0}, 1, ""));
  if (!strcmp(name, "CollectiveReduceV3")) set_string(op, "reduction", "Add");
  return op;
}

#endif /* CAPI_TESTS_COLLECTIVE_OPS_H_ */

/* A parallel device over logical CPUs, for its own tests and those of collectives. */

#ifndef CAPI_TESTS_PARALLEL_CHECK_H_
#define CAPI_TESTS_PARALLEL_CHECK_H_

#include "millrace/parallel_device.h"
#include "tape_check.h"

#define PARALLEL(number) TASK "/device:CUSTOM:" #number

static inline void add_parallel(const char *name, int count, const char *const *components) {
  Millrace_RegisterParallelDevice(context, name, components, count, status);
  CHECK_OK(status);
}

/* Makes `context`, with five CPUs. PARALLEL(0) stands for the first two. */
static inline void open_context(bool is_async) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TF_Buffer *config = TF_CreateConfig(0, 0, 5);
  TFE_ContextOptionsSetConfig(options, config->data, config->length, status);
  TF_DeleteBuffer(config);
  TFE_ContextOptionsSetAsync(options, is_async);
  context = context_with(options);
  add_parallel(PARALLEL(0), 2, (const char *[]){CPU(0), "CPU:1"});
}

static inline void close_context(void) {
  while (kept_count > 0) TFE_DeleteTensorHandle(kept[--kept_count]);
  TFE_DeleteContext(context);
}

/* Runs each test in a new context, and again in one that queues its ops. */
static inline void run_parallel_tests(void (*const *tests)(void), int count) {
  status = TF_NewStatus();
  for (int i = 0; i < 2 * count; i++) {
    open_context(i >= count);
    tests[i % count]();
    close_context();
  }
  TF_DeleteStatus(status);
}

static inline TFE_Op *on(const char *device, TFE_Op *op) {
  TFE_OpSetDevice(op, device, status);
  CHECK_OK(status);
  return op;
}

static inline TFE_Op *pack_op(const char *device, int count, Handle *parts) {
  TFE_Op *op = on(device, new_op(context, "TPUReplicatedInput", NULL, NULL));
  TFE_OpAddInputList(op, parts, count, status);
  return op;
}

#define PACK(device, ...) keep(run(pack_op(device, COUNT(((Handle[]){__VA_ARGS__})), (Handle[]){__VA_ARGS__})))

static inline Handle pair(Handle first, Handle second) { return PACK(PARALLEL(0), first, second); }

/* Leaves the outcome in `status`. */
static inline void try_unpack(Handle whole, int count, Handle *parts) {
  TFE_Op *op = new_op(context, "TPUReplicatedOutput", whole, NULL);
  TFE_OpSetAttrInt(op, "num_replicas", count);
  TFE_Execute(op, parts, &count, status);
  TFE_DeleteOp(op);
}

/* One of `count` components. The caller frees it. */
static inline Handle component(Handle whole, int count, int index) {
  Handle parts[8];
  try_unpack(whole, count, parts);
  CHECK_OK(status);
  for (int i = 0; i < count; i++)
    if (i != index) TFE_DeleteTensorHandle(parts[i]);
  return parts[index];
}

#define CHECK_PAIR(whole, first, second)          \
  do {                                            \
    Handle whole_ = (whole);                      \
    CHECK_FLOATS(component(whole_, 2, 0), first); \
    CHECK_FLOATS(component(whole_, 2, 1), second); \
  } while (0)

/* Executes and frees an op, waits for it, and leaves the outcome in `status`. */
static inline void complete(TFE_Op *op) {
  Handle output = attempt(op);
  if (TF_GetCode(status) == TF_OK) TFE_ContextAsyncWait(context, status);
  TFE_DeleteTensorHandle(output);
}

#define CHECK_ENDS_WITH(op, code, fragment) \
  do {                                      \
    complete(op);                           \
    CHECK_STATUS(status, code, fragment);   \
  } while (0)

#endif /* CAPI_TESTS_PARALLEL_CHECK_H_ */

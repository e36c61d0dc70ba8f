/* Plugins' kernels on variables, variants and resources of their own. */

#include <pthread.h>

#include "kernel_check.h"
#include "tensorflow/c/experimental/next_pluggable_device/c_api.h"

#define KERNEL(name) static void name(void *kernel __attribute__((unused)), TF_OpKernelContext *ctx)

static _Atomic int copies;

static void copy(TF_OpKernelContext *ctx, TF_Tensor *from, TF_Tensor *to) {
  (void)ctx;
  copies++;
  *ints_of(to) = take_int(from);
  TF_DeleteTensor(to);
}

static void add_times(TF_OpKernelContext *ctx, TF_Tensor *tensor, TF_Tensor *value, int times) {
  (void)ctx;
  *ints_of(tensor) += times * take_int(value);
  TF_DeleteTensor(tensor);
}

KERNEL(assign) { TF_AssignVariable(ctx, 0, 1, true, copy, inner()); }

KERNEL(add_twice) { TF_AssignUpdateVariable(ctx, 0, 1, 2, 0, copy, add_times, inner()); }

static TF_Tensor *memory_of(TF_OpKernelContext *ctx, int input) {
  TF_Tensor *tensor = NULL;
  TF_GetInputTensorFromVariable(ctx, input, true, false, false, copy, &tensor, inner());
  CHECK_OK(inner());
  return tensor;
}

/* Moves one from the first variable to the second, and frees the tensors. */
static void move_one(TF_Tensor *from, TF_Tensor *to) {
  --*ints_of(from);
  ++*ints_of(to);
  TF_DeleteTensor(from);
  TF_DeleteTensor(to);
}

KERNEL(move_locked) {
  TF_VariableInputLockHolder *holder;
  TF_MaybeLockVariableInputMutexesInOrder(ctx, true, false, (int[]){0, 1}, 2, copy, &holder, inner());
  move_one(memory_of(ctx, 0), memory_of(ctx, 1));
  TF_ReleaseVariableInputLockHolder(holder);
}

KERNEL(move_unlocked) { move_one(memory_of(ctx, 0), memory_of(ctx, 1)); }

KERNEL(move_by_info) {
  TF_VariableInfo *infos[2];
  for (int i = 0; i < 2; i++) infos[i] = TF_CreateVariableInfoFromContext(ctx, i, inner());
  TF_LockVariableInfos(infos, 2, inner());
  CHECK_OK(inner());
  move_one(TF_GetTensorFromVariableInfo(infos[0], inner()), TF_GetTensorFromVariableInfo(infos[1], inner()));
  for (int i = 0; i < 2; i++) TF_DeleteVariableInfo(infos[i]);
}

static TF_VariableInfo *forgotten;

/* Squares into new memory, and leaves its lock behind. */
KERNEL(square) {
  CHECK(!TF_CreateVariableInfoFromContext(ctx, 1, inner()));
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "not a variable");
  TF_Buffer *handle = TF_NewBuffer();
  TF_GetSerializedResourceHandleProto(ctx, 0, handle, inner());
  CHECK(mentions(handle, "savings") && mentions(handle, "localhost"));
  TF_DeleteBuffer(handle);

  forgotten = TF_CreateVariableInfoFromContext(ctx, 0, inner());
  TF_Tensor *old = TF_GetTensorFromVariableInfo(forgotten, inner());
  TF_AllocateTempForVariableInfo(ctx, forgotten, inner());
  TF_Tensor *fresh = TF_GetTensorFromVariableInfo(forgotten, inner());
  CHECK(ints_of(old) != ints_of(fresh));
  *ints_of(fresh) = *ints_of(old) * *ints_of(old);
  TF_DeleteTensor(old);
  TF_DeleteTensor(fresh);
}

static int32_t value_of(TFE_Context *context, TFE_TensorHandle *variable) {
  return take_handle(run(read_op(context, variable)));
}

static void test_resource_variables(void) {
  TFE_Context *context = new_context();
  TFE_TensorHandle *variable = run(variable_op(context, "savings")), *vector = wrap(int_range(2));
  CHECK_FAILS(new_op(context, "AddTwice", variable, vector), TF_FAILED_PRECONDITION, "savings");
  update(context, "Put", variable, 1);
  update(context, "AddTwice", variable, 1);
  CHECK_EQ(copies, 0);
  TFE_TensorHandle *earlier = run(read_op(context, variable));
  update(context, "AddTwice", variable, 2);
  CHECK(copies == 1 && take_handle(earlier) == 3 && value_of(context, variable) == 7);
  CHECK_FAILS(new_op(context, "Put", variable, vector), TF_INVALID_ARGUMENT, "shape [2]");
  CHECK_FAILS(new_op(context, "AddTwice", variable, vector), TF_INVALID_ARGUMENT, "shape [2]");
  run(new_op(context, "MoveLocked", variable, variable));
  update(context, "SquareVariable", variable, 0);
  CHECK_EQ(value_of(context, variable), 49);
  TF_DeleteVariableInfo(forgotten);
  TFE_DeleteTensorHandle(vector);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteContext(context);
}

enum { MOVES = 300 };

typedef struct {
  TFE_Context *context;
  const char *op;
  TFE_TensorHandle *from, *to;
} Mover;

static void *keep_moving(void *argument) {
  Mover *mover = argument;
  status = TF_NewStatus();
  for (int i = 0; i < MOVES; i++) {
    run(new_op(mover->context, mover->op, mover->from, mover->to));
    update(mover->context, "AssignAddVariableOp", mover->from, 1);
  }
  TF_DeleteStatus(status);
  TF_DeleteStatus(inner());
  return NULL;
}

static void test_no_deadlock_and_no_lost_write(void) {
  TFE_Context *context = new_context();
  TFE_TensorHandle *a = run(variable_op(context, "a")), *b = run(variable_op(context, "b"));
  update(context, "Put", a, 0);
  update(context, "Put", b, 0);
  const char *ops[] = {"MoveLocked", "MoveUnlocked", "MoveByInfo"};
  Mover movers[6];
  pthread_t threads[6];
  for (int i = 0; i < 6; i++) {
    movers[i] = (Mover){context, ops[i / 2], i % 2 ? a : b, i % 2 ? b : a};
    CHECK(!pthread_create(&threads[i], NULL, keep_moving, &movers[i]));
  }
  for (int i = 0; i < 6; i++) pthread_join(threads[i], NULL);
  CHECK(value_of(context, a) == 3 * MOVES && value_of(context, b) == 3 * MOVES);
  TFE_DeleteTensorHandle(a);
  TFE_DeleteTensorHandle(b);
  TFE_DeleteContext(context);
}

static TF_Output variable_node(TF_Graph *graph, const char *op) {
  TF_OperationDescription *desc = TF_NewOperation(graph, op, "v");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  return node(desc);
}

static TF_Output read_after(TF_Graph *graph, const char *name, TF_Output variable, TF_Operation *before) {
  TF_OperationDescription *desc = unary(graph, "ReadVariableOp", name, variable);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  if (before) TF_AddControlInput(desc, before);
  return node(desc);
}

/* The writer does not even say that it is stateful, and all its inputs are constant. */
static void test_no_stale_frozen_value(void) {
  register_op(op_with("Sneak", "a T: type|i variable: T|i x: int32"));
  register_kernel(kernel_for("Sneak", add_twice));
  TF_Graph *graph = TF_NewGraph();
  TF_Output v = variable_node(graph, "VarHandleOp"), one = int_constant(graph, "one", 1);
  TF_Operation *put = finish(binary(graph, "Put", "put", v, one)), *add = finish(binary(graph, "Sneak", "add", v, one));
  TF_Output alone = read_after(graph, "alone", v, NULL), after = read_after(graph, "after", v, add);
  TF_Session *session = open_session(graph);
  try_target(session, put);
  for (int i = 0; i < 5; i++) {
    CHECK_EQ(fetch_int(session, alone), 1 + 2 * i);
    CHECK_EQ(fetch_int(session, after), 3 + 2 * i);
  }
  CHECK_EQ(fetch_int(session, one), 1);
  end_session(session);
  TF_DeleteGraph(graph);
}

KERNEL(assign_reference) { TF_AssignRefVariable(ctx, 0, 0, 1, true, true, copy, inner()); }

KERNEL(increment) {
  CHECK(TF_IsRefInput(ctx, 0, inner()));
  TF_Tensor *value = memory_of(ctx, 0);
  ++*ints_of(value);
  CHECK_EQ(input_int(ctx, 0), *ints_of(value));
  TF_DeleteTensor(value);
  TF_OpKernelContext_ForwardRefInputToRefOutput(ctx, 0, 0);
}

static void allocate(TF_OpKernelContext *ctx, TF_Tensor *tensor, TF_DataType dtype, const int64_t *dims, int rank,
                     TF_Status *outcome) {
  TF_AllocatorAttributes attributes = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, 1};
  TF_Tensor *memory = TF_AllocateTemp(ctx, dtype, dims, rank, &attributes, outcome);
  *ints_of(memory) = 40;
  TF_TensorBitcastFrom(memory, dtype, tensor, dims, rank, outcome);
  TF_DeleteTensor(memory);
}

static TF_StringView scratch = {"scratch", 7};

KERNEL(open_temporary) { TF_TemporaryVariable(ctx, TF_INT32, NULL, 0, &scratch, allocate, inner()); }

KERNEL(close_temporary) { TF_DestroyTemporaryVariable(ctx, 0, &scratch, inner()); }

static void test_references(void) {
  TF_OpDefinitionBuilder *builder = op_with("PutRef", "i ref: Ref(int32)|i x: int32|o same: Ref(int32)");
  TF_OpDefinitionBuilderSetAllowsUninitializedInput(builder, true);
  register_op(builder);
  register_kernel(kernel_for("PutRef", assign_reference));
  plug("Increment", "i ref: Ref(int32)|o same: Ref(int32)", increment);
  plug("OpenTemporary", "o ref: Ref(int32)", open_temporary);
  plug("CloseTemporary", "i ref: Ref(int32)|o value: int32", close_temporary);

  TF_Graph *graph = TF_NewGraph();
  TF_Output v = variable_node(graph, "VariableV2"), put = apply(graph, "PutRef", "put", v, int_constant(graph, "x", 5));
  TF_Output more = node(unary(graph, "Increment", "more", v));
  TF_Output temporary = node(unary(graph, "Increment", "raised", source(graph, "OpenTemporary", "open")));
  TF_Output closed = node(unary(graph, "CloseTemporary", "closed", temporary));
  TF_Output misclosed = node(unary(graph, "CloseTemporary", "misclosed", v));
  TF_Session *session = open_session(graph);
  CHECK(!try_fetch(session, more));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "uninitialized value v");
  for (int i = 0; i < 2; i++) {
    CHECK_EQ(fetch_int(session, put), 5);
    CHECK_EQ(fetch_int(session, more), 6);
    CHECK_EQ(fetch_int(session, v), 6);
    CHECK_EQ(fetch_int(session, closed), 41);
  }
  CHECK(!try_fetch(session, misclosed));
  CHECK_STATUS(status, TF_NOT_FOUND, "scratch");
  end_session(session);
  TF_DeleteGraph(graph);
}

/* Neither is real arithmetic, which shows whose it is. */
static void join_digits(TF_OpKernelContext *ctx, TF_Tensor *a, TF_Tensor *b, TF_Tensor *sum) {
  (void)ctx;
  *ints_of(sum) = 10 * take_int(a) + take_int(b);
  TF_DeleteTensor(sum);
}

static void negate(TF_OpKernelContext *ctx, TF_Tensor *like, TF_Tensor *zero) {
  (void)ctx;
  *ints_of(zero) = -take_int(like);
  TF_DeleteTensor(zero);
}

KERNEL(add_variants) { TF_AddNVariant(ctx, join_digits, inner()); }

KERNEL(zero_variant) { TF_ZerosLikeVariant(ctx, negate, inner()); }

static void test_variants(void) {
  plug("AddLists", "i a: variant|i b: variant|o sum: variant", add_variants);
  plug("ZeroList", "a T: type|i list: T|o zeros: T", zero_variant);
  TFE_Context *context = new_context();
  TFE_TensorHandle *values = wrap(int_range(3)), *any_shape = int_handle(-1), *two = int_handle(2);
  TFE_TensorHandle *list = run(new_op(context, "TensorListFromTensor", values, any_shape));
  TFE_TensorHandle *lists[] = {run(new_op(context, "AddLists", list, list)), run(new_op(context, "ZeroList", list, NULL))};
  for (int i = 0; i < 2; i++) {
    TFE_Op *op = new_op(context, "TensorListGetItem", lists[i], two);
    add_input(op, any_shape);
    TFE_OpSetAttrType(op, "element_dtype", TF_INT32);
    CHECK_EQ(take_handle(run(op)), i ? -2 : 22);
  }
  CHECK_FAILS(new_op(context, "ZeroList", two, NULL), TF_INVALID_ARGUMENT, "not a variant");
  TFE_TensorHandle *all[] = {values, any_shape, two, list, lists[0], lists[1]};
  for (int i = 0; i < COUNT(all); i++) TFE_DeleteTensorHandle(all[i]);
  TFE_DeleteContext(context);
}

static int tallies;

static void *new_tally(void *start) {
  tallies++;
  return memcpy(malloc(sizeof(int)), start, sizeof(int));
}

static void delete_tally(void *tally) {
  tallies--;
  free(tally);
}

KERNEL(open_tally) {
  TF_CreatePluginResource(ctx, "box", "tally", new_tally(&(int){100}), delete_tally, inner());
  TF_OpKernelContext_Failure(ctx, inner());
}

KERNEL(raise_tally) {
  static TF_Device *device;
  CHECK(TF_GetDevice(ctx) && (!device || device == TF_GetDevice(ctx)));
  device = TF_GetDevice(ctx);
  void *tally;
  TF_LookupOrCreatePluginResource(ctx, "box", "tally", &tally, new_tally, &(int){0}, delete_tally, inner());
  output_int(ctx, 0, ++*(int *)tally);
}

static void test_plugin_resources(void) {
  plug("OpenTally", "", open_tally);
  plug("RaiseTally", "o count: int32", raise_tally);
  TFE_Context *opened = new_context(), *implied = new_context();
  run(new_op(opened, "OpenTally", NULL, NULL));
  for (int i = 1; i <= 2; i++) {
    CHECK_EQ(take_handle(run(new_op(opened, "RaiseTally", NULL, NULL))), 100 + i);
    CHECK_EQ(take_handle(run(new_op(implied, "RaiseTally", NULL, NULL))), i);
  }
  CHECK_FAILS(new_op(implied, "OpenTally", NULL, NULL), TF_ALREADY_EXISTS, "box/tally");
  CHECK_EQ(tallies, 2);
  TFE_DeleteContext(opened);
  TFE_DeleteContext(implied);
  CHECK_EQ(tallies, 0);
}

int main(void) {
  status = TF_NewStatus();
  plug("Put", "i variable: resource|i x: int32", assign);
  plug("AddTwice", "i variable: resource|i x: int32", add_twice);
  plug("SquareVariable", "i variable: resource|i unused: int32", square);
  plug("MoveLocked", "i from: resource|i to: resource", move_locked);
  plug("MoveUnlocked", "i from: resource|i to: resource", move_unlocked);
  plug("MoveByInfo", "i from: resource|i to: resource", move_by_info);
  test_resource_variables();
  test_no_deadlock_and_no_lost_write();
  test_no_stale_frozen_value();
  test_references();
  test_variants();
  test_plugin_resources();
  TF_DeleteStatus(status);
  return 0;
}

/* Describing and executing eager ops. */

#include "eager_check.h"

static TFE_Context *context;
static TFE_TensorHandle *square, *one; /* [[1, 2], [3, 4]], and an int32 */

/* The op's serialised attributes hold this string literal, which may have NULs. */
#define CHECK_ATTRS(op, bytes)                                              \
  do {                                                                      \
    TF_Buffer *buffer_ = TF_NewBuffer();                                    \
    TFE_OpAttrsSerialize(TFE_OpGetAttrs(op), buffer_, status);              \
    CHECK_OK(status);                                                       \
    CHECK(memmem(buffer_->data, buffer_->length, bytes, sizeof bytes - 1)); \
    TF_DeleteBuffer(buffer_);                                               \
  } while (0)

static void describing_and_reusing(void) {
  TFE_Op *op = new_op(context, "MatMul", square, square);
  CHECK_STR(TFE_OpGetName(op, status), "MatMul");
  CHECK(TFE_OpGetContext(op, status) == context);
  CHECK_EQ(TFE_OpGetFlatInputCount(op, status), 2);
  CHECK(TFE_OpGetFlatInput(op, 1, status) == square);
  TFE_OpSetAttrBool(op, "transpose_b", 1);

  TFE_TensorHandle *results[3];
  int count = COUNT(results);
  TFE_Execute(op, results, &count, status);
  CHECK_EQ(count, 1);
  CHECK_FLOATS(results[0], 5, 11, 11, 25);

  CHECK_EQ(TFE_OpGetFlatInputCount(op, status), 0);
  add_input(op, square);
  add_input(op, square);
  TFE_Execute(op, results, &count, status);
  CHECK_FLOATS(results[0], 5, 11, 11, 25);

  TFE_OpReset(op, "MatMul", NULL, status);
  add_input(op, square);
  add_input(op, square);
  TFE_Execute(op, results, &count, status);
  CHECK_FLOATS(results[0], 7, 10, 15, 22);

  TFE_OpReset(op, "Neg", "/cpu:0", status);
  CHECK_STR(TFE_OpGetName(op, status), "Neg");
  add_input(op, one);
  CHECK_EQ(take_handle(run(op)), -1);
}

static void lists_of_inputs(void) {
  TFE_TensorHandle *both[] = {square, square}, *mixed[] = {square, one}, *results[2];
  TFE_Op *op = new_op(context, "ConcatV2", NULL, NULL);
  TFE_OpAddInputList(op, both, 2, status);
  add_input(op, one);
  CHECK_EQ(TFE_OpGetInputLength(op, "values", status), 2);
  CHECK_EQ(TFE_OpGetInputLength(op, "axis", status), 1);
  CHECK_FLOATS(run(op), 1, 2, 1, 2, 3, 4, 3, 4);

  /* One at a time, as tfjs-node adds them. */
  op = new_op(context, "AddN", square, square);
  TFE_OpSetAttrInt(op, "N", 2);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  CHECK_FLOATS(run(op), 2, 4, 6, 8);

  op = new_op(context, "IdentityN", NULL, NULL);
  CHECK_EQ(TFE_OpGetOutputLength(op, "output", status), -1);
  CHECK(TF_GetCode(status) != TF_OK);
  TFE_OpAddInputList(op, mixed, 2, status);
  CHECK_EQ(TFE_OpGetOutputLength(op, "output", status), 2);
  CHECK_EQ(TFE_OpGetOutputLength(op, "cheese", status), -1);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "cheese");
  TFE_Execute(op, results, &(int){1}, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Expecting 2 outputs");
  TFE_OpReset(op, "IdentityN", "", status);
  TFE_OpAddInputList(op, mixed, 2, status);
  TFE_Execute(op, results, &(int){2}, status);
  TFE_DeleteOp(op);
  CHECK_FLOATS(results[0], 1, 2, 3, 4);
  CHECK_EQ(take_handle(results[1]), 1);
}

static void the_first_value_stays(void) {
  TFE_Op *op = new_op(context, "Neg", one, NULL);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  CHECK_EQ(take_handle(run(op)), -1);

  op = new_op(context, "Neg", NULL, NULL);
  TFE_OpSetAttrType(op, "T", TF_FLOAT);
  add_input(op, one);
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "expected to be a float tensor but is a int32 tensor");
}

static void each_value_has_its_own_kernel(void) {
  TFE_TensorHandle *negative = matrix(1, 1, (float[]){-8});
  /* More than the caches keep. */
  for (int slope = 1; slope < 5000; slope++) {
    TFE_Op *op = new_op(context, "LeakyRelu", negative, NULL);
    TFE_OpSetAttrFloat(op, "alpha", slope / 8192.0f);
    CHECK_FLOATS(run(op), -slope / 1024.0f);
  }
  TFE_DeleteTensorHandle(negative);
}

static int64_t draw(void) {
  TF_Tensor *size = TF_AllocateTensor(TF_INT32, (int64_t[]){0}, 1, 0);
  TFE_TensorHandle *shape = wrap(size);
  TFE_Op *op = new_op(context, "RandomUniform", shape, NULL);
  TFE_OpSetAttrType(op, "dtype", TF_DOUBLE);
  TFE_OpSetAttrInt(op, "seed", 7);
  TFE_TensorHandle *result = run(op);
  double value = *(double *)TFE_TensorHandleDevicePointer(result, status);
  TFE_DeleteTensorHandle(result);
  TFE_DeleteTensorHandle(shape);
  return (int64_t)(value * 1e15);
}

static void a_seeded_sequence_lasts_until_the_caches_are_cleared(void) {
  int64_t first = draw();
  each_value_has_its_own_kernel();
  CHECK(draw() != first);
  TFE_ContextClearCaches(context);
  CHECK_EQ(draw(), first);
}

static void variables_outlast_steps(void) {
  TFE_ContextStartStep(context);
  TFE_TensorHandle *variable = run(variable_op(context, "total")), *same = run(variable_op(context, "total"));
  CHECK_FAILS(read_op(context, variable), TF_FAILED_PRECONDITION, "total");
  update(context, "AssignVariableOp", variable, 3);
  TFE_TensorHandle *before = run(read_op(context, variable));
  TFE_ContextEndStep(context);
  update(context, "AssignAddVariableOp", same, 4);
  CHECK_EQ(take_handle(run(read_op(context, variable))), 7);
  CHECK_EQ(take_handle(before), 3);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteTensorHandle(same);
}

static void types_of_attrs(void) {
  unsigned char is_list;
  TFE_Op *op = new_op(context, "Conv2D", NULL, NULL);
  CHECK(TFE_OpGetAttrType(op, "strides", &is_list, status) == TF_ATTR_INT && is_list);
  CHECK(TFE_OpNameGetAttrType(context, "Conv2D", "padding", &is_list, status) == TF_ATTR_STRING && !is_list);
  TFE_OpGetAttrType(op, "cheese", &is_list, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "cheese");
  TFE_DeleteOp(op);
}

/* Each attribute is checked as the bytes of its name and its AttrValue. */
static void every_kind_of_attr(void) {
  TFE_Op *op = new_op(context, "MatMul", one, NULL), *copy = new_op(context, "MatMul", NULL, NULL);
  TFE_OpSetAttrString(op, "s", "a\0b", 3);
  TFE_OpSetAttrShape(op, "unknown", NULL, -1, status);
  TFE_OpSetAttrValueProto(op, "proto", "\x18\x2a", 2, status);
  TFE_OpSetAttrStringList(op, "strings", (const void *[]){"x", "yz"}, (size_t[]){1, 2}, 2);
  TFE_OpSetAttrIntList(op, "ints", (int64_t[]){1, 2}, 2);
  TFE_OpSetAttrIntList(op, "none", NULL, 0);
  TFE_OpSetAttrFloatList(op, "floats", (float[]){2}, 1);
  TFE_OpSetAttrBoolList(op, "bools", (unsigned char[]){0, 1}, 2);
  TFE_OpSetAttrTypeList(op, "types", (TF_DataType[]){TF_INT64, TF_BOOL}, 2);
  TFE_OpSetAttrShapeList(op, "shapes", (const int64_t *[]){(int64_t[]){5}, NULL}, (int[]){1, -1}, 2, status);

  TFE_OpSetAttrInt(copy, "proto", 9);
  TFE_OpAddAttrs(copy, TFE_OpGetAttrs(op));
  CHECK_ATTRS(op, "proto\x12\x02\x18\x2a");
  TFE_DeleteOp(op);
  CHECK_ATTRS(copy, "\x0a\x06MatMul");
  CHECK_ATTRS(copy, "proto\x12\x02\x18\x09");
  CHECK_ATTRS(copy, "T\x12\x02\x30\x03");
  CHECK_ATTRS(copy, "transpose_a\x12\x02\x28\x00");
  CHECK_ATTRS(copy, "s\x12\x05\x12\x03" "a\0b");
  CHECK_ATTRS(copy, "unknown\x12\x04\x3a\x02\x18\x01");
  CHECK_ATTRS(copy, "strings\x12\x09\x0a\x07\x12\x01x\x12\x02yz");
  CHECK_ATTRS(copy, "ints\x12\x06\x0a\x04\x1a\x02\x01\x02");
  CHECK_ATTRS(copy, "none\x12\x02\x0a\x00");
  CHECK_ATTRS(copy, "floats\x12\x08\x0a\x06\x22\x04\x00\x00\x00\x40");
  CHECK_ATTRS(copy, "bools\x12\x06\x0a\x04\x2a\x02\x00\x01");
  CHECK_ATTRS(copy, "types\x12\x06\x0a\x04\x32\x02\x09\x0a");
  CHECK_ATTRS(copy, "shapes\x12\x0c\x0a\x0a\x3a\x04\x12\x02\x08\x05\x3a\x02\x18\x01");
  TFE_DeleteOp(copy);
}

static void inferring_shapes(void) {
  TF_ShapeAndTypeList *inputs = TF_NewShapeAndTypeList(2), *outputs;
  TF_ShapeAndTypeListSetShape(inputs, 0, (int64_t[]){3, -1}, 2);
  TF_ShapeAndTypeListSetShape(inputs, 1, (int64_t[]){2, 4}, 2);
  TFE_Op *op = new_op(context, "MatMul", NULL, NULL);
  TFE_InferShapes(op, inputs, NULL, NULL, NULL, &outputs, NULL, status);
  CHECK_OK(status);
  CHECK(outputs->num_items == 1 && outputs->items->num_dims == 2);
  CHECK(outputs->items->dims[0] == 3 && outputs->items->dims[1] == 4);
  TF_DeleteShapeAndTypeList(outputs);

  TFE_OpSetAttrBool(op, "transpose_a", 1);
  TFE_InferShapes(op, inputs, NULL, NULL, NULL, &outputs, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");

  TF_Tensor *values[] = {TF_AllocateTensor(TF_INT32, (int64_t[]){1}, 1, 4), NULL};
  *(int32_t *)TF_TensorData(values[0]) = 6;
  TF_ShapeAndTypeListSetUnknownShape(inputs, 0);
  TF_ShapeAndTypeListSetUnknownShape(inputs, 1);
  TFE_OpReset(op, "Fill", NULL, status);
  TFE_InferShapes(op, inputs, values, NULL, NULL, &outputs, NULL, status);
  CHECK_OK(status);
  CHECK(outputs->items->num_dims == 1 && outputs->items->dims[0] == 6);
  TF_DeleteShapeAndTypeList(outputs);

  TFE_OpReset(op, "Select", NULL, status);
  TFE_InferShapes(op, inputs, NULL, NULL, NULL, &outputs, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "3 inputs");
  TF_DeleteTensor(values[0]);
  TF_DeleteShapeAndTypeList(inputs);
  TFE_DeleteOp(op);
}

static void failures(void) {
  CHECK(!TFE_NewOp(context, "Cheese", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "Cheese");
  CHECK_FAILS(new_op(context, "AddV2", one, NULL), TF_INVALID_ARGUMENT, "expected 2 inputs, got 1");
  CHECK_FAILS(new_op(context, "AddV2", one, square), TF_INVALID_ARGUMENT, "input #1");
  CHECK_FAILS(new_op(context, "MatMul", one, one), TF_INVALID_ARGUMENT, "MatMul");
  CHECK_FAILS(new_op(context, "Cast", one, NULL), TF_NOT_FOUND, "DstT");
  CHECK_FAILS(new_op(context, "ShutdownDistributedTPU", NULL, NULL), TF_NOT_FOUND, "ShutdownDistributedTPU");
  CHECK_FAILS(new_op(context, "Assign", one, one), TF_UNIMPLEMENTED, "Assign");

  TFE_Op *op = new_op(context, "Cast", one, NULL);
  TFE_OpSetAttrType(op, "DstT", (TF_DataType)999);
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "999");
  op = new_op(context, "Neg", NULL, NULL);
  TFE_OpAddInput(op, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Invalid handle");
  CHECK(!TFE_OpGetFlatInput(op, 0, status));
  TFE_OpSetAttrValueProto(op, "T", "\xff", 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'T'");
  TFE_OpSetAttrIntList(op, "sizes", NULL, -1);
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "'sizes'");
  CHECK_FAILS(NULL, TF_INVALID_ARGUMENT, "NULL");
  CHECK(!TFE_NewOp(NULL, "Neg", status));
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  square = matrix(2, 2, (float[]){1, 2, 3, 4});
  one = int_handle(1);
  describing_and_reusing();
  lists_of_inputs();
  the_first_value_stays();
  a_seeded_sequence_lasts_until_the_caches_are_cleared();
  variables_outlast_steps();
  types_of_attrs();
  every_kind_of_attr();
  inferring_shapes();
  failures();
  TFE_DeleteTensorHandle(square);
  TFE_DeleteTensorHandle(one);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}

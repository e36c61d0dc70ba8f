/* Defining ops, and their shape functions. */

#include "kernel_check.h"

static void test_definitions(void) {
  TF_Graph *graph = TF_NewGraph();
  CHECK_REFUSED(TF_NewOperation(graph, "Flagged", "early"), TF_INVALID_ARGUMENT, "not registered");

  TF_OpDefinitionBuilder *builder = op_with("Flagged", "a n: int = 7|o y: int32");
  TF_OpDefinitionBuilderSetIsAggregate(builder, true);
  TF_OpDefinitionBuilderSetIsStateful(builder, true);
  TF_OpDefinitionBuilderSetIsCommutative(builder, true);
  TF_OpDefinitionBuilderSetAllowsUninitializedInput(builder, true);
  register_op(builder);
  int64_t n;
  TF_OperationGetAttrInt(source(graph, "Flagged", "late").oper, "n", &n, status);
  CHECK_EQ(n, 7);
  TF_Buffer *definition = TF_NewBuffer();
  TF_GraphGetOpDef(graph, "Flagged", definition, status);
  /* Fields 16 to 19, all true. */
  CHECK(take_mentions(definition, "\x80\1\1\x88\1\1\x90\1\1\x98\1\1"));
  CHECK(take_mentions(TF_GetAllOpList(), "Flagged"));

  builder = op_with("Retired", "");
  TF_OpDefinitionBuilderDeprecated(builder, 5, "Use Flagged");
  register_op(builder);
  CHECK_REFUSED(TF_NewOperation(graph, "Retired", "old"), TF_UNIMPLEMENTED, "version 5");

  TF_DeleteOpDefinitionBuilder(op_with("Dropped", ""));
  CHECK(!take_mentions(TF_GetAllOpList(), "Dropped"));
  TF_DeleteGraph(graph);
}

static void test_refusals(void) {
  TF_RegisterOpDefinition(op_with("MatMul", ""), status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "MatMul");
  TF_RegisterOpDefinition(op_with("Flagged", ""), status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "Flagged");
  TF_RegisterOpDefinition(op_with("Misspelt", "i x: flaot"), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no type or attr 'flaot'");
  TF_RegisterOpDefinition(TF_NewOpDefinitionBuilder(NULL), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "op_name");
  TF_RegisterOpDefinition(NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "builder");
  register_op(op_with("Misspelt", "i x: float"));
}

static int64_t size_at(TF_ShapeInferenceContext *ctx, TF_ShapeHandle *shape, int64_t axis) {
  TF_DimensionHandle *dim = TF_NewDimensionHandle();
  TF_ShapeInferenceContextDim(ctx, shape, axis, dim);
  int64_t size = TF_DimensionHandleValue(dim);
  CHECK_EQ(TF_DimensionHandleValueKnown(dim), size >= 0);
  TF_DeleteDimensionHandle(dim);
  return size;
}

/* For x of rank 2 or 3: x without its first size and with 5 after it; x's last size as a vector; a scalar. */
static void infer(TF_ShapeInferenceContext *ctx, TF_Status *outcome) {
  TF_ShapeHandle *x = TF_NewShapeHandle(), *y = TF_NewShapeHandle();
  TF_DataType dtype;
  CHECK_EQ(TF_ShapeInferenceContextNumInputs(ctx), 1);
  TF_ShapeInferenceContext_GetAttrType(ctx, "T", &dtype, inner());
  CHECK_EQ(dtype, TF_INT32);
  TF_ShapeInferenceContext_GetAttrType(ctx, "U", &dtype, inner());
  CHECK_STATUS(inner(), TF_NOT_FOUND, "U");
  TF_ShapeInferenceContextGetInput(ctx, 1, x, inner());
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "out of range");

  TF_ShapeInferenceContextGetInput(ctx, 0, x, outcome);
  TF_ShapeInferenceContextWithRankAtLeast(ctx, x, 2, x, outcome);
  if (TF_GetCode(outcome) == TF_OK) TF_ShapeInferenceContextWithRankAtMost(ctx, x, 3, x, outcome);
  if (TF_GetCode(outcome) == TF_OK) {
    CHECK_EQ(TF_ShapeInferenceContextRankKnown(ctx, x), TF_ShapeInferenceContextRank(ctx, x) >= 0);
    TF_ShapeHandle *five = TF_ShapeInferenceContextVectorFromSize(ctx, 5);
    TF_ShapeHandle *last = TF_ShapeInferenceContextVectorFromSize(ctx, size_at(ctx, x, -1));
    TF_ShapeHandle *scalar = TF_ShapeInferenceContextScalar(ctx);
    TF_ShapeInferenceContextSubshape(ctx, five, -2, 1, y, inner());
    CHECK_EQ(TF_GetCode(inner()), TF_INVALID_ARGUMENT);
    TF_ShapeInferenceContextSetOutput(ctx, 3, scalar, inner());
    CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "out of range");

    TF_ShapeInferenceContextSubshape(ctx, x, 1, 99, y, outcome);
    TF_ShapeInferenceContextConcatenateShapes(ctx, y, five, y, outcome);
    TF_ShapeInferenceContextSetOutput(ctx, 0, y, outcome);
    TF_ShapeInferenceContextSetOutput(ctx, 1, last, outcome);
    TF_ShapeInferenceContextSetOutput(ctx, 2, scalar, outcome);
    TF_DeleteShapeHandle(five);
    TF_DeleteShapeHandle(last);
    TF_DeleteShapeHandle(scalar);
  }
  TF_DeleteShapeHandle(x);
  TF_DeleteShapeHandle(y);
}

static void infer_matrix(TF_ShapeInferenceContext *ctx, TF_Status *outcome) {
  TF_ShapeHandle *x = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(ctx, 0, x, outcome);
  TF_ShapeInferenceContextWithRank(ctx, x, 2, x, outcome);
  if (TF_GetCode(outcome) == TF_OK) TF_ShapeInferenceContextSetOutput(ctx, 0, x, outcome);
  TF_DeleteShapeHandle(x);
}

static void infer_nothing(TF_ShapeInferenceContext *ctx, TF_Status *outcome) {
  infer_matrix(ctx, outcome);
  TF_ShapeInferenceContextSetUnknownShape(ctx, outcome);
}

static void shaped_op(const char *name, const char *specs, void (*function)(TF_ShapeInferenceContext *, TF_Status *)) {
  TF_OpDefinitionBuilder *builder = op_with(name, specs);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, function);
  register_op(builder);
}

/* Starts `op` on a placeholder of this shape. */
static TF_OperationDescription *on_shape(TF_Graph *graph, const char *op, const int64_t *dims, int rank) {
  static int count;
  char name[32];
  sprintf(name, "x%d", count++);
  TF_OperationDescription *desc = TF_NewOperation(graph, "Placeholder", name);
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", dims, rank);
  name[0] = 'y';
  return unary(graph, op, name, node(desc));
}

static const char *shape_of(TF_Graph *graph, TF_Operation *oper, int index) {
  static char text[64];
  int64_t dims[4];
  int rank = TF_GraphGetTensorNumDims(graph, out(oper, index), status), length = 0;
  if (rank < 0) return "unknown";
  TF_GraphGetTensorShape(graph, out(oper, index), dims, rank, status);
  text[0] = 0;
  for (int i = 0; i < rank; i++) length += sprintf(text + length, "[%d]", (int)dims[i]);
  return text;
}

static void test_shape_functions(void) {
  shaped_op("Shaped", "a T: type|i x: T|o a: T|o b: T|o c: T", infer);
  shaped_op("Matrix", "i x: int32|o y: int32", infer_matrix);
  shaped_op("Vague", "i x: int32|o y: int32", infer_nothing);
  TF_Graph *graph = TF_NewGraph();
  TF_Operation *known = finish(on_shape(graph, "Shaped", (int64_t[]){2, -1, 4}, 3));
  CHECK_STR(shape_of(graph, known, 0), "[-1][4][5]");
  CHECK_STR(shape_of(graph, known, 1), "[4]");
  CHECK_STR(shape_of(graph, known, 2), "");
  TF_Operation *unknown = finish(on_shape(graph, "Shaped", NULL, -1));
  CHECK_STR(shape_of(graph, unknown, 0), "unknown");
  CHECK_STR(shape_of(graph, unknown, 1), "[-1]");
  CHECK_REFUSED(on_shape(graph, "Shaped", (int64_t[]){2}, 1), TF_INVALID_ARGUMENT, "at least rank 2 but is rank 1");
  CHECK_REFUSED(on_shape(graph, "Shaped", (int64_t[]){1, 1, 1, 1}, 4), TF_INVALID_ARGUMENT, "at most rank 3");
  CHECK_STR(shape_of(graph, finish(on_shape(graph, "Matrix", NULL, -1)), 0), "[-1][-1]");
  CHECK_REFUSED(on_shape(graph, "Matrix", NULL, 0), TF_INVALID_ARGUMENT, "must be rank 2 but is rank 0");
  CHECK_STR(shape_of(graph, finish(on_shape(graph, "Vague", (int64_t[]){2, 3}, 2)), 0), "unknown");
  TF_DeleteGraph(graph);
}

static void give_scalar(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  output_int(ctx, 0, 0);
}

static void test_kernel_that_contradicts_its_shape_function(void) {
  register_kernel(kernel_for("Matrix", give_scalar));
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32), y = node(unary(graph, "Matrix", "y", x));
  TF_Session *session = open_session(graph);
  CHECK(!try_with(session, x, TF_AllocateTensor(TF_INT32, (int64_t[]){1, 1}, 2, 4), y));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "node 'y' (Matrix)");
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  test_definitions();
  test_refusals();
  test_shape_functions();
  test_kernel_that_contradicts_its_shape_function();
  TF_DeleteStatus(status);
  return 0;
}

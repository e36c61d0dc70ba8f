/* The unified API: the same calls run eagerly or trace a function. */

#include "eager_check.h"
#include "millrace/tape.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

#define SCALAR ((TF_Shape){0, NULL})
#define UNKNOWN ((TF_Shape){-1, NULL})
#define INPUTS(...) COUNT(((TF_AbstractTensor *[]){__VA_ARGS__})), (TF_AbstractTensor *[]){__VA_ARGS__}

/* Every tensor that a test makes, to be freed at its end. */
static TF_AbstractTensor *made[100];
static int made_count;

static TF_AbstractTensor *keep(TF_AbstractTensor *tensor) {
  CHECK_OK(status);
  CHECK(made_count < COUNT(made));
  return made[made_count++] = tensor;
}

static void end(TF_ExecutionContext *context) {
  TF_DeleteExecutionContext(context);
  while (made_count) TF_DeleteAbstractTensor(made[--made_count]);
}

static TF_ExecutionContext *eager(void) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TF_ExecutionContext *context = TF_NewEagerExecutionContext(options, status);
  CHECK_OK(status);
  TFE_DeleteContextOptions(options);
  return context;
}

static TF_AbstractTensor *abstract(TFE_TensorHandle *handle) {
  return keep(TF_CreateAbstractTensorFromEagerTensor(handle, status));
}

static TF_AbstractTensor *number(float value) { return abstract(matrix(1, 1, &value)); }

static TF_AbstractTensor *parameter(TF_ExecutionContext *context, TF_DataType dtype, TF_Shape shape) {
  return keep(TF_AddFunctionParameter(context, dtype, shape, status));
}

/* Another reference to an eager tensor. */
static TFE_TensorHandle *handle_of(TF_AbstractTensor *tensor) {
  TFE_TensorHandle *handle = TF_AbstractTensorGetEagerTensor(tensor, status);
  CHECK_OK(status);
  return TFE_TensorHandleCopySharingTensor(handle, status);
}

static TF_AbstractOp *describe(TF_ExecutionContext *context, const char *type) {
  TF_AbstractOp *op = TF_NewAbstractOp(context);
  TF_AbstractOpSetOpType(op, type, status);
  CHECK_OK(status);
  return op;
}

/* Executes and frees an op with at most one output, and leaves the outcome in `status`. */
static TF_AbstractTensor *try_op(TF_AbstractOp *op, int count, TF_AbstractTensor **inputs) {
  TF_OutputList *outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, 1, status);
  TF_ExecuteOperation(op, count, inputs, outputs, status);
  TF_AbstractTensor *output = TF_OutputListGet(outputs, 0);
  TF_DeleteOutputList(outputs);
  TF_DeleteAbstractOp(op);
  return output;
}

static TF_AbstractTensor *call(TF_ExecutionContext *context, const char *type, int count, TF_AbstractTensor **inputs) {
  return keep(try_op(describe(context, type), count, inputs));
}

static TF_AbstractFunction *finalize(TF_ExecutionContext *context, int count, TF_AbstractTensor **results) {
  TF_OutputList *list = TF_NewOutputList();
  for (int i = 0; i < count; i++) TF_OutputListPushBack(list, results[i], status);
  CHECK_EQ(TF_OutputListNumOutputs(list), count);
  TF_AbstractFunction *function = TF_FinalizeFunction(context, list, status);
  TF_DeleteOutputList(list);
  return function;
}

/* Registers and frees a function. */
static void install(TF_ExecutionContext *context, TF_AbstractFunction *function) {
  CHECK_OK(status);
  TF_ExecutionContextRegisterFunction(context, function, status);
  CHECK_OK(status);
  TF_DeleteAbstractFunction(function);
}

/* x * x * y + x + y */
static TF_AbstractTensor *formula(TF_ExecutionContext *context, TF_AbstractTensor *x, TF_AbstractTensor *y) {
  TF_AbstractTensor *product = call(context, "MatMul", INPUTS(call(context, "Square", INPUTS(x)), y));
  return call(context, "AddN", INPUTS(product, x, y));
}

static TF_AbstractFunction *traced_formula(void) {
  TF_ExecutionContext *trace = TF_CreateFunction("formula", status);
  TF_AbstractTensor *x = parameter(trace, TF_FLOAT, (TF_Shape){2, (int64_t[]){-1, 1}});
  return finalize(trace, INPUTS(formula(trace, x, parameter(trace, TF_FLOAT, UNKNOWN))));
}

static void the_same_calls_run_or_trace(void) {
  TF_ExecutionContext *context = eager();
  CHECK_FLOATS(handle_of(formula(context, number(3), number(5))), 53);
  install(context, traced_formula());
  CHECK_FLOATS(handle_of(call(context, "formula", INPUTS(number(3), number(5)))), 53);

  TF_ExecutionContext *trace = TF_CreateFunction("outer", status);
  install(trace, traced_formula());
  TF_AbstractTensor *x = parameter(trace, TF_FLOAT, UNKNOWN);
  TF_AbstractOp *cast = describe(trace, "Cast");
  TF_AbstractOpSetOpName(cast, "whole", status);
  TF_AbstractOpSetAttrType(cast, "DstT", TF_INT32, status);
  TF_AbstractTensor *y = call(trace, "formula", INPUTS(x, x));
  install(context, finalize(trace, INPUTS(y, x, keep(try_op(cast, INPUTS(y))))));

  TF_AbstractOp *op = describe(context, "outer");
  TF_OutputList *outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, 2, status);
  TF_ExecuteOperation(op, INPUTS(number(2)), outputs, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Expecting 3 outputs");
  TF_OutputListSetNumOutputs(outputs, 4, status);
  TF_ExecuteOperation(op, INPUTS(number(2)), outputs, status);
  CHECK_FLOATS(handle_of(keep(TF_OutputListGet(outputs, 0))), 12);
  CHECK_FLOATS(handle_of(keep(TF_OutputListGet(outputs, 1))), 2);
  /* An eager tensor and its handle are one object. */
  TFE_TensorHandle *whole = TF_AbstractTensorGetEagerTensor(TF_OutputListGet(outputs, 2), status);
  CHECK_EQ(TFE_TensorHandleDataType(whole), TF_INT32);
  TFE_DeleteTensorHandle(whole);
  CHECK(!TF_OutputListGet(outputs, 3) && !TF_OutputListGet(outputs, 4) && !TF_OutputListGet(outputs, -1));
  TF_DeleteOutputList(outputs);

  TFE_ContextRemoveFunction(TF_ExecutionContextGetTFEContext(context, status), "outer", status);
  CHECK(!try_op(op, INPUTS(number(2))));
  CHECK_STATUS(status, TF_NOT_FOUND, "outer");
  end(context);
}

static void effects_keep_their_order(void) {
  TF_ExecutionContext *trace = TF_CreateFunction("effects", status), *context = eager();
  TF_AbstractTensor *variable = parameter(trace, TF_RESOURCE, SCALAR), *x = parameter(trace, TF_INT32, SCALAR);
  call(trace, "AssignVariableOp", INPUTS(variable, call(trace, "Square", INPUTS(x))));
  call(trace, "AssignAddVariableOp", INPUTS(variable, x));
  TF_AbstractOp *read = describe(trace, "ReadVariableOp");
  TF_AbstractOpSetAttrType(read, "dtype", TF_INT32, status);
  TF_AbstractTensor *value = keep(try_op(read, INPUTS(variable)));
  call(trace, "AssignAddVariableOp", INPUTS(variable, x));
  install(context, finalize(trace, INPUTS(value)));

  TFE_Context *ops = TF_ExecutionContextGetTFEContext(context, status);
  TFE_TensorHandle *handle = run(variable_op(ops, "v"));
  CHECK_EQ(take_handle(handle_of(call(context, "effects", INPUTS(abstract(handle), abstract(int_handle(3)))))), 12);
  CHECK_EQ(take_handle(run(read_op(ops, handle))), 15);
  end(context);
}

/* At x = 3 and y = 5, the derivatives are 2xy + 1 and x * x + 1. */
static void a_traced_function_is_differentiated(void) {
  TF_ExecutionContext *context = eager();
  TFE_Context *ops = TF_ExecutionContextGetTFEContext(context, status);
  install(context, traced_formula());
  TFE_TensorHandle *sources[] = {matrix(1, 1, (float[]){3}), matrix(1, 1, (float[]){5})}, *gradients[2];
  TF_AbstractTensor *x = abstract(sources[0]), *y = abstract(sources[1]);
  for (int is_called = 0; is_called < 2; is_called++) {
    Millrace_Tape *tape = Millrace_NewTape(ops, false, status);
    for (int i = 0; i < 2; i++) Millrace_TapeWatch(tape, sources[i], status);
    TF_AbstractTensor *result = is_called ? call(context, "formula", INPUTS(x, y)) : formula(context, x, y);
    TFE_TensorHandle *target = TF_AbstractTensorGetEagerTensor(result, status);
    Millrace_TapeGradient(tape, &target, 1, NULL, sources, 2, gradients, status);
    CHECK_OK(status);
    CHECK_FLOATS(gradients[0], 31);
    CHECK_FLOATS(gradients[1], 10);
    Millrace_DeleteTape(tape);
  }

  TF_Buffer *definition = TF_NewBuffer();
  TFE_ContextGetFunctionDef(ops, "formula", definition, status);
  TF_Function *function = TF_FunctionImportFunctionDef(definition->data, definition->length, status);
  TF_Graph *graph = TF_NewGraph();
  TF_GraphCopyFunction(graph, function, NULL, status);
  TF_Output xs[] = {placeholder(graph, "x", TF_FLOAT), placeholder(graph, "y", TF_FLOAT)}, dxs[2];
  TF_Output result = apply(graph, "formula", "result", xs[0], xs[1]);
  TF_AddGradients(graph, &result, 1, xs, 2, NULL, status, dxs);
  CHECK_OK(status);
  TF_Session *session = open_session(graph);
  TF_Tensor *fed[] = {resolve(sources[0]), resolve(sources[1])}, *fetched[2];
  TF_SessionRun(session, NULL, xs, fed, 2, dxs, fetched, 2, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK_FLOATS(wrap(fetched[0]), 31);
  CHECK_FLOATS(wrap(fetched[1]), 10);
  for (int i = 0; i < 2; i++) TF_DeleteTensor(fed[i]);
  end_session(session);
  TF_DeleteGraph(graph);
  TF_DeleteFunction(function);
  TF_DeleteBuffer(definition);
  end(context);
}

static void mistakes_get_a_status(void) {
  TF_SetTracingImplementation("graphdef", status);
  CHECK_OK(status);
  TF_SetTracingImplementation("mlir", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "available: graphdef");
  CHECK(!TF_CreateFunction(NULL, status) && !TF_NewEagerExecutionContext(NULL, status) && !TF_NewAbstractOp(NULL));

  TF_ExecutionContext *context = eager(), *trace = TF_CreateFunction("f", status);
  TF_ExecutionContext *other = TF_CreateFunction("g", status);
  TF_AbstractTensor *x = parameter(trace, TF_FLOAT, SCALAR), *foreign = parameter(other, TF_FLOAT, SCALAR);
  TF_AbstractTensor *one = number(1);
#define REFUSED(call, code, fragment) \
  CHECK(!(call));                     \
  CHECK_STATUS(status, code, fragment)
  REFUSED(TF_AddFunctionParameter(context, TF_FLOAT, SCALAR, status), TF_INVALID_ARGUMENT, "tracing context");
  REFUSED(TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){-2, NULL}, status), TF_INVALID_ARGUMENT, "-2");
  REFUSED(TF_FinalizeFunction(context, NULL, status), TF_INVALID_ARGUMENT, "tracing context");
  REFUSED(TF_ExecutionContextGetTFEContext(trace, status), TF_INVALID_ARGUMENT, "Not an eager context");
  REFUSED(TF_AbstractTensorGetEagerTensor(x, status), TF_INVALID_ARGUMENT, "Not an eager tensor");
  REFUSED(try_op(describe(context, "Neg"), INPUTS(x)), TF_INVALID_ARGUMENT, "traced tensor");
  REFUSED(try_op(describe(trace, "Neg"), INPUTS(one)), TF_INVALID_ARGUMENT, "eager tensor");
  REFUSED(try_op(describe(trace, "Neg"), INPUTS(foreign)), TF_INVALID_ARGUMENT, "another function");
  REFUSED(try_op(describe(trace, "Neg"), INPUTS(x, x)), TF_INVALID_ARGUMENT, "was given 2");
  REFUSED(try_op(describe(trace, "IdentityN"), INPUTS(x, x)), TF_INVALID_ARGUMENT, "Expecting 2 outputs");
  REFUSED(try_op(describe(trace, "Unheard"), INPUTS(x)), TF_NOT_FOUND, "Unheard");
  REFUSED(try_op(TF_NewAbstractOp(trace), INPUTS(x)), TF_INVALID_ARGUMENT, "incomplete");

  TF_AbstractOp *op = describe(context, "Neg");
  TF_AbstractOpSetOpName(op, "minus", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "traced");
  TF_DeleteAbstractOp(op);
  op = describe(trace, "Neg");
  TF_AbstractOpSetOpName(op, "a:b", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "a:b");
  TF_AbstractOpSetOpName(op, "minus", status);
  TF_AbstractOpSetOpName(op, "again", status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "already");
  TF_AbstractOpSetOpType(op, "Abs", status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "already");

  /* A traced op needs no room, and a failed finalisation still consumes the context. */
  TF_OutputList *outputs = TF_NewOutputList();
  TF_ExecuteOperation(op, INPUTS(x), outputs, status);
  CHECK(keep(TF_OutputListGet(outputs, 0)) && TF_OutputListNumOutputs(outputs) == 1);
  TF_OutputListSetNumOutputs(outputs, -1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "-1");
  TF_DeleteOutputList(outputs);
  REFUSED(finalize(trace, INPUTS(one)), TF_UNIMPLEMENTED, "eager tensor");
  REFUSED(try_op(op, INPUTS(x)), TF_FAILED_PRECONDITION, "deleted");
  TF_DeleteExecutionContext(other);
  end(context);
}

int main(void) {
  status = TF_NewStatus();
  the_same_calls_run_or_trace();
  effects_keep_their_order();
  a_traced_function_is_differentiated();
  mistakes_get_a_status();
  TF_DeleteStatus(status);
}

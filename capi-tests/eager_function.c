/* The functions of a context, the ops that call them, and run metadata. */

#include "eager_check.h"

static TFE_Context *context;
static TFE_TensorHandle *one, *five;

static int32_t call(const char *function, TFE_TensorHandle *x) {
  return take_handle(run(new_op(context, function, x, NULL)));
}

static void remove_function(const char *name) {
  TFE_ContextRemoveFunction(context, name, status);
  CHECK_OK(status);
}

static void adding_and_removing(void) {
  CHECK(!TFE_ContextHasFunction(context, "f"));
  define_with_constant(context, "f", "AddV2", 10);
  CHECK_EQ(call("f", five), 15);
  CHECK_FAILS(new_op(context, "f", five, five), TF_INVALID_ARGUMENT, "");

  TF_Buffer *definition = TF_NewBuffer(), *traces = TF_NewBuffer();
  TFE_ContextGetFunctionDef(context, "f", definition, status);
  CHECK(mentions(definition, "AddV2"));
  TFE_ContextGetGraphDebugInfo(context, "f", traces, status);
  CHECK(TF_GetCode(status) == TF_OK && traces->length == 0);
  TF_Function *copy = TFE_ContextGetFunction(context, "f", status);
  CHECK_STR(TF_FunctionName(copy), "f");

  TFE_ContextAddFunctionDef(context, definition->data, definition->length, status);
  remove_function("f");
  CHECK(TFE_ContextHasFunction(context, "f"));
  remove_function("f");
  CHECK(!TFE_ContextHasFunction(context, "f") && !TFE_NewOp(context, "f", status));
  CHECK(!TFE_ContextGetFunction(context, "f", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "f");
  TFE_ContextRemoveFunction(context, "f", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'f'");

  define_with_constant(context, "f", "Mul", 10);
  CHECK_EQ(call("f", five), 50);
  TFE_ContextAddFunction(context, copy, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "different function");
  TFE_ContextAddFunctionDef(context, definition->data, 5, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "FunctionDef");
  TF_DeleteFunction(copy);
  TF_DeleteBuffer(definition);
  TF_DeleteBuffer(traces);
}

static TFE_Op *partitioned_call(const char *function) {
  TFE_Op *op = new_op(context, "PartitionedCall", NULL, NULL), *callee = new_op(context, function, NULL, NULL);
  TFE_OpAddInputList(op, &five, 1, status);
  TFE_OpSetAttrTypeList(op, "Tout", (TF_DataType[]){TF_INT32}, 1);
  TFE_OpSetAttrFunction(op, "f", callee);
  TFE_DeleteOp(callee);
  return op;
}

static void ops_that_call_functions(void) {
  define_with_constant(context, "twice", "Mul", 2);
  define_with_constant(context, "thrice", "Mul", 3);
  define_with_constant(context, "is_small", "Less", 100);
  CHECK_EQ(take_handle(run(partitioned_call("twice"))), 10);
  CHECK_EQ(take_handle(run(while_op(context, "is_small", "twice", five))), 160);

  TFE_Op *op = new_op(context, "Case", one, NULL);
  TFE_Op *branches[] = {new_op(context, "twice", NULL, NULL), new_op(context, "thrice", NULL, NULL)};
  TFE_OpAddInputList(op, &five, 1, status);
  TFE_OpSetAttrTypeList(op, "Tout", (TF_DataType[]){TF_INT32}, 1);
  TFE_OpSetAttrFunctionList(op, "branches", (const TFE_Op *[]){branches[0], branches[1]}, 2);
  for (int i = 0; i < COUNT(branches); i++) TFE_DeleteOp(branches[i]);
  CHECK_EQ(take_handle(run(op)), 15);

  CHECK_FAILS(partitioned_call("is_small"), TF_INVALID_ARGUMENT, "");
  op = partitioned_call("twice");
  remove_function("twice");
  CHECK_FAILS(op, TF_NOT_FOUND, "twice");
  define_with_constant(context, "twice", "AddV2", 2);
  CHECK_EQ(take_handle(run(while_op(context, "is_small", "twice", five))), 101);
}

/* The planner may treat a variable as a constant, but only until an eager op writes it. */
static void a_function_sees_each_assignment(void) {
  TF_Graph *body = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(body, "VarHandleOp", "weight");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_SetAttrString(desc, "shared_name", "weight", 6);
  desc = unary(body, "ReadVariableOp", "value", out(finish(desc), 0));
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_Output value = out(finish(desc), 0), x = placeholder(body, "x", TF_INT32);
  define(context, "weigh", body, 1, &x, apply(body, "Mul", "y", x, value));

  TFE_TensorHandle *weight = run(variable_op(context, "weight"));
  for (int round = 0; round < 4; round++) {
    update(context, "AssignVariableOp", weight, round);
    CHECK_EQ(call("weigh", five) + call("weigh", one), 6 * round);
  }
  TFE_DeleteTensorHandle(weight);
}

static void switches_that_change_no_result(void) {
  TFE_ContextSetRunEagerOpAsFunction(context, 1, status);
  TFE_ContextSetJitCompileRewrite(context, 1, status);
  CHECK_OK(status);
  CHECK_EQ(call("Neg", five), -5);
  TFE_TensorHandle *variable = run(variable_op(context, "planned"));
  update(context, "AssignVariableOp", variable, 3);
  CHECK_EQ(take_handle(run(read_op(context, variable))), 3);
  TFE_DeleteTensorHandle(variable);
  TFE_ContextSetRunEagerOpAsFunction(context, 0, status);
}

/* Exports the run metadata, and says which of a function's graph and a single op's step it has. */
enum { GRAPH = 1, STEP = 2 };
static int export_after_calls(void) {
  call("thrice", five);
  call("Neg", five);
  TF_Buffer *metadata = TF_NewBuffer();
  TFE_ContextExportRunMetadata(context, metadata, status);
  CHECK_OK(status);
  int found = metadata->length ? GRAPH * mentions(metadata, "operand") + STEP * mentions(metadata, "Neg") : 0;
  TF_DeleteBuffer(metadata);
  return found;
}

static void run_metadata(void) {
  CHECK_EQ(export_after_calls(), 0);
  TFE_ContextEnableGraphCollection(context);
  CHECK_EQ(export_after_calls(), GRAPH);
  TFE_ContextDisableGraphCollection(context);
  TFE_ContextEnableRunMetadata(context);
  CHECK_EQ(export_after_calls(), GRAPH | STEP);

  call("thrice", five);
  TF_Buffer *names = TF_NewBuffer();
  TFE_GetExecutedOpNames(context, names, status);
  CHECK(TF_GetCode(status) == TF_OK && mentions(names, "Mul"));
  TF_DeleteBuffer(names);
  TFE_ContextDisableRunMetadata(context);
  CHECK_EQ(export_after_calls(), GRAPH);
  CHECK_EQ(export_after_calls(), 0);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  one = int_handle(1);
  five = int_handle(5);
  adding_and_removing();
  ops_that_call_functions();
  a_function_sees_each_assignment();
  switches_that_change_no_result();
  run_metadata();
  TFE_DeleteTensorHandle(one);
  TFE_DeleteTensorHandle(five);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}

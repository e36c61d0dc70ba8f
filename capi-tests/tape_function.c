/* Gradients through the functions, branches and loops that TFE_Execute runs under a tape. */

#include <malloc.h>

#include "tape_check.h"

static TF_Output float_constant(TF_Graph *graph, const char *name, float value) {
  TF_Tensor *tensor = resolve(number(value));
  TF_OperationDescription *desc = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrTensor(desc, "value", tensor, status);
  TF_DeleteTensor(tensor);
  return out(finish(desc), 0);
}

/* Defines `name(x)` as x to the power of `exponent`, by multiplying. */
static void define_power(const char *name, int exponent) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_FLOAT), y = x;
  for (char node[] = "a"; --exponent > 0; node[0]++) y = apply(body, "Mul", node, y, x);
  define(context, name, body, 1, &x, y);
}

static void set_function(TFE_Op *op, const char *attr, const char *name) {
  TFE_OpSetAttrFunctionName(op, attr, name, strlen(name));
}

static Handle call(Handle x) { return calc("cube", x, NULL); }

static Handle partitioned_call(Handle x) {
  TFE_Op *op = new_op(context, "StatefulPartitionedCall", NULL, NULL);
  TFE_OpAddInputList(op, &x, 1, status);
  TFE_OpSetAttrTypeList(op, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  set_function(op, "f", "cube");
  return keep(run(op));
}

/* The cube of a number above 1, and the square of any other. */
static Handle branch(Handle x) {
  TFE_Op *op = new_op(context, "If", calc("Greater", x, number(1)), NULL);
  TFE_OpAddInputList(op, &x, 1, status);
  TFE_OpSetAttrTypeList(op, "Tout", (TF_DataType[]){TF_FLOAT}, 1);
  set_function(op, "then_branch", "cube");
  set_function(op, "else_branch", "square");
  return keep(run(op));
}

/* Squares a number until it is at least 10. */
static Handle loop(Handle x) { return keep(run(while_op(context, "is_small", "square", x))); }

static void check_derivatives(Handle (*function)(Handle), float at, float value, float slope, float curvature) {
  Handle x = number(at);
  Millrace_Tape *outer = tape_on(x, false), *inner = tape_on(x, false);
  Handle y = function(x), first = gradient(inner, y, x);
  CHECK_FLOATS(TFE_TensorHandleCopySharingTensor(y, status), value);
  CHECK_FLOATS(gradient(outer, first, x), curvature);
  CHECK_FLOATS(first, slope);
  Millrace_DeleteTape(inner);
  Millrace_DeleteTape(outer);
}

static void calls_branches_and_loops_have_two_derivatives(void) {
  define_power("square", 2);
  define_power("cube", 3);
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_FLOAT);
  define(context, "is_small", body, 1, &x, apply(body, "Less", "less", x, float_constant(body, "ten", 10)));

  check_derivatives(call, 4, 64, 48, 24);
  check_derivatives(partitioned_call, 4, 64, 48, 24);
  check_derivatives(branch, 4, 64, 48, 24);
  check_derivatives(branch, -3, 9, -6, 2);
  check_derivatives(loop, 2, 16, 32, 48);
  check_derivatives(loop, 4, 16, 8, 2);
}

static void a_name_may_come_to_mean_another_function(void) {
  define_power("cube", 2);
  check_derivatives(call, 4, 16, 8, 2);
  wait_for_ops();
  TFE_ContextRemoveFunction(context, "cube", status);
  CHECK_OK(status);
  define_power("cube", 3);
  check_derivatives(call, 4, 64, 48, 24);
}

static void a_recorded_call_behaves_as_any_other(void) {
  define_power("cube", 3);
  Handle x = number(2), outputs[4];
  Millrace_Tape *tape = tape_on(x, false);
  TFE_Op *op = new_op(context, "cube", x, NULL);
  int count = 0;
  TFE_Execute(op, outputs, &count, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Expecting 1 outputs");
  for (int round = 0; round < 2; round++) {
    count = COUNT(outputs);
    TFE_Execute(op, outputs, &count, status);
    CHECK_OK(status);
    CHECK(count == 1 && TFE_OpGetFlatInputCount(op, status) == 0);
    CHECK_STR(TFE_OpGetDevice(op, status), CPU(0));
    add_input(op, keep(outputs[0]));
  }
  CHECK_FLOATS(gradient(tape, outputs[0], x), 9 * 256);
  TFE_DeleteOp(op);
  Millrace_DeleteTape(tape);
}

static float value_of(Handle handle) {
  TF_Tensor *tensor = resolve(handle);
  float value = *(float *)TF_TensorData(tensor);
  TF_DeleteTensor(tensor);
  return value;
}

/* `noisy(x, v)` adds 1 to the variable, and returns x times its new value times a random number. */
static void define_noisy(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output inputs[] = {placeholder(body, "x", TF_FLOAT), placeholder(body, "v", TF_RESOURCE)};
  TF_Operation *count = apply(body, "AssignAddVariableOp", "count", inputs[1], float_constant(body, "one", 1)).oper;
  TF_OperationDescription *desc = unary(body, "ReadVariableOp", "read", inputs[1]);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_AddControlInput(desc, count);
  TF_Output product = apply(body, "Mul", "product", inputs[0], out(finish(desc), 0));
  desc = unary(body, "RandomUniform", "noise", out(finish(unary(body, "Shape", "shape", inputs[0])), 0));
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  define(context, "noisy", body, 2, inputs, apply(body, "Mul", "y", product, out(finish(desc), 0)));
}

static void a_gradient_repeats_no_random_op_and_no_assignment(void) {
  define_noisy();
  Handle x = number(2), variable = new_variable("v", number(3));
  Millrace_Tape *tape = tape_on(x, true);
  watch(tape, variable);
  Handle y = calc("noisy", x, variable);
  for (int round = 0; round < 2; round++) {
    CHECK_FLOATS(gradient(tape, y, x), value_of(y) / 2);
    CHECK_FLOATS(gradient(tape, y, variable), value_of(y) / 4);
  }
  CHECK(value_of(read_floats(variable, NULL)) == 4);
  Millrace_DeleteTape(tape);
}

static void straight_through(void *data, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  (void)data;
  CHECK_EQ(call->num_outputs, 1);
  gradients[0] = TFE_TensorHandleCopySharingTensor(call->output_gradients[0], outcome);
}

static void one_tape_may_give_a_function_another_gradient(void) {
  define_power("cube", 3);
  Handle x = number(2);
  Millrace_Tape *plain = tape_on(x, false), *custom = tape_on(x, false);
  Millrace_TapeSetOpGradient(custom, "cube", straight_through, NULL, NULL, status);
  CHECK_OK(status);
  Handle y = call(x);
  CHECK_FLOATS(gradient(custom, y, x), 1);
  CHECK_FLOATS(gradient(plain, y, x), 12);
  Millrace_DeleteTape(custom);
  Millrace_DeleteTape(plain);
}

static void a_function_without_a_gradient_still_runs(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output input = placeholder(body, "x", TF_FLOAT);
  define(context, "rest", body, 1, &input, apply(body, "TruncateMod", "y", input, float_constant(body, "two", 2)));
  Handle x = number(5);
  Millrace_Tape *tape = tape_on(x, false);
  Handle y = calc("rest", x, NULL);
  CHECK(value_of(y) == 1);
  CHECK_NO_GRADIENT(tape, y, x, TF_NOT_FOUND, "TruncateMod");
  Millrace_DeleteTape(tape);
}

/* Defines `name(x)` as one op or call. */
static void define_as(const char *name, const char *op) {
  TF_Graph *body = TF_NewGraph();
  if (TFE_ContextHasFunction(context, op)) {
    TF_Function *callee = TFE_ContextGetFunction(context, op, status);
    TF_GraphCopyFunction(body, callee, NULL, status);
    TF_DeleteFunction(callee);
  }
  TF_Output x = placeholder(body, "x", TF_FLOAT);
  define(context, name, body, 1, &x, out(finish(unary(body, op, "y", x)), 0));
}

static void a_recorded_call_outlives_its_functions(void) {
  define_as("inner", "Square");
  define_as("outer", "inner");
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Handle direct = calc("inner", x, NULL), nested = calc("outer", x, NULL);
  TFE_ContextRemoveFunction(context, "outer", status);
  TFE_ContextRemoveFunction(context, "inner", status);
  CHECK_FLOATS(gradient(tape, direct, x), 6);
  define_as("inner", "Neg");
  CHECK_FLOATS(gradient(tape, direct, x), 6);
  CHECK_FLOATS(gradient(tape, nested, x), 6);
  CHECK_FLOATS(gradient(tape, calc("inner", x, NULL), x), -1);
  Millrace_DeleteTape(tape);
}

static void what_was_derived_goes_with_its_function(void) {
  Handle x = number(3);
  size_t before = 0;
  for (int round = 0; round < 1100; round++) {
    if (round == 100) before = mallinfo2().uordblks;
    char name[20];
    snprintf(name, sizeof name, "f%d", round);
    define_power(name, 3);
    Millrace_Tape *tape = tape_on(x, false);
    Handle y = run(new_op(context, name, x, NULL)), slope;
    Millrace_TapeGradient(tape, &y, 1, NULL, &x, 1, &slope, status);
    CHECK_FLOATS(slope, 27);
    TFE_DeleteTensorHandle(y);
    Millrace_DeleteTape(tape);
    TFE_ContextRemoveFunction(context, name, status);
  }
  /* Each round's functions take several kilobytes. */
  CHECK(mallinfo2().uordblks < before + 500000);
}

int main(void) {
  void (*const tests[])(void) = {
      calls_branches_and_loops_have_two_derivatives,
      a_name_may_come_to_mean_another_function,
      a_recorded_call_outlives_its_functions,
      what_was_derived_goes_with_its_function,
      a_recorded_call_behaves_as_any_other,
      a_gradient_repeats_no_random_op_and_no_assignment,
      one_tape_may_give_a_function_another_gradient,
      a_function_without_a_gradient_still_runs,
  };
  run_tests(tests, COUNT(tests));
  return 0;
}

/* The parallel device: ops, variables, nesting, failures and the tape. */

#include "parallel_check.h"

static const char *device_of(Handle handle) { return TFE_TensorHandleDeviceName(handle, status); }

static Handle variable_on(const char *device, const char *name, Handle value) {
  TFE_Op *op = on(device, new_op(context, "VarHandleOp", NULL, NULL));
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", NULL, -1, status);
  set_string(op, "shared_name", name);
  Handle variable = keep(run(op));
  if (value) calc("AssignVariableOp", variable, value);
  return variable;
}

static void test_registration(void) {
  CHECK(TFE_IsCustomDevice(context, PARALLEL(0)));
  Millrace_RegisterParallelDevice(context, PARALLEL(0), (const char *[]){CPU(0)}, 1, status);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "custom device");
  Millrace_RegisterParallelDevice(context, PARALLEL(1), NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "at least one component");
  Millrace_RegisterParallelDevice(context, PARALLEL(1), (const char *[]){CPU(9)}, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "unknown device");
  Millrace_RegisterParallelDevice(context, PARALLEL(1), (const char *[]){NULL}, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "component");
  Millrace_RegisterParallelDevice(context, "CUSTOM", (const char *[]){CPU(0)}, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "full device name");
}

static void test_ops_run_on_each_component(void) {
  Handle x = pair(number(2), number(3)), y = calc("AddV2", times(x, x), number(1));
  CHECK_STR(device_of(y), PARALLEL(0));
  CHECK_PAIR(y, 5, 10);
  CHECK_STR(device_of(keep(component(y, 2, 1))), CPU(1));
  CHECK_PAIR(keep(TFE_TensorHandleCopyToDevice(number(7), context, PARALLEL(0), status)), 7, 7);

  define_with_constant(context, "triple", "Mul", 3);
  Handle tripled = calc("triple", pair(keep(int_handle(1)), keep(int_handle(2))), NULL);
  CHECK_EQ(take_handle(component(tripled, 2, 0)), 3);
  CHECK_EQ(take_handle(component(tripled, 2, 1)), 6);
}

static void test_misuse(void) {
  Handle x = pair(number(2), number(3)), parts[3];
  CHECK_FAILS(pack_op(PARALLEL(0), 1, (Handle[]){number(1)}), TF_INVALID_ARGUMENT, "expected 2 inputs");
  CHECK_FAILS(pack_op(PARALLEL(0), 2, (Handle[]){x, x}), TF_INVALID_ARGUMENT, "non-parallel");
  CHECK_FAILS(pack_op(PARALLEL(0), 2, (Handle[]){number(1), INTS(1)}), TF_INVALID_ARGUMENT, "int32");
  try_unpack(x, 3, parts);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "expected 2 outputs");
  CHECK(!TFE_TensorHandleResolve(x, status));
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "must be unpacked");
  CHECK_FAILS(on(CPU(0), new_op(context, "Neg", x, NULL)), TF_UNIMPLEMENTED, "must be unpacked");
}

static void test_each_component_has_its_own_variable(void) {
  Handle variable = variable_on(PARALLEL(0), "v", number(20));
  calc("AssignAddVariableOp", variable, pair(number(3), number(-2)));
  CHECK_PAIR(read_floats(variable, NULL), 23, 18);
  CHECK_PAIR(pair(read_floats(variable_on(CPU(0), "v", NULL), NULL), read_floats(variable_on(CPU(1), "v", NULL), NULL)),
             23, 18);

  Handle packed = pair(variable_on(CPU(0), "a", number(1)), variable_on(CPU(1), "b", number(2)));
  CHECK_PAIR(read_floats(packed, NULL), 1, 2);
}

static void test_components_of_different_shapes(void) {
  Handle doubled = times(pair(FLOATS(1, 2), FLOATS(3, 4, 5)), number(2));
  CHECK_EQ(TFE_TensorHandleNumDims(doubled, status), 1);
  CHECK_EQ(TFE_TensorHandleDim(doubled, 0, status), -1);
  CHECK_FLOATS(component(doubled, 2, 1), 6, 8, 10);
  TFE_TensorHandleNumDims(pair(number(1), FLOATS(1)), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "different ranks");
}

static void test_nesting(void) {
  add_parallel(PARALLEL(1), 2, (const char *[]){"CPU:2", "CPU:3"});
  add_parallel(PARALLEL(2), 3, (const char *[]){PARALLEL(0), PARALLEL(1), "CPU:4"});
  Handle x = PACK(PARALLEL(2), pair(number(1), number(2)), PACK(PARALLEL(1), number(3), number(4)), number(5));
  Handle variable = variable_on(PARALLEL(2), "v", x), factor = number(10);
  Millrace_Tape *tape = tape_on(factor, true);
  watch(tape, variable);
  Handle y = times(read_floats(variable, NULL), factor);
  CHECK_PAIR(keep(component(y, 3, 0)), 10, 20);
  CHECK_PAIR(keep(component(y, 3, 1)), 30, 40);
  CHECK_FLOATS(component(y, 3, 2), 50);
  CHECK_FLOATS(gradient(tape, y, factor), 15);
  CHECK_PAIR(keep(component(keep(gradient(tape, y, variable)), 3, 1)), 10, 10);
  Millrace_DeleteTape(tape);
}

/* Defines `take(queue, x, y)`, which waits for an item unless the shapes of x and y clash. */
static void define_take(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output inputs[] = {placeholder(body, "queue", TF_RESOURCE), placeholder(body, "x", TF_FLOAT),
                        placeholder(body, "y", TF_FLOAT)};
  TF_Output sum = apply(body, "AddV2", "sum", inputs[1], inputs[2]);
  TF_OperationDescription *desc = unary(body, "QueueDequeueV2", "item", inputs[0]);
  TF_SetAttrTypeList(desc, "component_types", (TF_DataType[]){TF_FLOAT}, 1);
  TF_AddControlInput(desc, sum.oper);
  define(context, "take", body, 3, inputs, out(finish(desc), 0));
}

static TFE_Op *take_op(Handle x) {
  TFE_Op *op = on(PARALLEL(0), new_op(context, "FIFOQueueV2", NULL, NULL));
  TFE_OpSetAttrTypeList(op, "component_types", (TF_DataType[]){TF_FLOAT}, 1);
  op = new_op(context, "take", keep(run(op)), x);
  add_input(op, FLOATS(1, 2));
  return op;
}

static void test_a_failure_cancels_the_other_components(void) {
  define_take();
  Handle fits = FLOATS(1, 2), clashes = FLOATS(1, 2, 3);
  CHECK_ENDS_WITH(take_op(pair(fits, clashes)), TF_INVALID_ARGUMENT, "Incompatible shapes");
  CHECK_ENDS_WITH(take_op(pair(clashes, fits)), TF_INVALID_ARGUMENT, "Incompatible shapes");
  CHECK_PAIR(calc("Neg", pair(number(1), number(2)), NULL), -1, -2);
}

static void test_the_caller_can_cancel(void) {
  define_take();
  TFE_Executor *executor = TFE_NewExecutor(true, false, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  TFE_CancellationManager *manager = TFE_NewCancellationManager();
  TFE_Op *op = take_op(pair(number(1), number(2)));
  TFE_OpSetCancellationManager(op, manager, status);
  Handle item = keep(run(op)), later = calc("Neg", item, NULL);
  TFE_CancellationManagerStartCancel(manager);
  TFE_TensorHandleNumDims(later, status);
  CHECK_STATUS(status, TF_CANCELLED, "");
  TFE_DeleteCancellationManager(manager);
  TFE_DeleteExecutor(executor);
}

static void test_deleting_the_context_ends_a_waiting_op(void) {
  define_take();
  TFE_Executor *executor = TFE_NewExecutor(true, false, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  Handle item = run(take_op(pair(number(1), number(2))));
  close_context();
  TFE_TensorHandleNumDims(item, status);
  CHECK_STATUS(status, TF_CANCELLED, "deleted");
  TFE_DeleteTensorHandle(item);
  TFE_DeleteExecutor(executor);
  open_context(false);
}

static void test_gradients_of_variables(void) {
  Handle variable = variable_on(PARALLEL(0), "v", pair(FLOATS(1, 2), FLOATS(3, 4, 5)));
  Millrace_Tape *tape = tape_on(variable, true);
  Handle value = read_floats(variable_on(PARALLEL(0), "v", NULL), NULL);
  Handle dense = keep(gradient(tape, calc("Sum", times(value, value), INTS(0)), variable));
  CHECK_FLOATS(component(dense, 2, 0), 2, 4);
  CHECK_FLOATS(component(dense, 2, 1), 6, 8, 10);
  Handle rows = keep(gradient(tape, read_floats(variable, pair(INTS(1), INTS(2, 2))), variable));
  CHECK_FLOATS(component(rows, 2, 0), 0, 1);
  CHECK_FLOATS(component(rows, 2, 1), 0, 0, 2);
  Millrace_DeleteTape(tape);
}

static void test_gradients_across_the_edge(void) {
  Handle a = number(2), b = number(3), shared = number(10);
  Millrace_Tape *outer = tape_on(shared, false), *tape = tape_on(a, true);
  watch(tape, b);
  watch(tape, shared);
  Handle x = pair(a, b), y = calc("AddV2", times(x, x), shared), second = keep(component(y, 2, 1));
  CHECK_FLOATS(gradient(tape, y, a), 4);
  CHECK_FLOATS(gradient(tape, y, shared), 2);
  CHECK_PAIR(keep(gradient(tape, y, y)), 1, 1);
  CHECK_FLOATS(gradient(tape, second, a), 0);
  CHECK_FLOATS(gradient(tape, second, b), 6);
  CHECK_FLOATS(gradient(tape, second, shared), 1);

  Handle slope = keep(gradient(tape, times(times(x, shared), shared), shared));
  CHECK_FLOATS(TFE_TensorHandleCopySharingTensor(slope, status), 100);
  CHECK_FLOATS(gradient(outer, slope, shared), 10);
  Millrace_DeleteTape(tape);
  Millrace_DeleteTape(outer);
}

static void test_gradients_of_a_function(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output input = placeholder(body, "x", TF_FLOAT), square = apply(body, "Mul", "square", input, input);
  define(context, "cube", body, 1, &input, apply(body, "Mul", "cube", square, input));
  Handle x = pair(number(2), number(3));
  Millrace_Tape *tape = tape_on(x, false);
  CHECK_PAIR(keep(gradient(tape, calc("cube", x, NULL), x)), 12, 27);
  Millrace_DeleteTape(tape);
}

int main(void) {
  void (*const tests[])(void) = {
      test_registration,
      test_ops_run_on_each_component,
      test_misuse,
      test_each_component_has_its_own_variable,
      test_components_of_different_shapes,
      test_nesting,
      test_a_failure_cancels_the_other_components,
      test_the_caller_can_cancel,
      test_deleting_the_context_ends_a_waiting_op,
      test_gradients_of_variables,
      test_gradients_across_the_edge,
      test_gradients_of_a_function,
  };
  run_parallel_tests(tests, COUNT(tests));
}

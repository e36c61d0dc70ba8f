/* Changing operations that are already in a graph. */

#include <unistd.h>

#include "graph_check.h"

static TF_Status *status;

static int is_exported(TF_Operation *oper, const char *text) {
  TF_Buffer *definition = TF_NewBuffer();
  TF_OperationToNodeDef(oper, definition, status);
  int found = mentions(definition, text);
  TF_DeleteBuffer(definition);
  return found;
}

static void set_attr(TF_Graph *graph, TF_Operation *oper, const char *name, const char *value, size_t length) {
  TF_Buffer buffer = {value, length, NULL};
  TF_SetAttr(graph, oper, name, &buffer, status);
}

static void an_old_session_keeps_its_meaning_and_warns_once(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output one = int_constant(graph, "one", 1), five = int_constant(graph, "five", 5);
  TF_Output sum = apply(graph, "Add", "sum", one, one);
  TF_Session *has_run = open_session(graph), *has_extended = open_session(graph);
  CHECK_EQ(fetch_int(has_run, sum), 2);
  TF_ExtendSession(has_extended, status);
  CHECK_OK(status);

  TF_UpdateEdge(graph, five, (TF_Input){sum.oper, 1}, status);
  CHECK_OK(status);
  CHECK(same_output(TF_OperationInput((TF_Input){sum.oper, 1}), five));
  CHECK_EQ(TF_OperationOutputNumConsumers(one), 1);
  CHECK_EQ(compute_int(graph, sum), 6);

  FILE *log = tmpfile();
  int saved = dup(STDERR_FILENO);
  dup2(fileno(log), STDERR_FILENO);
  int32_t answers[] = {fetch_int(has_run, sum), fetch_int(has_run, sum), fetch_int(has_extended, sum)};
  dup2(saved, STDERR_FILENO);
  for (int i = 0; i < COUNT(answers); i++) CHECK_EQ(answers[i], 2);
  rewind(log);
  int warnings = 0;
  for (char line[1000]; fgets(line, sizeof line, log);) warnings += strstr(line, "'sum' was changed") != NULL;
  CHECK_EQ(warnings, 2);
  CHECK(!fclose(log) && !close(saved));

  TF_UpdateEdge(graph, five, (TF_Input){sum.oper, 2}, status);
  CHECK_STATUS(status, TF_OUT_OF_RANGE, "input 2");
  TF_UpdateEdge(graph, placeholder(graph, "real", TF_FLOAT), (TF_Input){sum.oper, 0}, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "float");
  end_session(has_run);
  end_session(has_extended);
  TF_DeleteGraph(graph);
}

static void attributes_devices_and_control_inputs(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output one = int_constant(graph, "one", 1), unfed = placeholder(graph, "unfed", TF_INT32);
  TF_Output copy = out(finish(unary(graph, "Identity", "copy", one)), 0);

  set_attr(graph, copy.oper, "_note", "\x12\x02hi", 4);
  CHECK_OK(status);
  CHECK(is_exported(copy.oper, "_note"));
  TF_ClearAttr(graph, copy.oper, "_note", status);
  CHECK(!is_exported(copy.oper, "_note"));
  TF_ClearAttr(graph, copy.oper, "T", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'T'");
  set_attr(graph, one.oper, "dtype", "\x30\x01", 2);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "copy");

  const char *before = TF_OperationDevice(copy.oper);
  TF_SetRequestedDevice(graph, copy.oper, "/cpu:0");
  CHECK_STR(TF_OperationDevice(copy.oper), "/cpu:0");
  CHECK_STR(before, "");
  TF_SetFullType(graph, copy.oper, &(TF_Buffer){"\x1a\x04name", 6, NULL});
  CHECK(is_exported(copy.oper, "\x3a\x06\x1a\x04name"));

  TF_AddOperationControlInput(graph, copy.oper, unfed.oper);
  CHECK(TF_OperationNumControlInputs(copy.oper) == 1 && TF_OperationNumControlOutputs(unfed.oper) == 1);
  TF_RemoveAllControlInputs(graph, copy.oper);
  CHECK(TF_OperationNumControlInputs(copy.oper) == 0 && TF_OperationNumControlOutputs(unfed.oper) == 0);
  CHECK_EQ(compute_int(graph, copy), 1);
  TF_DeleteGraph(graph);
}

/* Adds a loop's condition (i < 3) and body (i + 1, 2 * x) to the graph. */
static void add_loop_functions(TF_Graph *graph) {
  TF_Graph *parts = TF_NewGraph();
  TF_Output variables[] = {placeholder(parts, "i", TF_INT32), placeholder(parts, "x", TF_INT32)};
  TF_Output results[] = {apply(parts, "Less", "less", variables[0], int_constant(parts, "three", 3)),
                         apply(parts, "Add", "next", variables[0], int_constant(parts, "one", 1)),
                         apply(parts, "Add", "twice", variables[1], variables[1])};
  for (int body = 0; body < 2; body++) {
    TF_Function *function = TF_GraphToFunction(parts, body ? "body" : "cond", 0, -1, NULL, 2, variables, 1 + body,
                                               &results[body], NULL, NULL, NULL, status);
    TF_GraphCopyFunction(graph, function, NULL, status);
    CHECK_OK(status);
    TF_DeleteFunction(function);
  }
  TF_DeleteGraph(parts);
}

static void a_loop_gains_a_variable(void) {
  TF_Graph *graph = TF_NewGraph();
  add_loop_functions(graph);
  TF_Output zero = int_constant(graph, "zero", 0), five = int_constant(graph, "five", 5);
  TF_OperationDescription *desc = TF_NewOperation(graph, "While", "loop");
  TF_AddInputList(desc, &zero, 1);
  TF_SetAttrFuncName(desc, "cond", "cond", 4);
  TF_SetAttrFuncName(desc, "body", "body", 4);
  TF_Operation *loop = finish(desc);
  set_attr(graph, loop, "T", "\x0a\x04\x32\x02\x03\x03", 6);
  CHECK_OK(status);
  TF_AddWhileInputHack(graph, five, loop, status);
  CHECK_OK(status);
  CHECK_EQ(compute_int(graph, out(loop, 1)), 40);
  TF_AddWhileInputHack(graph, five, zero.oper, status);
  CHECK_STATUS(status, TF_INTERNAL, "not a While");
  TF_DeleteGraph(graph);
}

int main(void) {
  unsetenv("TF_CPP_MIN_LOG_LEVEL");
  status = TF_NewStatus();
  an_old_session_keeps_its_meaning_and_warns_once();
  attributes_devices_and_control_inputs();
  a_loop_gains_a_variable();
  TF_DeleteStatus(status);
  return 0;
}

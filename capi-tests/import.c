/* Exporting a graph, and importing it with each option. */

#include "graph_check.h"

static TF_Status *status;
/* x, and `scope/neg` = -x, which waits for `gate` and is placed with x. */
static TF_Buffer *definition;

static TF_Buffer *export_graph(TF_Graph *graph) {
  TF_Buffer *buffer = TF_NewBuffer();
  TF_GraphToGraphDef(graph, buffer, status);
  CHECK_OK(status);
  return buffer;
}

static TF_Buffer *make_definition(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32);
  TF_Operation *gate = finish(TF_NewOperation(graph, "NoOp", "gate"));
  TF_OperationDescription *desc = unary(graph, "Neg", "scope/neg", x);
  TF_AddControlInput(desc, gate);
  TF_ColocateWith(desc, x.oper);
  TF_SetDevice(desc, "/cpu:0");
  finish(desc);
  TF_Buffer *buffer = export_graph(graph);
  TF_DeleteGraph(graph);
  return buffer;
}

static TF_Operation *find(TF_Graph *graph, const char *name) {
  TF_Operation *oper = TF_GraphOperationByName(graph, name);
  if (!oper) FAIL("no operation %s", name);
  return oper;
}

static TF_Operation *source(TF_Operation *oper) { return TF_OperationInput((TF_Input){oper, 0}).oper; }

static void a_round_trip_changes_nothing(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_OK(status);
  TF_Buffer *again = export_graph(graph);
  CHECK(again->length == definition->length && !memcmp(again->data, definition->data, again->length));
  TF_DeleteBuffer(again);
}

static void names(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  TF_GraphImportGraphDef(graph, definition, options, status);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "already exists");
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK(source(find(graph, "scope/neg_1")) == find(graph, "x_1"));
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 0);

  TF_ImportGraphDefOptionsSetPrefix(options, "scope");
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_OK(status);
  TF_Buffer *colocation = TF_NewBuffer();
  TF_OperationGetAttrValueProto(find(graph, "scope/scope/neg"), "_class", colocation, status);
  CHECK(mentions(colocation, "loc:@scope/x"));
  TF_DeleteBuffer(colocation);
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK(source(find(graph, "scope_1/scope/neg")) == find(graph, "scope_1/x"));

  TF_ImportGraphDefOptionsSetPrefix(options, "a b");
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "a b");
  TF_ImportGraphDefOptionsSetPrefix(options, "scope");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 0);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'scope/x' already exists");
  CHECK_EQ(count_operations(graph), 12);
}

static void mappings_and_results(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  TF_Output two = int_constant(graph, "two", 2);
  TF_Operation *ready = finish(TF_NewOperation(graph, "NoOp", "ready"));
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, two);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 4, two);
  TF_ImportGraphDefOptionsAddInputMapping(options, "scope/neg", 0, two);
  TF_ImportGraphDefOptionsRemapControlDependency(options, "gate", ready);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_ImportGraphDefOptionsAddReturnOperation(options, "scope/neg");
  TF_ImportGraphDefOptionsAddReturnOperation(options, "x");
  CHECK_EQ(TF_ImportGraphDefOptionsNumReturnOutputs(options), 1);
  CHECK_EQ(TF_ImportGraphDefOptionsNumReturnOperations(options), 2);
  TF_ImportGraphDefResults *results = TF_GraphImportGraphDefWithResults(graph, definition, options, status);
  CHECK_OK(status);

  int count, *indexes;
  TF_Output *outputs;
  TF_Operation **opers, *control;
  const char **missing;
  TF_ImportGraphDefResultsReturnOutputs(results, &count, &outputs);
  CHECK(count == 1 && same_output(outputs[0], two));
  TF_ImportGraphDefResultsReturnOperations(results, &count, &opers);
  CHECK(count == 2 && source(opers[0]) == two.oper && opers[1] == find(graph, "x"));
  CHECK(TF_OperationGetControlInputs(opers[0], &control, 1) == 1 && control == ready);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &count, &missing, &indexes);
  CHECK(count == 1 && !strcmp(missing[0], "absent") && indexes[0] == 4);
  TF_DeleteImportGraphDefResults(results);
}

static void dependencies_and_devices(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  TF_Operation *first = finish(TF_NewOperation(graph, "NoOp", "first"));
  TF_ImportGraphDefOptionsAddControlDependency(options, first);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:1");
  TF_ImportGraphDefOptionsAddReturnOutput(options, "scope/neg", 0);
  TF_Output neg;
  TF_GraphImportGraphDefWithReturnOutputs(graph, definition, options, &neg, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "num_return_outputs");
  TF_GraphImportGraphDefWithReturnOutputs(graph, definition, options, &neg, 1, status);
  CHECK_OK(status);
  CHECK_EQ(TF_OperationNumControlOutputs(first), 2); /* The negation waits through its inputs. */
  CHECK_STR(TF_OperationDevice(neg.oper), "/cpu:0");
  CHECK_STR(TF_OperationDevice(source(neg.oper)), "/cpu:1");
}

static void a_failed_import_changes_nothing(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  TF_Buffer cut = {definition->data, 10, NULL};
  TF_GraphImportGraphDef(graph, &cut, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "Invalid GraphDef");
  TF_Buffer unknown_op = {"\x0a\x07\x0a\x01n\x12\x02Zz", 9, NULL};
  TF_GraphImportGraphDef(graph, &unknown_op, options, status);
  CHECK_STATUS(status, TF_NOT_FOUND, "'Zz'");

  TF_Output real = placeholder(graph, "real", TF_FLOAT);
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, real);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "float, not int32");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, int_constant(graph, "two", 2));
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 1);
  CHECK(!TF_GraphImportGraphDefWithResults(graph, definition, options, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "x:1");
  CHECK(count_operations(graph) == 2 && !TF_GraphOperationByName(graph, "x"));
  CHECK_EQ(TF_OperationOutputNumConsumers(real), 0);
}

static void misuse_gets_a_status(TF_Graph *graph, TF_ImportGraphDefOptions *options) {
  CHECK(!TF_GraphImportGraphDefWithResultsNoSerialization(graph, definition, options, status));
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "C++");
  TF_Graph *other = TF_NewGraph();
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, int_constant(other, "two", 2));
  TF_DeleteGraph(other);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "another graph");
  TF_ImportGraphDefOptionsSetPrefix(options, NULL);
  TF_GraphImportGraphDef(graph, definition, options, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "`prefix`");
  TF_DeleteImportGraphDefOptions(NULL);
  TF_DeleteImportGraphDefResults(NULL);
}

int main(void) {
  void (*const tests[])(TF_Graph *, TF_ImportGraphDefOptions *) = {
      a_round_trip_changes_nothing,    names, mappings_and_results, dependencies_and_devices,
      a_failed_import_changes_nothing, misuse_gets_a_status};
  status = TF_NewStatus();
  definition = make_definition();
  for (int i = 0; i < COUNT(tests); i++) {
    TF_Graph *graph = TF_NewGraph();
    TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
    tests[i](graph, options);
    TF_DeleteImportGraphDefOptions(options);
    TF_DeleteGraph(graph);
  }
  TF_DeleteBuffer(definition);
  TF_DeleteStatus(status);
}

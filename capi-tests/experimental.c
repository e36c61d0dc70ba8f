/* The small parts of c_api_experimental.h. */

#include "graph_check.h"
#include "tensorflow/c/c_api_experimental.h"

static TF_Status *status;

static void xla_switches_read_back(void) {
  CHECK_EQ(TF_SetXlaEnableLazyCompilation(0), 1);
  CHECK_EQ(TF_SetXlaEnableLazyCompilation(1), 0);
  CHECK_EQ(TF_SetTfXlaCpuGlobalJit(1), 0);
  CHECK_EQ(TF_SetTfXlaCpuGlobalJit(1), 1);
  CHECK_EQ(TF_GetXlaConstantFoldingDisabled(), 0);
  TF_SetXlaConstantFoldingDisabled(1);
  CHECK_EQ(TF_GetXlaConstantFoldingDisabled(), 1);
  const char *modes[] = {"0", "2", "-1", "single-gpu(1)", "single-gpu(0)", "fusible"};
  for (int i = 0; i < COUNT(modes); i++) {
    TF_SetXlaAutoJitMode(modes[i]);
    CHECK_EQ(TF_GetXlaAutoJitEnabled(), i % 2);
  }
  TF_SetXlaMinClusterSize(1);
}

static void a_session_runs_with_made_up_settings(void) {
  TF_Buffer *config = TF_CreateConfig(1, 1, 3), *tracing = TF_CreateRunOptions(1), *plain = TF_CreateRunOptions(0);
  CHECK(mentions(config, "CPU\x10\x03") && mentions(config, "\x32\x02\x20\x01") && mentions(config, "\x1a\x02\x28\x01"));
  CHECK(tracing->length == 2 && mentions(tracing, "\x08\x03") && plain->length == 0);

  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config->data, config->length, status);
  CHECK_OK(status);
  TF_EnableXLACompilation(options, 1);
  TF_Graph *graph = TF_NewGraph();
  TF_Output two = int_constant(graph, "two", 2), square = apply(graph, "Mul", "square", two, two);
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  CHECK_EQ(fetch_int(session, square), 4);
  TF_DeviceList *devices = TF_SessionListDevices(session, status);
  CHECK_EQ(TF_DeviceListCount(devices), 3);
  TF_DeleteDeviceList(devices);
  end_session(session);
  TF_DeleteGraph(graph);
  TF_DeleteSessionOptions(options);
  TF_DeleteBuffer(config);
  TF_DeleteBuffer(tracing);
  TF_DeleteBuffer(plain);
}

static void graphs_and_functions_as_text(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT), y = out(finish(unary(graph, "Neg", "y", x)), 0);
  size_t length;
  char *text = (char *)TF_GraphDebugString(graph, &length);
  CHECK(length == strlen(text) && strstr(text, "Placeholder") && strstr(text, "Neg"));
  free(text);

  TF_Function *function = TF_GraphToFunction(graph, "negate", 0, -1, NULL, 1, &x, 1, &y, NULL, NULL, NULL, status);
  text = TF_FunctionDebugString(function, &length);
  CHECK(length == strlen(text) && strstr(text, "negate") && strstr(text, "Neg"));
  free(text);

  TF_GraphCopyFunction(graph, function, NULL, status);
  TF_GraphRemoveFunction(graph, "negate", status);
  CHECK_OK(status);
  CHECK_EQ(TF_GraphNumFunctions(graph), 0);
  TF_GraphRemoveFunction(graph, "negate", status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "non-existent function 'negate'");
  TF_DeleteFunction(function);
  TF_DeleteGraph(graph);
}

static void colocation_need_not_be_validated(void) {
  TF_Graph *source = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(source, "NoOp", "lonely");
  TF_SetAttrStringList(desc, "_class", (const void *[]){"loc:@absent"}, (size_t[]){11}, 1);
  finish(desc);
  TF_Buffer *definition = TF_NewBuffer();
  TF_GraphToGraphDef(source, definition, status);
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  for (int validate = 1; validate >= 0; validate--) {
    TF_Graph *graph = TF_NewGraph();
    TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, validate);
    TF_GraphImportGraphDef(graph, definition, options, status);
    CHECK_EQ(TF_GetCode(status), validate ? TF_INVALID_ARGUMENT : TF_OK);
    CHECK_EQ(count_operations(graph), !validate);
    TF_DeleteGraph(graph);
  }
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(definition);
  TF_DeleteGraph(source);
}

static void check_can_run(const char *op, TF_DataType dtype, const char *device) {
  TF_AttrBuilder *builder = TF_NewAttrBuilder(op);
  TF_AttrBuilderSetType(builder, "T", dtype);
  TF_AttrBuilderCheckCanRunOnDevice(builder, device, status);
  TF_DeleteAttrBuilder(builder);
}

static void questions_about_ops(void) {
  check_can_run("MatMul", TF_FLOAT, "CPU");
  CHECK_OK(status);
  check_can_run("MatMul", TF_STRING, "CPU");
  CHECK_STATUS(status, TF_NOT_FOUND, "string");
  check_can_run("MatMul", TF_FLOAT, "TPU");
  CHECK_STATUS(status, TF_NOT_FOUND, "TPU");
  TF_AttrBuilder *builder = TF_NewAttrBuilder("IdentityN");
  TF_AttrBuilderSetTypeList(builder, "T", (TF_DataType[]){TF_FLOAT, TF_STRING}, 2);
  TF_AttrBuilderCheckCanRunOnDevice(builder, "CPU", status);
  CHECK_OK(status);
  TF_DeleteAttrBuilder(builder);

  CHECK_STR(TF_GetNumberAttrForOpListInput("ConcatV2", 0, status), "N");
  CHECK(!TF_GetNumberAttrForOpListInput("ConcatV2", 1, status));
  CHECK_STATUS(status, TF_NOT_FOUND, "number_attr");
  CHECK(!TF_GetNumberAttrForOpListInput("ConcatV2", 2, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "out of range");

  CHECK(TF_OpIsStateful("RandomUniform", status) == 1 && TF_OpIsStateful("Add", status) == 0);
  TF_OpIsStateful("Unheard", status);
  CHECK_STATUS(status, TF_NOT_FOUND, "Unheard");
}

static void shape_lists(void) {
  TF_ShapeAndTypeList *list = TF_NewShapeAndTypeList(3);
  TF_ShapeAndTypeListSetDtype(list, 0, TF_HALF);
  TF_ShapeAndTypeListSetShape(list, 0, (int64_t[]){7, -1}, 2);
  TF_ShapeAndTypeListSetUnknownShape(list, 1);
  CHECK(list->num_items == 3 && list->items[0].dtype == TF_HALF && list->items[0].num_dims == 2);
  CHECK(list->items[0].dims[0] == 7 && list->items[0].dims[1] == -1);
  CHECK(list->items[1].num_dims == -1 && !list->items[1].dims && list->items[2].num_dims == 0);
  TF_DeleteShapeAndTypeList(list);
  TF_DeleteShapeAndTypeList(NULL);
  TF_DeleteShapeAndTypeListArray(NULL, 0);
}

static TF_OperationDescription *on_queue(TF_Graph *graph, const char *op, const char *name, TF_Output queue) {
  TF_OperationDescription *desc = unary(graph, op, name, queue);
  if (strstr(op, "Dequeue")) TF_SetAttrTypeList(desc, "component_types", (TF_DataType[]){TF_INT32}, 1);
  return desc;
}

static void named_queues(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(desc, "component_types", (TF_DataType[]){TF_INT32}, 1);
  TF_Output queue = out(finish(desc), 0), value = placeholder(graph, "arg_tensor_enqueue_4", TF_INT32);
  desc = on_queue(graph, "QueueEnqueueV2", "fifo_queue_enqueue_4", queue);
  TF_AddInputList(desc, &value, 1);
  finish(desc);
  finish(on_queue(graph, "QueueDequeueV2", "fifo_queue_dequeue_4", queue));

  TF_Session *session = open_session(graph);
  for (int i = 10; i < 12; i++) {
    TF_Tensor *tensor = int_scalar(i);
    TF_EnqueueNamedTensor(session, 4, tensor, status);
    CHECK_OK(status);
    TF_DeleteTensor(tensor);
  }
  for (int i = 10; i < 12; i++) CHECK_EQ(take_int(TF_DequeueNamedTensor(session, 4, status)), i);
  CHECK(!TF_DequeueNamedTensor(session, 5, status));
  CHECK_STATUS(status, TF_INTERNAL, "fifo_queue_dequeue_5");
  end_session(session);
  TF_DeleteGraph(graph);
}

int main(int argc, char **argv) {
  TF_InitMain("usage", &argc, &argv);
  CHECK(argc == 1 && strstr(argv[0], "experimental"));
  status = TF_NewStatus();
  TF_MakeInternalErrorStatus(status, "100% wrong");
  CHECK_STATUS(status, TF_INTERNAL, "100% wrong");
  int port = TF_PickUnusedPortOrDie();
  CHECK(port > 0 && port < 65536);
  xla_switches_read_back();
  a_session_runs_with_made_up_settings();
  graphs_and_functions_as_text();
  colocation_need_not_be_validated();
  questions_about_ops();
  shape_lists();
  named_queues();
  TF_DeleteStatus(status);
  return 0;
}

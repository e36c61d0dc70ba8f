/* What a plugin's kernel can ask while it is created and while it runs. */

#include "kernel_check.h"

static int inspections;

#define GET(kind, ...)                                                  \
  do {                                                                  \
    TF_OpKernelConstruction_GetAttr##kind(ctx, __VA_ARGS__, inner()); \
    CHECK_OK(inner());                                                  \
  } while (0)

static void *read_attrs(TF_OpKernelConstruction *ctx) {
  TF_DataType types[2];
  int32_t small[3] = {0, 0, -1}, length, total;
  int64_t large[2];
  float reals[2];
  TF_Bool flags[2];
  char text[8] = "-------", *strings[2];
  size_t lengths[2];
  TF_Tensor *tensors[2];

  GET(Type, "t", types);
  GET(Int32, "i", small);
  GET(Int64, "big", large);
  GET(Float, "f", reals);
  GET(Bool, "b", flags);
  CHECK(types[0] == TF_HALF && small[0] == -3 && large[0] == 1LL << 40 && reals[0] == 0.5f && flags[0] == 1);
  GET(TypeList, "ts", types, 2);
  GET(Int32List, "is", small, 2);
  GET(Int64List, "is", large, 2);
  GET(FloatList, "fs", reals, 2);
  GET(BoolList, "bs", flags, 2);
  CHECK(types[1] == TF_BOOL && small[1] == 5 && small[2] == -1 && large[1] == 5 && reals[1] == 2 && flags[1] == 0);
  GET(String, "s", text, 3);
  CHECK_STR(text, "hel----");
  GET(StringList, "ss", strings, lengths, 2, text, sizeof text);
  CHECK(lengths[0] == 1 && lengths[1] == 2 && !memcmp(strings[1], "bc", 2));
  GET(Tensor, "tensor", tensors);
  CHECK_EQ(take_int(tensors[0]), 9);
  GET(TensorList, "tensors", tensors, 2);
  CHECK(take_int(tensors[0]) == 1 && take_int(tensors[1]) == 2);
  GET(TensorShape, "shape", large, 2);
  CHECK(large[0] == 2 && large[1] == 3);
  GET(Size, "ss", &length, &total);
  CHECK(length == 2 && total == 3);
  GET(Size, "shape", &length, &total);
  CHECK(length == -1 && total == 2);
  CHECK(take_mentions(TF_OpKernelConstruction_GetAttrFunction(ctx, "function", inner()), "callee"));
  CHECK(TF_OpKernelConstruction_HasAttr(ctx, "s", inner()) && !TF_OpKernelConstruction_HasAttr(ctx, "z", inner()));

  TF_OpKernelConstruction_GetAttrInt32(ctx, "big", small, inner());
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "out of range");
  TF_OpKernelConstruction_GetAttrFloat(ctx, "i", reals, inner());
  CHECK_EQ(TF_GetCode(inner()), TF_INVALID_ARGUMENT);
  TF_OpKernelConstruction_GetAttrFloat(ctx, "z", reals, inner());
  CHECK_STATUS(inner(), TF_NOT_FOUND, "'z'");
  TF_OpKernelConstruction_GetAttrTensorShape(ctx, "shape", large, 1, inner());
  CHECK_EQ(TF_GetCode(inner()), TF_INVALID_ARGUMENT);
  TF_OpKernelConstruction_GetAttrStringList(ctx, "ss", strings, lengths, 2, text, 2, inner());
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "storage");
  inspections++;
  return NULL;
}

static void do_nothing(void *kernel, TF_OpKernelContext *ctx) { (void)kernel, (void)ctx; }

#define TENSOR(value) "{dtype: DT_INT32 tensor_shape {} int_val: " #value "}"

static void test_attrs(void) {
  stateful_op("Attrs",
              "a t: type = DT_HALF|a i: int = -3|a big: int = 1099511627776|a f: float = 0.5|a b: bool = true|"
              "a s: string = 'hello'|a ts: list(type) = [DT_FLOAT, DT_BOOL]|a is: list(int) = [4, 5, 6]|"
              "a fs: list(float) = [1, 2]|a bs: list(bool) = [true, false]|a ss: list(string) = ['a', 'bc']|"
              "a shape: shape = {dim {size: 2} dim {size: 3}}|a function: func = {name: 'callee'}|"
              "a tensor: tensor = " TENSOR(9) "|a tensors: list(tensor) = [" TENSOR(1) ", " TENSOR(2) "]");
  register_kernel(TF_NewKernelBuilder("Attrs", "CPU", read_attrs, do_nothing, NULL));
  TFE_Context *context = new_context();
  inspections = 0;
  run(new_op(context, "Attrs", NULL, NULL));
  CHECK_EQ(inspections, 1);
  TFE_DeleteContext(context);
}

static void *read_node(TF_OpKernelConstruction *ctx) {
  CHECK(view_is(TF_OpKernelConstruction_GetName(ctx), "inspector"));
  TF_Buffer *definition = TF_OpKernelConstruction_GetNodeDef(ctx, inner());
  CHECK(mentions(definition, "Inspect") && mentions(definition, "fed") && mentions(definition, "CPU:0"));
  TF_DeleteBuffer(definition);
  return NULL;
}

static void inspect(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  static int64_t last_step = -1;
  CHECK(TF_StepId(ctx) == TF_GetStepId(ctx) && TF_StepId(ctx) != last_step);
  last_step = TF_StepId(ctx);
  CHECK(TF_GetFrameId(ctx) == 0 && TF_GetIterId(ctx) == 0 && TF_GetDeviceId(ctx) == 0);
  CHECK(TF_GetGraphDefVersion(ctx) > 1000);
  CHECK(view_is(TF_GetDeviceName(ctx), CPU(0)) && view_is(TF_GetOpKernelName(ctx), "inspector"));
  CHECK(view_is(TF_GetResourceMgrDefaultContainerName(ctx), "localhost"));
  CHECK(!TF_GetStream(ctx, inner()) && TF_GetCode(inner()) == TF_FAILED_PRECONDITION);
  TF_Buffer *buffer = TF_NewBuffer();
  TF_GetSerializedConfigProto(ctx, buffer, inner());
  CHECK(take_mentions(buffer, "\x10\3"));
  TF_GetSerializedFunctionDefLibrary(ctx, buffer = TF_NewBuffer(), inner());
  CHECK(take_mentions(buffer, "spare_function"));

  CHECK(TF_NumInputs(ctx) == 3 && TF_NumOutputs(ctx) == 2);
  CHECK(TF_InputDatatype(ctx, 2) == TF_INT32 && TF_ExpectedOutputDataType(ctx, 1) == TF_INT32);
  CHECK(!TF_IsHostMemoryInput(ctx, 0, inner()) && TF_IsHostMemoryInput(ctx, 2, inner()));
  CHECK(TF_IsHostMemoryOutput(ctx, 0, inner()) && !TF_IsHostMemoryOutput(ctx, 1, inner()));
  CHECK(!TF_IsRefInput(ctx, 0, inner()));
  CHECK(view_is(TF_GetOpKernelRequestedInput(ctx, 2), "two"));
  TF_InputRange_Args range = {TF_InputRange_Args_STRUCT_SIZE, NULL, 0, 0, inner()};
  TF_InputRange(ctx, "rest", &range);
  CHECK(range.start == 1 && range.stop == 3);
  TF_InputRange(ctx, "other", &range);
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "other");

  TF_Tensor *tensor = NULL;
  TF_GetInput(ctx, 3, &tensor, inner());
  CHECK(!tensor && TF_GetCode(inner()) == TF_OUT_OF_RANGE);
  TF_GetInputByName(ctx, "rest", &tensor, inner());
  CHECK_STATUS(inner(), TF_INVALID_ARGUMENT, "list");
  TF_GetInputByName(ctx, "first", &tensor, inner());
  TF_SetOutput(ctx, 2, tensor, inner());
  CHECK_EQ(TF_GetCode(inner()), TF_OUT_OF_RANGE);
  TF_SetOutput(ctx, 1, tensor, inner());

  TF_AllocatorAttributes attributes = {TF_ALLOCATOR_ATTRIBUTES_STRUCT_SIZE, 1};
  TF_Tensor *sum = TF_AllocateTemp(ctx, TF_INT32, NULL, 0, &attributes, inner());
  *ints_of(sum) = take_int(tensor) + input_int(ctx, 1);
  TF_SetOutput(ctx, 0, sum, inner());
  TF_DeleteTensor(sum);
  sum = TF_GetMutableOutput(ctx, 0, inner());
  *ints_of(sum) += input_int(ctx, 2);
  TF_DeleteTensor(sum);
}

static void test_context(void) {
  stateful_op("Inspect", "a N: int|i first: int32|i rest: N * int32|o sum: int32|o same: int32");
  TF_KernelBuilder *builder = TF_NewKernelBuilder("Inspect", "CPU", read_node, inspect, NULL);
  TF_KernelBuilder_HostMemory(builder, "rest");
  TF_KernelBuilder_HostMemory(builder, "sum");
  register_kernel(builder);

  TF_Graph *graph = TF_NewGraph(), *empty = TF_NewGraph();
  TF_Function *spare =
      TF_GraphToFunction(empty, "spare_function", 0, -1, NULL, 0, NULL, 0, NULL, NULL, NULL, NULL, status);
  TF_GraphCopyFunction(graph, spare, NULL, status);
  TF_Output x = placeholder(graph, "fed", TF_INT32), rest[] = {x, int_constant(graph, "two", 2)};
  TF_OperationDescription *desc = unary(graph, "Inspect", "inspector", x);
  TF_AddInputList(desc, rest, 2);
  TF_SetDevice(desc, "/device:CPU:0");
  TF_Output y = node(desc);
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, "\x10\3", 2, status);
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_EQ(take_int(try_with(session, x, int_scalar(20), y)), 42);
  CHECK_EQ(take_int(try_with(session, x, int_scalar(20), out(y.oper, 1))), 20);
  end_session(session);
  TF_DeleteSessionOptions(options);
  TF_DeleteFunction(spare);
  TF_DeleteGraph(empty);
  TF_DeleteGraph(graph);
}

/* Adds its iteration's number. */
static void add_iteration(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  CHECK(TF_GetFrameId(ctx) != 0);
  output_int(ctx, 0, input_int(ctx, 0) + TF_GetIterId(ctx));
}

static void test_loops(void) {
  plug("AddIteration", "i x: int32|o y: int32", add_iteration);
  TFE_Context *context = new_context();
  define_with_constant(context, "is_small", "Less", 7);
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32);
  define(context, "step", body, 1, &x, node(unary(body, "AddIteration", "y", x)));
  TFE_TensorHandle *zero = int_handle(0);
  CHECK_EQ(take_handle(run(while_op(context, "is_small", "step", zero))), 0 + 1 + 2 + 3 + 4);
  TFE_DeleteTensorHandle(zero);
  TFE_DeleteContext(context);
}

/* Unoptimised, such a loop runs as dataflow. */
static void test_graph_loops(const char *optimize) {
  setenv("MILLRACE_OPTIMIZE", optimize, 1);
  TF_Graph *graph = TF_NewGraph();
  TF_Output zero = int_constant(graph, "zero", 0), last;
  TF_WhileParams loop = TF_NewWhile(graph, &zero, 1, status);
  loop.name = "loop";
  loop.cond_output = apply(loop.cond_graph, "Less", "less", loop.cond_inputs[0], int_constant(loop.cond_graph, "end", 7));
  loop.body_outputs[0] = node(unary(loop.body_graph, "AddIteration", "next", loop.body_inputs[0]));
  TF_FinishWhile(&loop, status, &last);
  CHECK_EQ(compute_int(graph, last), 0 + 1 + 2 + 3 + 4);
  TF_DeleteGraph(graph);
}

static int forwarded;

static void negate(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  TF_Tensor *x = input_of(ctx, 0);
  int64_t count = TF_TensorElementCount(x);
  const int32_t *values = ints_of(x);
  CHECK(TF_TensorIsAligned(x));
  TF_DeleteTensor(x);
  TF_Tensor *y = TF_ForwardInputOrAllocateOutput(ctx, (int[]){0}, 1, 0, &count, 1, &forwarded, inner());
  CHECK_EQ(forwarded == 0, ints_of(y) == values);
  for (int i = 0; i < count; i++) ints_of(y)[i] = -values[i];
  TF_DeleteTensor(y);
}

static void test_forwarding(void) {
  plug("Negate", "i x: int32|o y: int32", negate);
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_INT32), twice = apply(graph, "AddV2", "twice", x, x);
  TF_Output of_feed = node(unary(graph, "Negate", "of_feed", x)), of_sum = node(unary(graph, "Negate", "of_sum", twice));
  TF_Output both = apply(graph, "Mul", "both", of_sum, twice);
  TF_OperationDescription *desc = binary(graph, "Split", "halves", int_constant(graph, "axis", 0), x);
  TF_SetAttrInt(desc, "num_split", 2);
  TF_Output of_view = node(unary(graph, "Negate", "of_view", out(finish(desc), 1)));
  struct {
    TF_Output y;
    int second, forwarded;
  } cases[] = {{of_feed, -1, -1}, {of_sum, -2, 0}, {both, -4, -1}, {of_view, -4, 0}};
  TF_Session *session = open_session(graph);
  for (int i = 0; i < COUNT(cases); i++) {
    TF_Tensor *y = try_with(session, x, int_range(6), cases[i].y);
    CHECK_OK(status);
    CHECK_EQ(ints_of(y)[1], cases[i].second);
    CHECK_EQ(forwarded, cases[i].forwarded);
    TF_DeleteTensor(y);
  }
  end_session(session);
  TF_DeleteGraph(graph);
}

static void misbehave(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  int fault = input_int(ctx, 0);
  TF_Tensor *real = TF_AllocateTensor(TF_FLOAT, NULL, 0, 4);
  if (fault == 0) CHECK(!TF_GetMutableOutput(ctx, 0, inner()));
  if (fault == 1) TF_SetOutput(ctx, 0, real, inner());
  if (fault == 2) CHECK(!TF_AllocateOutput(ctx, 0, TF_DOUBLE, NULL, 0, 8, inner()));
  if (fault == 3) {
    TF_SetStatus(inner(), TF_DATA_LOSS, "first");
    TF_OpKernelContext_Failure(ctx, inner());
    TF_SetStatus(inner(), TF_ABORTED, "second");
    TF_OpKernelContext_Failure(ctx, inner());
  }
  TF_DeleteTensor(real);
}

static void test_faults(void) {
  plug("Misbehave", "i fault: int32|o y: int32", misbehave);
  const char *messages[] = {"output 0 unset", "a float tensor as output 0", "a double tensor as output 0", "first"};
  TFE_Context *context = new_context();
  for (int i = 0; i < COUNT(messages); i++) {
    TFE_TensorHandle *fault = int_handle(i);
    CHECK_FAILS(new_op(context, "Misbehave", fault, NULL), i == 3 ? TF_DATA_LOSS : TF_INTERNAL, messages[i]);
    TFE_DeleteTensorHandle(fault);
  }
  TFE_DeleteContext(context);
}

int main(void) {
  status = TF_NewStatus();
  test_attrs();
  test_context();
  test_loops();
  test_graph_loops("0");
  test_graph_loops("1");
  test_forwarding();
  test_faults();
  TF_DeleteStatus(status);
  return 0;
}

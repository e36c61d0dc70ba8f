/* Graph optimisers in plugins. A process can have only one, so each group of checks runs in a child. */

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "eager_check.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

#define PLUGIN PLUGIN_DIR "optimizer.so"
#define OTHER_PLUGIN PLUGIN_DIR "optimizer.linked.so"

/* A string literal as bytes and their count. */
#define BYTES(literal) literal, sizeof literal - 1

/* The plugin. */

static enum { SOUND, REFUSES, NO_SIZE, NO_DEVICE, NO_FUNCTION, NO_CONFIGS_SIZE, NEWER } flaw;
static const char *device_type = "CPU";
static TF_TriState remapping, constant_folding;
static int has_state = 1;

static int created, calls, destroyed, buffers_held;
/* Each `from` in a graph is replaced with `to`, which is as long. */
static const char *from = "\x12\x03Mul", *to = "\x12\x03Sub";
static enum { ANSWERS, FAILS, LEAVES_EMPTY } manner;
static void (*inspect)(const TF_Buffer *, const TF_GrapplerItem *);

static void *create(void) {
  created++;
  return &created;
}

static void destroy(void *state) {
  CHECK(state == &created);
  destroyed++;
}

static void release(void *data, size_t length) {
  (void)length;
  free(data);
  buffers_held--;
}

static void optimize(void *state, const TF_Buffer *graph, const TF_GrapplerItem *item, TF_Buffer *answer,
                     TF_Status *outcome) {
  CHECK(state == (has_state ? &created : NULL));
  calls++;
  if (inspect) inspect(graph, item);
  if (manner == LEAVES_EMPTY) return;
  char *copy = memcpy(malloc(graph->length), graph->data, graph->length);
  for (char *place; (place = memmem(copy, graph->length, from, strlen(from)));) memcpy(place, to, strlen(from));
  *answer = (TF_Buffer){copy, graph->length, release};
  buffers_held++;
  if (manner == FAILS) TF_SetStatus(outcome, TF_INTERNAL, "out of ideas");
}

static void describe(TP_OptimizerRegistrationParams *params, TF_Status *outcome) {
  CHECK_EQ(params->struct_size, TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE);
  CHECK_EQ(params->optimizer->struct_size, TP_OPTIMIZER_STRUCT_SIZE);
  CHECK_EQ(params->optimizer_configs->struct_size, TP_OPTIMIZER_CONFIGS_STRUCT_SIZE);
  CHECK(params->major_version == GO_MAJOR && params->minor_version == GO_MINOR && params->patch_version == GO_PATCH);
  if (flaw != NO_DEVICE) params->device_type = device_type;
  if (flaw != NO_FUNCTION) params->optimizer->optimize_func = optimize;
  if (has_state) params->optimizer->create_func = create, params->optimizer->destroy_func = destroy;
  params->optimizer_configs->remapping = remapping;
  params->optimizer_configs->constant_folding = constant_folding;
  if (flaw == NO_SIZE) params->struct_size = 0;
  if (flaw == NO_CONFIGS_SIZE) params->optimizer_configs->struct_size = 0;
  if (flaw == NEWER) params->major_version = 1;
  if (flaw == REFUSES) TF_SetStatus(outcome, TF_UNAVAILABLE, "not today");
}

static void try_load(const char *path) {
  void (**slot)(TP_OptimizerRegistrationParams *, TF_Status *) = dlsym(dlopen(path, RTLD_NOW), "describe_optimizer");
  CHECK(slot);
  *slot = describe;
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(path, status));
}

static void load(void) {
  try_load(PLUGIN);
  CHECK_OK(status);
}

/* The graph. */

static TF_Graph *graph;
static TF_Output x, y;
static TF_Operation *target;

/* With 10 for x, and with the plugin's Sub in place of Mul. */
enum { AS_WRITTEN = 35, REWRITTEN = 12 };

/* y = x * 3 + (3 + 2) */
static void build(void) {
  graph = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  x = out(finish(desc), 0);
  TF_Output three = int_constant(graph, "three", 3);
  TF_Output five = apply(graph, "AddV2", "five", three, int_constant(graph, "two", 2));
  y = apply(graph, "AddV2", "y", apply(graph, "Mul", "_product", x, three), five);
  target = finish(TF_NewOperation(graph, "NoOp", "target"));
  apply(graph, "Maximum", "unused", x, x);
}

static TF_Session *session_with(const char *rewriter_config, size_t length) {
  /* ConfigProto.graph_options.rewrite_options */
  char config[32] = {10 << 3 | 2, (char)(length + 2), 10 << 3 | 2, (char)length};
  memcpy(config + 4, rewriter_config, length);
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config, length + 4, status);
  CHECK_OK(status);
  TF_Session *session = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  return session;
}

/* Runs twice in a new session, and counts the plugin's calls afresh. */
static int32_t compute_with(const char *rewriter_config, size_t length) {
  created = calls = destroyed = 0;
  TF_Session *session = session_with(rewriter_config, length);
  TF_Tensor *value = int_scalar(10), *results[2];
  for (int i = 0; i < 2; i++) {
    TF_SessionRun(session, NULL, &x, &value, 1, &y, &results[i], 1, (const TF_Operation *[]){target}, 1, NULL, status);
    CHECK_OK(status);
  }
  TF_DeleteTensor(value);
  end_session(session);
  CHECK(created == destroyed && buffers_held == 0);
  int32_t result = take_int(results[0]);
  CHECK_EQ(take_int(results[1]), result);
  return result;
}

static int32_t compute(void) { return compute_with(BYTES("")); }

/* The checks. */

static void faulty_plugins_register_nothing(void) {
#define CHECK_FLAW(which, code, fragment) \
  flaw = which;                           \
  try_load(PLUGIN);                       \
  CHECK_STATUS(status, code, fragment);   \
  CHECK_EQ(compute(), AS_WRITTEN)
  CHECK_FLAW(REFUSES, TF_UNAVAILABLE, "not today");
  CHECK_FLAW(NO_SIZE, TF_FAILED_PRECONDITION, "struct_size field in TP_OptimizerRegistrationParams");
  CHECK_FLAW(NO_DEVICE, TF_FAILED_PRECONDITION, "'device_type'");
  CHECK_FLAW(NO_FUNCTION, TF_FAILED_PRECONDITION, "'optimize_func'");
  CHECK_FLAW(NO_CONFIGS_SIZE, TF_FAILED_PRECONDITION, "TP_OptimizerConfigs");
  CHECK_FLAW(NEWER, TF_FAILED_PRECONDITION, "major version 1");
  flaw = SOUND;
  load();
  try_load(OTHER_PLUGIN);
  CHECK_STATUS(status, TF_ALREADY_EXISTS, "CPU has an optimiser");
  CHECK_EQ(compute(), REWRITTEN);
}

static void only_the_cpus_optimizer_runs(void) {
  device_type = "GPU";
  try_load(OTHER_PLUGIN);
  CHECK_OK(status);
  CHECK_EQ(compute(), AS_WRITTEN);
  device_type = "CPU";
  has_state = 0;
  load();
  CHECK_EQ(compute(), REWRITTEN);
  CHECK_EQ(created, 0);
}

/* The counts of calls are TensorFlow's. */
static void switches_are_obeyed(void) {
  load();
  CHECK(compute() == REWRITTEN && created == 1 && calls == 2);
  CHECK(compute_with(BYTES("\x60\x01")) == REWRITTEN && calls == 1);      /* meta_optimizer_iterations: ONE */
  CHECK(compute_with(BYTES("\xe0\x01\x02")) == AS_WRITTEN && calls == 0); /* use_plugin_optimizers: OFF */
  CHECK(compute_with(BYTES("\xe0\x01\x01")) == REWRITTEN);                /* use_plugin_optimizers: ON */
  CHECK(compute_with(BYTES("\x98\x01\x01")) == AS_WRITTEN && calls == 0); /* disable_meta_optimizer */
  CHECK(compute_with(BYTES("\x88\x01\x64")) == AS_WRITTEN && calls == 0); /* min_graph_nodes: 100 */

  graph = TF_NewGraph();
  x = placeholder(graph, "x", TF_INT32);
  y = apply(graph, "Mul", "y", x, x);
  target = y.oper;
  CHECK(compute() == 100 && calls == 0);
  CHECK_EQ(compute_with(BYTES("\x88\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")), 0); /* min_graph_nodes: -1 */
}

static void check_skipped(const char *reason) {
  FILE *log = tmpfile();
  int saved = dup(STDERR_FILENO);
  dup2(fileno(log), STDERR_FILENO);
  int32_t result = compute();
  dup2(saved, STDERR_FILENO);
  char text[1000] = "";
  CHECK(pread(fileno(log), text, sizeof text - 1, 0) >= 0);
  fclose(log);
  close(saved);
  if (!strstr(text, "optimiser is skipped") || !strstr(text, reason)) FAIL("no \"%s\" in: %s", reason, text);
  CHECK_EQ(result, AS_WRITTEN);
}

static void a_failing_optimizer_is_skipped(void) {
  load();
  manner = FAILS;
  check_skipped("out of ideas");
  manner = LEAVES_EMPTY;
  check_skipped("'x' must be preserved");
  manner = ANSWERS;
  to = "\x12\x03Qux";
  check_skipped("Qux");
  to = "\x12\x7fMul";
  check_skipped("Invalid GraphDef");
  from = "target", to = "tergat";
  check_skipped("'target' must be preserved");
  from = "\x1a\x03two", to = "\x1a\x03owt";
  check_skipped("owt");
}

/* The names in a list, each followed by a space. */
#define CHECK_LIST(item, List, expected)                                    \
  do {                                                                      \
    int count;                                                              \
    size_t size, lengths[8];                                                \
    char *values[8], storage[100], joined[120] = "";                        \
    List##Size(item, &count, &size, status);                                \
    CHECK_OK(status);                                                       \
    CHECK_EQ(size + count, strlen(expected));                               \
    List(item, values, lengths, count, storage, size - 1, status);          \
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, "too small");                 \
    List(item, values, lengths, count, storage, size, status);              \
    CHECK_OK(status);                                                       \
    for (int i = 0; i < count; i++) strcat(strncat(joined, values[i], lengths[i]), " "); \
    CHECK_STR(joined, expected);                                            \
  } while (0)

static void check_bytes(TF_Buffer *buffer, const char *expected, size_t length) {
  CHECK_OK(status);
  CHECK_EQ(buffer->length, length);
  CHECK(!memcmp(buffer->data, expected, length));
  TF_DeleteBuffer(buffer);
}

static TF_Buffer *output_of(TF_GraphProperties *properties, const char *name) {
  TF_Buffer *buffer = TF_NewBuffer();
  TF_GetOutputPropertiesList(properties, name, &buffer, 1, status);
  return buffer;
}

/* Parts of an OpInfo.TensorProperties. A scalar's shape is left out. */
#define INT32 "\x08\x03"
#define ANY_SHAPE "\x12\x02\x18\x01"

static int has_value(TF_Buffer *buffer, char value) {
  CHECK_OK(status);
  const char *bytes = buffer->data;
  int found = buffer->length > 4 && bytes[2] == (3 << 3 | 2) && memchr(bytes + 6, value, buffer->length - 6);
  TF_DeleteBuffer(buffer);
  return found;
}

static void check_properties(const TF_GrapplerItem *item) {
  TF_GraphProperties *properties = TF_NewGraphProperties(item);
  int count;
  TF_GetInputPropertiesListSize(properties, "y", &count, status);
  CHECK_EQ(count, 0);

  TF_InferStatically(properties, 0, 0, 1, 0, status);
  CHECK_OK(status);
  TF_GetInputPropertiesListSize(properties, "y", &count, status);
  CHECK_EQ(count, 2);
  TF_GetOutputPropertiesListSize(properties, "y", &count, status);
  CHECK_EQ(count, 1);
  TF_GetOutputPropertiesListSize(properties, "absent", &count, status);
  CHECK_OK(status);
  CHECK_EQ(count, 0);
  check_bytes(output_of(properties, "x"), BYTES(INT32 ANY_SHAPE));
  check_bytes(output_of(properties, "y"), BYTES(INT32 ANY_SHAPE));
  check_bytes(output_of(properties, "three"), BYTES(INT32));
  TF_Buffer *inputs[] = {TF_NewBuffer(), TF_NewBuffer()};
  TF_GetInputPropertiesList(properties, "_product", inputs, 2, status);
  check_bytes(inputs[0], BYTES(INT32 ANY_SHAPE));
  CHECK(has_value(inputs[1], 3));
  TF_GetInputPropertiesList(properties, "_product", (TF_Buffer *[]){NULL}, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");

  TF_InferStatically(properties, 1, 0, 0, 1, status);
  check_bytes(output_of(properties, "y"), BYTES(INT32));
  check_bytes(output_of(properties, "five"), BYTES(INT32));
  CHECK(has_value(output_of(properties, "two"), 2));
  TF_InferStatically(properties, 1, 1, 0, 1, status);
  CHECK(has_value(output_of(properties, "five"), 5));
  TF_DeleteGraphProperties(properties);
}

static void inspect_graph(const TF_Buffer *definition, const TF_GrapplerItem *item) {
  CHECK(mentions(definition, CPU(0)) && mentions(definition, "five") && !mentions(definition, "unused"));
  CHECK_LIST(item, TF_GetFetchNodesList, "y:0 target ");
  CHECK_LIST(item, TF_GetNodesToPreserveList, "target x y ");
  check_properties(item);
}

static void the_item_describes_the_run(void) {
  load();
  inspect = inspect_graph;
  CHECK(compute() == REWRITTEN && calls == 2);
  CHECK(!TF_NewGraphProperties(NULL));
  CHECK(!TF_NewFunctionLibraryDefinition(&(TF_Buffer){BYTES("\xff"), NULL}, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "GraphDef");
}

static void inspect_function(const TF_Buffer *definition, const TF_GrapplerItem *item) {
  CHECK(mentions(definition, "_Arg") && mentions(definition, "_Retval"));
  CHECK_LIST(item, TF_GetFetchNodesList, "result_0_0 ");
  CHECK_LIST(item, TF_GetNodesToPreserveList, "result_0_0 x ");
  TF_FunctionLibraryDefinition *library = TF_NewFunctionLibraryDefinition(definition, status);
  CHECK_OK(status);
  const char *names[] = {"triple", "MatMul", "absent"}, *parts[] = {"triple", "transpose_a"};
  for (int i = 0; i < COUNT(names); i++) {
    TF_Buffer *op = TF_NewBuffer();
    TF_LookUpOpDef(library, names[i], op, status);
    if (i < COUNT(parts)) CHECK(TF_GetCode(status) == TF_OK && mentions(op, parts[i]));
    TF_DeleteBuffer(op);
  }
  CHECK_STATUS(status, TF_NOT_FOUND, "absent");
  TF_DeleteFunctionLibraryDefinition(library);
}

static void functions_are_optimized_but_not_single_ops(void) {
  load();
  inspect = inspect_function;
  TFE_Context *context = new_context();
  define_with_constant(context, "triple", "Mul", 3);
  TFE_TensorHandle *ten = int_handle(10);
  CHECK(take_handle(run(new_op(context, "Mul", ten, ten))) == 100 && calls == 0);
  for (int i = 0; i < 2; i++) CHECK_EQ(take_handle(run(new_op(context, "triple", ten, NULL))), 7);
  CHECK_EQ(calls, 2);
  TFE_DeleteTensorHandle(ten);
  TFE_DeleteContext(context);
}

/* Whether the node is a step of its own in the trace of a run, where such a label starts "NAME = ". */
static int runs_node(const char *name, TF_Output fetch, TF_Output feed, TF_Tensor *value) {
  TF_Session *session = session_with(BYTES(""));
  TF_Buffer *trace = TF_NewBuffer();
  TF_Tensor *result;
  TF_SessionRun(session, &(TF_Buffer){BYTES("\x08\x03"), NULL}, &feed, &value, 1, &fetch, &result, 1, NULL, 0, trace,
                status);
  CHECK_OK(status);
  char label[20];
  snprintf(label, sizeof label, "%s = ", name);
  int found = mentions(trace, label);
  TF_DeleteTensor(result);
  TF_DeleteTensor(value);
  TF_DeleteBuffer(trace);
  end_session(session);
  return found;
}

static void folding_can_be_turned_off(void) {
  CHECK(!runs_node("five", y, x, int_scalar(1)));
  constant_folding = TF_TriState_Off;
  load();
  CHECK(runs_node("five", y, x, int_scalar(1)));
}

static TF_Tensor *zeros(void) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, (int64_t[]){64}, 1, 64 * sizeof(float));
  memset(TF_TensorData(tensor), 0, TF_TensorByteSize(tensor));
  return tensor;
}

static void fusion_can_be_turned_off(void) {
  TF_Output real = placeholder(graph, "real", TF_FLOAT);
  TF_Output result = apply(graph, "AddV2", "outer", apply(graph, "Sub", "inner", real, real), real);
  CHECK(!runs_node("inner", result, real, zeros()));
  remapping = TF_TriState_Off;
  load();
  CHECK(runs_node("inner", result, real, zeros()));
  CHECK(!runs_node("five", y, x, int_scalar(1)));
}

int main(void) {
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", 1);
  unsetenv("MILLRACE_OPTIMIZE");
  void (*groups[])(void) = {
      faulty_plugins_register_nothing, only_the_cpus_optimizer_runs, switches_are_obeyed,
      a_failing_optimizer_is_skipped,  the_item_describes_the_run,   functions_are_optimized_but_not_single_ops,
      folding_can_be_turned_off,       fusion_can_be_turned_off,
  };
  for (int i = 0; i < COUNT(groups); i++) {
    pid_t child = fork();
    if (child == 0) {
      status = TF_NewStatus();
      build();
      groups[i]();
      exit(0);
    }
    int outcome;
    if (waitpid(child, &outcome, 0) != child || outcome != 0) FAIL("group %d failed", i);
  }
  return 0;
}

/* Every function is called with NULL in each place where it takes a pointer, and with valid arguments in the others.
 *
 * None may crash or panic. One that has a status must refuse a NULL object, unless that is listed here as optional.
 * nulls/generate.py writes the calls from the headers, and each is made in a child of its own. */

#include <dlfcn.h>
#include <fcntl.h>

#include "kernel_check.h"
#include "millrace/millrace.h"
#include "millrace/model.h"
#include "millrace/saved_model.h"
#include "millrace/tape.h"
#include "process.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"
#include "tensorflow/c/env.h"
#include "tensorflow/c/experimental/grappler/grappler.h"
#include "tensorflow/c/experimental/next_pluggable_device/c_api.h"

static const char *const OPTIONAL[] = {
    "Millrace_LoadModel options",
    "Millrace_LoadModelFromMemory options",
    "Millrace_SaveModel options",
    "TF_DeleteDeprecatedSession session",
    "TF_DeleteSession session",
    "TF_GraphCopyFunction grad",
    "TF_OutputListPushBack tensor",
};

typedef enum { ANYWHERE, IN_CREATE, IN_COMPUTE, IN_SHAPE_RULE, IN_OPTIMIZER } Place;

typedef struct {
  const char *name;
  int is_object;
} Hole;

typedef struct {
  const char *name;
  void (*call)(void);
  Place place;
  const Hole *holes;
} Function;

/* Which of a call's pointers is NULL, if any, and the value of every count and index. */
static int hole, number;

static char folder[] = "/tmp/millrace-nulls-XXXXXX";
static char *home;
static TF_Graph *graph;
static TF_Output x, everything;
static TF_Session *session;
static TFE_Context *context;
static void *callback_object;

static void *do_nothing(void) { return NULL; }

/* Zeroed memory that suits any array or output, and starts with `first`. */
static void *room_with(const void *first) {
  const void **room = calloc(64, sizeof *room);
  room[0] = first;
  return room;
}

static const char *scratch_file(void) {
  static char path[64];
  sprintf(path, "%s/%d", folder, getpid());
  close(creat(path, 0600));
  return path;
}

/* The calls are made in the scratch folder, since some of them write. */
static const char *at_home(const char *name) {
  char *path;
  CHECK(*name == '/' ? (path = strdup(name)) != NULL : asprintf(&path, "%s/%s", home, name) > 0);
  return path;
}

static TF_OperationDescription *describe_everything(const char *name) {
  TF_OperationDescription *desc = unary(graph, "Everything", name, x);
  TF_AddInput(desc, out(TF_GraphOperationByName(graph, "variable"), 0));
  return desc;
}

#define VALID(type) static type *valid_##type(void)

VALID(TF_Graph) { return graph; }
VALID(TF_Operation) { return everything.oper; }
VALID(TF_OperationDescription) { return describe_everything("another"); }
VALID(TF_Session) { return session; }
VALID(TF_SessionOptions) { return TF_NewSessionOptions(); }
VALID(TF_DeprecatedSession) { return TF_NewDeprecatedSession(TF_NewSessionOptions(), inner()); }
VALID(TF_DeviceList) { return TF_SessionListDevices(session, inner()); }
VALID(TF_Tensor) { return int_range(1); }
VALID(TF_Buffer) { return TF_NewBuffer(); }
VALID(TSL_Status) { return TF_NewStatus(); }
VALID(TF_ApiDefMap) { return TF_NewApiDefMap(TF_NewBuffer(), inner()); }
VALID(TF_AttrBuilder) { return TF_NewAttrBuilder("Everything"); }
VALID(TF_ShapeAndTypeList) { return TF_NewShapeAndTypeList(2); }
VALID(TF_ImportGraphDefOptions) { return TF_NewImportGraphDefOptions(); }
VALID(TF_ImportGraphDefResults) {
  return TF_GraphImportGraphDefWithResults(graph, TF_NewBuffer(), TF_NewImportGraphDefOptions(), inner());
}
VALID(TF_Function) {
  return TF_GraphToFunction(graph, "x", 0, 0, NULL, 1, &x, 1, &x, NULL, NULL, NULL, inner());
}
VALID(TF_WhileParams) {
  TF_WhileParams loop = TF_NewWhile(graph, &x, 1, inner());
  return memcpy(malloc(sizeof loop), &loop, sizeof loop);
}
VALID(TF_CheckpointReader) {
  return TF_NewCheckpointReader(at_home("capi-tests/models/functions/variables/variables"), inner());
}
VALID(TF_Library) { return TF_LoadLibrary(at_home(PLUGIN_DIR "op_static.so"), inner()); }
VALID(TF_Server) {
  /* Task 0 of the job "w", at localhost:0. */
  const char def[] = "\x0a\x16\x0a\x14\x0a\x01w\x12\x0f\x08\x00\x12\x0blocalhost:0\x12\x01w\x2a\x04grpc";
  return TF_NewServer(def, sizeof def - 1, inner());
}
VALID(TF_StringStream) { return TF_GetChildren(home, inner()); }
VALID(TF_WritableFileHandle) {
  TF_WritableFileHandle *file;
  TF_NewWritableFile(scratch_file(), &file, inner());
  return file;
}

VALID(TFE_Context) { return context; }
VALID(TFE_ContextOptions) { return TFE_NewContextOptions(); }
VALID(TFE_TensorHandle) { return TFE_NewTensorHandle(int_range(1), inner()); }
VALID(TFE_Op) {
  TFE_Op *op = TFE_NewOp(context, "Square", inner());
  TFE_OpAddInput(op, valid_TFE_TensorHandle(), inner());
  return op;
}
VALID(TFE_OpAttrs) { return (TFE_OpAttrs *)TFE_OpGetAttrs(valid_TFE_Op()); }
VALID(TFE_Executor) { return TFE_NewExecutor(false, false, 0); }
VALID(TFE_CancellationManager) { return TFE_NewCancellationManager(); }
VALID(TFE_TensorDebugInfo) { return TFE_TensorHandleTensorDebugInfo(valid_TFE_TensorHandle(), inner()); }
VALID(TFE_MonitoringBuckets) { return TFE_MonitoringNewExponentialBuckets(1, 2, 3); }
VALID(Millrace_Tape) { return Millrace_NewTape(context, true, inner()); }
VALID(Millrace_Signature) {
  TF_Session *model = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, at_home("capi-tests/models/functions"),
                                                   (const char *[]){"serve"}, 1, TF_NewGraph(), NULL, inner());
  return (Millrace_Signature *)Millrace_SessionSignature(model, 0);
}
VALID(Millrace_SaveOptions) { return Millrace_NewSaveOptions(); }

VALID(TF_ExecutionContext) { return TF_CreateFunction("traced", inner()); }
VALID(TF_OutputList) { return TF_NewOutputList(); }
VALID(TF_AbstractOp) { return TF_NewAbstractOp(valid_TF_ExecutionContext()); }
VALID(TF_AbstractTensor) { return TF_CreateAbstractTensorFromEagerTensor(valid_TFE_TensorHandle(), inner()); }
VALID(TF_AbstractFunction) { return TF_FinalizeFunction(valid_TF_ExecutionContext(), TF_NewOutputList(), inner()); }

VALID(TF_OpDefinitionBuilder) { return TF_NewOpDefinitionBuilder("Another"); }
VALID(TF_KernelBuilder) { return kernel_for("Another", (Compute *)(void (*)(void))do_nothing); }
VALID(TF_ShapeHandle) { return TF_NewShapeHandle(); }
VALID(TF_DimensionHandle) { return TF_NewDimensionHandle(); }
VALID(TF_FunctionLibraryDefinition) { return TF_NewFunctionLibraryDefinition(TF_NewBuffer(), inner()); }
VALID(TF_OpKernelConstruction) { return callback_object; }
VALID(TF_OpKernelContext) { return callback_object; }
VALID(TF_ShapeInferenceContext) { return callback_object; }
VALID(TF_GrapplerItem) { return callback_object; }
VALID(TF_GraphProperties) { return TF_NewGraphProperties(callback_object); }
VALID(TF_VariableInfo) { return TF_CreateVariableInfoFromContext(callback_object, 1, inner()); }

#include "null_calls.h"

enum { SUCCEEDED = 0, REFUSED = 10, SILENT };

static const Function *function;
static int tried[IN_OPTIMIZER + 1], failures;

static void call_in_child(void) {
  /* Some functions log. */
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  TF_SetStatus(status, TF_DATA_LOSS, "untouched");
  function->call();
  if (strstr(TF_Message(status), "a bug in Millrace")) abort();
  _exit(TF_GetCode(status) == TF_OK ? SUCCEEDED : strcmp(TF_Message(status), "untouched") ? REFUSED : SILENT);
}

static int is_optional(void) {
  char name[200];
  sprintf(name, "%s %s", function->name, function->holes[hole].name);
  for (int i = 0; i < COUNT(OPTIONAL); i++)
    if (!strcmp(name, OPTIONAL[i])) return 1;
  return 0;
}

static void check_call(void) {
  int how = end_of_child(call_in_child);
  const char *problem = NULL;
  if (WIFSIGNALED(how)) problem = strsignal(WTERMSIG(how));
  else if (how && WEXITSTATUS(how) < REFUSED) problem = "it exited";
  else if (!how && number && hole >= 0 && function->holes[hole].is_object && !is_optional()) problem = "it is accepted";
  if (!problem) return;
  printf("%s with NULL for %s and %d for numbers: %s\n", function->name,
         hole < 0 ? "nothing" : function->holes[hole].name, number, problem);
  fflush(stdout);
  failures++;
}

static void call_all(Place place, const void *object) {
  if (tried[place]++) return;
  callback_object = (void *)object;
  for (function = FUNCTIONS; function < FUNCTIONS + COUNT(FUNCTIONS); function++)
    for (number = 0; number < 2 && function->place == place; number++)
      for (hole = -!function->holes[0].name; hole < 0 || function->holes[hole].name; hole++) check_call();
}

static void shape_rule(TF_ShapeInferenceContext *ctx, TF_Status *outcome) {
  (void)outcome;
  call_all(IN_SHAPE_RULE, ctx);
}

static void *create(TF_OpKernelConstruction *ctx) {
  call_all(IN_CREATE, ctx);
  return NULL;
}

static void compute(void *kernel, TF_OpKernelContext *ctx) {
  (void)kernel;
  call_all(IN_COMPUTE, ctx);
  output_int(ctx, 0, 7);
}

static void optimize(void *state, const TF_Buffer *definition, const TF_GrapplerItem *item, TF_Buffer *answer,
                     TF_Status *outcome) {
  (void)state, (void)outcome;
  call_all(IN_OPTIMIZER, item);
  *answer = (TF_Buffer){definition->data, definition->length, NULL};
}

static void describe_optimizer(TP_OptimizerRegistrationParams *params, TF_Status *outcome) {
  (void)outcome;
  params->device_type = "CPU";
  params->optimizer->optimize_func = optimize;
}

static void plug_in(void) {
  TF_OpDefinitionBuilder *builder =
      op_with("Everything",
              "i x: int32|i variable: resource|o y: int32|a an_int: int = 1|a an_intlist: list(int) = [1]|"
              "a an_float: float = 1|a an_floatlist: list(float) = [1]|a an_bool: bool = true|"
              "a an_boollist: list(bool) = [true]|a an_string: string = 'x'|a an_stringlist: list(string) = ['x']|"
              "a an_type: type = DT_INT32|a an_typelist: list(type) = [DT_INT32]|a an_shape: shape = {dim {size: 1}}|"
              "a an_shapelist: list(shape) = [{dim {size: 1}}]|a an_tensor: tensor = {dtype: DT_INT32}|"
              "a an_tensorlist: list(tensor) = [{dtype: DT_INT32}]");
  TF_OpDefinitionBuilderSetIsStateful(builder, true);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, shape_rule);
  register_op(builder);
  register_kernel(TF_NewKernelBuilder("Everything", "CPU", create, compute, NULL));

  const char *plugin = PLUGIN_DIR "optimizer.so";
  void (**slot)(TP_OptimizerRegistrationParams *, TF_Status *) = dlsym(dlopen(plugin, RTLD_NOW), "describe_optimizer");
  CHECK(slot);
  *slot = describe_optimizer;
  TF_LoadPluggableDeviceLibrary(plugin, status);
  CHECK_OK(status);
}

int main(void) {
  status = TF_NewStatus();
  plug_in();
  CHECK((home = getcwd(NULL, 0)) && mkdtemp(folder) && !chdir(folder));
  graph = TF_NewGraph();
  x = int_constant(graph, "x", 1);
  TF_OperationDescription *desc = TF_NewOperation(graph, "VarHandleOp", "variable");
  TF_SetAttrType(desc, "dtype", TF_INT32);
  TF_SetAttrShape(desc, "shape", NULL, 0);
  TF_Operation *assign = apply(graph, "AssignVariableOp", "assign", node(desc), x).oper;
  desc = describe_everything("everything");
  TF_AddControlInput(desc, assign);
  everything = node(desc);
  session = open_session(graph);
  context = new_context();
  CHECK_EQ(fetch_int(session, everything), 7);
  call_all(ANYWHERE, NULL);

  remove_tree(folder);
  for (int place = 0; place < COUNT(tried); place++) CHECK(tried[place]);
  CHECK(COUNT(FUNCTIONS) > 600);
  return failures > 0;
}

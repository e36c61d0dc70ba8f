// Times loading a model from s3://, beside downloading it with a stock client and loading it from disk.

#include "harness.h"
#include "millrace/saved_model.h"
#include "tensorflow/c/c_api_experimental.h"

static const char USAGE[] =
    "usage: capi-tests/object_store/with_server.py load_from_s3 [OPTION]... LIBRARY PLUGIN\n"
    "  -m N        the model's size in MiB (default 100)\n"
    "  -c COMMAND  what downloads models/bench into the folder $COPY (default: rclone)\n"
    "  -t N        threads (default 1)\n"
    "  -r N        rounds, each in a new process (default 3)";

#define MODEL "s3://models/bench"

// Each layer's weights are a mebibyte.
enum { WIDTH = 512 };

static const char* download =
    "RCLONE_S3_ENDPOINT=$AWS_ENDPOINT_URL RCLONE_S3_ACCESS_KEY_ID=$AWS_ACCESS_KEY_ID "
    "RCLONE_S3_SECRET_ACCESS_KEY=$AWS_SECRET_ACCESS_KEY "
    "rclone copy --config '' --quiet --s3-provider SeaweedFS --ignore-checksum :s3:models/bench \"$COPY\"";
static char* ways[] = {"a stock client, then from disk", MODEL};
static const char *library, *plugin;
static int layers = 100;
static TF_Graph* graph;

#define FIND(name)                                                  \
  __typeof__(name)* call_##name;                                    \
  *(void**)&call_##name = dlsym(dlopen(library, RTLD_LAZY), #name); \
  if (!call_##name) fail("%s", dlerror())

static void register_plugin(void) {
  FIND(TF_RegisterFilesystemPlugin);
  call_TF_RegisterFilesystemPlugin(plugin, status);
  check();
}

static TF_OperationDescription* start(const char* op, const char* name, int count, const TF_Output* inputs) {
  static int serial;
  char numbered[64];
  snprintf(numbered, sizeof numbered, "%s_%d", op, serial++);
  TF_OperationDescription* description = tf.NewOperation(graph, op, name ? name : numbered);
  for (int i = 0; i < count; i++) tf.AddInput(description, inputs[i]);
  return description;
}

static TF_Output finish(TF_OperationDescription* description) {
  TF_Output output = {tf.FinishOperation(description, status), 0};
  check();
  return output;
}

static TF_OperationDescription* of_floats(TF_OperationDescription* description) {
  tf.SetAttrType(description, "dtype", TF_FLOAT);
  return description;
}

static void save(const char* way, Report* report) {
  (void)way, (void)report;
  load_library(library);
  register_plugin();
  graph = tf.NewGraph();
  TF_Session* session = tf.NewSession(graph, session_options(1), status);
  const int64_t dims[] = {WIDTH, WIDTH};
  TF_Output x = finish(of_floats(start("Placeholder", "x", 0, NULL))), y = x;
  for (int layer = 1; layer <= layers; layer++) {
    TF_OperationDescription* description = of_floats(start("VarHandleOp", NULL, 0, NULL));
    tf.SetAttrShape(description, "shape", dims, 2);
    TF_Output variable = finish(description);
    const TF_Operation* assign = finish(of_floats(start("AssignVariableOp", NULL, 2, (TF_Output[]){variable, x}))).oper;
    TF_Tensor* value = generate(TF_FLOAT, dims, 2, (uint32_t)layer);
    tf.SessionRun(session, NULL, &x, &value, 1, NULL, NULL, 0, &assign, 1, NULL, status);
    check();
    tf.DeleteTensor(value);
    TF_Output weights = finish(of_floats(start("ReadVariableOp", NULL, 1, &variable)));
    TF_Output product = finish(start("MatMul", NULL, 2, (TF_Output[]){y, weights}));
    y = finish(start("Tanh", layer == layers ? "y" : NULL, 1, &product));
  }
  FIND(Millrace_SaveModel);
  call_Millrace_SaveModel(session, MODEL, NULL, status);
  check();
}

static void measure(const char* way, Report* report) {
  load_library(library);
  char folder[] = "/tmp/millrace-bench-XXXXXX";
  if (!mkdtemp(folder) || setenv("COPY", folder, 1)) fail("cannot make a temporary folder");
  int is_direct = !strcmp(way, MODEL);

  double begun = now();
  if (is_direct) register_plugin();
  else if (system(download)) fail("the download failed");
  graph = tf.NewGraph();
  TF_Session* session = tf.LoadSessionFromSavedModel(session_options(settings.threads), NULL, is_direct ? MODEL : folder,
                                                     (const char*[]){"serve"}, 1, graph, NULL, status);
  report->figures[0] = (now() - begun) * 1e3;
  if (system("rm -r \"$COPY\"")) fail("cannot delete %s", folder);
  check();

  TF_Output x = {tf.GraphOperationByName(graph, "x"), 0}, y = {tf.GraphOperationByName(graph, "y"), 0};
  TF_Tensor *value = generate(TF_FLOAT, (int64_t[]){1, WIDTH}, 2, 0), *result;
  tf.SessionRun(session, NULL, &x, &value, 1, &y, &result, 1, NULL, 0, NULL, status);
  check();
  add_answers(report, result);
}

int main(int argc, char** argv) {
  for (int option; (option = getopt(argc, argv, "t:r:m:c:")) != -1;) {
    if (option == 'm') layers = (int)number_between(optarg, 1, 2000);
    else if (option == 'c') download = optarg;
    else take_option(option, USAGE);
  }
  // The model must never go to a real account.
  if (argc - optind != 2 || !getenv("S3_SERVER_PID_FILE")) fail("%s", USAGE);
  library = argv[optind], plugin = argv[optind + 1];
  static Report unused;
  measure_in_child(save, library, &unused);
  take_libraries(ways, COUNT(ways), USAGE);
  compare(measure, (const char*[]){"load (ms)"}, 1);
  return 0;
}

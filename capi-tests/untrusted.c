/* Untrusted models reach their own folders and nothing else. A trusting context runs the same ops, so that each
 * refusal is known to be the confinement's.
 *
 *   ROOT/model/words       may be read
 *   ROOT/out/              may be written
 *   ROOT/model2/secret     may be neither, and has links to it from both */

#include "millrace/untrusted.h"

#include <unistd.h>

#include "file_check.h"
#include "millrace/saved_model.h"

static TFE_Context *trusting, *wary;

#define CHECK_DENIED() CHECK_STATUS(status, TF_PERMISSION_DENIED, "untrusted model")

static void shell(const char *command) {
  if (system(command)) FAIL("failed: %s", command);
}

static const char *in_scheme(const char *scheme, const char *name) {
  static char uri[1100];
  snprintf(uri, sizeof uri, "%s://%s", scheme, at(name));
  return uri;
}

static TFE_TensorHandle *long_handle(int64_t value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT64, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return wrap(tensor);
}

/* Runs an op for its status. */
static void try_op(TFE_Op *op) { TFE_DeleteTensorHandle(attempt(op)); }

typedef void Use(TFE_Context *context, const char *name);

static void read_file(TFE_Context *context, const char *name) { try_op(string_op(context, "ReadFile", name, NULL)); }

static void match(TFE_Context *context, const char *name) { try_op(string_op(context, "MatchingFiles", name, NULL)); }

static void read_dataset(TFE_Context *context, const char *name) {
  TFE_Op *op = string_op(context, "TextLineDataset", name, "");
  give(op, long_handle(0));
  TFE_TensorHandle *dataset = run(op);
  op = new_op(context, "DatasetToSingleElement", NULL, NULL);
  give(op, dataset);
  TFE_OpSetAttrTypeList(op, "output_types", (TF_DataType[]){TF_STRING}, 1);
  TFE_OpSetAttrShapeList(op, "output_shapes", (const int64_t *[]){NULL}, (int[]){0}, 1, status);
  try_op(op);
}

static void read_table(TFE_Context *context, const char *name) {
  TFE_Op *op = new_op(context, "AnonymousHashTable", NULL, NULL);
  TFE_OpSetAttrType(op, "key_dtype", TF_STRING);
  TFE_OpSetAttrType(op, "value_dtype", TF_INT64);
  TFE_TensorHandle *table = run(op);
  op = new_op(context, "InitializeTableFromTextFileV2", NULL, NULL);
  give(op, table);
  give(op, strings(&name, -1));
  TFE_OpSetAttrInt(op, "key_index", -2);
  TFE_OpSetAttrInt(op, "value_index", -1);
  try_op(op);
}

static void write_file(TFE_Context *context, const char *name) { try_op(string_op(context, "WriteFile", name, "new")); }

static void print(TFE_Context *context, const char *name) {
  char stream[1200];
  snprintf(stream, sizeof stream, "file://%s", name);
  TFE_Op *op = string_op(context, "PrintV2", "new", NULL);
  set_string(op, "output_stream", stream);
  try_op(op);
}

static void save(TFE_Context *context, const char *name) {
  TFE_Op *op = checkpoint_op(context, "SaveV2", name, (const char *[]){"w"}, 1);
  TFE_TensorHandle *weights = matrix(1, 1, (float[]){1});
  TFE_OpAddInputList(op, &weights, 1, status);
  TFE_DeleteTensorHandle(weights);
  try_op(op);
}

static void restore(TFE_Context *context, const char *name) {
  try_op(checkpoint_op(context, "RestoreV2", name, (const char *[]){"w"}, 1));
}

static void write_summaries(TFE_Context *context, const char *name) {
  TFE_Op *op = new_op(context, "SummaryWriter", NULL, NULL);
  set_string(op, "shared_name", name);
  TFE_TensorHandle *writer = run(op);
  op = new_op(context, "CreateSummaryFileWriter", NULL, NULL);
  give(op, writer);
  give(op, strings(&name, -1));
  give(op, int_handle(1));
  give(op, int_handle(1));
  give(op, strings((const char *[]){".v2"}, -1));
  try_op(op);
}

static void check_allowed(Use *use, const char *name) {
  use(wary, name);
  if (TF_GetCode(status) != TF_OK) FAIL("%s: %s", name, TF_Message(status));
}

static void check_denied(Use *use, const char *name) {
  use(wary, name);
  if (TF_GetCode(status) != TF_PERMISSION_DENIED) FAIL("%s was not denied: %s", name, TF_Message(status));
  CHECK_DENIED();
}

static void check_needs_trust(Use *use, const char *name) {
  check_denied(use, name);
  use(trusting, name);
  if (TF_GetCode(status) != TF_OK) FAIL("%s: %s", name, TF_Message(status));
}

static void test_reading(void) {
  put("ram://secret", "hidden");
  Use *uses[] = {read_file, match, read_dataset, read_table};
  for (int i = 0; i < COUNT(uses); i++) {
    const char *inside[] = {"model/words", "model/./words", "model//words", "model/near", "out/kept"};
    for (int n = 0; n < COUNT(inside); n++) check_allowed(uses[i], at(inside[n]));
    check_allowed(uses[i], "model/words");
    check_allowed(uses[i], in_scheme("file", "model/words"));

    const char *outside[] = {"model2/secret", "model/../model2/secret", "model/far", "model/folder/secret",
                             /* Whether this worked would tell that the folder on the way exists. */
                             "model2/../model/words"};
    for (int n = 0; n < COUNT(outside); n++) check_needs_trust(uses[i], at(outside[n]));
    check_needs_trust(uses[i], "model2/secret");
    check_needs_trust(uses[i], "ram://secret");
    check_needs_trust(uses[i], in_scheme("file", "model2/secret"));
    check_needs_trust(uses[i], in_scheme("mirror", "model2/secret"));
    /* These are refused before any file system is looked for. */
    check_denied(uses[i], "s3://bucket/key");
    check_denied(uses[i], "gs://bucket/key");
    check_denied(uses[i], at("model2/absent"));
  }
  read_file(wary, at("model/absent"));
  CHECK_STATUS(status, TF_NOT_FOUND, "absent");

  check_needs_trust(match, at("*/secret"));
  check_needs_trust(match, at("model*/*"));
  CHECK_STR(take_text(run(string_op(wary, "MatchingFiles", at("model/w*"), NULL))), "model/words");
  CHECK_STR(take_text(run(string_op(wary, "MatchingFiles", at("model/*/*"), NULL))), "");
  CHECK_STR(take_text(run(string_op(trusting, "MatchingFiles", at("model/*/*"), NULL))), "model/folder/secret");
}

static void test_writing(void) {
  Use *uses[] = {write_file, print, save, write_summaries};
  const char *inside[] = {"out/a/b", "out/printed", "out/saved/it", "out/events"};
  const char *outside[] = {"model/new", "model2/new", "out/../model2/new", "out/folder/new", "out2"};
  for (int i = 0; i < COUNT(uses); i++) {
    check_allowed(uses[i], at(inside[i]));
    for (int n = 0; n < COUNT(outside); n++) check_denied(uses[i], at(outside[n]));
  }
  for (int i = 0; i < 2; i++) {
    check_denied(uses[i], at("out/far"));
    check_denied(uses[i], at("out/dangling"));
  }
  /* Its files would be beside the folder. */
  check_denied(save, at("out"));
  CHECK_STR(children(root), "model model2 out");
  CHECK_STR(children(at("model")), "far folder near words");
  CHECK_STR(children(at("model2")), "secret");
  CHECK_STR(contents(trusting, at("model2/secret")), "hidden");

  /* A checkpoint may be replaced, but a shard of it may not lead outside. */
  check_allowed(save, at("out/saved/it"));
  check_allowed(restore, at("out/saved/it"));
  shell("mv out/saved/it.data-00000-of-00001 model2/shard && ln -s ../../model2/shard out/saved/it.data-00000-of-00001");
  check_needs_trust(restore, at("out/saved/it"));
  for (int i = 0; i < COUNT(uses); i++) check_needs_trust(uses[i], at(i < 2 ? "model2/new" : "model2/tree/new"));
}

static TF_Output text_constant(TF_Graph *graph, const char *name, const char *text) {
  TFE_TensorHandle *handle = strings(&text, -1);
  TF_Tensor *tensor = resolve(handle);
  TF_OperationDescription *desc = TF_NewOperation(graph, "Const", name);
  TF_SetAttrType(desc, "dtype", TF_STRING);
  TF_SetAttrTensor(desc, "value", tensor, status);
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
  return out(finish(desc), 0);
}

/* Runs a fetch and a target, if there is one, for the status. */
static void try_run(TF_Session *session, TF_Output fetch, const TF_Operation *target) {
  TF_Tensor *result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &fetch, &result, 1, &target, target != NULL, NULL, status);
  TF_DeleteTensor(result);
}

static TF_SessionOptions *session_options(bool untrusted) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SessionOptionsSetUntrusted(options, untrusted);
  return options;
}

/* Frees the options. */
static TF_Session *session_with(TF_Graph *graph, TF_SessionOptions *options) {
  TF_Session *session = TF_NewSession(graph, options, status);
  TF_DeleteSessionOptions(options);
  return session;
}

static void test_sessions(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output name = text_constant(graph, "name", at("model2/secret"));
  TF_Output whole = out(finish(unary(graph, "ReadFile", "whole", name)), 0);

  /* A reader waits for a name, and opens the file when that has come. */
  TF_OperationDescription *desc = TF_NewOperation(graph, "FIFOQueueV2", "queue");
  TF_SetAttrTypeList(desc, "component_types", (TF_DataType[]){TF_STRING}, 1);
  TF_Output queue = out(finish(desc), 0);
  TF_Output line = apply(graph, "ReaderReadV2", "line", out(finish(TF_NewOperation(graph, "TextLineReaderV2", "reader")), 0), queue);
  desc = unary(graph, "QueueEnqueueV2", "enqueue", queue);
  TF_AddInputList(desc, &name, 1);
  TF_Operation *enqueue = finish(desc);

  /* No graph reads a file before a session runs it. */
  TF_Tensor *folded = NULL;
  CHECK(!TF_TryEvaluateConstant(graph, whole, &folded, status));
  CHECK_OK(status);

  enum { TRUSTED, UNTRUSTED, ALLOWED, BY_VARIABLE };
  for (int mode = TRUSTED; mode <= BY_VARIABLE; mode++) {
    TF_SessionOptions *options = session_options(mode == UNTRUSTED || mode == ALLOWED);
    if (mode == ALLOWED) Millrace_SessionOptionsAllowFolder(options, "model2/", false, status);
    setenv("MILLRACE_UNTRUSTED", mode == BY_VARIABLE ? "1" : "0", 1);
    TF_Session *session = session_with(graph, options);
    CHECK_OK(status);
    TF_Code code = mode == TRUSTED || mode == ALLOWED ? TF_OK : TF_PERMISSION_DENIED;
    try_run(session, whole, NULL);
    CHECK_STATUS(status, code, "");
    try_run(session, line, enqueue);
    CHECK_STATUS(status, code, "");
    end_session(session);
  }
  TFE_Context *context = new_context();
  read_file(context, at("model/words"));
  CHECK_DENIED();
  TFE_DeleteContext(context);
  unsetenv("MILLRACE_UNTRUSTED");

  /* The host's own calls are not confined. */
  CHECK(exists(at("model2/secret")));
  TF_DeleteGraph(graph);
}

/* Loads a model, saves it if that works, and leaves the first failure in the status. */
static void load_and_save(const char *folder, bool untrusted) {
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = session_options(untrusted);
  TF_Session *session = TF_LoadSessionFromSavedModel(options, NULL, folder, (const char *[]){"serve"}, 1, graph, NULL, status);
  if (session) {
    shell("rm -rf copy");
    Millrace_SaveModel(session, "copy", NULL, status);
    end_session(session);
  }
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

static void check_model_needs_trust(void) {
  load_and_save("loaded", true);
  CHECK_DENIED();
  load_and_save("loaded", false);
  CHECK_OK(status);
}

/* Makes a model that runs `op` on a name as it is loaded. */
static void put_model(const char *op, const char *name) {
  char text[2048];
  snprintf(text, sizeof text,
           "meta_graphs { meta_info_def { tags: 'serve' } graph_def {"
           "  node { name: 'name' op: 'Const' attr { key: 'dtype' value { type: DT_STRING } }"
           "         attr { key: 'value' value { tensor { dtype: DT_STRING string_val: '%s' } } } }"
           "  node { name: 'use' op: '%s' input: 'name' %s } }"
           "  collection_def { key: 'saved_model_main_op' value { node_list { value: 'use' } } } }",
           name, op, strcmp(op, "WriteFile") ? "" : "input: 'name'");
  shell("rm -rf loaded && mkdir loaded && echo mill > loaded/own");
  put("loaded/saved_model.pbtxt", text);
}

static void test_models(void) {
  const char *models[] = {"cp -R \"$MODELS/functions\" loaded", "cp -R \"$MODELS/tagged\" loaded"};
  for (int i = 0; i < COUNT(models); i++) {
    shell("rm -rf loaded");
    shell(models[i]);
    /* The host may name the folder as it likes. */
    shell("ln -sfn loaded latest");
    const char *names[] = {"loaded", "loaded/", "out/../loaded", "latest", at("loaded"), in_scheme("file", "loaded")};
    for (int n = 0; n < COUNT(names); n++) {
      load_and_save(names[n], true);
      CHECK_OK(status);
    }
    load_and_save("latest", true);
    shell("rm -r loaded && mv copy loaded");
    load_and_save("loaded", true);
    CHECK_OK(status);
  }

  const char *files[] = {"saved_model.pb", "variables", "variables/variables.index",
                         "variables/variables.data-00000-of-00001", "assets/words.txt"};
  for (int i = 0; i < COUNT(files); i++) {
    setenv("FILE", files[i], 1);
    shell("rm -r loaded && cp -R \"$MODELS/tagged\" loaded && rm -r \"loaded/$FILE\" &&"
          "ln -s \"$MODELS/tagged/$FILE\" \"loaded/$FILE\"");
    check_model_needs_trust();
  }

  shell("rm -r loaded && cp -R \"$MODELS/tagged\" loaded &&"
        "LC_ALL=C sed -i 's|words\\.txt|../../out|g' loaded/saved_model.pb");
  for (int untrusted = 0; untrusted < 2; untrusted++) {
    load_and_save("loaded", untrusted);
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'../../out' may not have '..'");
  }

  put_model("ReadFile", "loaded/own");
  load_and_save("loaded", true);
  CHECK_OK(status);
  put_model("ReadFile", "model2/secret");
  check_model_needs_trust();
  put_model("WriteFile", "loaded/own");
  check_model_needs_trust();
}

/* The only address here is that of the test's own server. */
static void test_network(void) {
  static const char def[] = "\x0a\x16\x0a\x14\x0a\x01w\x12\x0f\x08\x00\x12\x0b" "127.0.0.1:0" "\x12\x01w\x2a\x04grpc";
  TF_Server *server = TF_NewServer(def, sizeof def - 1, status);
  /* A build may leave clusters out. */
  if (TF_GetCode(status) == TF_UNIMPLEMENTED) return;
  CHECK_OK(status);
  TF_ServerStart(server, status);

  TF_Graph *graph = TF_NewGraph();
  TF_Output whole = out(finish(unary(graph, "ReadFile", "whole", text_constant(graph, "name", at("model2/secret")))), 0);
  TF_SessionOptions *options = session_options(true);
  TF_SetTarget(options, TF_ServerTarget(server));
  CHECK(!session_with(graph, options));
  CHECK_DENIED();

  for (int is_set = 0; is_set < 2; is_set++) {
    options = session_options(false);
    TF_SetTarget(options, TF_ServerTarget(server));
    TF_Session *session = session_with(graph, options);
    CHECK_OK(status);
    /* The variable also confines what a server runs for its clients. */
    if (is_set) setenv("MILLRACE_UNTRUSTED", "1", 1);
    try_run(session, whole, NULL);
    CHECK_STATUS(status, is_set ? TF_PERMISSION_DENIED : TF_OK, "");
    end_session(session);
  }
  unsetenv("MILLRACE_UNTRUSTED");
  TF_DeleteGraph(graph);
  TF_DeleteServer(server);

  TFE_ContextSetServerDef(wary, 0, def, sizeof def - 1, status);
  CHECK_DENIED();
  TFE_EnableCollectiveOps(wary, def, sizeof def - 1, status);
  CHECK_DENIED();
  TFE_EnableCollectiveOps(trusting, def, sizeof def - 1, status);
  CHECK_OK(status);
}

int main(void) {
  status = TF_NewStatus();
  char *models = realpath("capi-tests/models", NULL), *scratch = scratch_folder();
  CHECK(models && !setenv("MODELS", models, 1) && !chdir(root = scratch));
  shell("mkdir model model2 out && printf mill > model/words && printf hidden > model2/secret && printf a > out/kept &&"
        "ln -s words model/near && ln -s ../model2/absent out/dangling &&"
        "for in in model out; do ln -s ../model2/secret $in/far && ln -s ../model2 $in/folder; done");
  register_tables(local_tables("mirror"));

  trusting = new_context();
  TFE_ContextOptions *options = TFE_NewContextOptions();
  Millrace_ContextOptionsSetUntrusted(options, true);
  Millrace_ContextOptionsAllowFolder(options, "", false, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "empty");
  Millrace_ContextOptionsAllowFolder(options, at("model"), false, status);
  Millrace_ContextOptionsAllowFolder(options, "out", true, status);
  CHECK_OK(status);
  wary = context_with(options);

  test_reading();
  test_writing();
  test_sessions();
  test_models();
  test_network();

  TFE_DeleteContext(wary);
  TFE_DeleteContext(trusting);
  TF_DeleteRecursively(root, &(int64_t){0}, &(int64_t){0}, status);
  CHECK_OK(status);
  free(models);
  free(scratch);
  TF_DeleteStatus(status);
}

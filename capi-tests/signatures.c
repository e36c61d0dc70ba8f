/* millrace/model.h: loading in one call or from memory, signatures, preparing, and the thread count. */

#include <dirent.h>

#include "millrace/model.h"
#include "millrace/saved_model.h"
#include "millrace/untrusted.h"
#include "model.h"
#include "tensorflow/c/env.h"

#define SIGNATURES "capi-tests/models/signatures"
#define NAMES(...) ((const char *[]){__VA_ARGS__})

static TF_Status *status;

static TF_Session *load_model(const char *folder) {
  TF_Session *session = Millrace_LoadModel(folder, NULL, 0, NULL, status);
  CHECK_OK(status);
  return session;
}

/* Frees the tensor. */
static void check_floats(TF_Tensor *tensor, const float *expected, int count) {
  CHECK_OK(status);
  CHECK_EQ(TF_TensorElementCount(tensor), count);
  for (int i = 0; i < count; i++) CHECK(fabsf(((float *)TF_TensorData(tensor))[i] - expected[i]) < 1e-5f);
  TF_DeleteTensor(tensor);
}

/* Runs a signature of one input, which is freed, and one output. */
static TF_Tensor *call(TF_Session *session, const char *signature, TF_Tensor *input) {
  TF_Tensor *output = (TF_Tensor *)status; /* rubbish, which the call must overwrite */
  Millrace_RunSignature(session, signature, NULL, &input, input != NULL, NULL, &output, 1, status);
  CHECK((output != NULL) == (TF_GetCode(status) == TF_OK));
  TF_DeleteTensor(input);
  return output;
}

static void signatures_are_listed(void) {
  TF_Session *session = load_model(SIGNATURES);
  const char *names[] = {"defaults", "matrix", "read", "serving_default", "sparse", "text", "tpu"};
  CHECK_EQ(Millrace_SessionNumSignatures(session), COUNT(names));
  for (int i = 0; i < COUNT(names); i++) {
    CHECK_STR(Millrace_SignatureName(Millrace_SessionSignature(session, i)), names[i]);
    CHECK(Millrace_SessionSignatureByName(session, names[i], status) == Millrace_SessionSignature(session, i));
  }
  CHECK(!Millrace_SessionSignature(session, -1) && !Millrace_SessionSignature(session, COUNT(names)));
  CHECK(!Millrace_SessionSignatureByName(session, "predict", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "no signature 'predict'. It has: broken, defaults, matrix");
  CHECK(!Millrace_SessionSignatureByName(session, "broken", status));
  CHECK(strstr(TF_Message(status), "'broken' is broken") && strstr(TF_Message(status), "nowhere"));

  const Millrace_Signature *signature = Millrace_SessionSignatureByName(session, NULL, status);
  CHECK_STR(Millrace_SignatureName(signature), "serving_default");
  CHECK(Millrace_SignatureNumInputs(signature) == 2 && Millrace_SignatureNumOutputs(signature) == 2);
  CHECK(!Millrace_SignatureInput(signature, 2) && !Millrace_SignatureOutput(signature, -1));
  CHECK_STR(Millrace_SignatureOutput(signature, 1)->name, "twice");
  CHECK_EQ(Millrace_SignatureOutput(signature, 1)->num_dims, -1);

  const Millrace_TensorInfo *x = Millrace_SignatureInput(Millrace_SessionSignature(session, 1), 0);
  CHECK_STR(x->name, "x");
  CHECK(x->dtype == TF_FLOAT && x->num_dims == 2 && x->dims[0] == -1 && x->dims[1] == 3 && !x->is_optional);
  CHECK(x->tensor.oper == TF_GraphOperationByName(Millrace_SessionGraph(session), "a") && x->tensor.index == 0);

  signature = Millrace_SessionSignatureByName(session, "sparse", status);
  CHECK(Millrace_SignatureNumInputs(signature) == 3 && Millrace_SignatureNumOutputs(signature) == 2);
  CHECK_STR(Millrace_SignatureInput(signature, 1)->name, "x/indices");
  CHECK_STR(TF_OperationName(Millrace_SignatureInput(signature, 1)->tensor.oper), "ids");
  CHECK_STR(Millrace_SignatureOutput(signature, 1)->name, "y/1");
  CHECK_EQ(Millrace_SignatureOutput(signature, 1)->dtype, TF_INT64);
  TF_DeleteSession(session, status);

  CHECK(!Millrace_SessionNumSignatures(NULL) && !Millrace_SessionGraph(NULL) && !Millrace_SignatureName(NULL));
  CHECK(!Millrace_SignatureNumInputs(NULL) && !Millrace_SignatureOutput(NULL, 0));
  Model built = empty_model(status);
  CHECK(Millrace_SessionNumSignatures(built.session) == 0 && Millrace_SessionGraph(built.session) == built.graph);
  call(built.session, NULL, NULL);
  CHECK_STATUS(status, TF_NOT_FOUND, "It has: none");
  unload(built);
}

static void names_choose_inputs_and_outputs(void) {
  TF_Session *session = load_model(SIGNATURES);
  TF_Tensor *in[] = {vector((float[]){5, 7}, 2), vector((float[]){1, 2}, 2)}, *out[2];
  Millrace_RunSignature(session, NULL, NULL, in, 2, NULL, out, 2, status);
  check_floats(out[0], (float[]){4, 5}, 2);
  check_floats(out[1], (float[]){10, 14}, 2);
  Millrace_RunSignature(session, NULL, NAMES("right", "left"), in, 2, NAMES("twice", "difference"), out, 2, status);
  check_floats(out[0], (float[]){2, 4}, 2);
  check_floats(out[1], (float[]){-4, -5}, 2);

  Millrace_RunSignature(session, NULL, NAMES("left", "rite"), in, 2, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no input 'rite'. It has: left, right");
  CHECK(!out[0] && !out[1]);
  Millrace_RunSignature(session, NULL, NAMES("left", "left"), in, 2, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'left' is given twice");
  Millrace_RunSignature(session, NULL, NAMES("left"), in, 1, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'right', float [?], is missing");
  Millrace_RunSignature(session, NULL, NULL, in, 2, NAMES("sum"), out, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no output 'sum'. It has: difference, twice");
  Millrace_RunSignature(session, NULL, NULL, in, 2, NULL, out, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "without names");
  Millrace_RunSignature(session, NULL, NAMES("left", NULL), in, 2, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "must not be NULL");
  Millrace_RunSignature(session, NULL, NULL, in, -1, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "-1");
  Millrace_RunSignature(NULL, NULL, NULL, in, 2, NULL, out, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "`session`");
  call(session, "matrix", vector(POSITIVE, 3));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'x' must be float [?,3], but is float [3]");
  call(session, "text", NULL);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "'text', string [?], is missing");

  /* One default is the signature's, and the other the graph's. */
  const Millrace_Signature *defaults = Millrace_SessionSignatureByName(session, "defaults", status);
  CHECK(Millrace_SignatureInput(defaults, 0)->is_optional && Millrace_SignatureInput(defaults, 1)->is_optional);
  check_floats(call(session, "defaults", NULL), (float[]){42}, 1);
  Millrace_RunSignature(session, "defaults", NAMES("x"), in, 1, NULL, out, 1, status);
  check_floats(out[0], (float[]){10, 14}, 2);
  TF_DeleteTensor(in[0]);
  TF_DeleteTensor(in[1]);
  TF_DeleteSession(session, status);
}

static void preparing_runs_nothing(void) {
  Model model = load(FUNCTIONS, status);
  CHECK_EQ(Millrace_SessionNumSignatures(model.session), 5);
  TF_Tensor *input = vector(POSITIVE, 3);
  TF_Output feed = named(model, COUNT_INPUT), fetch = named(model, COUNT_OUTPUT);
  Millrace_PrepareSignature(model.session, "count", NULL, &input, 1, NULL, 1, status);
  CHECK_OK(status);
  Millrace_PrepareRun(model.session, &feed, &input, 1, &fetch, 1, NULL, 0, status);
  CHECK_OK(status);
  Millrace_PrepareSignature(model.session, "scale", NAMES("x"), &input, 1, NULL, 1, status);
  CHECK_OK(status);
  check_floats(call(model.session, "scale", vector(POSITIVE, 3)), (float[]){5, -10, 20}, 3);
  /* A prepared plan sees later writes. */
  check_floats(call(model.session, "count", vector(POSITIVE, 3)), COUNT_OF_POSITIVE, 3);
  check_floats(call(model.session, "scale", vector(POSITIVE, 3)), (float[]){5.5, -11, 22}, 3);
  Millrace_PrepareSignature(model.session, "scale", NULL, &input, 1, NULL, -1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "-1");
  TF_CloseSession(model.session, status);
  Millrace_PrepareSignature(model.session, "scale", NULL, &input, 1, NULL, 1, status);
  CHECK_STATUS(status, TF_CANCELLED, "");
  TF_DeleteTensor(input);
  unload(model);

  TF_Session *session = load_model(SIGNATURES);
  Millrace_PrepareSignature(session, "tpu", NULL, NULL, 0, NULL, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "InfeedDequeue");
  fetch = Millrace_SignatureOutput(Millrace_SessionSignatureByName(session, "tpu", status), 0)->tensor;
  Millrace_PrepareRun(session, NULL, NULL, 0, &fetch, 1, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "InfeedDequeue");
  TF_DeleteSession(session, status);
}

static Millrace_File read_file(const char *folder, const char *name) {
  char path[256];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "rb");
  CHECK(file && !fseek(file, 0, SEEK_END));
  size_t length = (size_t)ftell(file);
  void *data = malloc(length);
  rewind(file);
  CHECK(fread(data, 1, length, file) == length && !fclose(file));
  return (Millrace_File){name, data, length};
}

static int folders_in_ram(void) {
  TF_Status *listing = TF_NewStatus();
  TF_StringStream *children = TF_GetChildren("ram://", listing);
  CHECK_OK(listing);
  int count = 0;
  for (const char *name; TF_StringStreamNext(children, &name);) count++;
  TF_StringStreamDone(children);
  TF_DeleteStatus(listing);
  return count;
}

static void a_model_in_memory(void) {
  Millrace_File files[] = {read_file(TAGGED, "saved_model.pb"), read_file(TAGGED, "assets/words.txt"),
                           read_file(TAGGED, "variables/variables.index"),
                           read_file(TAGGED, "variables/variables.data-00000-of-00001")};
  CHECK(!Millrace_LoadModelFromMemory(files, 3, NULL, 0, NULL, status));
  CHECK_STATUS(status, TF_NOT_FOUND, "variables.data-00000-of-00001");
  CHECK(!Millrace_LoadModelFromMemory(NULL, 0, NULL, 0, NULL, status));
  CHECK_STATUS(status, TF_NOT_FOUND, "SavedModel");
  CHECK(!Millrace_LoadModelFromMemory((Millrace_File[]){files[0], files[0]}, 2, NULL, 0, NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "given twice");
  const char *outside[] = {"../saved_model.pb", "/saved_model.pb", "assets/../../x", ""};
  for (int i = 0; i < COUNT(outside); i++) {
    CHECK(!Millrace_LoadModelFromMemory(&(Millrace_File){outside[i], "", 0}, 1, NULL, 0, NULL, status));
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, "within a model's folder");
  }
  CHECK_EQ(folders_in_ram(), 0);

  /* Even an untrusted model may read its own files. */
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SessionOptionsSetUntrusted(options, true);
  TF_Session *session = Millrace_LoadModelFromMemory(files, 4, NAMES("train", "doubled"), 2, options, status);
  TF_DeleteSessionOptions(options);
  CHECK_OK(status);
  for (int i = 0; i < COUNT(files); i++) free((void *)files[i].data);
  Model model = {Millrace_SessionGraph(session), session};
  check_run(session, named(model, "x"), POSITIVE, named(model, "y"), TRAIN_OF_POSITIVE);

  /* The asset is still where the model was told that it is. */
  TF_Session *reader = load_model(SIGNATURES);
  TF_Tensor *words = call(reader, "read", run(session, (TF_Output){0}, NULL, named(model, "asset_path"), status));
  CHECK_OK(status);
  CHECK_STR(TF_StringGetDataPointer(TF_TensorData(words)), "mill\nrace\n");
  TF_DeleteTensor(words);
  TF_DeleteSession(reader, status);

  Millrace_SaveModel(session, "ram://saved", NULL, status);
  CHECK_OK(status);
  CHECK_EQ(folders_in_ram(), 2);
  TF_DeleteSession(session, status);
  CHECK_EQ(folders_in_ram(), 1);
}

static int thread_count(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  for (struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* A product that is large enough for every thread to start. */
static TF_Tensor *square(void) { return TF_AllocateTensor(TF_FLOAT, (int64_t[]){512, 512}, 2, 4 << 18); }

static void the_thread_count_is_set(void) {
  int before = thread_count();
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SessionOptionsSetThreads(options, -1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "-1");
  Millrace_SessionOptionsSetThreads(options, 5, status);
  CHECK_OK(status);
  TF_Session *session = Millrace_LoadModel(SIGNATURES, NULL, 0, options, status);
  TF_DeleteSessionOptions(options);
  Model model = {Millrace_SessionGraph(session), session};
  TF_Output a = named(model, "a");
  TF_DeleteTensor(run(session, a, square(), add_binary(model, "MatMul", "product", a, a, status), status));
  CHECK_OK(status);
  CHECK_EQ(thread_count(), before + 4);

  TFE_ContextOptions *eager_options = TFE_NewContextOptions();
  Millrace_ContextOptionsSetThreads(eager_options, 3, status);
  TFE_Context *context = TFE_NewContext(eager_options, status);
  TFE_DeleteContextOptions(eager_options);
  TF_Tensor *tensor = square();
  TFE_TensorHandle *matrix = TFE_NewTensorHandle(tensor, status), *product;
  TFE_Op *op = TFE_NewOp(context, "MatMul", status);
  TFE_OpAddInput(op, matrix, status);
  TFE_OpAddInput(op, matrix, status);
  TFE_Execute(op, &product, &(int){1}, status);
  CHECK_OK(status);
  CHECK_EQ(thread_count(), before + 4 + 2);
  TFE_DeleteOp(op);
  TFE_DeleteTensorHandle(matrix);
  TFE_DeleteTensorHandle(product);
  TF_DeleteTensor(tensor);
  TFE_DeleteContext(context);
  TF_DeleteSession(session, status);
}

int main(void) {
  status = TF_NewStatus();
  the_thread_count_is_set();
  signatures_are_listed();
  names_choose_inputs_and_outputs();
  preparing_runs_nothing();
  a_model_in_memory();
  TF_DeleteStatus(status);
  return 0;
}

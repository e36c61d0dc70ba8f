/* The fragments of C in docs/ that are not part of an example, each with the declarations that it takes for granted.
 * This file is compiled and not run. A test of the command's crate checks that the pages match it. */

#include "millrace/filesystem.h"
#include "millrace/parallel_device.h"
#include "millrace/saved_model.h"
#include "millrace/tape.h"
#include "millrace/untrusted.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"
#include "tensorflow/c/env.h"

TF_Status *status;
TF_OutputList *outputs;

void serve(const void *server_def, size_t length) {
  TF_Server *server = TF_NewServer(server_def, length, status); /* binds the port */
  TF_ServerStart(server, status);
  TF_ServerJoin(server, status);                                /* until another thread calls TF_ServerStop */
  TF_DeleteServer(server);
}

TF_Session *connect_to(TF_SessionOptions *options, TF_Graph *graph) {
  TF_SetTarget(options, "grpc://localhost:2222");
  TF_Session *session = TF_NewSession(graph, options, status);
  return session;
}

void in_parallel(TFE_Context *ctx, TFE_TensorHandle **halves, TFE_TensorHandle *batch) {
  const char *name = "/job:localhost/replica:0/task:0/device:CUSTOM:0";
  Millrace_RegisterParallelDevice(ctx, name, (const char *[]){"CPU:0", "CPU:1"}, 2, status);

  TFE_Op *pack = TFE_NewOp(ctx, "TPUReplicatedInput", status);
  TFE_OpSetDevice(pack, name, status);
  TFE_OpAddInputList(pack, halves, 2, status);
  TFE_Execute(pack, &batch, &(int){1}, status);  /* ops on `batch` now run on both CPUs */
}

void load_a_file_system(void) {
  TF_RegisterFilesystemPlugin("./plugin.so", status);
  TF_CreateDir("mem:///notes", status);
}

void adapt_a_file_system(void (*refuse_to_delete)(const TF_Filesystem *, const char *, TF_Status *)) {
  TF_FilesystemPluginInfo info;
  Millrace_InitLocalFilesystem("audited", &info, status);
  info.ops->filesystem_ops->delete_file = refuse_to_delete;
  Millrace_RegisterFilesystem(&info, status);
}

void load_from_s3(TF_SessionOptions *options, const char **tags, TF_Graph *graph) {
  TF_RegisterFilesystemPlugin("libmillrace_object_store.so", status);
  TF_LoadSessionFromSavedModel(options, NULL, "s3://models/digits/3", tags, 1, graph, NULL, status);
}

TF_Tensor *run_remotely(TFE_Context *context, TFE_Op *op, TFE_TensorHandle *result, int count) {
  TF_Buffer *def = TFE_GetServerDef(
      "cluster { job { name: 'client' tasks { key: 0 value: 'localhost:0' } }"
      "          job { name: 'worker' tasks { key: 0 value: 'localhost:2222' } } }"
      "job_name: 'client' protocol: 'grpc'", status);
  TFE_ContextSetServerDef(context, /* keep_alive_secs */ 600, def->data, def->length, status);

  TFE_OpSetDevice(op, "/job:worker/task:0", status);
  TFE_Execute(op, &result, &count, status);                    /* the value stays on the worker */
  TF_Tensor *tensor = TFE_TensorHandleResolve(result, status); /* now it is fetched */
  return tensor;
}

void step(TFE_Context *context, TFE_TensorHandle *variable, TFE_TensorHandle *(*compute_loss)(TFE_TensorHandle *)) {
  Millrace_Tape *tape = Millrace_NewTape(context, /* persistent */ false, status);
  Millrace_TapeWatch(tape, variable, status);
  TFE_TensorHandle *loss = compute_loss(variable); /* your own ops, which read the variable */

  TFE_TensorHandle *gradient;
  Millrace_TapeGradient(tape, &loss, 1, /* output_gradients */ NULL, &variable, 1, &gradient, status);
  Millrace_DeleteTape(tape);
  /* Run ResourceApplyAdam or the like with `gradient`, and delete it. */
}

static void straight_through(void *data, const Millrace_TapeBackward *call, TFE_TensorHandle **input_gradients,
                             TF_Status *status) {
  input_gradients[0] = TFE_TensorHandleCopySharingTensor(call->output_gradients[0], status);
}

void set_gradient(Millrace_Tape *tape) {
  Millrace_TapeSetOpGradient(tape, "Round", straight_through, /* data */ NULL, /* deleter */ NULL, status);
}

void add_gradients(TF_Graph *graph, TF_Output loss, TF_Output weights, TF_Output bias) {
  TF_Output gradients[2];
  TF_AddGradients(graph, &loss, 1, (TF_Output[]){weights, bias}, 2, /* output gradients */ NULL, status, gradients);
}

static TF_AbstractTensor *square(TF_ExecutionContext *context, TF_AbstractTensor *x) {
  TF_AbstractOp *op = TF_NewAbstractOp(context);
  TF_AbstractOpSetOpType(op, "Square", status);
  TF_OutputListSetNumOutputs(outputs, 1, status);
  TF_ExecuteOperation(op, 1, &x, outputs, status);
  TF_DeleteAbstractOp(op);
  return TF_OutputListGet(outputs, 0);
}

void trace_a_function(TF_ExecutionContext *eager) {
  TF_ExecutionContext *trace = TF_CreateFunction("square", status);
  square(trace, TF_AddFunctionParameter(trace, TF_FLOAT, (TF_Shape){-1, NULL}, status));
  TF_AbstractFunction *function = TF_FinalizeFunction(trace, outputs, status); /* frees `trace` */
  TF_ExecutionContextRegisterFunction(eager, function, status);                /* "square" is now an op type */
}

void save(TF_Session *session) {
  Millrace_SaveModel(session, "models/2", /* options */ NULL, status);
}

void save_with_a_signature(TF_Session *session, TF_Output x, TF_Output y) {
  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsAddInput(options, "serving_default", "pixels", x);
  Millrace_SaveOptionsAddOutput(options, "serving_default", "scores", y);
  Millrace_SaveModel(session, "models/2", options, status);
  Millrace_DeleteSaveOptions(options);
}

TF_Session *load_untrusted(const char *folder, const char **tags, TF_Graph *graph) {
  TF_Session *session;
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SessionOptionsSetUntrusted(options, true);
  /* Only if the model needs more than its own folder. */
  Millrace_SessionOptionsAllowFolder(options, "/data/checkpoints", /* writable */ true, status);
  session = TF_LoadSessionFromSavedModel(options, NULL, folder, tags, 1, graph, NULL, status);
  return session;
}

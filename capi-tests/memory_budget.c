/* The memory budget stops tensors, strings, lists, messages and files, and what is freed can be used again. */

#include <sys/wait.h>
#include <unistd.h>

#include "file_check.h"
#include "limits_check.h"

enum { MB = 1 << 20, BUDGET = 16 * MB };

#define CHECK_OVER_BUDGET(op) CHECK_FAILS(op, TF_RESOURCE_EXHAUSTED, "memory budget's 16777216 bytes")

static TFE_Op *megabytes(TFE_Context *context, int64_t count) { return fill(context, (int64_t[]){count, MB / 4}, 2); }

static void tensors(TFE_Context *context) {
  CHECK_OVER_BUDGET(megabytes(context, 17));
  size_t before = Millrace_MemoryInUse();
  TFE_TensorHandle *held = run(megabytes(context, 10));
  CHECK(Millrace_MemoryInUse() >= before + 10 * MB);
  CHECK_OVER_BUDGET(megabytes(context, 7));
  CHECK(!TF_AllocateTensor(TF_UINT8, (int64_t[]){7 * MB}, 1, 7 * MB));
  TFE_DeleteTensorHandle(held);
  /* It fits only without the room for growth that a result usually gets. */
  TFE_DeleteTensorHandle(run(megabytes(context, 15)));
}

/* The tensor is small, and its elements point to the bulk. */
static void long_strings(TFE_Context *context) {
  static char text[MB];
  for (int64_t copies = 8; copies <= 1000; copies += 992) {
    TFE_Op *op = op_taking(context, "Fill", sizes_handle(&copies, 1), string_handle(text, sizeof text));
    if (copies == 8) {
      TFE_DeleteTensorHandle(run(op));
    } else {
      CHECK_OVER_BUDGET(op);
    }
  }
}

/* Setting a far element makes a place for each one before it. */
static void lists(TFE_Context *context) {
  TFE_Op *op = op_taking(context, "TensorListReserve", int_handle(-1), int_handle(1 << 24));
  TFE_OpSetAttrType(op, "element_dtype", TF_INT32);
  op = op_taking(context, "TensorListSetItem", run(op), int_handle((1 << 24) - 1));
  TFE_TensorHandle *item = int_handle(1);
  add_input(op, item);
  TFE_DeleteTensorHandle(item);
  CHECK_OVER_BUDGET(op);
}

/* Two bytes make an empty node, which takes a hundred times that once it is decoded. */
static void messages(void) {
  static char nodes[2 * MB];
  for (size_t at = 0; at < sizeof nodes; at += 2) nodes[at] = 0x0a;
  TF_Graph *graph = TF_NewGraph();
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &(TF_Buffer){nodes, sizeof nodes, NULL}, options, status);
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "no room for a decoded message");
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteGraph(graph);
}

/* A checkpoint of the format V1 holds a zero in one byte, which takes eight once decoded and eight more in the tensor. */
static void old_checkpoint(TFE_Context *context) {
  TFE_Op *op = string_op(context, "Save", at("old"), NULL);
  give(op, strings((const char *[]){"zeros"}, 1));
  TF_Tensor *zeros = TF_AllocateTensor(TF_INT64, (int64_t[]){MB}, 1, 8 * MB);
  memset(TF_TensorData(zeros), 0, 8 * MB);
  give(op, wrap(zeros));
  TFE_OpSetAttrTypeList(op, "T", (TF_DataType[]){TF_INT64}, 1);
  run(op);
  TF_CheckpointReader *reader = TF_NewCheckpointReader(at("old"), status);
  CHECK_OK(status);

  Millrace_SetMemoryBudget(4 * MB);
  CHECK(!TF_CheckpointReaderGetTensor(reader, "zeros", status));
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "no room for a decoded message");
  Millrace_SetMemoryBudget(12 * MB);
  CHECK(!TF_CheckpointReaderGetTensor(reader, "zeros", status));
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "cannot allocate");
  Millrace_SetMemoryBudget(0);
  zeros = TF_CheckpointReaderGetTensor(reader, "zeros", status);
  CHECK_OK(status);
  CHECK_EQ(TF_TensorElementCount(zeros), MB);
  TF_DeleteTensor(zeros);
  TF_DeleteCheckpointReader(reader);
}

/* An index fits the budget as a file, but not as a table of its keys. */
static void many_keys(TFE_Context *context) {
  enum { KEYS = 30000 };
  static char text[KEYS][12];
  static const char *keys[KEYS];
  for (int i = 0; i < KEYS; i++) sprintf(text[i], "%d", i), keys[i] = text[i];
  TFE_Op *op = checkpoint_op(context, "SaveV2", at("keys"), keys, KEYS);
  TFE_TensorHandle *one = run(fill(context, (int64_t[]){1}, 1));
  for (int i = 0; i < KEYS; i++) add_input(op, one);
  TFE_DeleteTensorHandle(one);
  run(op);

  Millrace_SetMemoryBudget(2 * MB);
  CHECK(!TF_NewCheckpointReader(at("keys"), status));
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "no room for the keys of a checkpoint");
  Millrace_SetMemoryBudget(0);
  TF_CheckpointReader *reader = TF_NewCheckpointReader(at("keys"), status);
  CHECK_OK(status);
  CHECK_EQ(TF_CheckpointReaderSize(reader), KEYS);
  TF_DeleteCheckpointReader(reader);
}

/* A megabyte of short nodes in the text format takes seventy once it is parsed. */
static void model_in_text(void) {
  static char text[MB + 100];
  char *end = stpcpy(text, "meta_graphs { graph_def {");
  while (end < text + MB) end = stpcpy(end, "node{op:'a'}");
  strcpy(end, "}}");
  put(at("saved_model.pbtxt"), text);
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SetMemoryBudget(BUDGET);
  CHECK(!TF_LoadSessionFromSavedModel(options, NULL, root, (const char *[]){"serve"}, 1, graph, NULL, status));
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "parsing the text of a SavedModel");
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

/* A sound file that does not fit is never reported as lost. */
static void files(TFE_Context *context) {
  char *folder = scratch_folder();
  root = folder;
  old_checkpoint(context);
  many_keys(context);
  model_in_text();
  CHECK_DELETES(folder, TF_OK, 0, 0);
  free(folder);
}

static void under_budget(void) {
  TFE_Context *context = new_context();
  tensors(context);
  long_strings(context);
  lists(context);
  messages();
  TFE_DeleteContext(context);
}

/* A process reads the variable once, so each value gets a child, made before the library is used. */
static void with_variable(const char *value, void (*check)(void)) {
  pid_t child = fork();
  if (child == 0) {
    setenv("MILLRACE_MEMORY_BUDGET", value, 1);
    check();
    exit(0);
  }
  int outcome;
  CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
}

static void variable_is_refused(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  CHECK(!TF_LoadSessionFromSavedModel(options, NULL, "capi-tests/models/functions", (const char *[]){"serve"}, 1, graph,
                                      NULL, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "MILLRACE_MEMORY_BUDGET");
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  with_variable("16M", under_budget);
  with_variable("plenty", variable_is_refused);

  setenv("MILLRACE_MEMORY_BUDGET", "1K", 1);
  Millrace_SetMemoryBudget(BUDGET);
  under_budget();
  size_t settled = Millrace_MemoryInUse();
  under_budget();
  CHECK_EQ(Millrace_MemoryInUse(), settled);

  Millrace_SetMemoryBudget(0);
  TFE_Context *context = new_context();
  TFE_DeleteTensorHandle(run(megabytes(context, 17)));
  files(context);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

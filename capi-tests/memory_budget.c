/* The memory budget stops tensors, strings, lists and messages, and what is freed can be used again. */

#include <sys/wait.h>
#include <unistd.h>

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
static void strings(TFE_Context *context) {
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

static void under_budget(void) {
  TFE_Context *context = new_context();
  tensors(context);
  strings(context);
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
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

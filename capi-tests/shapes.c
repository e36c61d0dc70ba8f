/* What a graph knows of its tensors before it runs. */

#include "graph_check.h"

static TF_Status *status;

/* The shape as text, such as "[2,-1]" or "?". It is valid until the next call. */
static const char *shape_of(TF_Graph *graph, TF_Output output) {
  static char text[100];
  int64_t dims[8];
  int rank = TF_GraphGetTensorNumDims(graph, output, status), length = 0;
  if (rank < 0) return "?";
  TF_GraphGetTensorShape(graph, output, dims, rank, status);
  CHECK_OK(status);
  for (int i = 0; i < rank; i++) length += sprintf(text + length, "%c%d", i ? ',' : '[', (int)dims[i]);
  strcpy(text + length, rank ? "]" : "[]");
  return text;
}

static TF_Output read_variable(TF_Graph *graph, const char *name, TF_Output handle) {
  TF_OperationDescription *desc = unary(graph, "ReadVariableOp", name, handle);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  return out(finish(desc), 0);
}

static void a_handle_carries_the_shape_of_its_variable(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_SetRequireShapeInferenceFns(graph, true);
  TF_OperationDescription *desc = TF_NewOperation(graph, "VarHandleOp", "variable");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", (int64_t[]){2, -1}, 2);
  TF_Output variable = out(finish(desc), 0), argument = placeholder(graph, "argument", TF_RESOURCE);
  CHECK_STR(shape_of(graph, read_variable(graph, "direct", variable)), "[2,-1]");
  CHECK_STR(shape_of(graph, read_variable(graph, "before", argument)), "?");
  CHECK(!TF_GetHandleShapeAndType(graph, argument));

  TF_Buffer *contents = TF_GetHandleShapeAndType(graph, variable);
  TF_SetHandleShapeAndType(graph, argument, contents->data, contents->length, status);
  CHECK_OK(status);
  CHECK_STR(shape_of(graph, read_variable(graph, "after", argument)), "[2,-1]");
  TF_SetHandleShapeAndType(graph, argument, "\xff", 1, status);
  CHECK_EQ(TF_GetCode(status), TF_INVALID_ARGUMENT);
  TF_DeleteBuffer(contents);
  TF_DeleteGraph(graph);
}

static void a_partly_known_shape_passes_through_a_tensor(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output sizes[] = {placeholder(graph, "rows", TF_INT32), int_constant(graph, "columns", 3)};
  TF_GraphSetTensorShape(graph, sizes[0], NULL, 0, status);
  TF_OperationDescription *desc = TF_NewOperation(graph, "Pack", "shape");
  TF_AddInputList(desc, sizes, 2);
  TF_Output shape = out(finish(desc), 0), filled = apply(graph, "Fill", "filled", shape, sizes[1]);
  CHECK_STR(shape_of(graph, filled), "[-1,3]");
  TF_Output same = out(finish(unary(graph, "Shape", "same", filled)), 0);
  CHECK_STR(shape_of(graph, apply(graph, "Reshape", "reshaped", placeholder(graph, "x", TF_FLOAT), same)), "[-1,3]");
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  a_handle_carries_the_shape_of_its_variable();
  a_partly_known_shape_passes_through_a_tensor();
  TF_DeleteStatus(status);
  return 0;
}

/* Feeds an infinity to a graph that checks its numbers, with and without the optimiser that removes such checks. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/c_api_experimental.h"

static TF_Status *status;
static TF_Graph *graph;
static const int64_t shape[] = {1, 2};

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static TF_Output finish(TF_OperationDescription *description) {
  TF_Output output = {TF_FinishOperation(description, status), 0};
  check();
  return output;
}

static TF_OperationDescription *start(const char *op, const char *name, TF_Output input) {
  TF_OperationDescription *description = TF_NewOperation(graph, op, name);
  TF_AddInput(description, input);
  return description;
}

static void run(const char *title, TF_Output x, TF_Output fetch, const char *config) {
  puts(title);
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, config, strlen(config), status);
  check();
  TF_Session *session = TF_NewSession(graph, options, status);
  check();
  const float values[] = {3, INFINITY};
  TF_Tensor *value = TF_AllocateTensor(TF_FLOAT, shape, 2, sizeof values), *result;
  memcpy(TF_TensorData(value), values, sizeof values);
  TF_SessionRun(session, NULL, &x, &value, 1, &fetch, &result, 1, NULL, 0, NULL, status);
  if (TF_GetCode(status) == TF_INVALID_ARGUMENT) {
    puts("  the check refuses the input");
  } else {
    check();
    const float *numbers = TF_TensorData(result);
    printf("  %g %g\n", numbers[0], numbers[1]);
    TF_DeleteTensor(result);
  }
  TF_DeleteTensor(value);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "Usage: %s PLUGIN\n", argv[0]), 2;
  status = TF_NewStatus();
  graph = TF_NewGraph();
  TF_OperationDescription *description = TF_NewOperation(graph, "Placeholder", "x");
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrShape(description, "shape", shape, 2);
  TF_Output x = finish(description);
  description = start("CheckNumerics", "checked", finish(start("Abs", "size", finish(start("Square", "square", x)))));
  TF_SetAttrString(description, "message", "x", 1);
  TF_Output checked = finish(description), y = finish(start("Neg", "y", checked));

  run("Before the plugin is loaded:", x, y, "");
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(argv[1], status));
  check();
  run("With the plugin:", x, y, "");
  run("When the check itself is fetched:", x, checked, "");
  /* graph_options { rewrite_options { use_plugin_optimizers: OFF } } */
  run("With plugins' optimisers turned off:", x, y, "\x52\x05\x52\x03\xe0\x01\x02");
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

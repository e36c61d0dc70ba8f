/* SavedModels load into a session on a server, and the older sessions reach one too. */

#include "../model.h"
#include "cluster.h"
#include "millrace/saved_model.h"

static TF_Status *status;
static TF_SessionOptions *options;

static Model load_remotely(const char *folder) {
  Model model = {.graph = TF_NewGraph()};
  const char *tag = "serve";
  model.session = TF_LoadSessionFromSavedModel(options, NULL, folder, &tag, 1, model.graph, NULL, status);
  CHECK_OK(status);
  return model;
}

static void models_give_their_answers(void) {
  Model model = load_remotely(TAGGED);
  check_run(model.session, named(model, "x"), POSITIVE, named(model, "y"), SERVE_OF_POSITIVE);
  Millrace_SaveModel(model.session, "ram://model", NULL, status);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "remote session");
  unload(model);
  model = load_remotely(FUNCTIONS);
  CHECK_SIGNATURE(model, NESTED, POSITIVE);
  CHECK_SIGNATURE(model, LOOP, NEGATIVE);
  CHECK_SIGNATURE(model, BRANCH, POSITIVE);
  unload(model);
}

static void an_older_session_runs_by_name(void) {
  Model model = empty_model(status);
  TF_Output x = add_placeholder(model, "x", status);
  add_binary(model, "Mul", "square", x, x, status);
  TF_Buffer *definition = TF_NewBuffer();
  TF_GraphToGraphDef(model.graph, definition, status);
  TF_DeprecatedSession *session = TF_NewDeprecatedSession(options, status);
  TF_ExtendGraph(session, definition->data, definition->length, status);
  CHECK_OK(status);
  TF_Tensor *input = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float)), *result;
  *(float *)TF_TensorData(input) = 3;
  TF_Run(session, NULL, (const char *[]){"x"}, &input, 1, (const char *[]){"square"}, &result, 1, NULL, 0, NULL,
         status);
  CHECK_OK(status);
  CHECK(*(float *)TF_TensorData(result) == 9);
  TF_DeleteTensor(input);
  TF_DeleteTensor(result);
  TF_DeleteDeprecatedSession(session, status);
  TF_DeleteBuffer(definition);
  unload(model);
}

int main(void) {
  char cluster[32], target[32];
  int port = free_port();
  sprintf(cluster, "worker=localhost:%d", port);
  sprintf(target, "grpc://localhost:%d", port);
  pid_t server = start_peer(cluster, "worker", 0);
  status = TF_NewStatus();
  options = TF_NewSessionOptions();
  TF_SetTarget(options, target);
  models_give_their_answers();
  an_older_session_runs_by_name();
  kill_process(server);
  TF_DeleteSessionOptions(options);
  TF_DeleteStatus(status);
  return 0;
}

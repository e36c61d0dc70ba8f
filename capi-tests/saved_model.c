/* SavedModels load, and give the answers that TensorFlow gave. */

#include "model.h"

static void functions_and_control_flow(TF_Status *status) {
  /* The model also has a function, never called, with an op that has no kernel. */
  Model model = load(FUNCTIONS, status);
  CHECK_OK(status);
  for (int round = 0; round < 3; round++) {
    CHECK_SIGNATURE(model, NESTED, POSITIVE);
    CHECK_SIGNATURE(model, NESTED, NEGATIVE);
    CHECK_SIGNATURE(model, LOOP, POSITIVE);
    CHECK_SIGNATURE(model, LOOP, NEGATIVE);
    CHECK_SIGNATURE(model, BRANCH, POSITIVE);
    CHECK_SIGNATURE(model, BRANCH, NEGATIVE);
  }
  unload(model);
}

static void an_update_that_no_output_needs_still_runs(TF_Status *status) {
  Model model = load(FUNCTIONS, status), other = load(FUNCTIONS, status);
  CHECK_OK(status);
  const float as_saved[] = {5, -10, 20};
  check_run(model.session, named(model, SCALE_INPUT), POSITIVE, named(model, SCALE_OUTPUT), as_saved);
  CHECK_SIGNATURE(model, COUNT, POSITIVE);
  CHECK_SIGNATURE(model, COUNT, NEGATIVE);
  CHECK_SIGNATURE(model, SCALE, POSITIVE);
  CHECK_SIGNATURE(model, SCALE, NEGATIVE);
  /* Each session has variables of its own. */
  check_run(other.session, named(other, SCALE_INPUT), POSITIVE, named(other, SCALE_OUTPUT), as_saved);
  unload(model);
  unload(other);
}

static void tags_choose_the_meta_graph(TF_Status *status) {
  /* Both read a variable that was saved in slices. */
  Model model = load(TAGGED, status);
  CHECK_OK(status);
  check_run(model.session, named(model, "x"), POSITIVE, named(model, "y"), SERVE_OF_POSITIVE);
  unload(model);
  model = load_tags(TAGGED, (const char *[]){"doubled", "train"}, 2, status);
  CHECK_OK(status);
  check_run(model.session, named(model, "x"), POSITIVE, named(model, "y"), TRAIN_OF_POSITIVE);
  unload(model);
}

static void the_init_op_gets_the_assets_path(TF_Status *status) {
  Model model = load(TAGGED, status);
  CHECK_OK(status);
  TF_Tensor *path = run(model.session, (TF_Output){0}, NULL, named(model, "asset_path"), status);
  CHECK_OK(status);
  CHECK_STR(TF_StringGetDataPointer(TF_TensorData(path)), TAGGED "/assets/words.txt");
  TF_DeleteTensor(path);
  unload(model);
}

static void a_uri_and_the_meta_graph(TF_Status *status) {
  char *folder = realpath(FUNCTIONS, NULL), *uri;
  CHECK(folder && asprintf(&uri, "file://%s/", folder) > 0);
  Model model = {.graph = TF_NewGraph()};
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_Buffer *run_options = TF_NewBuffer(), *meta_graph = TF_NewBuffer();
  const char *tag = "serve";
  model.session = TF_LoadSessionFromSavedModel(options, run_options, uri, &tag, 1, model.graph, meta_graph, status);
  CHECK_OK(status);
  /* Only a signature spells a tensor's name with ":0". */
  CHECK(memmem(meta_graph->data, meta_graph->length, NESTED_INPUT ":0", strlen(NESTED_INPUT ":0")));
  CHECK_SIGNATURE(model, NESTED, POSITIVE);

  /* A new session on the same graph starts with no variables. */
  TF_CloseSession(model.session, status);
  TF_DeleteSession(model.session, status);
  model.session = TF_NewSession(model.graph, options, status);
  CHECK_OK(status);
  CHECK_SIGNATURE(model, LOOP, POSITIVE);
  run(model.session, named(model, SCALE_INPUT), vector(POSITIVE, 3), named(model, SCALE_OUTPUT), status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "Variable");

  unload(model);
  TF_DeleteBuffer(run_options);
  TF_DeleteBuffer(meta_graph);
  TF_DeleteSessionOptions(options);
  free(folder);
  free(uri);
}

static void a_model_in_the_text_format(TF_Status *status) {
  Model model = load("capi-tests/models/text", status);
  CHECK_OK(status);
  TF_Output x = {TF_GraphOperationByName(model.graph, "x"), 0}, y = {TF_GraphOperationByName(model.graph, "y"), 0};
  TF_Tensor *input = TF_AllocateTensor(TF_INT32, NULL, 0, sizeof(int32_t)), *result;
  *(int32_t *)TF_TensorData(input) = 6;
  TF_SessionRun(model.session, NULL, &x, &input, 1, &y, &result, 1, NULL, 0, NULL, status);
  CHECK_OK(status);
  CHECK_EQ(*(int32_t *)TF_TensorData(result), -6);
  TF_DeleteTensor(input);
  TF_DeleteTensor(result);
  unload(model);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  functions_and_control_flow(status);
  an_update_that_no_output_needs_still_runs(status);
  tags_choose_the_meta_graph(status);
  the_init_op_gets_the_assets_path(status);
  a_uri_and_the_meta_graph(status);
  a_model_in_the_text_format(status);
  TF_DeleteStatus(status);
  return 0;
}

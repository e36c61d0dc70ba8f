/* A SavedModel's calls, loops, branches and variables still give TensorFlow's answers after an optimiser has had them. */

#include <dlfcn.h>

#include "model.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/experimental/grappler/grappler.h"

static int products_seen;

static void hand_back(void *state, const TF_Buffer *graph, const TF_GrapplerItem *item, TF_Buffer *answer,
                      TF_Status *status) {
  (void)state;
  products_seen += memmem(graph->data, graph->length, "\x12\x06MatMul", 8) != NULL;
  TF_GraphProperties *properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, 0, 1, 1, 1, status);
  TF_DeleteGraphProperties(properties);
  *answer = *graph;
}

static void describe(TP_OptimizerRegistrationParams *params, TF_Status *status) {
  (void)status;
  params->device_type = "CPU";
  params->optimizer->optimize_func = hand_back;
}

int main(void) {
  /* The warning that the optimiser is skipped would fail the test. */
  setenv("TF_CPP_MIN_LOG_LEVEL", "1", 1);
  TF_Status *status = TF_NewStatus();
  void (**slot)(TP_OptimizerRegistrationParams *, TF_Status *) =
      dlsym(dlopen(PLUGIN_DIR "optimizer.so", RTLD_NOW), "describe_optimizer");
  *slot = describe;
  TF_DeletePluggableDeviceLibraryHandle(TF_LoadPluggableDeviceLibrary(PLUGIN_DIR "optimizer.so", status));
  CHECK_OK(status);

  Model model = load(FUNCTIONS, status);
  CHECK_OK(status);
  CHECK_SIGNATURE(model, NESTED, POSITIVE);
  CHECK(products_seen > 0);
  CHECK_SIGNATURE(model, LOOP, POSITIVE);
  CHECK_SIGNATURE(model, BRANCH, POSITIVE);
  CHECK_SIGNATURE(model, BRANCH, NEGATIVE);

  /* Nothing uses the result of the assignment in `count`, which raises the scale from 10 to 11. */
  const float ones[] = {1, 1, 1};
  check_run(model.session, named(model, COUNT_INPUT), ones, named(model, COUNT_OUTPUT), (float[]){2, 2, 2});
  check_run(model.session, named(model, SCALE_INPUT), ones, named(model, SCALE_OUTPUT), (float[]){11, 11, 11});
  unload(model);
  TF_DeleteStatus(status);
  return 0;
}

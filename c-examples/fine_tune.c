/* Teaches the digits model to read mirror writing, saves it, and loads it again.
 *
 * Usage: fine_tune MODEL_FOLDER DIGITS_FILE NEW_MODEL_FOLDER */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "millrace/saved_model.h"
#include "tensorflow/c/c_api.h"

enum { SIDE = 8, CLASSES = 10, DIGITS = 200, HELD_OUT = 50, BATCH = 10, EPOCHS = 10, MOST_VARIABLES = 64 };

static float pixels[DIGITS][SIDE][SIDE], labels[DIGITS][CLASSES];
static TF_Status *status;

typedef struct {
  TF_Graph *graph;
  TF_Session *session;
  TF_Output pixels, probabilities;
} Model;

static void fail(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(EXIT_FAILURE);
}

static void check(const char *what) {
  if (TF_GetCode(status) != TF_OK) fail(what, TF_Message(status));
}

static void read_mirrored_digits(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) fail(path, "cannot open it");
  for (int i = 0, label; i < DIGITS; i++) {
    if (fscanf(file, "%d", &label) != 1 || label < 0 || label >= CLASSES) fail(path, "a label is missing");
    labels[i][label] = 1;
    for (int at = 0; at < SIDE * SIDE; at++) {
      if (fscanf(file, "%f", &pixels[i][at / SIDE][SIDE - 1 - at % SIDE]) != 1) fail(path, "a line is too short");
    }
  }
  fclose(file);
}

static Model load(const char *folder) {
  Model model = {.graph = TF_NewGraph()};
  TF_SessionOptions *options = TF_NewSessionOptions();
  model.session =
      TF_LoadSessionFromSavedModel(options, NULL, folder, (const char *[]){"serve"}, 1, model.graph, NULL, status);
  TF_DeleteSessionOptions(options);
  check("loading");
  model.pixels.oper = TF_GraphOperationByName(model.graph, "serving_default_pixels");
  model.probabilities.oper = TF_GraphOperationByName(model.graph, "StatefulPartitionedCall");
  if (!model.pixels.oper || !model.probabilities.oper) fail(folder, "it is not the digits model");
  return model;
}

static void unload(Model model) {
  TF_DeleteSession(model.session, status);
  TF_DeleteGraph(model.graph);
}

static TF_Tensor *floats(const void *values, size_t bytes, const int64_t *shape, int rank) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, shape, rank, bytes);
  if (!tensor) fail("making a tensor", "out of memory");
  memcpy(TF_TensorData(tensor), values, bytes);
  return tensor;
}

static TF_Tensor *images(int first, int count) {
  return floats(pixels + first, count * sizeof *pixels, (int64_t[]){count, SIDE, SIDE, 1}, 4);
}

/* How many of the held-out digits the model reads right. */
static int score(Model model) {
  TF_Tensor *input = images(0, HELD_OUT), *output;
  TF_SessionRun(model.session, NULL, &model.pixels, &input, 1, &model.probabilities, &output, 1, NULL, 0, NULL, status);
  check("predicting");
  float(*probabilities)[CLASSES] = TF_TensorData(output);
  int right = 0;
  for (int i = 0; i < HELD_OUT; i++) {
    int best = 0;
    for (int digit = 1; digit < CLASSES; digit++) {
      if (probabilities[i][digit] > probabilities[i][best]) best = digit;
    }
    right += labels[i][best] == 1;
  }
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  return right;
}

static TF_OperationDescription *start(Model model, const char *op, int count, const TF_Output *inputs) {
  static int number;
  char name[64];
  snprintf(name, sizeof name, "training/%s_%d", op, number++);
  TF_OperationDescription *description = TF_NewOperation(model.graph, op, name);
  for (int i = 0; i < count; i++) TF_AddInput(description, inputs[i]);
  return description;
}

static TF_Output finish(TF_OperationDescription *description) {
  TF_Output output = {TF_FinishOperation(description, status), 0};
  check("adding an operation");
  return output;
}

static TF_Output constant(Model model, float value) {
  TF_Tensor *tensor = floats(&value, sizeof value, NULL, 0);
  TF_OperationDescription *description = start(model, "Const", 0, NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_SetAttrTensor(description, "value", tensor, status);
  TF_DeleteTensor(tensor);
  return finish(description);
}

static void fine_tune(Model model) {
  /* A signature is one call, whose resource inputs are the variables that it reads. */
  TF_Output variables[MOST_VARIABLES], gradients[MOST_VARIABLES];
  int count = 0;
  for (int i = 0; i < TF_OperationNumInputs(model.probabilities.oper) && count < MOST_VARIABLES; i++) {
    TF_Output input = TF_OperationInput((TF_Input){model.probabilities.oper, i});
    if (TF_OperationOutputType(input) == TF_RESOURCE) variables[count++] = input;
  }

  /* The loss is the cross-entropy, -truth * log(probabilities); TF_AddGradients sums its elements. */
  TF_OperationDescription *description = start(model, "Placeholder", 0, NULL);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  TF_Output truth = finish(description);
  TF_Output positive = finish(start(model, "AddV2", 2, (TF_Output[]){model.probabilities, constant(model, 1e-20f)}));
  TF_Output surprise = finish(start(model, "Neg", 1, (TF_Output[]){finish(start(model, "Log", 1, &positive))}));
  TF_Output loss = finish(start(model, "Mul", 2, (TF_Output[]){truth, surprise}));
  TF_AddGradients(model.graph, &loss, 1, variables, count, NULL, status, gradients);
  check("differentiating");

  /* No variable may change while a gradient still needs it. */
  const TF_Operation *updates[MOST_VARIABLES];
  TF_Output rate = constant(model, 0.02f / BATCH);
  for (int i = 0; i < count; i++) {
    description = start(model, "ResourceApplyGradientDescent", 3, (TF_Output[]){variables[i], rate, gradients[i]});
    for (int other = 0; other < count; other++) TF_AddControlInput(description, gradients[other].oper);
    updates[i] = finish(description).oper;
  }

  for (int epoch = 0; epoch < EPOCHS; epoch++) {
    for (int first = HELD_OUT; first < DIGITS; first += BATCH) {
      TF_Tensor *batch[] = {images(first, BATCH),
                            floats(labels + first, BATCH * sizeof *labels, (int64_t[]){BATCH, CLASSES}, 2)};
      TF_SessionRun(model.session, NULL, (TF_Output[]){model.pixels, truth}, batch, 2, NULL, NULL, 0, updates, count,
                    NULL, status);
      check("training");
      TF_DeleteTensor(batch[0]);
      TF_DeleteTensor(batch[1]);
    }
  }
}

int main(int argc, char **argv) {
  if (argc != 4) fail("usage", "fine_tune MODEL_FOLDER DIGITS_FILE NEW_MODEL_FOLDER");
  status = TF_NewStatus();
  read_mirrored_digits(argv[2]);

  Model model = load(argv[1]);
  int before = score(model);
  fine_tune(model);
  int after = score(model);

  /* Without options, the training operations would be saved too. */
  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsSetPrune(options, true);
  Millrace_SaveModel(model.session, argv[3], options, status);
  check("saving");
  Millrace_DeleteSaveOptions(options);
  unload(model);

  model = load(argv[3]);
  int reloaded = score(model);
  unload(model);
  TF_DeleteStatus(status);

  printf("Of %d mirrored digits, the model read %d right before fine-tuning, %d after, and %d once saved and loaded.\n",
         HELD_OUT, before, after, reloaded);
  if (after < HELD_OUT * 4 / 5 || reloaded != after) fail("checking", "the saved model has not learnt enough");
  return EXIT_SUCCESS;
}

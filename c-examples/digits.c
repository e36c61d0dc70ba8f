/* Reads handwritten digits with a SavedModel. It uses only TensorFlow's standard C API.
 *
 * Usage: digits MODEL_FOLDER DIGITS_FILE */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tensorflow/c/c_api.h"

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10, MOST_DIGITS = 1000, DRAWN = 5 };

typedef struct {
  int label;
  float pixels[PIXELS]; /* from 0, blank, to 16 */
} Digit;

typedef struct {
  TF_Graph *graph;
  TF_Session *session;
  TF_Output input, output;
} Model;

static void fail(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(EXIT_FAILURE);
}

static void check(const TF_Status *status, const char *what) {
  if (TF_GetCode(status) != TF_OK) fail(what, TF_Message(status));
}

static double milliseconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Each line of the file is a label and 64 pixels. Returns the number of digits. */
static int read_digits(const char *path, Digit *digits) {
  FILE *file = fopen(path, "r");
  if (!file) fail(path, "cannot open it");
  int count = 0;
  for (; count < MOST_DIGITS && fscanf(file, "%d", &digits[count].label) == 1; count++) {
    for (int i = 0; i < PIXELS; i++) {
      if (fscanf(file, "%f", &digits[count].pixels[i]) != 1) fail(path, "a line is too short");
    }
  }
  fclose(file);
  if (count == 0) fail(path, "it holds no digits");
  return count;
}

static Model load(const char *folder, TF_Status *status) {
  const char *tags[] = {"serve"};
  Model model = {.graph = TF_NewGraph()};
  TF_SessionOptions *options = TF_NewSessionOptions();
  model.session = TF_LoadSessionFromSavedModel(options, NULL, folder, tags, 1, model.graph, NULL, status);
  TF_DeleteSessionOptions(options);
  check(status, "loading");

  /* `millrace inspect FOLDER` lists these names for any model. */
  model.input.oper = TF_GraphOperationByName(model.graph, "serving_default_pixels");
  model.output.oper = TF_GraphOperationByName(model.graph, "StatefulPartitionedCall");
  if (!model.input.oper || !model.output.oper) fail(folder, "it is not the digits model");
  return model;
}

/* Returns the likeliest digit, and stores its probability. */
static int predict(const Model *model, const Digit *digit, float *probability, TF_Status *status) {
  const int64_t shape[] = {1, SIDE, SIDE, 1};
  TF_Tensor *input = TF_AllocateTensor(TF_FLOAT, shape, 4, sizeof digit->pixels), *output = NULL;
  if (!input) fail("running", "out of memory");
  memcpy(TF_TensorData(input), digit->pixels, sizeof digit->pixels);
  TF_SessionRun(model->session, NULL, &model->input, &input, 1, &model->output, &output, 1, NULL, 0, NULL, status);
  check(status, "running");

  const float *probabilities = TF_TensorData(output);
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (probabilities[i] > probabilities[best]) best = i;
  }
  *probability = probabilities[best];
  TF_DeleteTensor(input);
  TF_DeleteTensor(output);
  return best;
}

static void draw(const Digit *digit, int prediction, float probability) {
  for (int row = 0; row < SIDE; row++) {
    for (int column = 0; column < SIDE; column++) {
      float ink = digit->pixels[row * SIDE + column];
      fputs(ink > 11 ? "##" : ink > 7 ? "++" : ink > 3 ? ".." : "  ", stdout);
    }
    if (row == 3) printf("    the model reads %d (%.1f%% sure)", prediction, 100 * probability);
    if (row == 4) printf("    the label says  %d", digit->label);
    putchar('\n');
  }
  putchar('\n');
}

int main(int argc, char **argv) {
  if (argc != 3) fail("usage", "digits MODEL_FOLDER DIGITS_FILE");
  static Digit digits[MOST_DIGITS];
  int count = read_digits(argv[2], digits), right = 0;
  TF_Status *status = TF_NewStatus();

  double start = milliseconds();
  Model model = load(argv[1], status);
  double load_time = milliseconds() - start, first_time = 0, later_time = 0;

  for (int i = 0; i < count; i++) {
    float probability;
    start = milliseconds();
    int prediction = predict(&model, &digits[i], &probability, status);
    *(i == 0 ? &first_time : &later_time) += milliseconds() - start;
    right += prediction == digits[i].label;
    if (i < DRAWN) draw(&digits[i], prediction, probability);
  }

  printf("libtensorflow %s read %d of %d digits right, none of them seen in training.\n", TF_Version(), right, count);
  printf("Loading took %.2f ms and the first run %.2f ms.\n", load_time, first_time);
  if (count > 1) printf("Each later run took %.1f microseconds.\n", 1e3 * later_time / (count - 1));

  TF_CloseSession(model.session, status);
  check(status, "closing");
  TF_DeleteSession(model.session, status);
  TF_DeleteGraph(model.graph);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}

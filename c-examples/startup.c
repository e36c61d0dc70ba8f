/* What a service does when it starts: it loads a model from memory with a set number of threads, lists its
 * inputs, and has the plan made before the first request.
 *
 * Usage: startup MODEL_FOLDER, for the digits model */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "millrace/model.h"

static void check(const TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(EXIT_FAILURE);
}

/* The bytes could as well be built into the program, or come from a network. */
static Millrace_File read_file(const char *folder, const char *name) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "rb");
  long length = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  void *data = length > 0 ? malloc(length) : NULL;
  if (!data || fseek(file, 0, SEEK_SET) || fread(data, length, 1, file) != 1) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  fclose(file);
  return (Millrace_File){name, data, length};
}

static TF_Session *load(const char *folder, TF_Status *status) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  Millrace_SessionOptionsSetThreads(options, 2, status);
  check(status);

  Millrace_File files[] = {read_file(folder, "saved_model.pb"), read_file(folder, "variables/variables.index"),
                           read_file(folder, "variables/variables.data-00000-of-00001")};
  TF_Session *model = Millrace_LoadModelFromMemory(files, 3, NULL, 0, options, status);
  for (int i = 0; i < 3; i++) free((void *)files[i].data);
  TF_DeleteSessionOptions(options);
  return model;
}

static void list_inputs(TF_Session *model) {
  for (int s = 0; s < Millrace_SessionNumSignatures(model); s++) {
    const Millrace_Signature *signature = Millrace_SessionSignature(model, s);
    for (int i = 0; i < Millrace_SignatureNumInputs(signature); i++) {
      const Millrace_TensorInfo *input = Millrace_SignatureInput(signature, i);
      printf("%s takes %s, of type %d and shape", Millrace_SignatureName(signature), input->name, (int)input->dtype);
      for (int axis = 0; axis < input->num_dims; axis++) printf(" %" PRId64, input->dims[axis]);
      putchar('\n');
    }
  }
}

static void prepare(TF_Session *model, TF_Status *status) {
  TF_Tensor *batch = TF_AllocateTensor(TF_FLOAT, (int64_t[]){32, 8, 8, 1}, 4, 32 * 8 * 8 * sizeof(float));
  Millrace_PrepareSignature(model, "serving_default", (const char *[]){"pixels"}, &batch, 1, NULL, 1, status);
  TF_DeleteTensor(batch);
}

int main(int argc, char **argv) {
  TF_Status *status = TF_NewStatus();
  TF_Session *model = load(argc > 1 ? argv[1] : "digits-model", status);
  check(status);
  list_inputs(model);
  prepare(model, status);
  check(status);
  TF_DeleteSession(model, status);
  TF_DeleteStatus(status);
  return EXIT_SUCCESS;
}

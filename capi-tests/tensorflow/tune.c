/* Fine-tunes any model for saving.py, with momentum, towards an output of zeros.
 *
 * Usage: tune SOURCE TARGET INPUT OUTPUT TENSOR whole|prune|signature
 *
 * INPUT and OUTPUT name nodes, and the file TENSOR holds a TensorProto to feed. Unless it is the target, the
 * source is deleted before the save. The program prints the output's elements after the training. */

#include "../saving.h"

enum { MOST_NODES = 10000, MOST_VARIABLES = 100, STEPS = 3 };

static TF_Output variables[MOST_VARIABLES];
static int count;

static void find_variables(TF_Operation *output) {
  static TF_Operation *found[MOST_NODES];
  int end = 0;
  found[end++] = output;
  for (int next = 0; next < end; next++) {
    TF_Operation *oper = found[next];
    if (!strcmp(TF_OperationOpType(oper), "VarHandleOp") || !strcmp(TF_OperationOpType(oper), "VariableV2")) {
      TF_DataType dtype;
      TF_OperationGetAttrType(oper, "dtype", &dtype, status);
      CHECK(count < MOST_VARIABLES);
      if (dtype == TF_FLOAT) variables[count++] = (TF_Output){oper, 0};
    }
    for (int i = 0; i < TF_OperationNumInputs(oper); i++) {
      TF_Operation *input = TF_OperationInput((TF_Input){oper, i}).oper;
      int at = 0;
      while (at < end && found[at] != input) at++;
      CHECK(end < MOST_NODES);
      if (at == end) found[end++] = input;
    }
  }
}

/* A name that an earlier tuning has not left in the graph. */
static const char *fresh(Model model) {
  static char name[32];
  static int number;
  do snprintf(name, sizeof name, "tune_%d", number++);
  while (TF_GraphOperationByName(model.graph, name));
  return name;
}

static TF_Output scalar(Model model, float value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return add_constant(model, fresh(model), tensor);
}

static TF_Tensor *read_tensor(const char *path) {
  static char bytes[1 << 20];
  FILE *file = fopen(path, "rb");
  CHECK(file);
  TF_Buffer buffer = {bytes, fread(bytes, 1, sizeof bytes, file), NULL};
  fclose(file);
  TF_Tensor *tensor = vector((float[]){0}, 1);
  TF_TensorFromProto(&buffer, tensor, status);
  CHECK_OK(status);
  return tensor;
}

int main(int argc, char **argv) {
  CHECK(argc == 7);
  status = TF_NewStatus();
  Model model = must_load(argv[1]);
  if (strcmp(argv[1], argv[2])) shell("rm -r '%s'", argv[1]);
  TF_Output x = named(model, argv[3]), y = named(model, argv[4]), gradients[MOST_VARIABLES];
  TF_Tensor *input = read_tensor(argv[5]);

  find_variables(y.oper);
  TF_Output loss = finish(start(model, "L2Loss", fresh(model), y), status);
  TF_AddGradients(model.graph, &loss, 1, variables, count, NULL, status, gradients);
  CHECK_OK(status);
  /* The moving statistics of a fused batch norm have no gradient. */
  int trained = 0;
  for (int i = 0; i < count; i++) {
    if (!gradients[i].oper) continue;
    variables[trained] = variables[i];
    gradients[trained++] = gradients[i];
  }
  count = trained;

  const TF_Operation *starts[MOST_VARIABLES], *updates[MOST_VARIABLES];
  for (int i = 0; i < count; i++) {
    int is_resource = TF_OperationOutputType(variables[i]) == TF_RESOURCE;
    TF_OperationDescription *description =
        TF_NewOperation(model.graph, TF_OperationOpType(variables[i].oper), fresh(model));
    TF_SetAttrType(description, "dtype", TF_FLOAT);
    TF_SetAttrShape(description, "shape", NULL, -1);
    TF_Output velocity = finish(description, status);
    TF_Output zeros = finish(start(model, "ZerosLike", fresh(model), gradients[i]), status);
    const char *assignment = is_resource ? "AssignVariableOp" : "Assign";
    starts[i] = add_binary(model, assignment, fresh(model), velocity, zeros, status).oper;

    TF_Output inputs[] = {velocity, scalar(model, 0.002f), gradients[i], scalar(model, 0.5f)};
    description = start(model, is_resource ? "ResourceApplyMomentum" : "ApplyMomentum", fresh(model), variables[i]);
    for (int k = 0; k < COUNT(inputs); k++) TF_AddInput(description, inputs[k]);
    for (int k = 0; k < count; k++) TF_AddControlInput(description, gradients[k].oper);
    updates[i] = finish(description, status).oper;
  }
  for (int step = 0; step <= STEPS; step++) {
    TF_SessionRun(model.session, NULL, &x, &input, 1, NULL, NULL, 0, step ? updates : starts, count, NULL, status);
    CHECK_OK(status);
  }

  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsSetPrune(options, !strcmp(argv[6], "prune"));
  if (!strcmp(argv[6], "signature")) {
    Millrace_SaveOptionsAddInput(options, "loss", "x", x);
    Millrace_SaveOptionsAddOutput(options, "loss", "loss", loss);
  }
  save(model, argv[2], options);
  Millrace_DeleteSaveOptions(options);

  TF_Tensor *output = run(model.session, x, input, y, status);
  CHECK_OK(status);
  for (int i = 0; i < TF_TensorElementCount(output); i++) printf("%.9g\n", ((float *)TF_TensorData(output))[i]);
  TF_DeleteTensor(output);
  unload(model);
  TF_DeleteStatus(status);
}

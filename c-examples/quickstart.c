#include <stdio.h>
#include <string.h>
#include "millrace/model.h"

int main(int argc, char **argv) {
  const float one[8][8] = {{0, 0, 0, 16, 16}, {0, 0, 16, 16, 16}, {0, 0, 0, 16, 16}, {0, 0, 0, 16, 16},
                           {0, 0, 0, 16, 16}, {0, 0, 0, 16, 16}, {0, 0, 0, 16, 16}, {0, 0, 0, 16, 16}};
  TF_Status *status = TF_NewStatus();
  TF_Session *model = Millrace_LoadModel(argc > 1 ? argv[1] : "digits-model", NULL, 0, NULL, status);
  TF_Tensor *in = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 8, 8, 1}, 4, sizeof one), *out = NULL;
  memcpy(TF_TensorData(in), one, sizeof one);
  if (model) Millrace_RunSignature(model, NULL, (const char *[]){"pixels"}, &in, 1, NULL, &out, 1, status);
  if (!out) return fprintf(stderr, "%s\n", TF_Message(status)), 1;
  printf("It is a 1 with probability %.2f\n", ((float *)TF_TensorData(out))[1]);
  TF_DeleteTensor(in), TF_DeleteTensor(out), TF_DeleteSession(model, status), TF_DeleteStatus(status);
}

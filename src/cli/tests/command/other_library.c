/* A stand-in for another libtensorflow, whose every run returns its one input. $FAULT can make it fail. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  int dtype, rank;
  int64_t dims[8];
  size_t size;
  double data[64];
} Tensor;

static int has_run;

static int has_fault(const char *name) { return getenv("FAULT") && !strcmp(getenv("FAULT"), name); }

/* The caller only passes these objects back. */
#define GIVES_AN_OBJECT(name) \
  void *TF_##name(void) { return &has_run; }
GIVES_AN_OBJECT(NewStatus)
GIVES_AN_OBJECT(NewBufferFromString)
GIVES_AN_OBJECT(NewGraph)
GIVES_AN_OBJECT(NewImportGraphDefOptions)
GIVES_AN_OBJECT(GraphOperationByName)
GIVES_AN_OBJECT(NewSessionOptions)
GIVES_AN_OBJECT(NewSession)
GIVES_AN_OBJECT(LoadSessionFromSavedModel)
void TF_DeleteBuffer(void) {}
void TF_GraphImportGraphDef(void) {}
void TF_SetConfig(void) {}
void TF_DeleteTensor(void) {}
void TF_StringInit(void) {}
void TF_StringCopy(void) {}

const char *TF_Version(void) { return puts("Libraries may print."), "2.99"; }
int TF_GetCode(void) { return has_run && has_fault("status") ? 3 : 0; }
const char *TF_Message(void) { return "no such kernel"; }
int TF_TensorType(Tensor *tensor) { return tensor->dtype; }
int TF_NumDims(Tensor *tensor) { return tensor->rank; }
int64_t TF_Dim(Tensor *tensor, int axis) { return tensor->dims[axis]; }
size_t TF_TensorByteSize(Tensor *tensor) { return tensor->size; }
void *TF_TensorData(Tensor *tensor) { return tensor->data; }

Tensor *TF_AllocateTensor(int dtype, const int64_t *dims, int rank, size_t size) {
  static Tensor tensor;
  tensor = (Tensor){.dtype = dtype, .rank = rank, .size = size};
  memcpy(tensor.dims, dims, rank * sizeof *dims);
  return &tensor;
}

void TF_SessionRun(void *session, void *options, void *feeds, Tensor **values, int count, void *fetches,
                   Tensor **results) {
  if (has_fault("abort")) fputs("Check failed: rank == 4\n", stderr), abort();
  if (has_fault("exit")) exit(0);
  has_run = 1;
  results[0] = values[0];
}

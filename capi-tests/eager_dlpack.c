/* Sharing tensors through DLPack. */

#include "eager_check.h"
#include "tensorflow/c/eager/dlpack.h"

/* The layout of DLPack's DLManagedTensor. */
typedef struct Managed {
  void *data;
  int32_t device_type, device_id, rank;
  uint8_t kind, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void *owner;
  void (*deleter)(struct Managed *);
} Managed;

enum { DL_CPU = 1, DL_CUDA = 2, DL_FLOAT = 2 };

static TFE_Context *context;

static void exporting(void) {
  TFE_TensorHandle *handle = matrix(2, 3, (float[]){1, 2, 3, 4, 5, 6});
  Managed *shared = TFE_HandleToDLPack(handle, status), *other = TFE_HandleToDLPack(handle, status);
  CHECK(shared->data == TFE_TensorHandleDevicePointer(handle, status));
  TFE_DeleteTensorHandle(handle);
  TFE_CallDLManagedTensorDeleter(other);
  CHECK(shared->device_type == DL_CPU && shared->kind == DL_FLOAT && shared->bits == 32 && shared->lanes == 1);
  CHECK(shared->rank == 2 && shared->shape[0] == 2 && shared->shape[1] == 3);
  CHECK(shared->strides[0] == 3 && shared->strides[1] == 1 && shared->byte_offset == 0);
  CHECK_FLOATS(TFE_HandleFromDLPack(shared, status, context), 1, 2, 3, 4, 5, 6);
}

static void there_and_back(TF_DataType dtype, int64_t length) {
  TFE_TensorHandle *handle = wrap(TFE_AllocateHostTensor(context, dtype, &length, 1, status));
  TFE_TensorHandle *back = TFE_HandleFromDLPack(TFE_HandleToDLPack(handle, status), status, context);
  CHECK_OK(status);
  CHECK(TFE_TensorHandleDataType(back) == dtype && TFE_TensorHandleDim(back, 0, status) == length);
  TFE_DeleteTensorHandle(handle);
  TFE_DeleteTensorHandle(back);
}

static void types(void) {
  const TF_DataType all[] = {TF_INT8,   TF_INT16,    TF_INT32,     TF_INT64,      TF_UINT8,
                             TF_UINT16, TF_UINT32,   TF_UINT64,    TF_HALF,       TF_FLOAT,
                             TF_DOUBLE, TF_BFLOAT16, TF_COMPLEX64, TF_COMPLEX128, TF_BOOL};
  for (int i = 0; i < COUNT(all); i++) there_and_back(all[i], i % 3);
  TFE_TensorHandle *text = wrap(TFE_AllocateHostTensor(context, TF_STRING, NULL, 0, status));
  CHECK(!TFE_HandleToDLPack(text, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "string");
  TFE_DeleteTensorHandle(text);
}

static void count_deletion(Managed *managed) { ++*(int *)managed->owner; }

static void check_refused(Managed *managed, const char *fragment) {
  CHECK(!TFE_HandleFromDLPack(managed, status, context));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, fragment);
}

static void importing(void) {
  float values[] = {0, 1, 2, 3};
  int deletions = 0;
  /* The stride of a dimension of size 1 means nothing. */
  const Managed good = {values, DL_CPU, 0, 2, DL_FLOAT, 32, 1, (int64_t[]){1, 2}, (int64_t[]){99, 1}, sizeof(float),
                        &deletions, count_deletion};
  Managed managed = good;
  TFE_TensorHandle *handle = TFE_HandleFromDLPack(&managed, status, context);
  CHECK(TFE_TensorHandleDevicePointer(handle, status) == values + 1 && deletions == 0);
  CHECK_FLOATS(handle, 1, 2);
  CHECK_EQ(deletions, 1);

  managed.strides = (int64_t[]){4, 2};
  check_refused(&managed, "strides");
  managed = good, managed.device_type = DL_CUDA;
  check_refused(&managed, "device");
  managed = good, managed.lanes = 4;
  check_refused(&managed, "lanes");
  managed = good, managed.byte_offset = 1;
  check_refused(&managed, "aligned");
  managed = good, managed.rank = -1;
  check_refused(&managed, "shape");
  check_refused(NULL, "NULL");
  CHECK_EQ(deletions, 1);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  exporting();
  types();
  importing();
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
}

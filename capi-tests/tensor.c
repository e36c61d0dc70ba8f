/* Tensors: making them, who frees their memory, and changing their shape or type. */

#include "check.h"

static const int64_t two_by_three[] = {2, 3};

static void count_call(void *data, size_t len, void *calls) {
  (void)data, (void)len;
  ++*(int *)calls;
}

static void allocated(void) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, two_by_three, 2, 24);
  CHECK_EQ(TF_TensorType(tensor), TF_FLOAT);
  CHECK_EQ(TF_NumDims(tensor), 2);
  CHECK(TF_Dim(tensor, 0) == 2 && TF_Dim(tensor, 1) == 3);
  CHECK(TF_Dim(tensor, 2) == -1 && TF_Dim(tensor, -1) == -1);
  CHECK_EQ(TF_TensorElementCount(tensor), 6);
  CHECK_EQ(TF_TensorByteSize(tensor), 24);
  CHECK(TF_TensorIsAligned(tensor));
  CHECK_EQ((uintptr_t)TF_TensorData(tensor) % TF_TensorDefaultAlignment(), 0);
  tensor = TF_TensorMaybeMove(tensor);
  CHECK(tensor);
  TF_DeleteTensor(tensor);

  tensor = TF_AllocateTensor(TF_INT64, NULL, 0, 8);
  CHECK(TF_NumDims(tensor) == 0 && TF_TensorElementCount(tensor) == 1);
  TF_DeleteTensor(tensor);
  tensor = TF_AllocateTensor(TF_INT64, (int64_t[]){0, 7}, 2, 0);
  CHECK(TF_TensorElementCount(tensor) == 0 && TF_TensorData(tensor));
  TF_DeleteTensor(tensor);
}

static void refused(void) {
  CHECK(!TF_AllocateTensor(TF_FLOAT, two_by_three, 2, 23));
  CHECK(!TF_AllocateTensor(TF_FLOAT, two_by_three, -1, 24));
  CHECK(!TF_AllocateTensor(TF_FLOAT, NULL, 2, 24));
  CHECK(!TF_AllocateTensor(TF_FLOAT, (int64_t[]){-1}, 1, 24));
  CHECK(!TF_AllocateTensor(TF_FLOAT, (int64_t[]){INT64_MAX, 4}, 2, 24));
  CHECK(!TF_AllocateTensor(TF_UINT8, (int64_t[]){INT64_MAX / 2}, 1, INT64_MAX / 2));
  CHECK(!TF_AllocateTensor((TF_DataType)77, NULL, 0, 8));
  CHECK(!TF_AllocateTensor(TF_VARIANT, NULL, 0, 64));
  CHECK(!TF_TensorData(NULL) && !TF_TensorByteSize(NULL) && !TF_TensorMaybeMove(NULL));
  TF_DeleteTensor(NULL);
}

static void lent(void) {
  _Alignas(64) char memory[128] = {0, 1, 2, 3};
  int calls = 0;
  TF_Tensor *tensor = TF_NewTensor(TF_FLOAT, two_by_three, 2, memory, 24, count_call, &calls);
  CHECK(TF_TensorData(tensor) == memory && calls == 0);
  CHECK(!TF_TensorMaybeMove(tensor));
  TF_DeleteTensor(tensor);
  CHECK_EQ(calls, 1);

  /* Misaligned memory is copied, and given back at once. */
  tensor = TF_NewTensor(TF_FLOAT, two_by_three, 2, memory + 1, 24, count_call, &calls);
  CHECK(calls == 2 && TF_TensorIsAligned(tensor) && !memcmp(TF_TensorData(tensor), memory + 1, 24));
  TF_DeleteTensor(tensor);
  CHECK_EQ(calls, 2);

  CHECK(!TF_NewTensor(TF_FLOAT, two_by_three, 2, memory, 20, count_call, &calls));
  CHECK(!TF_NewTensor(TF_FLOAT, two_by_three, 2, NULL, 24, count_call, &calls));
  CHECK_EQ(calls, 4);

  tensor = TF_NewTensor(TF_STRING, (int64_t[]){0}, 1, NULL, 0, NULL, NULL);
  CHECK(tensor && TF_TensorByteSize(tensor) == 0);
  TF_DeleteTensor(tensor);
}

static void reshaped(void) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, two_by_three, 2, 101);
  CHECK_EQ(TF_TensorByteSize(tensor), 101);
  void *data = memset(TF_TensorData(tensor), 1, 101);
  TF_SetShape(tensor, NULL, 0);
  CHECK_EQ(TF_TensorElementCount(tensor), 1);
  TF_SetShape(tensor, (int64_t[]){5, 5}, 2);
  CHECK(TF_TensorElementCount(tensor) == 25 && TF_TensorData(tensor) == data);
  TF_SetShape(tensor, (int64_t[]){1000}, 1);
  CHECK_EQ(TF_TensorElementCount(tensor), 25);
  TF_DeleteTensor(tensor);
}

static void bitcast(TF_Status *status) {
  _Alignas(64) float values[6] = {1};
  int calls = 0;
  TF_Tensor *from = TF_NewTensor(TF_FLOAT, two_by_three, 2, values, 24, count_call, &calls);
  TF_Tensor *to = TF_AllocateTensor(TF_BOOL, NULL, 0, 1);
  TF_TensorBitcastFrom(from, TF_INT64, to, two_by_three, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "[2,3]");
  TF_TensorBitcastFrom(from, TF_STRING, to, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "string");
  TF_TensorBitcastFrom(NULL, TF_INT32, to, two_by_three, 2, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "NULL");
  CHECK_EQ(TF_TensorType(to), TF_BOOL);

  TF_TensorBitcastFrom(from, TF_INT32, to, two_by_three, 2, status);
  CHECK_OK(status);
  TF_DeleteTensor(from);
  CHECK(calls == 0 && TF_TensorData(to) == values && TF_TensorType(to) == TF_INT32);

  TF_TensorBitcastFrom(to, TF_UINT8, to, (int64_t[]){24}, 1, NULL);
  CHECK(TF_Dim(to, 0) == 24 && TF_TensorByteSize(to) == 24 && TF_TensorData(to) == values);
  TF_DeleteTensor(to);
  CHECK_EQ(calls, 1);
}

static void from_a_message(TF_Status *status) {
  /* An int32 vector of length 3, whose one value stands for all. */
  TF_Buffer message = {"\x08\x03\x12\x04\x12\x02\x08\x03\x3a\x01\x07", 11, NULL};
  TF_Tensor *tensor = TF_AllocateTensor(TF_FLOAT, NULL, 0, sizeof(float));
  TF_TensorFromProto(&message, tensor, status);
  CHECK_OK(status);
  message.length--;
  TF_TensorFromProto(&message, tensor, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "TensorProto");
  CHECK(TF_TensorType(tensor) == TF_INT32 && TF_Dim(tensor, 0) == 3 && ((int32_t *)TF_TensorData(tensor))[2] == 7);
  TF_DeleteTensor(tensor);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  allocated();
  refused();
  lent();
  reshaped();
  bitcast(status);
  from_a_message(status);
  TF_DeleteStatus(status);
  return 0;
}

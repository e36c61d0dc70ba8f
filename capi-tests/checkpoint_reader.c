/* Reading checkpoints that TensorFlow wrote, without a graph. */

#include "check.h"
#include "tensorflow/c/c_api_experimental.h"

#define SLICED "src/files/checkpoint/fixtures/sliced"

int main(void) {
  TF_Status *status = TF_NewStatus();
  CHECK(!TF_NewCheckpointReader("no/such/checkpoint", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "no/such/checkpoint");
  TF_CheckpointReader *reader = TF_NewCheckpointReader(SLICED, status);
  CHECK_OK(status);

  const char *names[] = {"gappy", "grid", "long", "whole", "words"};
  CHECK_EQ(TF_CheckpointReaderSize(reader), COUNT(names));
  for (int i = 0; i < COUNT(names); i++) {
    CHECK_STR(TF_CheckpointReaderGetVariable(reader, i), names[i]);
    CHECK_EQ(TF_CheckpointReaderHasTensor(reader, names[i]), 1);
  }

  int64_t dims[2];
  CHECK_EQ(TF_CheckpointReaderGetVariableDataType(reader, "long"), TF_INT16);
  CHECK_EQ(TF_CheckpointReaderGetVariableNumDims(reader, "grid"), 2);
  TF_CheckpointReaderGetVariableShape(reader, "grid", dims, 2, status);
  CHECK_OK(status);
  CHECK(dims[0] == 4 && dims[1] == 6);
  TF_CheckpointReaderGetVariableShape(reader, "grid", dims, 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "rank 2");
  TF_Tensor *grid = TF_CheckpointReaderGetTensor(reader, "grid", status);
  CHECK_OK(status);

  CHECK_EQ(TF_CheckpointReaderHasTensor(reader, "absent"), 0);
  CHECK(!TF_CheckpointReaderGetTensor(reader, "absent", status));
  CHECK_STATUS(status, TF_NOT_FOUND, "absent");
  CHECK_EQ(TF_CheckpointReaderGetVariableDataType(reader, "absent"), 0);
  CHECK_EQ(TF_CheckpointReaderGetVariableNumDims(reader, "absent"), -1);
  CHECK(!TF_CheckpointReaderGetVariable(reader, -1) && !TF_CheckpointReaderGetVariable(reader, COUNT(names)));

  TF_DeleteCheckpointReader(reader);
  TF_DeleteCheckpointReader(NULL);
  CHECK_EQ(TF_TensorElementCount(grid), 24);
  for (int i = 0; i < 24; i++) CHECK_EQ(((int32_t *)TF_TensorData(grid))[i], i);
  TF_DeleteTensor(grid);
  TF_DeleteStatus(status);
  return 0;
}

// An op with a shape function and a kernel: RowSums adds up each row of a matrix and scales the sums.
//
//   c++ -shared -fPIC plugin.cc $(pkg-config --cflags tensorflow) -o plugin.so

#include <memory>

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

namespace {

using Status = std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)>;
using Tensor = std::unique_ptr<TF_Tensor, decltype(&TF_DeleteTensor)>;

Status NewStatus() { return {TF_NewStatus(), TF_DeleteStatus}; }

bool Ok(const TF_Status *status) { return TF_GetCode(status) == TF_OK; }

// A matrix gives a vector with one element for each row.
void InferShape(TF_ShapeInferenceContext *ctx, TF_Status *status) {
  TF_ShapeHandle *shape = TF_NewShapeHandle();
  TF_ShapeInferenceContextGetInput(ctx, 0, shape, status);
  if (Ok(status)) TF_ShapeInferenceContextWithRank(ctx, shape, 2, shape, status);
  if (Ok(status)) TF_ShapeInferenceContextSubshape(ctx, shape, 0, 1, shape, status);
  if (Ok(status)) TF_ShapeInferenceContextSetOutput(ctx, 0, shape, status);
  TF_DeleteShapeHandle(shape);
}

struct Kernel {
  float scale = 1;
};

void *Create(TF_OpKernelConstruction *ctx) {
  auto *kernel = new Kernel;
  Status status = NewStatus();
  TF_OpKernelConstruction_GetAttrFloat(ctx, "scale", &kernel->scale, status.get());
  if (!Ok(status.get())) TF_OpKernelConstruction_Failure(ctx, status.get());
  return kernel;
}

void Delete(void *kernel) { delete static_cast<Kernel *>(kernel); }

template <typename T>
void SumRows(const Kernel &kernel, TF_OpKernelContext *ctx, TF_Status *status) {
  TF_Tensor *input = nullptr;
  TF_GetInput(ctx, 0, &input, status);
  Tensor x(input, TF_DeleteTensor);
  if (!Ok(status)) return;
  // Eager mode does not ask the shape function.
  if (TF_NumDims(input) != 2) return TF_SetStatus(status, TF_INVALID_ARGUMENT, "x must be a matrix");

  const int64_t rows = TF_Dim(input, 0), columns = TF_Dim(input, 1);
  Tensor sums(TF_AllocateOutput(ctx, 0, TF_TensorType(input), &rows, 1, rows * sizeof(T), status), TF_DeleteTensor);
  if (!Ok(status)) return;
  const T *from = static_cast<const T *>(TF_TensorData(input));
  T *to = static_cast<T *>(TF_TensorData(sums.get()));
  for (int64_t row = 0; row < rows; row++) {
    T sum = 0;
    for (int64_t column = 0; column < columns; column++) sum += *from++;
    to[row] = sum * kernel.scale;
  }
}

template <typename T>
void Compute(void *kernel, TF_OpKernelContext *ctx) {
  Status status = NewStatus();
  SumRows<T>(*static_cast<Kernel *>(kernel), ctx, status.get());
  if (!Ok(status.get())) TF_OpKernelContext_Failure(ctx, status.get());
}

template <typename T>
void RegisterKernel(TF_DataType type, TF_Status *status) {
  TF_KernelBuilder *kernel = TF_NewKernelBuilder("RowSums", "CPU", Create, Compute<T>, Delete);
  TF_KernelBuilder_TypeConstraint(kernel, "T", type, status);
  TF_RegisterKernelBuilder("RowSumsKernel", kernel, status);
}

// TF_LoadLibrary runs this, and reports any registration that fails.
__attribute__((constructor)) void Register() {
  Status status = NewStatus();
  TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("RowSums");
  TF_OpDefinitionBuilderAddAttr(op, "T: {float, double}");
  TF_OpDefinitionBuilderAddAttr(op, "scale: float = 1");
  TF_OpDefinitionBuilderAddInput(op, "x: T");
  TF_OpDefinitionBuilderAddOutput(op, "sums: T");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, InferShape);
  TF_RegisterOpDefinition(op, status.get());
  RegisterKernel<float>(TF_FLOAT, status.get());
  RegisterKernel<double>(TF_DOUBLE, status.get());
}

}  // namespace

// Builds a graph in C++ and fits a line with it, by gradient descent on two variables.
// It uses only TensorFlow's standard C API, with smart pointers for ownership and exceptions for errors.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensorflow/c/c_api.h"

template <auto free_function>
struct Deleter {
  template <class T>
  void operator()(T *object) const {
    free_function(object);
  }
};

template <class T, auto free_function>
using Owned = std::unique_ptr<T, Deleter<free_function>>;
using Tensor = Owned<TF_Tensor, TF_DeleteTensor>;

// Calls a function that takes a status last, and throws its error.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  Owned<TF_Status, TF_DeleteStatus> status(TF_NewStatus());
  function(arguments..., status.get());
  if (TF_GetCode(status.get()) != TF_OK) throw std::runtime_error(TF_Message(status.get()));
}

template <class T>
Tensor tensor(TF_DataType dtype, const std::vector<int64_t> &shape, const std::vector<T> &values) {
  Tensor result(TF_AllocateTensor(dtype, shape.data(), static_cast<int>(shape.size()), values.size() * sizeof(T)));
  if (!result) throw std::bad_alloc();
  std::copy(values.begin(), values.end(), static_cast<T *>(TF_TensorData(result.get())));
  return result;
}

// A graph, and a session that sees its operations as they are added.
class Program {
 public:
  Program() {
    Owned<TF_SessionOptions, TF_DeleteSessionOptions> options(TF_NewSessionOptions());
    checked([&](TF_Status *status) { session_.reset(TF_NewSession(graph_.get(), options.get(), status)); });
  }

  TF_Output op(const char *type, const std::vector<TF_Output> &inputs,
               const std::function<void(TF_OperationDescription *)> &set_attrs = {}) {
    TF_OperationDescription *description = TF_NewOperation(graph_.get(), type, std::to_string(count_++).c_str());
    for (TF_Output input : inputs) TF_AddInput(description, input);
    if (set_attrs) set_attrs(description);
    TF_Output output{};
    checked([&](TF_Status *status) { output.oper = TF_FinishOperation(description, status); });
    return output;
  }

  TF_Output constant(const Tensor &value) {
    return op("Const", {}, [&](TF_OperationDescription *description) {
      TF_SetAttrType(description, "dtype", TF_TensorType(value.get()));
      checked(TF_SetAttrTensor, description, "value", value.get());
    });
  }

  TF_Output scalar(float value) { return constant(tensor<float>(TF_FLOAT, {}, {value})); }

  TF_Output variable(float initial) {
    TF_Output variable = op("VariableV2", {}, [](TF_OperationDescription *description) {
      TF_SetAttrType(description, "dtype", TF_FLOAT);
      TF_SetAttrShape(description, "shape", nullptr, 0);
    });
    fetch(op("Assign", {variable, scalar(initial)}));
    return variable;
  }

  float fetch(TF_Output output) {
    TF_Tensor *result = nullptr;
    checked(TF_SessionRun, session_.get(), nullptr, nullptr, nullptr, 0, &output, &result, 1, nullptr, 0, nullptr);
    return *static_cast<float *>(TF_TensorData(Tensor(result).get()));
  }

 private:
  static void delete_session(TF_Session *session) { checked(TF_DeleteSession, session); }

  Owned<TF_Graph, TF_DeleteGraph> graph_{TF_NewGraph()};
  Owned<TF_Session, delete_session> session_;
  int count_ = 0;
};

int main() try {
  Program program;
  // Points of y = 2x + 1.
  TF_Output x = program.constant(tensor<float>(TF_FLOAT, {4}, {-1, 0, 1, 2}));
  TF_Output y = program.constant(tensor<float>(TF_FLOAT, {4}, {-1, 1, 3, 5}));
  TF_Output axis = program.constant(tensor<int32_t>(TF_INT32, {}, {0}));
  TF_Output slope = program.variable(0), offset = program.variable(0);

  TF_Output error = program.op("Sub", {program.op("AddV2", {program.op("Mul", {slope, x}), offset}), y});
  auto descend = [&](TF_Output variable, TF_Output gradients) {
    return program.op("ApplyGradientDescent", {variable, program.scalar(0.3f), program.op("Mean", {gradients, axis})});
  };
  TF_Output new_slope = descend(slope, program.op("Mul", {error, x})), new_offset = descend(offset, error);

  float a = 0, b = 0;
  for (int step = 0; step < 100; step++) {
    a = program.fetch(new_slope);
    b = program.fetch(new_offset);
  }
  std::printf("The line is y = %.3f x + %.3f.\n", a, b);
  return std::abs(a - 2) < 1e-3 && std::abs(b - 1) < 1e-3 ? 0 : 1;
} catch (const std::exception &error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

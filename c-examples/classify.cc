// Reads the first handwritten digit of a file from C++, by the names in the model's signature.
//
// Usage: classify MODEL_FOLDER DIGITS_FILE

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <vector>

#include "millrace/model.h"

struct Delete {
  void operator()(TF_Status *status) const { TF_DeleteStatus(status); }
  void operator()(TF_Tensor *tensor) const { TF_DeleteTensor(tensor); }
  void operator()(TF_Session *session) const {
    std::unique_ptr<TF_Status, Delete> status(TF_NewStatus());
    TF_DeleteSession(session, status.get());
  }
};

template <class T>
using Owned = std::unique_ptr<T, Delete>;

class Model {
 public:
  explicit Model(const char *folder) {
    Owned<TF_Status> status(TF_NewStatus());
    session_.reset(Millrace_LoadModel(folder, nullptr, 0, nullptr, status.get()));
    if (!session_) throw std::runtime_error(TF_Message(status.get()));
  }

  // Any number of threads may call this at once.
  std::vector<float> run(const std::vector<float> &values, const std::vector<int64_t> &shape) const {
    Owned<TF_Tensor> input(TF_AllocateTensor(TF_FLOAT, shape.data(), shape.size(), values.size() * sizeof(float)));
    if (!input) throw std::invalid_argument("the values do not fill the shape");
    std::copy(values.begin(), values.end(), static_cast<float *>(TF_TensorData(input.get())));

    Owned<TF_Status> status(TF_NewStatus());
    TF_Tensor *in = input.get(), *out;
    Millrace_RunSignature(session_.get(), nullptr, nullptr, &in, 1, nullptr, &out, 1, status.get());
    Owned<TF_Tensor> output(out);
    if (!output) throw std::runtime_error(TF_Message(status.get()));
    const float *first = static_cast<const float *>(TF_TensorData(out));
    return {first, first + TF_TensorElementCount(out)};
  }

 private:
  Owned<TF_Session> session_;
};

int main(int argc, char **argv) try {
  if (argc != 3) throw std::invalid_argument("usage: classify MODEL_FOLDER DIGITS_FILE");
  std::ifstream file(argv[2]);
  int label = 0;
  std::vector<float> pixels(64);
  file >> label;
  for (float &pixel : pixels) file >> pixel;
  if (!file) throw std::runtime_error("cannot read a digit from the file");

  std::vector<float> probabilities = Model(argv[1]).run(pixels, {1, 8, 8, 1});
  auto digit = std::max_element(probabilities.begin(), probabilities.end()) - probabilities.begin();
  std::cout << "C++ reads " << digit << ", and the label says " << label << ".\n";
  return digit != label;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}

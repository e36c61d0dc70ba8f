/* A small convolutional network for images of 8×8 pixels, and its training step on Millrace's tape. */

#ifndef C_EXAMPLES_TAPE_NETWORK_H_
#define C_EXAMPLES_TAPE_NETWORK_H_

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "millrace/tape.h"

enum { SIDE = 8, PIXELS = SIDE * SIDE, CLASSES = 10, FEATURES = 4 * 4 * 16, MOST_HANDLES = 64 };
enum { FILTER_1, BIAS_1, FILTER_2, BIAS_2, MATRIX, BIAS_3, WEIGHTS };

typedef TFE_TensorHandle *Handle;

typedef struct Network {
  TFE_Context *context;
  TF_Status *status;
  Handle weights[WEIGHTS], velocities[WEIGHTS]; /* variables */
  /* If set, each weight's gradient passes through this before it is applied. */
  Handle (*adjust)(struct Network *net, Handle gradient, int weight);
  /* The handles made since `release` was last called, so that formulas can nest. */
  Handle handles[MOST_HANDLES];
  int handle_count;
} Network;

static void check(const Network *net, const char *what) {
  if (TF_GetCode(net->status) == TF_OK) return;
  fprintf(stderr, "%s: %s\n", what, TF_Message(net->status));
  exit(EXIT_FAILURE);
}

static Handle keep(Network *net, Handle handle) { return net->handles[net->handle_count++] = handle; }

static void release(Network *net) {
  while (net->handle_count > 0) TFE_DeleteTensorHandle(net->handles[--net->handle_count]);
}

/* A tensor of floats or int32s. */
static Handle constant(Network *net, TF_DataType type, const int64_t *dims, int rank, const void *values) {
  size_t bytes = TF_DataTypeSize(type);
  for (int axis = 0; axis < rank; axis++) bytes *= dims[axis];
  TF_Tensor *tensor = TF_AllocateTensor(type, dims, rank, bytes);
  memcpy(TF_TensorData(tensor), values, bytes);
  Handle handle = TFE_NewTensorHandle(tensor, net->status);
  check(net, "TFE_NewTensorHandle");
  TF_DeleteTensor(tensor);
  return keep(net, handle);
}

/* Starts an op. Its inputs end with NULL. */
static TFE_Op *start(Network *net, const char *name, const Handle *inputs) {
  TFE_Op *op = TFE_NewOp(net->context, name, net->status);
  check(net, name);
  for (; *inputs; inputs++) {
    TFE_OpAddInput(op, *inputs, net->status);
    check(net, name);
  }
  return op;
}

/* Runs an op, and returns its first output if it has one. */
static Handle finish(Network *net, TFE_Op *op) {
  Handle outputs[2] = {NULL};
  int count = 2;
  TFE_Execute(op, outputs, &count, net->status);
  check(net, "TFE_Execute");
  TFE_DeleteOp(op);
  for (int i = 0; i < count; i++) keep(net, outputs[i]);
  return outputs[0];
}

#define START(net, name, ...) start(net, name, (Handle[]){__VA_ARGS__, NULL})
#define RUN(net, name, ...) finish(net, START(net, name, __VA_ARGS__))

static void copy_out(Network *net, Handle handle, void *values) {
  TF_Tensor *tensor = TFE_TensorHandleResolve(handle, net->status);
  check(net, "TFE_TensorHandleResolve");
  memcpy(values, TF_TensorData(tensor), TF_TensorByteSize(tensor));
  TF_DeleteTensor(tensor);
}

static Handle new_variable(Network *net, const char *kind, int number, const int64_t *dims, int rank, Handle value) {
  char name[32];
  TFE_Op *op = START(net, "VarHandleOp", NULL);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  TFE_OpSetAttrShape(op, "shape", dims, rank, net->status);
  TFE_OpSetAttrString(op, "shared_name", name, snprintf(name, sizeof name, "%s_%d", kind, number));
  Handle variable = finish(net, op);
  RUN(net, "AssignVariableOp", variable, value);
  return TFE_TensorHandleCopySharingTensor(variable, net->status);
}

static Network new_network(void) {
  static const int64_t DIMS[WEIGHTS][4] = {{3, 3, 1, 8}, {8}, {3, 3, 8, 16}, {16}, {FEATURES, CLASSES}, {CLASSES}};
  Network net = {.status = TF_NewStatus()};
  TFE_ContextOptions *options = TFE_NewContextOptions();
  net.context = TFE_NewContext(options, net.status);
  check(&net, "TFE_NewContext");
  TFE_DeleteContextOptions(options);

  uint32_t seed = 1;
  for (int w = 0; w < WEIGHTS; w++) {
    int rank = 0, count = 1;
    for (; rank < 4 && DIMS[w][rank]; rank++) count *= DIMS[w][rank];
    /* Biases start at zero, and the others as He's uniform rule says. */
    double limit = rank == 1 ? 0 : sqrt(6.0 * DIMS[w][rank - 1] / count);
    float values[FEATURES * CLASSES];
    for (int i = 0; i < count; i++) {
      seed = seed * 1664525 + 1013904223;
      values[i] = limit * (seed / 2147483648.0 - 1);
    }
    Handle value = constant(&net, TF_FLOAT, DIMS[w], rank, values);
    net.weights[w] = new_variable(&net, "weight", w, DIMS[w], rank, value);
    net.velocities[w] = new_variable(&net, "velocity", w, DIMS[w], rank, RUN(&net, "ZerosLike", value));
    release(&net);
  }
  return net;
}

static void delete_network(Network *net) {
  for (int w = 0; w < WEIGHTS; w++) {
    TFE_DeleteTensorHandle(net->weights[w]);
    TFE_DeleteTensorHandle(net->velocities[w]);
  }
  TFE_DeleteContext(net->context);
  TF_DeleteStatus(net->status);
}

static Handle weight(Network *net, int which) {
  TFE_Op *op = START(net, "ReadVariableOp", net->weights[which]);
  TFE_OpSetAttrType(op, "dtype", TF_FLOAT);
  return finish(net, op);
}

static Handle convolution(Network *net, Handle x, int filter, int bias) {
  TFE_Op *op = START(net, "Conv2D", x, weight(net, filter));
  TFE_OpSetAttrIntList(op, "strides", (int64_t[]){1, 1, 1, 1}, 4);
  TFE_OpSetAttrString(op, "padding", "SAME", 4);
  x = finish(net, op);
  return RUN(net, "Relu", RUN(net, "BiasAdd", x, weight(net, bias)));
}

static Handle halved(Network *net, Handle x) {
  TFE_Op *op = START(net, "MaxPool", x);
  TFE_OpSetAttrIntList(op, "ksize", (int64_t[]){1, 2, 2, 1}, 4);
  TFE_OpSetAttrIntList(op, "strides", (int64_t[]){1, 2, 2, 1}, 4);
  TFE_OpSetAttrString(op, "padding", "VALID", 5);
  return finish(net, op);
}

/* A score for each class of each of `count` images. */
static Handle logits(Network *net, const float *pixels, int count) {
  Handle x = constant(net, TF_FLOAT, (int64_t[]){count, SIDE, SIDE, 1}, 4, pixels);
  x = halved(net, convolution(net, x, FILTER_1, BIAS_1));
  x = convolution(net, x, FILTER_2, BIAS_2);
  x = RUN(net, "Reshape", x, constant(net, TF_INT32, (int64_t[]){2}, 1, (int32_t[]){count, FEATURES}));
  x = RUN(net, "MatMul", x, weight(net, MATRIX));
  return RUN(net, "BiasAdd", x, weight(net, BIAS_3));
}

/* One step of gradient descent with momentum. Returns the loss before it. */
static float train_step(Network *net, const float *pixels, const int32_t *labels, int count) {
  Millrace_Tape *tape = Millrace_NewTape(net->context, false, net->status);
  check(net, "Millrace_NewTape");
  for (int w = 0; w < WEIGHTS; w++) {
    Millrace_TapeWatch(tape, net->weights[w], net->status);
    check(net, "Millrace_TapeWatch");
  }
  Handle scores = logits(net, pixels, count), answers = constant(net, TF_INT32, (int64_t[]){count}, 1, labels);
  Handle losses = RUN(net, "SparseSoftmaxCrossEntropyWithLogits", scores, answers);
  Handle loss = RUN(net, "Mean", losses, constant(net, TF_INT32, NULL, 0, &(int32_t){0}));

  Handle gradients[WEIGHTS];
  Millrace_TapeGradient(tape, &loss, 1, NULL, net->weights, WEIGHTS, gradients, net->status);
  check(net, "Millrace_TapeGradient");
  Millrace_DeleteTape(tape);
  float result;
  copy_out(net, loss, &result);
  /* A variable is updated in place only if no handle to its old value is left. */
  release(net);

  Handle rate = constant(net, TF_FLOAT, NULL, 0, &(float){0.02f});
  Handle momentum = constant(net, TF_FLOAT, NULL, 0, &(float){0.9f});
  for (int w = 0; w < WEIGHTS; w++) {
    Handle gradient = keep(net, gradients[w]);
    if (net->adjust) gradient = net->adjust(net, gradient, w);
    RUN(net, "ResourceApplyMomentum", net->weights[w], net->velocities[w], rate, gradient, momentum);
  }
  release(net);
  return result;
}

#endif /* C_EXAMPLES_TAPE_NETWORK_H_ */

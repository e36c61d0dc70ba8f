/* A steady run or eager op allocates only its outputs, and a deleted session gives back all its memory. */

#include <errno.h>
#include <stdatomic.h>

#include "model.h"
#include "tensorflow/c/eager/c_api.h"

/* The handle, the shared buffer and the elements. */
enum { BLOCKS_PER_OUTPUT = 3, RUNS = 100 };

static atomic_long allocations, live_blocks;

/* A program's own definitions take the place of glibc's, for the library too. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

static void *counted(void *block) {
  allocations++;
  live_blocks++;
  return block;
}

void *malloc(size_t size) { return counted(__libc_malloc(size)); }

void *calloc(size_t count, size_t size) { return counted(__libc_calloc(count, size)); }

void *realloc(void *block, size_t size) {
  if (block) live_blocks--;
  return counted(__libc_realloc(block, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = counted(__libc_memalign(alignment, size));
  return *block ? 0 : ENOMEM;
}

void free(void *block) {
  if (block) live_blocks--;
  __libc_free(block);
}

static void steady_runs(TF_Status *status) {
  Model model = load(FUNCTIONS, status);
  CHECK_OK(status);
  TF_Output input = named(model, NESTED_INPUT), output = named(model, NESTED_OUTPUT);
  TF_Tensor *value = vector(POSITIVE, 3), *result;
  long before = 0;
  for (int round = -RUNS; round < RUNS; round++) {
    if (round == 0) before = allocations;
    TF_SessionRun(model.session, NULL, &input, &value, 1, &output, &result, 1, NULL, 0, NULL, status);
    CHECK_OK(status);
    TF_DeleteTensor(result);
  }
  long made = allocations - before;
  if (made < RUNS || made > RUNS * BLOCKS_PER_OUTPUT) FAIL("%d runs made %ld allocations", RUNS, made);
  TF_DeleteTensor(value);
  unload(model);
}

static void steady_eager_ops(TF_Status *status) {
  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  TF_Tensor *value = vector(POSITIVE, 3);
  TFE_TensorHandle *input = TFE_NewTensorHandle(value, status), *result;
  long before = 0;
  for (int round = -RUNS; round < RUNS; round++) {
    if (round == 0) before = allocations;
    TFE_Op *op = TFE_NewOp(context, "LeakyRelu", status);
    TFE_OpAddInput(op, input, status);
    TFE_OpSetAttrFloat(op, "alpha", 0.5f);
    TFE_Execute(op, &result, &(int){1}, status);
    CHECK_OK(status);
    TFE_DeleteOp(op);
    TFE_DeleteTensorHandle(result);
  }
  /* The op and the handle; the elements are those of the last result. */
  CHECK_EQ(allocations - before, 2 * RUNS);
  TFE_DeleteTensorHandle(input);
  TF_DeleteTensor(value);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);
}

static void loading_again_and_again(TF_Status *status) {
  long before = 0;
  /* The first rounds fill tables that last as long as the process. */
  for (int round = -3; round < 10; round++) {
    if (round == 0) before = live_blocks;
    Model model = load(FUNCTIONS, status);
    CHECK_OK(status);
    CHECK_SIGNATURE(model, LOOP, POSITIVE);
    CHECK_SIGNATURE(model, BRANCH, POSITIVE);
    unload(model);
  }
  CHECK_EQ(live_blocks, before);
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  steady_runs(status);
  steady_eager_ops(status);
  loading_again_and_again(status);
  TF_DeleteStatus(status);
  return 0;
}

/* Datasets and summaries in eager use, where nothing but a handle keeps them alive. */

#include <glob.h>
#include <unistd.h>

#include "eager_check.h"

static TFE_Context *context;

static TFE_TensorHandle *long_handle(int64_t value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT64, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return wrap(tensor);
}

static TFE_TensorHandle *string_handle(const char *text) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(tensor));
  TF_StringCopy(TF_TensorData(tensor), text, strlen(text));
  return wrap(tensor);
}

/* Adds an input that nothing else will hold. */
static TFE_Op *give(TFE_Op *op, TFE_TensorHandle *input) {
  add_input(op, input);
  TFE_DeleteTensorHandle(input);
  return op;
}

/* Starts an op whose elements are int32 scalars. */
static TFE_Op *on_ints(const char *name, TFE_TensorHandle *input) {
  TFE_Op *op = new_op(context, name, input, NULL);
  TFE_OpSetAttrTypeList(op, "output_types", (TF_DataType[]){TF_INT32}, 1);
  TFE_OpSetAttrShapeList(op, "output_shapes", (const int64_t *[]){NULL}, (int[]){0}, 1, status);
  return op;
}

static TFE_TensorHandle *range(int64_t stop) {
  return run(give(give(give(on_ints("RangeDataset", NULL), long_handle(0)), long_handle(stop)), long_handle(1)));
}

/* Applies one of the context's functions to a dataset, whose handle is freed. */
static TFE_TensorHandle *with_function(const char *name, TFE_TensorHandle *dataset, const char *function) {
  TFE_Op *op = give(on_ints(name, NULL), dataset);
  TFE_OpSetAttrFunctionName(op, "f", function, strlen(function));
  TFE_OpSetAttrTypeList(op, "Targuments", NULL, 0);
  return run(op);
}

/* An iterator over a dataset, whose handle is freed. */
static TFE_TensorHandle *iterate(TFE_TensorHandle *dataset) {
  TFE_TensorHandle *iterator = run(on_ints("AnonymousIteratorV3", NULL));
  run(new_op(context, "MakeIterator", dataset, iterator));
  TFE_DeleteTensorHandle(dataset);
  return iterator;
}

static void a_dataset_outlives_its_ops_and_functions(void) {
  define_with_constant(context, "triple", "Mul", 3);
  TFE_TensorHandle *dataset = with_function("MapDataset", range(4), "triple");
  TFE_ContextRemoveFunction(context, "triple", status);
  CHECK_OK(status);
  TFE_ContextClearCaches(context);
  TFE_TensorHandle *iterator = iterate(dataset);
  for (int i = 0; i < 4; i++) CHECK_EQ(take_handle(run(on_ints("IteratorGetNext", iterator))), 3 * i);
  CHECK_FAILS(on_ints("IteratorGetNext", iterator), TF_OUT_OF_RANGE, "End of sequence");
  TFE_DeleteTensorHandle(iterator);
}

static void datasets_cannot_be_piled_up_without_end(void) {
  TFE_TensorHandle *dataset = range(1), *deeper;
  while ((deeper = attempt(give(on_ints("SkipDataset", dataset), long_handle(0))))) {
    TFE_DeleteTensorHandle(dataset);
    dataset = deeper;
  }
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "nest deeper");
  TFE_TensorHandle *iterator = iterate(dataset);
  CHECK_EQ(take_handle(run(on_ints("IteratorGetNext", iterator))), 0);
  TFE_DeleteTensorHandle(iterator);
}

static TFE_Op *on_writer(const char *name, const char *shared_name) {
  TFE_Op *writer = new_op(context, "SummaryWriter", NULL, NULL);
  set_string(writer, "shared_name", shared_name);
  return give(new_op(context, name, NULL, NULL), run(writer));
}

static void a_context_flushes_its_summaries_when_it_ends(void) {
  char folder[] = "/tmp/millrace-XXXXXX", pattern[64], contents[256];
  CHECK(mkdtemp(folder));
  TFE_Op *op = give(on_writer("CreateSummaryFileWriter", "log"), string_handle(folder));
  run(give(give(give(op, int_handle(10)), int_handle(120000)), string_handle(".v2")));
  op = give(on_writer("WriteScalarSummary", "log"), long_handle(1));
  run(give(give(op, string_handle("accuracy")), int_handle(1)));
  CHECK_FAILS(on_writer("FlushSummaryWriter", "another"), TF_NOT_FOUND, "summary writer");
  TFE_DeleteContext(context);

  glob_t found;
  snprintf(pattern, sizeof pattern, "%s/events.out.tfevents.*.v2", folder);
  CHECK(!glob(pattern, 0, NULL, &found) && found.gl_pathc == 1);
  FILE *file = fopen(found.gl_pathv[0], "rb");
  CHECK(file);
  TF_Buffer events = {contents, fread(contents, 1, sizeof contents, file), NULL};
  CHECK(mentions(&events, "brain.Event:2") && mentions(&events, "accuracy"));
  CHECK(!fclose(file) && !unlink(found.gl_pathv[0]) && !rmdir(folder));
  globfree(&found);
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  a_dataset_outlives_its_ops_and_functions();
  datasets_cannot_be_piled_up_without_end();
  a_context_flushes_its_summaries_when_it_ends();
  TF_DeleteStatus(status);
  return 0;
}

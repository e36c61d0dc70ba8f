/* Each limit in docs/reliability.md is refused by name, and extreme attributes are refused in every kind of use.
 * A small memory budget is in force, so a refusal that came only after the work would name the budget instead. */

#include <limits.h>

#include "limits_check.h"
#include "tensorflow/c/eager/c_api_unified_experimental.h"

static TFE_Context *context;

static void rank_and_element_count(void) {
  int64_t ones[255];
  for (int i = 0; i < COUNT(ones); i++) ones[i] = 1;
  TFE_DeleteTensorHandle(run(fill(context, ones, 254)));
  CHECK_FAILS(fill(context, ones, 255), TF_INVALID_ARGUMENT, "the limit is 254");
  CHECK_FAILS(fill(context, (int64_t[]){1LL << 32, 1LL << 31}, 2), TF_INVALID_ARGUMENT, "overflows 2^63");
  CHECK_FAILS(fill(context, (int64_t[]){0, 1LL << 32, 1LL << 31}, 3), TF_INVALID_ARGUMENT, "overflows 2^63");
  TFE_DeleteTensorHandle(run(fill(context, (int64_t[]){0, INT64_MAX}, 2)));
}

static void outputs_and_lists(void) {
  TF_OutputList *outputs = TF_NewOutputList();
  TF_OutputListSetNumOutputs(outputs, INT_MAX, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "the limit is 1048576");
  TF_DeleteOutputList(outputs);

  TFE_Op *op = op_taking(context, "TensorListReserve", int_handle(-1), int_handle(INT_MAX));
  TFE_OpSetAttrType(op, "element_dtype", TF_FLOAT);
  CHECK_FAILS(op, TF_RESOURCE_EXHAUSTED, "the limit is 268435456");
}

/* It takes no memory, however long it is. */
static void empty_batch(void) {
  TFE_TensorHandle *sounds = run(fill(context, (int64_t[]){INT_MAX, 0}, 2));
  TFE_TensorHandle *rate = run(fill(context, (int64_t[]){1}, 1));
  TFE_Op *op = op_taking(context, "AudioSummaryV2", string_handle("tag", 3), sounds);
  add_input(op, rate);
  TFE_DeleteTensorHandle(rate);
  TFE_OpSetAttrInt(op, "max_outputs", INT_MAX);
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "the limit is 1048576");
}

/* Its type is that of the key in other random ops, which have two more inputs. */
static void unsigned_seed(void) {
  TF_Tensor *seed = TF_AllocateTensor(TF_UINT64, (int64_t[]){2}, 1, 2 * sizeof(uint64_t));
  TFE_Op *op = op_taking(context, "StatelessRandomUniformFullInt", sizes_handle((int64_t[]){5}, 1), wrap(seed));
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "uint64");
}

/* Its type is that of a generator's state in other random ops. */
static void shuffled_handles(void) {
  TFE_TensorHandle *variable = run(variable_op(context, "shuffled"));
  TFE_Op *pack = new_op(context, "Pack", NULL, NULL);
  TFE_OpAddInputList(pack, (TFE_TensorHandle *[]){variable, variable, variable}, 3, status);
  TFE_TensorHandle *shuffled = run(op_taking(context, "RandomShuffle", run(pack), NULL));
  CHECK_EQ(TFE_TensorHandleDataType(shuffled), TF_RESOURCE);
  CHECK_EQ(TFE_TensorHandleNumElements(shuffled, status), 3);
  TFE_DeleteTensorHandle(shuffled);
  TFE_DeleteTensorHandle(variable);
}

/* To visit each of its rows for each pixel would take hours. */
static void tall_empty_filter(void) {
  const int64_t ones[] = {1, 1, 1, 1};
  TFE_Op *op = op_taking(context, "Dilation2D", run(fill(context, (int64_t[]){1, 128, 128, 1}, 4)),
                         run(fill(context, (int64_t[]){INT_MAX, 0, 1}, 3)));
  TFE_OpSetAttrIntList(op, "strides", ones, 4);
  TFE_OpSetAttrIntList(op, "rates", ones, 4);
  set_string(op, "padding", "SAME");
  TFE_TensorHandle *dilated = run(op);
  CHECK_EQ(TFE_TensorHandleNumElements(dilated, status), 128 * 128);
  TFE_DeleteTensorHandle(dilated);
}

/* Nine nodes of a few bytes, each with the most outputs that a node may have. */
static void wide_graphs(void) {
  static const char node[] = "\n\x24\n\1?\x12\6Unpack\x1a\1x\x2a\x0b\n\3num\x12\4\x18\x80\x80\x40"
                             "\x2a\7\n\1T\x12\2\x30\1";
  char text[9 * sizeof node + 64] = "\n\x1d\n\1x\x12\x0bPlaceholder\x2a\x0b\n\5dtype\x12\2\x30\1";
  for (char name = 'a'; name < 'a' + 9; name++) *strchr(strcat(text, node), '?') = name;
  TF_Graph *graph = TF_NewGraph();
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &(TF_Buffer){text, strlen(text), NULL}, options, status);
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "the limit is 8388608");
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteGraph(graph);
}

/* Defines `name(x)` as `callee` applied so many times in a row. */
static void define_caller(const char *name, const char *callee, int calls) {
  TF_Graph *body = TF_NewGraph();
  TF_Output x = placeholder(body, "x", TF_INT32), y = x;
  for (int i = 0; i < calls; i++) {
    TF_OperationDescription *call = TF_NewOperation(body, "PartitionedCall", (char[]){'a' + i, 0});
    TF_AddInputList(call, &y, 1);
    TF_SetAttrTypeList(call, "Tout", (TF_DataType[]){TF_INT32}, 1);
    TF_SetAttrFuncName(call, "f", callee, strlen(callee));
    y = out(finish(call), 0);
  }
  define(context, name, body, 1, &x, y);
}

static void calls(void) {
  define_caller("endless", "endless", 1);
  CHECK_FAILS(op_taking(context, "endless", int_handle(1), NULL), TF_RESOURCE_EXHAUSTED, "deeper than 64 levels");

  /* Each calls the one before ten times. Those that start from "e" have nothing but calls. */
  define_with_constant(context, "fa", "AddV2", 1);
  define_caller("ea", "", 0);
  for (char family = 'e'; family <= 'f'; family++) {
    for (char level = 'b'; level <= 'u'; level++) {
      define_caller((char[]){family, level, 0}, (char[]){family, level - 1, 0}, 10);
    }
    CHECK_FAILS(op_taking(context, (char[]){family, 'u', 0}, int_handle(0), NULL), TF_RESOURCE_EXHAUSTED,
                "more than 2000000 nodes after inlining");
  }
  CHECK_EQ(take_handle(run(op_taking(context, "fc", int_handle(0), NULL))), 100);
}

#define DECODE(op, bytes) op_taking(context, op, string_handle(bytes, sizeof bytes - 1), NULL)

/* Headers that claim 65,000 by 65,000 pixels. */
static void images(void) {
  CHECK_FAILS(DECODE("DecodePng", "\x89PNG\r\n\x1a\n"
                                  "\0\0\0\rIHDR\0\0\xfd\xe8\0\0\xfd\xe8\x08\0\0\0\0\x87\x3c\x86\xd6\0\0\0\1IDAT\0"),
              TF_INVALID_ARGUMENT, "the limit is 536870912 pixels");
  CHECK_FAILS(DECODE("DecodeJpeg", "\xff\xd8\xff\xc0\0\x0b\x08\xfd\xe8\xfd\xe8\1\1\x11\0"
                                   "\xff\xda\0\x08\1\1\0\0\x3f\0\0\xff\xd9"),
              TF_INVALID_ARGUMENT, "the limit is 536870912 samples");
  /* A progressive one is held whole, even when it is to be shrunk. */
  TFE_Op *op = DECODE("DecodeJpeg", "\xff\xd8\xff\xc2\0\x0b\x08\xfd\xe8\xfd\xe8\1\1\x11\0"
                                    "\xff\xda\0\x08\1\1\0\0\0\0\0\xff\xd9");
  TFE_OpSetAttrInt(op, "ratio", 8);
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "the limit is 536870912 samples");
  CHECK_FAILS(DECODE("DecodeGif", "GIF89a\xe8\xfd\xe8\xfd\x80\0\0\0\0\0\1\1\1,\0\0\0\0\xe8\xfd\xe8\xfd\0\2\2\x44\1\0;"),
              TF_INVALID_ARGUMENT, "the limit is 536870912 pixels");
}

static void compressed_data(void) {
  /* A frame that declares 4 GiB. */
  TFE_Op *op = DECODE("DecodeCompressed", "\x28\xb5\x2f\xfd\xc0\x38\0\0\0\0\1\0\0\0\3\0\x10\0");
  set_string(op, "compression_type", "ZSTD");
  CHECK_FAILS(op, TF_RESOURCE_EXHAUSTED, "the limit is 1073741824 bytes");

  /* One that declares nothing, and whose blocks each repeat a byte 2^17 times. */
  enum { BLOCKS = 1 << 15 };
  static char frame[6 + 4 * BLOCKS] = "\x28\xb5\x2f\xfd\0\x38";
  for (int i = 0; i < BLOCKS; i++) memcpy(frame + 6 + 4 * i, i + 1 < BLOCKS ? "\2\0\x10x" : "\3\0\x10x", 4);
  op = op_taking(context, "DecodeCompressed", string_handle(frame, sizeof frame), NULL);
  set_string(op, "compression_type", "ZSTD");
  Millrace_SetMemoryBudget(3ULL << 29);
  CHECK_FAILS(op, TF_RESOURCE_EXHAUSTED, "the limit is 1073741824 bytes");
}

/* An op on a float image of 1x4x4x4, with an attribute that must be refused. */
typedef struct {
  const char *op, *attr;
  int is_list;
} Spoilt;

static void check_refused_everywhere(Spoilt spoilt, int64_t value) {
  const int64_t list[] = {1, value, value, 1}, ones[] = {1, 1, 1, 1}, dims[] = {1, 4, 4, 4};
  const char *other = strcmp(spoilt.attr, "ksize") ? "ksize" : "strides";

  TFE_TensorHandle *image = run(fill(context, dims, 4));
  TFE_Op *op = new_op(context, spoilt.op, image, NULL);
  TF_Graph *graph = TF_NewGraph();
  TF_Output x = placeholder(graph, "x", TF_FLOAT);
  TF_OperationDescription *node = unary(graph, spoilt.op, "y", x);
  if (spoilt.is_list) {
    TFE_OpSetAttrIntList(op, spoilt.attr, list, 4);
    TFE_OpSetAttrIntList(op, other, ones, 4);
    set_string(op, "padding", "VALID");
    TF_SetAttrIntList(node, spoilt.attr, list, 4);
    TF_SetAttrIntList(node, other, ones, 4);
    TF_SetAttrString(node, "padding", "VALID", 5);
  } else {
    TFE_OpSetAttrInt(op, spoilt.attr, value);
    TF_SetAttrInt(node, spoilt.attr, value);
  }
  CHECK_FAILS(op, TF_INVALID_ARGUMENT, "");

  /* What gets into a graph must be refused when it runs, and in a function. */
  TF_Output y = {TF_FinishOperation(node, status), 0};
  if (y.oper) {
    TF_Session *session = open_session(graph);
    TF_Tensor *fed = resolve(image), *result;
    TF_SessionRun(session, NULL, &x, &fed, 1, &y, &result, 1, NULL, 0, NULL, status);
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, spoilt.op);
    end_session(session);
    TF_DeleteTensor(fed);
    define(context, "spoilt", graph, 1, &x, y);
    CHECK_FAILS(new_op(context, "spoilt", image, NULL), TF_INVALID_ARGUMENT, spoilt.op);
    TFE_ContextRemoveFunction(context, "spoilt", status);
  } else {
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, spoilt.op);
    TF_DeleteGraph(graph);
  }
  TFE_DeleteTensorHandle(image);
}

static void extreme_attributes(void) {
  const Spoilt all[] = {{"MaxPool", "ksize", 1},
                        {"AvgPool", "ksize", 1},
                        {"MaxPool", "strides", 1},
                        {"SpaceToDepth", "block_size", 0},
                        {"DepthToSpace", "block_size", 0}};
  const int64_t values[] = {INT64_MIN, -1, 0, 1LL << 62, INT64_MAX};
  for (int i = 0; i < COUNT(all); i++) {
    for (int j = 0; j < COUNT(values); j++) check_refused_everywhere(all[i], values[j]);
  }
}

int main(void) {
  status = TF_NewStatus();
  context = new_context();
  Millrace_SetMemoryBudget(32 << 20);
  rank_and_element_count();
  outputs_and_lists();
  empty_batch();
  unsigned_seed();
  shuffled_handles();
  tall_empty_filter();
  wide_graphs();
  calls();
  images();
  extreme_attributes();
  compressed_data();
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

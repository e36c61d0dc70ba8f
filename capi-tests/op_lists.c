/* Lists of kernels, and descriptions of ops. */

#include "graph_check.h"

static TF_Status *status;

static void kernel_lists(void) {
  TF_Buffer *all = TF_GetAllRegisteredKernels(status), *one = TF_GetRegisteredKernelsForOp("MatMul", status);
  TF_Buffer *none = TF_GetRegisteredKernelsForOp("Unheard", status);
  CHECK_OK(status);
  CHECK(mentions(all, "Conv2D") && mentions(all, "MatMul"));
  CHECK(mentions(one, "MatMul") && mentions(one, "CPU") && !mentions(one, "Conv2D"));
  CHECK_EQ(none->length, 0);
  TF_DeleteBuffer(all);
  TF_DeleteBuffer(one);
  TF_DeleteBuffer(none);
}

static void put(TF_ApiDefMap *map, const char *text) { TF_ApiDefMapPut(map, text, strlen(text), status); }

static void later_descriptions_override_earlier_ones(void) {
  TF_Buffer *ops = TF_GetAllOpList();
  TF_ApiDefMap *map = TF_NewApiDefMap(ops, status);
  CHECK_OK(status);
  TF_DeleteBuffer(ops);
  put(map, "op { graph_op_name: 'Neg' summary: 'First summary' in_arg { name: 'x' rename_to: 'operand' }\n"
           "description: <<END\nTwo\n\"lines\"\nEND\n}");
  CHECK_OK(status);
  put(map, "op { graph_op_name: 'Neg' summary: 'Second summary' }");
  CHECK_OK(status);
  put(map, "op { graph_op_name: 'Neg' in_arg { name: 'bogus' } }");
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "bogus");
  put(map, "op {");
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ApiDefs");

  TF_Buffer *neg = TF_ApiDefMapGet(map, "Negative", 3, status);
  CHECK(mentions(neg, "Second summary") && !mentions(neg, "First summary"));
  CHECK(mentions(neg, "operand") && mentions(neg, "Two\n\"lines\""));
  TF_DeleteBuffer(neg);
  CHECK(!TF_ApiDefMapGet(map, "Unheard", 7, status));
  CHECK_OK(status);
  put(map, "op { graph_op_name: 'Neg' summary: 'Too late' }");
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "TF_ApiDefMapGet");
  TF_DeleteApiDefMap(map);
  TF_DeleteApiDefMap(NULL);
}

int main(void) {
  status = TF_NewStatus();
  kernel_lists();
  later_descriptions_override_earlier_ones();
  TF_DeleteStatus(status);
  return 0;
}

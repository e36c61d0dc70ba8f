/* Collectives between the logical CPUs of one context. Their arithmetic is in the recorded tests. */

#include <pthread.h>

#include "collective_ops.h"

static const Group BOTH = {2, 1};

static void test_on_a_parallel_device(void) {
  Handle x = pair(number(1), number(2));
  for (int i = 0; i < 3; i++) x = keep(run(sum_op(x, BOTH, 1)));
  CHECK_PAIR(x, 12, 12);
  Handle rows = pair(FLOATS(1, 2), FLOATS(3, 4)), none = shaped(TF_FLOAT, (int64_t[]){0}, 1, "");
  CHECK_EQ(TFE_TensorHandleNumElements(keep(run(sum_op(pair(none, none), BOTH, 4))), status), 0);
  CHECK_FLOATS(component(keep(run(collective("CollectiveGatherV2", rows, BOTH, 2))), 2, 1), 1, 2, 3, 4);
  CHECK_FLOATS(component(keep(run(collective("CollectiveAllToAllV2", rows, BOTH, 3))), 2, 1), 2, 4);
}

static void test_across_nested_devices(void) {
  add_parallel(PARALLEL(1), 2, (const char *[]){PARALLEL(0), "CPU:2"});
  Handle sum = keep(run(sum_op(PACK(PARALLEL(1), pair(number(1), number(2)), number(4)), (Group){3, 1}, 1)));
  CHECK_PAIR(keep(component(sum, 2, 0)), 7, 7);
  CHECK_FLOATS(component(sum, 2, 1), 7);
}

/* Defines `total(x, y)`, the sum of x + y over both CPUs. */
static void define_total(void) {
  TF_Graph *body = TF_NewGraph();
  TF_Output inputs[] = {placeholder(body, "x", TF_FLOAT), placeholder(body, "y", TF_FLOAT)};
  TF_Output sum = apply(body, "AddV2", "sum", inputs[0], inputs[1]);
  TF_Output size = int_constant(body, "size", BOTH.size), key = int_constant(body, "key", BOTH.key);
  TF_OperationDescription *desc = binary(body, "CollectiveReduceV2", "total", sum, size);
  TF_AddInput(desc, key);
  TF_AddInput(desc, key);
  TF_AddInputList(desc, NULL, 0);
  TF_SetAttrString(desc, "merge_op", "Add", 3);
  TF_SetAttrString(desc, "final_op", "Id", 2);
  define(context, "total", body, 2, inputs, out(finish(desc), 0));
}

static void test_a_component_that_fails_first_frees_the_other(void) {
  define_total();
  Handle good = pair(FLOATS(1, 2), FLOATS(3, 4)), bad = pair(FLOATS(9, 9), FLOATS(1, 2, 3)), y = FLOATS(10, 20);
  /* Before the group has formed, and after. */
  for (int i = 0; i < 2; i++) {
    CHECK_ENDS_WITH(new_op(context, "total", bad, y), TF_INVALID_ARGUMENT, "Incompatible shapes");
    CHECK_FLOATS(component(calc("total", good, y), 2, 1), 24, 46);
  }
}

static void test_communicators(void) {
  Handle communicator = keep(run(communicator_op(BOTH, pair(keep(int_handle(1)), keep(int_handle(0))))));
  CHECK_PAIR(keep(run(communicating("CollectiveReduceV3", pair(number(1), number(2)), communicator))), 3, 3);
  Handle rows = keep(run(communicating("CollectiveAllToAllV3", pair(FLOATS(1, 3), FLOATS(2, 4)), communicator)));
  CHECK_FLOATS(component(rows, 2, 0), 2, 1);
  CHECK_FLOATS(component(rows, 2, 1), 4, 3);

  CHECK_ENDS_WITH(communicator_op(BOTH, keep(int_handle(2))), TF_INVALID_ARGUMENT, "rank 2");
  CHECK_ENDS_WITH(communicating("CollectiveReduceV3", number(1), variable_handle("v")), TF_INVALID_ARGUMENT, "kind");
  CHECK_ENDS_WITH(on(PARALLEL(0), communicator_op((Group){2, 2}, keep(int_handle(0)))), TF_INVALID_ARGUMENT,
                  "Duplicate ranks");
}

static void test_bad_arguments_abort_nothing(void) {
  CHECK_ENDS_WITH(sum_op(number(1), (Group){-1, 1}, 1), TF_INVALID_ARGUMENT, "group_size");
  CHECK_ENDS_WITH(collective("CollectiveGatherV2", number(1), BOTH, 1), TF_INVALID_ARGUMENT, "rank > 0");
  CHECK_ENDS_WITH(collective("CollectiveAllToAllV2", number(1), BOTH, 1), TF_INVALID_ARGUMENT, "group size");
  CHECK_ENDS_WITH(receive_op(-1, BOTH, 1), TF_INVALID_ARGUMENT, "");
  CHECK_PAIR(keep(run(sum_op(pair(number(1), number(2)), BOTH, 1))), 3, 3);
}

static void test_a_timeout_aborts_later_collectives(void) {
  CHECK_ENDS_WITH(within(0.01f, sum_op(number(1), BOTH, 1)), TF_DEADLINE_EXCEEDED, "timed out");
  CHECK_ENDS_WITH(sum_op(pair(number(1), number(2)), BOTH, 1), TF_DEADLINE_EXCEEDED, "aborted by");
}

static void *abort_soon(void *cause) {
  nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
  TFE_AbortCollectiveOps(context, cause);
  return NULL;
}

static void test_abort(void) {
  TF_Status *cause = TF_NewStatus();
  TFE_AbortCollectiveOps(context, cause);
  CHECK_PAIR(keep(run(sum_op(pair(number(1), number(2)), BOTH, 1))), 3, 3);

  TF_SetStatus(cause, TF_UNAVAILABLE, "a peer is down");
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, abort_soon, cause));
  CHECK_ENDS_WITH(sum_op(number(1), BOTH, 1), TF_UNAVAILABLE, "a peer is down");
  pthread_join(thread, NULL);
  CHECK_STATUS(cause, TF_UNAVAILABLE, "a peer is down");
  CHECK_ENDS_WITH(sum_op(number(1), (Group){1, 2}, 1), TF_UNAVAILABLE, "a peer is down");
  TF_DeleteStatus(cause);
}

int main(void) {
  void (*const tests[])(void) = {
      test_on_a_parallel_device,
      test_across_nested_devices,
      test_a_component_that_fails_first_frees_the_other,
      test_communicators,
      test_bad_arguments_abort_nothing,
      test_a_timeout_aborts_later_collectives,
      test_abort,
  };
  run_parallel_tests(tests, COUNT(tests));
}

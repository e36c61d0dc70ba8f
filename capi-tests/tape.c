/* What a tape records, and the gradients that it gives. */

#include <pthread.h>

#include "tape_check.h"

static void a_plain_tape_answers_once(void) {
  Handle x = FLOATS(3, 4);
  Millrace_Tape *tape = tape_on(x, false);
  Handle y = times(times(x, x), x);
  CHECK_FLOATS(gradient(tape, y, x), 27, 48);
  CHECK(!would_record(tape, x));
  CHECK_NO_GRADIENT(tape, y, x, TF_FAILED_PRECONDITION, "only once");
  Millrace_DeleteTape(tape);
}

static void a_persistent_tape_answers_again(void) {
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Handle square = times(x, x), fourth = times(square, square);
  CHECK_FLOATS(gradient(tape, fourth, x), 108);
  CHECK_FLOATS(gradient(tape, fourth, square), 18);
  CHECK_FLOATS(gradient(tape, x, x), 1);
  CHECK(!would_record(tape, keep(gradient(tape, square, x))));

  /* Targets that depend on each other all count, and so does a source on the way to another. */
  Handle targets[] = {square, times(fourth, fourth)}, sources[] = {x, square, x}, results[3];
  Millrace_TapeGradient(tape, targets, 2, NULL, sources, 3, results, status);
  CHECK_OK(status);
  CHECK_FLOATS(results[0], 17502);
  CHECK_FLOATS(results[1], 2917);
  CHECK_FLOATS(results[2], 17502);
  Millrace_DeleteTape(tape);
}

static void many_uses_add_up(void) {
  Handle x = number(1), sum = x;
  Millrace_Tape *tape = tape_on(x, false);
  for (int i = 1; i <= 10; i++) sum = calc("AddV2", sum, times(x, number(i)));
  CHECK_FLOATS(gradient(tape, sum, x), 56);
  Millrace_DeleteTape(tape);
}

static void output_gradients_weigh_targets(void) {
  Handle x = FLOATS(1, 2), result;
  Millrace_Tape *tape = tape_on(x, false);
  Handle targets[] = {times(x, x), calc("Neg", x, NULL)};
  Millrace_TapeGradient(tape, targets, 2, (Handle[]){NULL, FLOATS(1, 2, 3)}, &x, 1, &result, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "target 1: the gradient is a float tensor of shape [3]");
  Millrace_TapeGradient(tape, targets, 2, (Handle[]){INTS(1, 2), NULL}, &x, 1, &result, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "int32");
  /* A refused call has not used the tape up. */
  Millrace_TapeGradient(tape, targets, 2, (Handle[]){FLOATS(10, 100), NULL}, &x, 1, &result, status);
  CHECK_OK(status);
  CHECK_FLOATS(result, 19, 399);
  Millrace_DeleteTape(tape);
}

static void unconnected_sources_give_null(void) {
  Handle x = number(2), unused = number(3), unwatched = number(4), whole = INTS(5);
  Millrace_Tape *tape = tape_on(x, true);
  watch(tape, unused);
  watch(tape, whole);
  Handle y = times(x, unwatched);
  CHECK(!gradient(tape, y, unused) && !gradient(tape, y, unwatched) && !gradient(tape, x, y));
  CHECK(!gradient(tape, calc("StopGradient", y, NULL), x));
  CHECK(!gradient(tape, times(whole, whole), whole));
  CHECK(would_record(tape, x) && would_record(tape, y) && !would_record(tape, unwatched) && !would_record(tape, whole));
  CHECK(Millrace_TapeWouldRecord(tape, (Handle[]){whole, unwatched, y}, 3, status));
  CHECK(!Millrace_TapeWouldRecord(tape, NULL, 0, status));
  Millrace_DeleteTape(tape);
}

static void variables_are_known_through_any_handle(void) {
  Handle variable = new_variable("v", FLOATS(2, 3));
  Millrace_Tape *tape = tape_on(variable, true);
  Handle other = calc("Identity", variable_handle("v"), NULL);
  Handle y = times(read_floats(variable, NULL), read_floats(other, NULL));
  /* The gradient is that of the values which were read. */
  calc("AssignAddVariableOp", variable, FLOATS(10, 10));
  CHECK_FLOATS(gradient(tape, y, variable), 4, 6);
  CHECK_FLOATS(gradient(tape, y, other), 4, 6);
  CHECK(!would_record(tape, new_variable("w", number(1))));
  CHECK_NO_GRADIENT(tape, variable, variable, TF_INVALID_ARGUMENT, "read first");
  Millrace_DeleteTape(tape);
}

static void a_pause_makes_constants(void) {
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Millrace_TapePause(tape);
  Handle square = times(x, x);
  CHECK(!gradient(tape, square, x) && !would_record(tape, x));
  Millrace_TapeResume(tape);
  CHECK_FLOATS(gradient(tape, times(square, x), x), 9);
  Millrace_DeleteTape(tape);
}

static void unwatching_keeps_what_others_need(void) {
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Handle square = times(x, x), cube = times(square, x), fourth = times(cube, x);
  Millrace_TapeUnwatch(tape, square, status);
  CHECK_OK(status);
  Millrace_TapeUnwatch(tape, fourth, status);
  Millrace_TapeUnwatch(tape, fourth, status);
  CHECK_OK(status);
  CHECK(!would_record(tape, square) && !gradient(tape, square, x) && !gradient(tape, fourth, x));
  CHECK_FLOATS(gradient(tape, cube, x), 27);
  Millrace_TapeUnwatch(tape, x, status);
  CHECK(!gradient(tape, cube, x));
  Millrace_DeleteTape(tape);
}

static void tapes_nest(void) {
  Handle x = new_variable("x", number(2));
  Millrace_Tape *tapes[] = {tape_on(x, false), tape_on(x, false), tape_on(x, false)};
  Handle square = times(read_floats(x, NULL), read_floats(x, NULL));
  Handle first = gradient(tapes[2], times(square, square), x), second = gradient(tapes[1], first, x);
  CHECK_FLOATS(gradient(tapes[0], second, x), 48);
  CHECK_FLOATS(second, 48);
  CHECK_FLOATS(first, 32);
  for (int i = 0; i < COUNT(tapes); i++) Millrace_DeleteTape(tapes[i]);
}

static void copies_pass_gradients(void) {
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, false);
  Handle moved = keep(TFE_TensorHandleCopyToDevice(x, context, CPU(0), status));
  CHECK_FLOATS(gradient(tape, times(moved, keep(TFE_TensorHandleCopySharingTensor(x, status))), x), 6);
  Millrace_DeleteTape(tape);
}

static Millrace_TapeSlices slices(Millrace_Tape *tape, Handle target, Handle source) {
  Millrace_TapeSlices result;
  Millrace_TapeGradientSlices(tape, &target, 1, NULL, &source, 1, &result, status);
  CHECK_OK(status);
  keep(result.indices);
  keep(result.dense_shape);
  return result;
}

static Handle as_floats(Handle integers) {
  TFE_Op *op = new_op(context, "Cast", integers, NULL);
  TFE_OpSetAttrType(op, "DstT", TF_FLOAT);
  return run(op);
}

static void gathers_give_row_slices(void) {
  Handle table = new_variable("table", keep(matrix(4, 1, (float[]){1, 2, 3, 4})));
  Millrace_Tape *tape = tape_on(table, true);
  Handle y = times(read_floats(table, INTS(3, 1)), read_floats(table, INTS(3)));
  Millrace_TapeSlices rows = slices(tape, y, table);
  CHECK_EQ(TFE_TensorHandleDim(rows.values, 0, status), 3);
  CHECK_FLOATS(as_floats(rows.dense_shape), 4, 1);
  TFE_Op *add_up = new_op(context, "UnsortedSegmentSum", keep(rows.values), rows.indices);
  add_input(add_up, keep(int_handle(4)));
  CHECK_FLOATS(run(add_up), 0, 4, 0, 10);
  CHECK_FLOATS(gradient(tape, y, table), 0, 4, 0, 10);

  rows = slices(tape, times(read_floats(table, INTS(0)), read_floats(table, NULL)), table);
  CHECK(!rows.indices && !rows.dense_shape);
  CHECK_FLOATS(rows.values, 11, 1, 1, 1);
  rows = slices(tape, number(1), table);
  CHECK(!rows.values && !rows.indices && !rows.dense_shape);
  Millrace_DeleteTape(tape);
}

static bool has_run(const char *op) {
  TF_Buffer *metadata = TF_NewBuffer();
  TFE_ContextExportRunMetadata(context, metadata, status);
  CHECK_OK(status);
  bool answer = mentions(metadata, op);
  TF_DeleteBuffer(metadata);
  return answer;
}

static void zeros_are_made_only_for_rules_that_read_them(void) {
  Handle x = shaped(TF_FLOAT, (int64_t[]){2, 1, 1, 1}, 4, (float[]){1, 3}), offset = FLOATS(0), outputs[5], result;
  Millrace_Tape *tape = tape_on(x, true);
  watch(tape, offset);
  TFE_Op *op = new_op(context, "FusedBatchNorm", x, FLOATS(1));
  add_input(op, offset);
  for (int i = 0; i < 2; i++) add_input(op, shaped(TF_FLOAT, (int64_t[]){0}, 1, ""));
  TFE_Execute(op, outputs, &(int){5}, status);
  CHECK_OK(status);
  TFE_DeleteOp(op);
  for (int i = 0; i < 5; i++) keep(outputs[i]);
  wait_for_ops();
  TFE_ContextEnableRunMetadata(context);
  const char *ops[] = {"FusedBatchNormGrad", "Fill", "ZerosLike"};
  for (int i = 0; i < COUNT(ops); i++) {
    Millrace_TapeGradient(tape, outputs, 1, &x, &offset, 1, &result, status);
    CHECK_OK(status);
    CHECK_FLOATS(result, 4);
    CHECK_EQ(has_run(ops[i]), i == 0);
  }

  op = new_op(context, "Unpack", x, NULL);
  TFE_OpSetAttrInt(op, "num", 2);
  TFE_Execute(op, outputs, &(int){2}, status);
  TFE_DeleteOp(op);
  keep(outputs[0]);
  CHECK_FLOATS(gradient(tape, keep(outputs[1]), x), 0, 1);
  Millrace_DeleteTape(tape);
}

static void a_missing_rule_matters_only_on_the_path(void) {
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Handle y = calc("TruncateMod", x, number(2));
  CHECK_NO_GRADIENT(tape, y, x, TF_NOT_FOUND, "TruncateMod");
  CHECK_FLOATS(gradient(tape, times(y, number(5)), y), 5);
  CHECK_FLOATS(gradient(tape, times(x, x), x), 6);
  Millrace_DeleteTape(tape);
}

static void a_failed_op_fails_its_gradient(void) {
  Handle x = FLOATS(1, 2);
  Millrace_Tape *tape = tape_on(x, true);
  Handle queued = keep(attempt(new_op(context, "AddV2", x, FLOATS(1, 2, 3))));
  if (queued) {
    CHECK_NO_GRADIENT(tape, queued, x, TF_INVALID_ARGUMENT, "[3]");
    TFE_ContextAsyncWait(context, status);
  }
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "[3]");
  CHECK_FLOATS(gradient(tape, times(x, x), x), 2, 4);
  Millrace_DeleteTape(tape);
}

typedef struct {
  Millrace_Tape *tape;
  Handle x, unrecorded, recorded;
} Visit;

static void *visit(void *argument) {
  Visit *it = argument;
  status = TF_NewStatus();
  it->unrecorded = times(it->x, it->x);
  Millrace_TapeResume(it->tape);
  it->recorded = times(it->x, it->x);
  TF_DeleteStatus(status);
  return NULL;
}

static void a_tape_records_one_thread(void) {
  Handle x = number(3);
  Visit it = {.tape = tape_on(x, true), .x = x};
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, visit, &it) && !pthread_join(thread, NULL));
  CHECK(!would_record(it.tape, x) && !gradient(it.tape, it.unrecorded, x));
  CHECK_FLOATS(gradient(it.tape, it.recorded, x), 6);
  Millrace_DeleteTape(it.tape);
}

static void a_tape_records_one_context_and_may_outlive_it(void) {
  Handle x = number(3);
  TFE_Context *other = new_context();
  Millrace_Tape *tape = Millrace_NewTape(other, true, status);
  watch(tape, x);
  CHECK(!gradient(tape, times(x, x), x));
  CHECK_FLOATS(gradient(tape, keep(run(new_op(other, "Mul", x, x))), x), 6);
  TFE_DeleteContext(other);
  Millrace_DeleteTape(tape);
}

static void bad_arguments_are_refused(void) {
  Handle x = number(3), result;
  CHECK(!Millrace_NewTape(NULL, false, status));
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "ctx");
  Millrace_DeleteTape(NULL);
  Millrace_TapePause(NULL);
  Millrace_TapeResume(NULL);
  CHECK_NO_GRADIENT(NULL, x, x, TF_INVALID_ARGUMENT, "tape");
  Millrace_Tape *tape = tape_on(x, false);
  Millrace_TapeWatch(tape, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "handle");
  Millrace_TapeWatch(tape, calc("MutexV2", NULL, NULL), status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "only tensors and variables");
  CHECK_NO_GRADIENT(tape, x, NULL, TF_INVALID_ARGUMENT, "sources");
  Millrace_TapeGradient(tape, &x, -1, NULL, &x, 1, &result, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "targets");
  Millrace_TapeGradientSlices(tape, &x, 1, NULL, &x, 1, NULL, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "gradients");
  Millrace_TapeGradient(tape, NULL, 0, NULL, &x, 1, &result, status);
  CHECK_OK(status);
  CHECK(!result);
  Millrace_DeleteTape(tape);
}

int main(void) {
  void (*const tests[])(void) = {
      a_plain_tape_answers_once,
      a_persistent_tape_answers_again,
      many_uses_add_up,
      output_gradients_weigh_targets,
      unconnected_sources_give_null,
      variables_are_known_through_any_handle,
      a_pause_makes_constants,
      unwatching_keeps_what_others_need,
      tapes_nest,
      copies_pass_gradients,
      gathers_give_row_slices,
      zeros_are_made_only_for_rules_that_read_them,
      a_missing_rule_matters_only_on_the_path,
      a_failed_op_fails_its_gradient,
      a_tape_records_one_thread,
      a_tape_records_one_context_and_may_outlive_it,
      bad_arguments_are_refused,
  };
  run_tests(tests, COUNT(tests));
  return 0;
}

/* Custom gradients, and when a tape frees what it has saved. */

#include "tape_check.h"

typedef struct {
  float factor;
  int calls, deletions;
} Custom;

static void count_deletion(void *data) { ((Custom *)data)->deletions++; }

/* Gives the last input, which alone is watched, the last output's gradient times the factor. */
static void scaled(void *data, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  Custom *custom = data;
  custom->calls++;
  CHECK(call->ctx == context && custom->deletions == 0);
  CHECK_OK(outcome);
  int last = call->num_outputs - 1;
  for (int i = 0; i < last; i++) CHECK(!call->output_gradients[i]);
  for (int i = 0; i < call->num_inputs; i++) {
    CHECK(!gradients[i]);
    if (!call->wanted[i]) continue;
    gradients[i] = run(new_op(context, "Mul", call->output_gradients[last], number(custom->factor)));
  }
  CHECK(call->num_inputs == 1 || !call->wanted[0]);
}

static void record(Millrace_Tape *tape, Handle x, Handle y, Millrace_TapeBackwardFunc backward, Custom *custom) {
  Millrace_TapeRecordRegion(tape, &x, 1, &y, 1, backward, custom, count_deletion, status);
}

static void a_region_replaces_its_ops(void) {
  for (int persistent = 0; persistent < 2; persistent++) {
    Custom custom = {.factor = 100};
    Handle x = number(3), unwatched = number(1);
    Millrace_Tape *tape = tape_on(x, persistent);
    Handle doubled = times(x, number(2));
    if (persistent) Millrace_TapePause(tape);
    Handle inputs[] = {unwatched, doubled}, outputs[] = {calc("Exp", doubled, NULL), times(doubled, doubled)};
    Millrace_TapeRecordRegion(tape, inputs, 2, outputs, 2, scaled, &custom, count_deletion, status);
    CHECK_OK(status);
    Millrace_TapeResume(tape);
    CHECK_FLOATS(gradient(tape, times(outputs[1], number(5)), x), 1000);
    CHECK(custom.calls == 1 && custom.deletions == !persistent);
    Millrace_DeleteTape(tape);
    CHECK_EQ(custom.deletions, 1);
  }
}

/* The gradient of Identity, as if its input had been squared. */
static void as_square(void *data, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  (void)data, (void)outcome;
  CHECK(!call->op_name && !call->attrs);
  Handle slope = calc("AddV2", call->inputs[0], call->outputs[0]);
  gradients[0] = run(new_op(context, "Mul", call->output_gradients[0], slope));
}

static void an_outer_tape_records_the_callback(void) {
  Handle x = number(3);
  Millrace_Tape *outer = tape_on(x, false), *inner = tape_on(x, false);
  Handle y = calc("Identity", x, NULL);
  Millrace_TapeRecordRegion(inner, &x, 1, &y, 1, as_square, NULL, NULL, status);
  Handle slope = gradient(inner, y, x);
  CHECK_FLOATS(gradient(outer, slope, x), 2);
  CHECK_FLOATS(slope, 6);
  Millrace_DeleteTape(inner);
  Millrace_DeleteTape(outer);
}

/* Runs the op itself, with its attributes, on the gradient. */
static void same_op(void *data, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  (void)data, (void)outcome;
  TFE_Op *op = new_op(call->ctx, call->op_name, call->output_gradients[0], NULL);
  TFE_OpAddAttrs(op, call->attrs);
  gradients[0] = run(op);
}

static void an_op_type_gets_another_gradient(void) {
  Custom first = {.factor = 10}, second = {.factor = 100};
  Handle x = number(2.25f);
  Millrace_Tape *tape = tape_on(x, true);
  Millrace_TapeSetOpGradient(tape, "Round", scaled, &first, count_deletion, status);
  CHECK_OK(status);
  Handle y = calc("Round", calc("Round", x, NULL), NULL);
  Millrace_TapeSetOpGradient(tape, "Round", scaled, &second, count_deletion, status);
  y = calc("Round", y, NULL);
  Millrace_TapeSetOpGradient(tape, "Round", NULL, NULL, NULL, status);
  CHECK(!gradient(tape, calc("Round", x, NULL), x));
  CHECK_FLOATS(gradient(tape, y, x), 10000);
  CHECK(first.calls == 2 && second.calls == 1 && first.deletions + second.deletions == 0);

  Millrace_TapeSetOpGradient(tape, "LeakyRelu", same_op, NULL, NULL, status);
  TFE_Op *op = new_op(context, "LeakyRelu", x, NULL);
  TFE_OpSetAttrFloat(op, "alpha", 0.5f);
  CHECK_FLOATS(gradient(tape, calc("Neg", keep(run(op)), NULL), x), -0.5f);
  Millrace_DeleteTape(tape);
  CHECK(first.deletions == 1 && second.deletions == 1);
}

static void failing(void *data, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  scaled(data, call, gradients, outcome);
  TF_SetStatus(outcome, TF_ABORTED, "no luck");
}

static void a_deleter_runs_once_whatever_fails(void) {
  Custom customs[8] = {0};
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, false);
  Handle y = calc("Neg", x, NULL), z = calc("Neg", y, NULL);
  record(NULL, x, y, scaled, &customs[0]);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "tape");
  record(tape, x, y, NULL, &customs[1]);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "backward");
  record(tape, x, x, scaled, &customs[2]);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "also an input");
  Millrace_TapeSetOpGradient(tape, "NoSuchOp", scaled, &customs[3], count_deletion, status);
  CHECK_STATUS(status, TF_NOT_FOUND, "NoSuchOp");
  record(tape, number(1), y, scaled, &customs[4]);
  CHECK_OK(status);
  for (int i = 0; i <= 4; i++) CHECK_EQ(customs[i].deletions, 1);

  record(tape, x, y, scaled, &customs[5]);
  record(tape, y, z, failing, &customs[6]);
  CHECK_NO_GRADIENT(tape, z, x, TF_ABORTED, "no luck");
  record(tape, x, y, scaled, &customs[7]);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "only once");
  Millrace_DeleteTape(tape);
  for (int i = 0; i < COUNT(customs); i++) CHECK(customs[i].deletions == 1 && customs[i].calls == (i == 6));
}

static void a_gradient_of_the_wrong_shape_is_refused(void) {
  Custom custom = {.factor = 1};
  Handle x = new_variable("x", FLOATS(1, 2)), right = FLOATS(0, 0), wrong = number(0);
  Millrace_Tape *tape = tape_on(x, true);
  record(tape, x, right, scaled, &custom);
  CHECK_FLOATS(gradient(tape, right, x), 1, 1);
  record(tape, x, wrong, scaled, &custom);
  CHECK_NO_GRADIENT(tape, wrong, x, TF_INVALID_ARGUMENT, "should be a float tensor of shape [2]");
  Millrace_DeleteTape(tape);
}

static void note_freed(void *data, size_t length, void *is_freed) {
  (void)length;
  free(data);
  *(bool *)is_freed = true;
}

/* Runs `op(x, 2)`, with a 2 whose memory is followed, and that only the tape can hold afterwards. */
static Handle with_followed(const char *op, Handle x, bool *is_freed) {
  float *two = aligned_alloc(64, 64);
  *two = 2;
  Handle operand = wrap(TF_NewTensor(TF_FLOAT, NULL, 0, two, sizeof *two, note_freed, is_freed));
  Handle result = run(new_op(context, op, x, operand));
  TFE_DeleteTensorHandle(operand);
  wait_for_ops();
  return result;
}

static void expect_freed(void *is_freed, const Millrace_TapeBackward *call, Handle *gradients, TF_Status *outcome) {
  CHECK(((bool *)is_freed)[0] && ((bool *)is_freed)[1]);
  gradients[0] = TFE_TensorHandleCopySharingTensor(call->output_gradients[0], outcome);
}

static void a_plain_tape_frees_as_it_goes(void) {
  bool is_freed[3] = {false};
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, false);
  Handle y = calc("Identity", x, NULL);
  Millrace_TapeRecordRegion(tape, &x, 1, &y, 1, expect_freed, is_freed, NULL, status);
  /* One product is off the path, and the other comes after the region. A sum's rule reads no elements. */
  keep(with_followed("Mul", x, &is_freed[0]));
  y = keep(with_followed("AddV2", keep(with_followed("Mul", y, &is_freed[1])), &is_freed[2]));
  CHECK(!is_freed[0] && !is_freed[1] && is_freed[2]);
  CHECK_FLOATS(gradient(tape, y, x), 2);
  Millrace_DeleteTape(tape);
}

static void unwatching_frees_the_trace(void) {
  bool is_freed[2] = {false};
  Handle x = number(3);
  Millrace_Tape *tape = tape_on(x, true);
  Handle held = keep(with_followed("Mul", x, &is_freed[0])), y = with_followed("Mul", held, &is_freed[1]);
  /* The rules of these read their output, their input and neither. */
  const char *ops[] = {"Tanh", "Sin", "Neg", "Neg"};
  for (int i = 0; i < COUNT(ops); i++) {
    Handle next = run(new_op(context, ops[i], y, NULL));
    TFE_DeleteTensorHandle(y);
    y = next;
  }
  wait_for_ops();
  CHECK(!is_freed[1]);
  Millrace_TapeUnwatch(tape, keep(y), status);
  CHECK(is_freed[1] && !is_freed[0]);
  CHECK_FLOATS(gradient(tape, held, x), 2);
  Millrace_DeleteTape(tape);
  wait_for_ops();
  CHECK(is_freed[0]);
}

static void a_gradient_may_take_the_place_of_its_source(void) {
  Handle x = number(3), slot = x;
  Millrace_Tape *tape = tape_on(x, false);
  Millrace_TapeGradient(tape, (Handle[]){times(x, x)}, 1, NULL, &slot, 1, &slot, status);
  CHECK_FLOATS(slot, 6);
  Millrace_DeleteTape(tape);
}

int main(void) {
  void (*const tests[])(void) = {
      a_region_replaces_its_ops,
      a_gradient_may_take_the_place_of_its_source,
      an_outer_tape_records_the_callback,
      an_op_type_gets_another_gradient,
      a_deleter_runs_once_whatever_fails,
      a_gradient_of_the_wrong_shape_is_refused,
      a_plain_tape_frees_as_it_goes,
      unwatching_frees_the_trace,
  };
  run_tests(tests, COUNT(tests));
  return 0;
}

/* A forked child goes on with the parent's sessions and contexts, whatever the parent's other threads were doing. */

#include <semaphore.h>
#include <stdatomic.h>

#include "workloads.h"

enum { LANES = 3, FORKS = 30 };

static TF_Graph *graph;
static TF_Session *session;
static TFE_Context *context, *queued;
static TFE_TensorHandle *variable, *pending;
static Product product;
static Tally tally;
static Queue queue;
static TF_Output loop;
static atomic_int others_work;

static void *wait_for(void *semaphore) {
  while (sem_wait(semaphore)) continue;
  return NULL;
}

/* qemu 7.2 numbers a new thread one above the highest that lives, and aborts if a child's thread gets a number that the
 * parent had in use. So this leaves the numbers below `gap` to children, by keeping only the last of so many threads. */
static void leave_thread_numbers_to_children(int gap) {
  if (!is_emulated()) return;
  static sem_t soon, never;
  CHECK(!sem_init(&soon, 0, 0) && !sem_init(&never, 0, 0));
  pthread_t threads[gap];
  for (int i = 1; i < gap; i++) threads[i] = start_thread(wait_for, &soon);
  start_thread(wait_for, &never);
  for (int i = 1; i < gap; i++) CHECK(!sem_post(&soon));
  for (int i = 1; i < gap; i++) join_thread(threads[i]);
}

static void step_the_tally(void) {
  perform(session, loop, NULL, tally.step);
  CHECK_OK(status);
}

static void grow_the_graph(void) {
  static atomic_int count;
  char name[32];
  sprintf(name, "added_%d", count++);
  CHECK_EQ(fetch_int(session, int_constant(graph, name, 7)), 7);
}

static void make_use_and_delete(int with_threads) {
  TF_Session *own = configured_session(graph, THREADS(1 + with_threads));
  multiply_in_session(own, product);
  end_session(own);
  TFE_Context *other = configured_context(with_threads, THREADS(1 + with_threads));
  multiply_in_context(other);
  TFE_DeleteContext(other);
}

static void use_new_ones(void) { make_use_and_delete(1); }

static void use_the_contexts(void) {
  multiply_in_context(context);
  update(context, "AssignAddVariableOp", variable, 1);
  multiply_in_context(queued);
}

static void delete_everything(void) {
  end_session(session);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteContext(context);
  TFE_DeleteContext(queued);
}

static void carry_on(void) {
  CHECK_EQ(thread_count(), 1);
  multiply_in_session(session, product);
  CHECK_EQ(thread_count(), LANES);
  int32_t before = fetch_int(session, tally.value);
  step_the_tally();
  CHECK_EQ(fetch_int(session, tally.value), before + 1);
  grow_the_graph();
  /* An op of another thread's may have been cut short. */
  TFE_ContextAsyncWait(queued, status);
  CHECK(TF_GetCode(status) == TF_OK || TF_GetCode(status) == TF_ABORTED);
  use_the_contexts();
  use_new_ones();
  delete_everything();
  /* The contexts that other threads had for themselves still exist, and may have had ops to finish. */
  if (!others_work) EVENTUALLY(thread_count() == 1);
}

static void fork_again(void) {
  leave_thread_numbers_to_children(24);
  multiply_in_session(session, product);
  use_the_contexts();
  IN_CHILD(carry_on);
}

static void after_use(void) {
  multiply_in_session(session, product);
  use_the_contexts();
  IN_CHILD(carry_on);
  IN_CHILD(delete_everything);
  IN_CHILD(fork_again);
}

static void multiply(void) { multiply_in_session(session, product); }

/* qemu 7.2 can hang if one thread forks while another starts and ends threads, in any program. */
static void come_and_go(void) { make_use_and_delete(!is_emulated()); }

/* Each holds different locks most of the time. */
static void (*chores[])(void) = {step_the_tally, step_the_tally, grow_the_graph, multiply, use_the_contexts, come_and_go};

static void *repeat(void *chore) {
  status = TF_NewStatus();
  while (others_work) (*(void (**)(void))chore)();
  TF_DeleteStatus(status);
  return NULL;
}

static void while_others_work(void) {
  pthread_t threads[COUNT(chores)];
  others_work = 1;
  for (int i = 0; i < COUNT(chores); i++) threads[i] = start_thread(repeat, &chores[i]);
  for (int i = 0; i < FORKS; i++) IN_CHILD(carry_on);
  others_work = 0;
  for (int i = 0; i < COUNT(chores); i++) join_thread(threads[i]);
}

static void read_the_queue(void) {
  /* The parent's reader neither keeps its element nor takes the next. */
  enqueue(session, queue, 2);
  TF_Tensor *pair = feed(session, loop, NULL, queue.pair);
  CHECK_OK(status);
  CHECK(!memcmp(TF_TensorData(pair), (int32_t[]){1, 2}, TF_TensorByteSize(pair)));
  TF_DeleteTensor(pair);
  carry_on();
}

static void while_runs_loop_and_wait(void) {
  TF_Session *lasting = session;
  session = configured_session(graph, THREADS(LANES));
  perform(session, loop, NULL, tally.clear);
  enqueue(session, queue, 1);
  Background looping, waiting;
  start_run(&looping, session, loop);
  start_run(&waiting, session, queue.pair);
  EVENTUALLY(fetch_int(session, tally.value) == 1 && fetch_int(session, queue.size) == 0);
  IN_CHILD(read_the_queue);
  enqueue(session, queue, 3);
  CHECK_EQ(end_run(&waiting), TF_OK);
  TF_CloseSession(session, status);
  CHECK_EQ(end_run(&looping), TF_CANCELLED);
  end_session(session);
  session = lasting;
}

enum { QUEUED_OPS = 2000 };

static void finish_the_queued_ops(void) { CHECK_EQ(take_handle(pending), QUEUED_OPS); }

static void with_ops_queued(void) {
  TFE_TensorHandle *one = int_handle(1);
  pending = int_handle(0);
  for (int i = 0; i < QUEUED_OPS; i++) {
    TFE_TensorHandle *sum = run(new_op(queued, "AddV2", pending, one));
    TFE_DeleteTensorHandle(pending);
    pending = sum;
  }
  IN_CHILD(finish_the_queued_ops);
  finish_the_queued_ops();
  TFE_DeleteTensorHandle(one);
}

static void miss_the_op(void) {
  /* If the executor had not begun it, the child's own does, and is stopped here. */
  TFE_DeleteContext(queued);
  TFE_TensorHandleGetStatus(pending, status);
  if (TF_GetCode(status) != TF_CANCELLED) CHECK_STATUS(status, TF_ABORTED, "forked");
}

static void with_an_op_that_never_ends(int does_loop) {
  TFE_Context *lasting = queued;
  queued = configured_context(1, THREADS(1));
  TFE_TensorHandle *one = int_handle(1);
  pending = run(does_loop ? endless_op(queued, one) : endless_wait_op(queued));
  usleep(20000);
  IN_CHILD(miss_the_op);
  TFE_DeleteContext(queued);
  TFE_DeleteTensorHandle(pending);
  TFE_DeleteTensorHandle(one);
  queued = lasting;
}

static const char *partial_run;

static TF_Tensor *end_the_partial_run(void) {
  TF_Tensor *ones = filled(2, 2, 1), *square;
  TF_SessionPRun(session, partial_run, &product.x, &ones, 1, &product.square, &square, 1, NULL, 0, status);
  TF_DeleteTensor(ones);
  return square;
}

static void miss_the_partial_run(void) {
  CHECK(!end_the_partial_run());
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  carry_on();
}

static void during_a_partial_run(void) {
  TF_SessionPRunSetup(session, &product.x, 1, &product.square, 1, NULL, 0, &partial_run, status);
  CHECK_OK(status);
  IN_CHILD(miss_the_partial_run);
  take_filled(end_the_partial_run(), 2);
  TF_DeletePRunHandle(partial_run);
}

static atomic_int is_stuck;

static void stick(const char *text) {
  (void)text;
  is_stuck = 1;
  EVENTUALLY(!is_stuck);
}

static void be_refused(void) {
  CHECK(!feed(session, loop, NULL, tally.value));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  CHECK(!TFE_NewOp(context, "AddV2", status));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  use_new_ones();
  delete_everything();
}

/* The callback waits for the thread that forks, as one that needs Python's global lock would. */
static void while_a_callback_is_stuck(void) {
  TF_RegisterLogListener(stick);
  TF_Output text = out(finish(unary(graph, "AsString", "text", tally.value)), 0);
  TF_OperationDescription *desc = unary(graph, "Identity", "printed", text);
  TF_AddControlInput(desc, finish(unary(graph, "PrintV2", "print", text)));
  Background printing;
  start_run(&printing, session, out(finish(desc), 0));
  EVENTUALLY(is_stuck);
  IN_CHILD(be_refused);
  is_stuck = 0;
  CHECK_EQ(end_run(&printing), TF_OK);
  IN_CHILD(carry_on);
}

static void call_from_a_handler(void) { TF_DeleteGraph(TF_NewGraph()); }

int main(void) {
  leave_thread_numbers_to_children(48);
  /* Being the first, these run while the library's own handlers keep other threads out. */
  CHECK(!pthread_atfork(call_from_a_handler, call_from_a_handler, call_from_a_handler));
  status = TF_NewStatus();
  graph = TF_NewGraph();
  product = add_product(graph);
  tally = add_tally(graph);
  queue = add_queue(graph);
  loop = add_announced_loop(graph, tally);
  session = configured_session(graph, THREADS(LANES));
  perform(session, loop, NULL, tally.clear);
  context = configured_context(0, THREADS(LANES));
  queued = configured_context(1, THREADS(LANES));
  variable = run(variable_op(context, "variable"));
  update(context, "AssignVariableOp", variable, 0);

  after_use();
  while_others_work();
  while_runs_loop_and_wait();
  with_ops_queued();
  with_an_op_that_never_ends(0);
  with_an_op_that_never_ends(1);
  during_a_partial_run();
  while_a_callback_is_stuck();

  delete_everything();
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

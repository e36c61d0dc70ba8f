/* The host keeps its threads, its signals and its floating-point mode, and can exit when it likes. */

#include <fenv.h>
#include <float.h>
#include <math.h>

#include "workloads.h"

static TF_Graph *graph;
static Product product;

static void one_thread_means_one(void) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetConfig(options, THREADS(1), status);
  TF_Graph *model = TF_NewGraph();
  TF_Session *session = TF_LoadSessionFromSavedModel(options, NULL, "c-examples/digits-model", (const char *[]){"serve"},
                                                     1, model, NULL, status);
  CHECK_OK(status);
  multiply_in_session(session, add_product(model));
  Queue queue = add_queue(model);
  for (int i = 0; i < 2; i++) enqueue(session, queue, i);
  TF_DeleteTensor(feed(session, queue.pair, NULL, queue.pair));
  CHECK_OK(status);
  TFE_Context *context = configured_context(0, THREADS(1));
  multiply_in_context(context);
  CHECK_EQ(thread_count(), 1);
}

/* One of each thing that has threads. */
typedef struct {
  TF_Session *session;
  const char *partial_run;
  TFE_Context *context;
  TFE_TensorHandle *result;
} Everything;

static Everything start_everything(void) {
  Everything all = {.session = configured_session(graph, THREADS(3)), .context = configured_context(1, THREADS(3))};
  multiply_in_session(all.session, product);
  TF_SessionPRunSetup(all.session, &product.x, 1, &product.square, 1, NULL, 0, &all.partial_run, status);
  CHECK_OK(status);
  multiply_in_context(all.context);
  TFE_TensorHandle *one = int_handle(1);
  all.result = run(new_op(all.context, "AddV2", one, one));
  TFE_DeleteTensorHandle(one);
  return all;
}

static pthread_barrier_t meeting;

static void *choose_an_executor(void *context) {
  status = TF_NewStatus();
  TFE_Executor *executor = TFE_NewExecutor(true, false, 0);
  TFE_ContextSetExecutorForThread(context, executor);
  multiply_in_context(context);
  TFE_DeleteExecutor(executor);
  TF_DeleteStatus(status);
  for (int i = 0; i < 2; i++) pthread_barrier_wait(&meeting);
  return NULL;
}

static void nothing_keeps_running(void) {
  int descriptors = descriptor_count();
  Everything all = start_everything();
  CHECK(!pthread_barrier_init(&meeting, NULL, 2));
  pthread_t thread = start_thread(choose_an_executor, all.context);
  pthread_barrier_wait(&meeting);
  /* The host's two, two pools of two, two executors and the partial run. */
  CHECK_EQ(thread_count(), 9);
  end_session(all.session);
  TFE_DeleteContext(all.context);
  EVENTUALLY(thread_count() == 2);
  CHECK_EQ(descriptor_count(), descriptors);
  CHECK_EQ(take_handle(all.result), 2);
  pthread_barrier_wait(&meeting);
  join_thread(thread);
}

typedef struct {
  struct sigaction actions[NSIG];
  sigset_t mask;
  stack_t stack;
} Signals;

static void read_signals(Signals *signals) {
  memset(signals, 0, sizeof *signals);
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &signals->actions[number]);
  CHECK(!pthread_sigmask(SIG_SETMASK, NULL, &signals->mask) && !sigaltstack(NULL, &signals->stack));
}

static void handlers_stay(void) {
  static Signals before, after;
  read_signals(&before);
  start_everything();
  read_signals(&after);
  for (int number = 1; number < NSIG; number++) {
    CHECK(before.actions[number].sa_handler == after.actions[number].sa_handler);
    CHECK_EQ(sigismember(&before.mask, number), sigismember(&after.mask, number));
  }
  /* Nor was any set as the library was loaded. */
  CHECK(after.actions[SIGSEGV].sa_handler == SIG_DFL && after.stack.ss_flags == SS_DISABLE);
}

/* A thread that did not block the signal would get it, and its default action would end the process. */
static void signals_go_to_the_hosts_threads(void) {
  start_everything();
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGTERM);
  CHECK(!pthread_sigmask(SIG_BLOCK, &wanted, NULL) && !kill(getpid(), SIGTERM));
  CHECK_EQ(sigwaitinfo(&wanted, NULL), SIGTERM);
}

static void print_to(const char *stream) {
  TF_Graph *own = TF_NewGraph();
  TF_Output text = out(finish(unary(own, "AsString", "text", int_constant(own, "number", 42))), 0);
  TF_OperationDescription *desc = unary(own, "PrintV2", "print", text);
  TF_SetAttrString(desc, "output_stream", stream, strlen(stream));
  TF_Operation *print = finish(desc);
  perform(open_session(own), text, NULL, print);
  CHECK_OK(status);
}

static int is_pending(int number) {
  sigset_t pending;
  return !sigpending(&pending) && sigismember(&pending, number);
}

static void a_console_without_a_reader(void) {
  int ends[2], errors = dup(STDERR_FILENO);
  CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR && !pipe(ends) && !close(ends[0]));
  CHECK(dup2(ends[1], STDOUT_FILENO) >= 0 && dup2(ends[1], STDERR_FILENO) >= 0);
  print_to("stdout");
  print_to("stderr");
  print_to("log(error)");
  dup2(errors, STDERR_FILENO);

  /* A host that blocks the signal finds none of ours, and does not lose its own. */
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  CHECK(!pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL));
  print_to("stdout");
  CHECK(!is_pending(SIGPIPE) && !raise(SIGPIPE));
  print_to("stdout");
  CHECK(is_pending(SIGPIPE));
}

/* Divides in a session, as constants that the planner folds, and eagerly. */
static void check_quotient(float a, float b, float quotient) {
  TF_Graph *own = TF_NewGraph();
  TF_Output operands[2];
  TFE_TensorHandle *handles[2];
  for (int i = 0; i < 2; i++) {
    TF_Tensor *value = filled(SIDE, SIDE, i ? b : a);
    TF_OperationDescription *desc = TF_NewOperation(own, "Const", i ? "b" : "a");
    TF_SetAttrType(desc, "dtype", TF_FLOAT);
    TF_SetAttrTensor(desc, "value", value, status);
    operands[i] = out(finish(desc), 0);
    handles[i] = wrap(value);
  }
  TF_Output y = apply(own, "RealDiv", "y", operands[0], operands[1]);
  TF_Session *session = configured_session(own, THREADS(2));
  take_filled(feed(session, operands[1], filled(SIDE, SIDE, b), y), quotient);
  take_filled(feed(session, y, NULL, y), quotient);
  take_filled(resolve(run(new_op(configured_context(0, THREADS(2)), "RealDiv", handles[0], handles[1]))), quotient);
}

static void the_floating_point_mode_stays(void) {
  /* Some processors have no traps. */
  feenableexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID);
  int traps = fegetexcept();
  CHECK(!fesetround(FE_TOWARDZERO));
  check_quotient(1, 0, INFINITY);
  check_quotient(1, 3, 0x1.555556p-2f);
  check_quotient(FLT_MIN, 2, 0);
  volatile float one = 1, tiny = FLT_MIN;
  CHECK(fegetexcept() == traps && one / 3 == 0x1.555554p-2f && tiny / 2 > 0);
#ifdef __x86_64__
  /* fegetexcept asks only the x87 unit. */
  CHECK_EQ(~__builtin_ia32_stmxcsr() >> 7 & FE_ALL_EXCEPT, traps);
#endif
}

static void *work_for_ever(void *unused) {
  status = TF_NewStatus();
  for (;;) {
    Everything all = start_everything();
    end_session(all.session);
    TFE_DeleteContext(all.context);
  }
  return unused;
}

static Everything lasting;

/* As a C++ host's static destructors do. */
static void clean_up_at_exit(void) {
  multiply_in_session(lasting.session, product);
  multiply_in_context(lasting.context);
  end_session(lasting.session);
  TFE_DeleteContext(lasting.context);
}

static int exits;

static void exit_while_others_run(void) {
  CHECK(!atexit(clean_up_at_exit));
  lasting = start_everything();
  static Background looping, waiting;
  TF_Session *session = open_session(graph);
  start_run(&looping, session, add_endless_loop(graph, "loop", int_constant(graph, "one", 1)));
  start_run(&waiting, session, add_queue(graph).pair);
  for (int i = 0; i < 2; i++) start_thread(work_for_ever, NULL);
  usleep(2000 * exits);
  exit(0);
}

int main(void) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  product = add_product(graph);
  IN_CHILD(one_thread_means_one);
  IN_CHILD(nothing_keeps_running);
  IN_CHILD(handlers_stay);
  IN_CHILD(signals_go_to_the_hosts_threads);
  IN_CHILD(a_console_without_a_reader);
  IN_CHILD(the_floating_point_mode_stays);
  for (exits = 0; exits < 10; exits++) IN_CHILD(exit_while_others_run);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

/* Sessions whose workers and masters are killed, frozen and replaced. */

#include "sessions.h"

static TF_Status *status;
static Pair pair;
static TF_Graph *graph;
/* `never` is on task 0 and waits for task 1. `both` needs both tasks, and `near` only task 0. */
static TF_Output size, never, both, near;

/* TensorFlow's worker may learn that its own connection to task 0 was cut only by using it, which costs one run. */
static void check_recovered(TF_Session *session) {
  if (peers_are_tensorflow()) {
    try_int(session, both, status);
    if (TF_GetCode(status) != TF_OK) CHECK_STATUS(status, TF_UNAVAILABLE, "WorkerService/RecvTensor");
  }
  CHECK_EQ(fetch_int(session, both), 9);
}

static void a_lost_worker_fails_the_run(pid_t *worker, int is_frozen) {
  TF_Session *session = session_at(graph, pair.targets[0], NULL);
  CHECK_EQ(fetch_int(session, both), 9);
  Waiter waiter;
  start_waiting(&waiter, session, never, size, status);
  if (is_frozen) freeze_process(*worker);
  else kill_process(*worker);
  finish_waiting(&waiter);
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  try_int(session, both, status);
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  CHECK_EQ(fetch_int(session, near), 3);

  if (is_frozen) {
    thaw_process(*worker);
  } else {
    /* The new process knows nothing of the old session. */
    *worker = start_peer(pair.cluster, "worker", 1);
    try_int(session, both, status);
    CHECK_STATUS(status, TF_ABORTED, "task:1");
    end_session(session);
    session = session_at(graph, pair.targets[0], NULL);
  }
  check_recovered(session);
  end_session(session);
}

static void a_lost_master_fails_the_run(pid_t *master, int is_frozen) {
  TF_Session *session = session_at(graph, pair.targets[0], NULL);
  Waiter waiter;
  start_waiting(&waiter, session, never, size, status);
  if (is_frozen) freeze_process(*master);
  else kill_process(*master);
  finish_waiting(&waiter);
  CHECK_STATUS(status, TF_UNAVAILABLE, "localhost");
  if (is_frozen) kill_process(*master);

  *master = start_server(pair.cluster, "worker", 0);
  try_int(session, near, status);
  CHECK_STATUS(status, TF_ABORTED, "restarted");
  end_session(session);
  session = session_at(graph, pair.targets[0], NULL);
  check_recovered(session);
  end_session(session);
}

/* It lasts several peer timeouts, in which TensorFlow's server would lose patience with mere pings. */
static void a_long_wait_is_no_fault(void) {
  Message config = {0};
  put_int(&config, 11, 8000); /* operation_timeout_in_ms */
  TF_Session *session = session_at(graph, pair.targets[0], &config);
  try_int(session, never, status);
  CHECK_STATUS(status, TF_DEADLINE_EXCEEDED, "");
  end_session(session);
}

static void a_session_waits_a_while_for_tasks(pid_t *master) {
  setenv("MILLRACE_STARTUP_TIMEOUT_MS", "200", 1);
  TF_Session *session = session_at(graph, pair.targets[0], NULL);
  try_int(session, near, status);
  CHECK_STATUS(status, TF_UNAVAILABLE, "cannot reach localhost");
  *master = start_server(pair.cluster, "worker", 0);
  try_int(session, near, status);
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  end_session(session);
  kill_process(*master);
  /* On a busy machine, TensorFlow takes longer than the default to start. */
  setenv("MILLRACE_STARTUP_TIMEOUT_MS", "500000", 1);
  *master = start_server(pair.cluster, "worker", 0);
}

int main(void) {
  setenv("MILLRACE_PEER_TIMEOUT_MS", "2000", 1);
  status = TF_NewStatus();
  pair = new_pair();
  graph = TF_NewGraph();
  never = on(TASK_0, unary(graph, "Neg", "never", endless_wait(graph, TASK_1, &size)));
  near = on(TASK_0, unary(graph, "Neg", "near", int_constant(graph, "three", -3)));
  both = on(TASK_0, unary(graph, "Abs", "both", on(TASK_1, unary(graph, "Square", "far", near))));

  pid_t master;
  a_session_waits_a_while_for_tasks(&master);
  Waiter early = {.session = session_at(graph, pair.targets[0], NULL), .output = both, .status = status};
  CHECK(pthread_create(&early.thread, NULL, wait_in_run, &early) == 0);
  pid_t worker = start_peer(pair.cluster, "worker", 1);
  finish_waiting(&early);
  CHECK_OK(status);
  end_session(early.session);

  a_long_wait_is_no_fault();
  for (int is_frozen = 0; is_frozen < 2; is_frozen++) {
    a_lost_worker_fails_the_run(&worker, is_frozen);
    a_lost_master_fails_the_run(&master, is_frozen);
  }
  kill_process(master);
  kill_process(worker);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

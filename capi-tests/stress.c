/* Runs, writes to a variable, growth of the graph and a close, all at once on one session. */

#include <stdatomic.h>

#include "workloads.h"

enum { ROUNDS = 8, WIDTH = 256, BATCH = 24, WRITES = 12 };

static TF_Graph *graph;
static TF_Session *session;
static TF_Output x, y, new_weights;
static TF_Operation *assign, *add;
static Tally tally;
/* Every weight is a number from `done` to `begun`: the writes that have returned, and those that have started. */
static atomic_int begun, done, reads, steps, nodes, is_closing;

static void build(void) {
  graph = TF_NewGraph();
  TF_OperationDescription *desc = TF_NewOperation(graph, "VarHandleOp", "weights");
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_SetAttrShape(desc, "shape", (int64_t[]){WIDTH, WIDTH}, 2);
  TF_Output handle = out(finish(desc), 0);
  new_weights = placeholder(graph, "new_weights", TF_FLOAT);
  assign = apply(graph, "AssignVariableOp", "assign", handle, new_weights).oper;
  add = apply(graph, "AssignAddVariableOp", "add", handle, new_weights).oper;
  desc = unary(graph, "ReadVariableOp", "read", handle);
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  x = placeholder(graph, "x", TF_FLOAT);
  y = apply(graph, "MatMul", "y", x, out(finish(desc), 0));
  tally = add_tally(graph);
}

/* Whether the last call succeeded. Only the close may make one fail. */
static int is_open(void) {
  if (TF_GetCode(status) == TF_OK) return 1;
  CHECK_STATUS(status, TF_CANCELLED, "closed");
  CHECK(is_closing);
  return 0;
}

/* A run sees one value of the variable, whole, and none older than the last write that had returned. */
static int read_weights(int turn) {
  int least = done;
  TF_Tensor *result = feed(session, x, filled(1 + turn % 3 * BATCH, WIDTH, 1), y);
  if (!is_open()) return 0;
  float first = *(float *)TF_TensorData(result);
  if (first < least * WIDTH || first > begun * WIDTH) FAIL("saw write %g, not %d to %d", first / WIDTH, least, begun);
  take_filled(result, first);
  reads++;
  return 1;
}

/* Some pauses are long enough for the variable to be frozen and packed again. */
static int write_weights(int turn) {
  int number = ++begun, goal = reads + (turn % 6 == 5 ? 140 : 1);
  perform(session, new_weights, filled(WIDTH, WIDTH, turn % 2 ? 1 : number), turn % 2 ? add : assign);
  if (!is_open()) return 0;
  done = number;
  EVENTUALLY(reads >= goal || is_closing);
  return 1;
}

static int step_the_tally(int turn) {
  int least = steps;
  perform(session, x, NULL, tally.step);
  if (!is_open()) return 0;
  steps++;
  TF_Tensor *value = feed(session, x, NULL, tally.value);
  if (!is_open()) return 0;
  /* No step is lost, and only the other thread's can be uncounted. */
  int32_t seen = take_int(value);
  CHECK(seen > least && seen <= steps + 1);
  if (turn % 64 == 0) usleep(100);
  return 1;
}

static int grow_the_graph(int turn) {
  char name[32];
  sprintf(name, "constant_%d", nodes++);
  TF_Output constant = int_constant(graph, name, turn);
  name[0] = 'C';
  TF_Tensor *sum = feed(session, x, NULL, apply(graph, "AddV2", name, constant, constant));
  if (!is_open()) return 0;
  CHECK_EQ(take_int(sum), 2 * turn);
  usleep(100);
  return 1;
}

typedef int Chore(int turn);
static Chore *chores[] = {read_weights,   read_weights,   read_weights,   write_weights,
                          step_the_tally, step_the_tally, grow_the_graph, grow_the_graph};

static void *repeat(void *chore) {
  status = TF_NewStatus();
  for (int turn = 0; (*(Chore **)chore)(turn); turn++) continue;
  TF_DeleteStatus(status);
  return NULL;
}

int main(int argc, char **argv) {
  status = TF_NewStatus();
  for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : ROUNDS); round++) {
    build();
    session = configured_session(graph, THREADS(1 + round % 3));
    begun = done = reads = steps = is_closing = 0;
    perform(session, new_weights, filled(WIDTH, WIDTH, 0), assign);
    perform(session, x, NULL, tally.clear);
    pthread_t threads[COUNT(chores)];
    for (int i = 0; i < COUNT(chores); i++) threads[i] = start_thread(repeat, &chores[i]);
    EVENTUALLY(done >= WRITES - round % WRITES);
    is_closing = 1;
    TF_CloseSession(session, status);
    CHECK_OK(status);
    for (int i = 0; i < COUNT(chores); i++) join_thread(threads[i]);
    TF_DeleteGraph(graph);
    end_session(session);
  }
  TF_DeleteStatus(status);
  return 0;
}

/* Loops built with TF_NewWhile. */

#include "graph_check.h"

static TF_Status *status;

/* Starts a loop whose first variable counts up to `limit`. */
static TF_WhileParams counting(TF_Graph *graph, const char *name, TF_Output *initial, int count, int32_t limit) {
  TF_WhileParams loop = TF_NewWhile(graph, initial, count, status);
  CHECK_OK(status);
  CHECK_EQ(loop.ninputs, count);
  loop.name = name;
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.cond_output = apply(cond, "Less", "less", loop.cond_inputs[0], int_constant(cond, "limit", limit));
  loop.body_outputs[0] = apply(body, "Add", "next", loop.body_inputs[0], int_constant(body, "one", 1));
  return loop;
}

/* The sum over i < 4 of 3 * i, by an inner loop that adds i three times. */
static void loops_nest(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output zero = int_constant(graph, "zero", 0), last[2], inner_last[3];
  TF_WhileParams outer = counting(graph, "outer", (TF_Output[]){zero, zero}, 2, 4);
  TF_Output start[] = {int_constant(outer.body_graph, "zero", 0), outer.body_inputs[1], outer.body_inputs[0]};
  TF_WhileParams inner = counting(outer.body_graph, "inner", start, 3, 3);
  inner.body_outputs[1] = apply(inner.body_graph, "Add", "sum", inner.body_inputs[1], inner.body_inputs[2]);
  inner.body_outputs[2] = inner.body_inputs[2];
  TF_FinishWhile(&inner, status, inner_last);
  CHECK_OK(status);
  outer.body_outputs[1] = inner_last[1];
  TF_FinishWhile(&outer, status, last);
  CHECK_OK(status);
  CHECK(TF_GraphOperationByName(graph, "outer/body/inner/cond/less"));
  CHECK_STR(TF_OperationOpType(last[1].oper), "Exit");
  CHECK_EQ(compute_int(graph, last[0]), 4);
  CHECK_EQ(compute_int(graph, last[1]), 18);
  TF_DeleteGraph(graph);
}

static void a_constant_result_does_not_keep_the_loop_going(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output zero = int_constant(graph, "zero", 0), last[2];
  TF_WhileParams loop = counting(graph, "loop", (TF_Output[]){zero, zero}, 2, 3);
  loop.body_outputs[1] = int_constant(loop.body_graph, "seven", 7);
  TF_FinishWhile(&loop, status, last);
  CHECK_OK(status);
  CHECK_EQ(compute_int(graph, last[1]), 7);
  TF_DeleteGraph(graph);
}

static void a_bad_loop_leaves_the_graph_as_it_was(void) {
  TF_Graph *graph = TF_NewGraph();
  TF_Output zero = int_constant(graph, "zero", 0), last;
  TF_NewWhile(graph, NULL, 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "at least one input");

  const char *causes[] = {"cond_output", "body_outputs", "name", "bool", "another graph", "float"};
  for (int mistake = 0; mistake < COUNT(causes); mistake++) {
    TF_WhileParams loop = counting(graph, "loop", &zero, 1, 3);
    if (mistake == 0) loop.cond_output.oper = NULL;
    if (mistake == 1) loop.body_outputs[0].oper = NULL;
    if (mistake == 2) loop.name = NULL;
    if (mistake == 3) loop.cond_output = loop.cond_inputs[0];
    if (mistake == 4) loop.body_outputs[0] = zero;
    if (mistake == 5) loop.body_outputs[0] = placeholder(loop.body_graph, "other", TF_FLOAT);
    TF_FinishWhile(&loop, status, &last);
    CHECK_STATUS(status, TF_INVALID_ARGUMENT, causes[mistake]);
  }
  TF_WhileParams aborted = counting(graph, "loop", &zero, 1, 3);
  TF_AbortWhile(&aborted);
  CHECK_EQ(count_operations(graph), 1);
  CHECK_EQ(TF_OperationOutputNumConsumers(zero), 0);

  for (int attempt = 0; attempt < 2; attempt++) {
    TF_WhileParams loop = counting(graph, "loop", &zero, 1, 3);
    TF_FinishWhile(&loop, status, &last);
    CHECK_EQ(TF_GetCode(status), attempt == 0 ? TF_OK : TF_INVALID_ARGUMENT);
  }
  CHECK_EQ(compute_int(graph, last), 3);
  TF_DeleteGraph(graph);
}

int main(void) {
  status = TF_NewStatus();
  loops_nest();
  a_constant_result_does_not_keep_the_loop_going();
  a_bad_loop_leaves_the_graph_as_it_was();
  TF_DeleteStatus(status);
  return 0;
}

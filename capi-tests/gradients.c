/* TF_AddGradients and its kin: results, names and errors. The rules themselves are checked in Rust. */

#include "millrace/gradients.h"

#include "graph_check.h"

#define LIST(...) (TF_Output[]){__VA_ARGS__}, COUNT(((TF_Output[]){__VA_ARGS__}))

static TF_Status *status;
static TF_Graph *graph;

static void new_graph(void) {
  TF_DeleteGraph(graph);
  graph = TF_NewGraph();
}

static const char *fresh_name(void) {
  static char name[20];
  static int serial;
  snprintf(name, sizeof name, "n%d", serial++);
  return name;
}

static TF_Output constant(TF_DataType dtype, const int64_t *dims, int rank, const void *values, size_t size) {
  TF_Tensor *tensor = TF_AllocateTensor(dtype, dims, rank, size);
  memcpy(TF_TensorData(tensor), values, size);
  TF_OperationDescription *desc = TF_NewOperation(graph, "Const", fresh_name());
  TF_SetAttrType(desc, "dtype", dtype);
  TF_SetAttrTensor(desc, "value", tensor, status);
  CHECK_OK(status);
  TF_DeleteTensor(tensor);
  return out(finish(desc), 0);
}

static TF_Output number(float value) { return constant(TF_FLOAT, NULL, 0, &value, sizeof value); }

static TF_Output map(const char *op, TF_Output x) { return out(finish(unary(graph, op, fresh_name(), x)), 0); }

static TF_Output times(TF_Output x, TF_Output y) { return apply(graph, "Mul", fresh_name(), x, y); }

/* The output, which needs no feed, has exactly these elements. */
#define CHECK_VALUES(output, type, ...)                                                     \
  do {                                                                                      \
    const type expected[] = {__VA_ARGS__};                                                  \
    TF_Session *session = open_session(graph);                                              \
    TF_Tensor *result;                                                                      \
    TF_SessionRun(session, NULL, NULL, NULL, 0, &(output), &result, 1, NULL, 0, NULL, status); \
    CHECK_OK(status);                                                                       \
    CHECK_EQ(TF_TensorByteSize(result), sizeof expected);                                   \
    for (int i = 0; i < COUNT(expected); i++) {                                             \
      type found = ((type *)TF_TensorData(result))[i];                                      \
      if (found != expected[i]) FAIL("element %d of %s is %g", i, #output, (double)found);  \
    }                                                                                       \
    TF_DeleteTensor(result);                                                                \
    end_session(session);                                                                   \
  } while (0)

static int is_under(TF_Output output, const char *scope) {
  return !strncmp(TF_OperationName(output.oper), scope, strlen(scope));
}

static void outputs_that_depend_on_each_other_all_count(void) {
  new_graph();
  TF_Output x = number(3), square = map("Square", x), eighth = map("Square", map("Square", square)), dx;
  TF_AddGradients(graph, LIST(square, eighth), &x, 1, NULL, status, &dx);
  CHECK_OK(status);
  CHECK_VALUES(dx, float, 17502);

  TF_AddGradients(graph, LIST(eighth, square, square), &x, 1, NULL, status, &dx);
  CHECK_OK(status);
  CHECK_VALUES(dx, float, 17508);
}

static void results_come_in_the_order_asked_for(void) {
  new_graph();
  TF_Output a = number(2), b = number(5), product = times(a, b), y = times(product, a), seed = number(10), found[4];
  TF_AddGradients(graph, &y, 1, LIST(b, product, a, b), &seed, status, found);
  CHECK_OK(status);
  CHECK_VALUES(found[0], float, 40);
  CHECK_VALUES(found[1], float, 20);
  CHECK_VALUES(found[2], float, 200);
  CHECK_VALUES(found[3], float, 40);

  TF_Output second;
  TF_AddGradients(graph, &found[2], 1, &a, 1, NULL, status, &second);
  CHECK_OK(status);
  CHECK_VALUES(second, float, 100);
}

static void nodes_are_named_under_a_prefix(void) {
  new_graph();
  TF_Output x = number(3), y = map("Square", x), seed = number(7), dx;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &dx);
  CHECK(is_under(dx, "gradients/"));
  TF_AddGradientsWithPrefix(graph, NULL, &y, 1, &x, 1, NULL, status, &dx);
  CHECK(is_under(dx, "gradients_1/"));
  /* Even a gradient that is just the one given. */
  TF_AddGradientsWithPrefix(graph, "mine", &x, 1, &x, 1, &seed, status, &dx);
  CHECK_OK(status);
  CHECK(is_under(dx, "mine/"));
  CHECK_VALUES(dx, float, 7);

  TF_AddGradientsWithPrefix(graph, "mine", &y, 1, &x, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "prefix [mine] conflicts with existing node");
  TF_AddGradientsWithPrefix(graph, TF_OperationName(x.oper), &y, 1, &x, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "conflicts with existing node");
  TF_AddGradientsWithPrefix(graph, "min", &y, 1, &x, 1, NULL, status, &dx);
  CHECK_OK(status);
}

static void a_failure_leaves_the_graph_as_it_was(void) {
  new_graph();
  TF_Output x = number(3), apart = number(4), y = map("Square", x), whole = int_constant(graph, "whole", 1), dx;
  TF_Output forbidden = map("Square", map("PreventGradient", x));
  TF_Graph *other = TF_NewGraph();
  TF_Output foreign = placeholder(other, "foreign", TF_FLOAT);
  int count = count_operations(graph);

  TF_AddGradients(graph, &y, 1, &apart, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "unreachable from the output node(s)");
  TF_AddGradients(graph, &y, 1, &x, 1, &whole, status, &dx);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "the gradient of output 0 must be float");
  TF_AddGradients(graph, &forbidden, 1, &x, 1, NULL, status, &dx);
  CHECK(TF_GetCode(status) != TF_OK && strstr(TF_Message(status), "PreventGradient"));
  TF_AddGradients(graph, &(TF_Output){y.oper, 1}, 1, &x, 1, NULL, status, &dx);
  CHECK(TF_GetCode(status) != TF_OK);
  TF_AddGradients(graph, &y, 1, &foreign, 1, NULL, status, &dx);
  CHECK(TF_GetCode(status) != TF_OK);
  TF_AddGradients(graph, &y, -1, &x, 1, NULL, status, &dx);
  CHECK_EQ(TF_GetCode(status), TF_INVALID_ARGUMENT);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, NULL);
  CHECK_EQ(TF_GetCode(status), TF_INVALID_ARGUMENT);
  CHECK_EQ(count_operations(graph), count);
  TF_DeleteGraph(other);
}

static void a_missing_rule_names_its_op(void) {
  new_graph();
  TF_Output x = number(3), y = apply(graph, "Mod", "remainder", x, number(2)), dx;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_NOT_FOUND, "Mod");

  TF_Output pair = constant(TF_FLOAT, (int64_t[]){2}, 1, (float[]){1, 2}, 2 * sizeof(float));
  TF_Output index = apply(graph, "ArgMax", "index", pair, int_constant(graph, "axis", 0));
  TF_AddGradients(graph, &index, 1, &pair, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_NOT_FOUND, "ArgMax");
}

static void a_stopped_gradient_has_no_operation(void) {
  new_graph();
  TF_Output a = number(2), b = number(5), y = times(map("StopGradient", a), b), found[2];
  TF_AddGradients(graph, &y, 1, LIST(a, b), NULL, status, found);
  CHECK_OK(status);
  CHECK(!found[0].oper);
  CHECK_VALUES(found[1], float, 2);
}

static void a_gather_gives_rows_or_the_whole(void) {
  new_graph();
  const float elements[] = {1, 2, 3, 4, 5, 6, 7, 8};
  const int32_t rows[] = {3, 0, 3};
  TF_Output table = constant(TF_FLOAT, (int64_t[]){4, 2}, 2, elements, sizeof elements), scale = number(2), dense;
  TF_Output indices = constant(TF_INT32, (int64_t[]){3}, 1, rows, sizeof rows);
  TF_Output y = times(apply(graph, "Gather", "rows", table, indices), scale);

  Millrace_GraphGradient found[2];
  Millrace_AddGradients(graph, NULL, &y, 1, LIST(table, scale), NULL, status, found);
  CHECK_OK(status);
  CHECK_VALUES(found[0].values, float, 2, 2, 2, 2, 2, 2);
  CHECK_VALUES(found[0].indices, int32_t, 3, 0, 3);
  CHECK_VALUES(found[0].shape, int32_t, 4, 2);
  CHECK(!found[1].indices.oper && !found[1].shape.oper);
  CHECK_VALUES(found[1].values, float, 33);

  TF_AddGradients(graph, &y, 1, &table, 1, NULL, status, &dense);
  CHECK_OK(status);
  CHECK_VALUES(dense, float, 2, 2, 0, 0, 0, 0, 4, 4);
}

/* Starts a loop that runs three times. Its variables are a counter, `x` and `factor`. */
static TF_WhileParams thrice(TF_Output x, TF_Output factor) {
  TF_Graph *outer = graph;
  TF_WhileParams loop = TF_NewWhile(graph, LIST(number(0), x, factor), status);
  CHECK_OK(status);
  graph = loop.cond_graph;
  loop.cond_output = apply(graph, "Less", "less", loop.cond_inputs[0], number(3));
  graph = loop.body_graph;
  loop.body_outputs[0] = apply(graph, "Add", "next", loop.body_inputs[0], number(1));
  loop.body_outputs[2] = loop.body_inputs[2];
  graph = outer;
  return loop;
}

/* Ends the loop, whose second variable becomes `next` in each iteration, and gives that variable's last value. */
static TF_Output finish_loop(TF_WhileParams *loop, TF_Output next) {
  TF_Output last[3];
  loop->name = fresh_name();
  loop->body_outputs[1] = next;
  TF_FinishWhile(loop, status, last);
  CHECK_OK(status);
  return last[1];
}

static TF_Output times_cube(TF_Output x, TF_Output factor) {
  TF_WhileParams loop = thrice(x, factor);
  return finish_loop(&loop, apply(loop.body_graph, "Mul", "product", loop.body_inputs[1], loop.body_inputs[2]));
}

static void loops_of_switch_and_merge(void) {
  new_graph();
  TF_Output x = number(5), factor = number(2), y = times_cube(x, factor), found[2], second;
  TF_AddGradients(graph, &y, 1, LIST(x, factor), NULL, status, found);
  CHECK_OK(status);
  CHECK_VALUES(found[0], float, 8);
  CHECK_VALUES(found[1], float, 60);
  TF_AddGradients(graph, &found[1], 1, &factor, 1, NULL, status, &second);
  CHECK_OK(status);
  CHECK_VALUES(second, float, 60);

  TF_Graph *outer = graph;
  TF_WhileParams loop = thrice(y, factor);
  graph = loop.body_graph;
  TF_Output next = times_cube(loop.body_inputs[1], loop.body_inputs[2]);
  graph = outer;
  TF_Output times_twelfth = finish_loop(&loop, next);
  TF_AddGradients(graph, &times_twelfth, 1, LIST(x, factor), NULL, status, found);
  CHECK_OK(status);
  CHECK_VALUES(found[0], float, 4096);
  CHECK_VALUES(found[1], float, 5 * 12 * 2048);
}

static void an_integer_counter_has_a_gradient(void) {
  new_graph();
  TF_Output first = int_constant(graph, "first", 2), last, dx;
  TF_WhileParams loop = TF_NewWhile(graph, &first, 1, status);
  TF_Graph *cond = loop.cond_graph, *body = loop.body_graph;
  loop.name = "loop";
  loop.cond_output = apply(cond, "Less", "less", loop.cond_inputs[0], int_constant(cond, "limit", 10));
  loop.body_outputs[0] = apply(body, "Add", "next", loop.body_inputs[0], int_constant(body, "one", 1));
  TF_FinishWhile(&loop, status, &last);
  TF_AddGradients(graph, &last, 1, &first, 1, NULL, status, &dx);
  CHECK_OK(status);
  CHECK_VALUES(dx, int32_t, 1);

  TF_Output within = out(TF_GraphOperationByName(graph, "loop/body/next"), 0);
  TF_AddGradients(graph, &last, 1, &within, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "the source 'loop/body/next' is within it");
}

static void a_loop_with_state_is_refused(void) {
  new_graph();
  TF_Output x = number(5), dx;
  TF_WhileParams loop = thrice(x, x);
  TF_Graph *body = loop.body_graph;
  TF_Output shape = out(finish(unary(body, "Shape", "shape", loop.body_inputs[1])), 0);
  TF_OperationDescription *noise = unary(body, "RandomUniform", "noise", shape);
  TF_SetAttrType(noise, "dtype", TF_FLOAT);
  TF_Output y = finish_loop(&loop, apply(body, "Mul", "product", loop.body_inputs[1], out(finish(noise), 0)));
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &dx);
  CHECK_STATUS(status, TF_UNIMPLEMENTED, "it holds the RandomUniform");
}

static void a_long_chain_needs_no_deep_stack(void) {
  new_graph();
  TF_Output x = number(3), y = x, dx;
  for (int i = 0; i < 100001; i++) y = map("Neg", y);
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &dx);
  CHECK_OK(status);
  CHECK_VALUES(dx, float, -1);
}

int main(void) {
  status = TF_NewStatus();
  outputs_that_depend_on_each_other_all_count();
  results_come_in_the_order_asked_for();
  nodes_are_named_under_a_prefix();
  a_failure_leaves_the_graph_as_it_was();
  a_missing_rule_names_its_op();
  a_stopped_gradient_has_no_operation();
  a_gather_gives_rows_or_the_whole();
  loops_of_switch_and_merge();
  an_integer_counter_has_a_gradient();
  a_loop_with_state_is_refused();
  a_long_chain_needs_no_deep_stack();
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}

/* A listener receives what graphs print. */

#include "graph_check.h"

static char heard[100];

static void listen_to(const char *text) { strncat(heard, text, sizeof heard - strlen(heard) - 1); }

int main(void) {
  TF_RegisterLogListener(listen_to);
  TF_Graph *graph = TF_NewGraph();
  TF_Output text = out(finish(unary(graph, "AsString", "text", int_constant(graph, "number", 42))), 0);
  TF_Operation *print = finish(unary(graph, "PrintV2", "print", text));
  TF_OperationDescription *desc = unary(graph, "Identity", "after", int_constant(graph, "one", 1));
  TF_AddControlInput(desc, print);
  CHECK_EQ(compute_int(graph, out(finish(desc), 0)), 1);
  CHECK(!strncmp(heard, "42", 2));
  TF_DeleteGraph(graph);
  return 0;
}

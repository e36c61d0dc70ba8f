/* Graphs of 100,000 nodes are imported, run, differentiated, exported and deleted on a small stack. */

#include "large_graphs.h"

#include "workloads.h"

enum { STACK_BYTES = 256 << 10 };

static int most_nodes = 100000;

static void check(Form form, int nodes) {
  Encoded encoded = large_graph(form, nodes);
  TF_Graph *graph = TF_NewGraph();
  TF_ImportGraphDefOptions *options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, &(TF_Buffer){encoded.data, encoded.length, NULL}, options, status);
  CHECK_OK(status);
  TF_DeleteImportGraphDefOptions(options);
  free(encoded.data);
  CHECK_EQ(count_operations(graph), nodes + 2);

  TF_Output x = out(TF_GraphOperationByName(graph, "x"), 0), y = out(TF_GraphOperationByName(graph, "y"), 0), slope;
  TF_Session *session = open_session(graph);
  take_filled(feed(session, x, filled(1, 2, 2), y), 2 * slope_of(form, nodes));
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  CHECK_OK(status);
  take_filled(feed(session, x, filled(1, 2, 2), slope), slope_of(form, nodes));

  TF_Buffer *exported = TF_NewBuffer();
  TF_GraphToGraphDef(graph, exported, status);
  CHECK(exported->length >= encoded.length);
  TF_DeleteBuffer(exported);
  end_session(session);
  TF_DeleteGraph(graph);
}

static void *check_all(void *unused) {
  status = TF_NewStatus();
  for (Form form = 0; form < FORMS; form++) check(form, form == CHAIN || form == FAN ? most_nodes : most_nodes / 10);
  TF_DeleteStatus(status);
  return unused;
}

int main(int argc, char **argv) {
  if (argc > 1) most_nodes = atoi(argv[1]);
  pthread_attr_t attributes;
  pthread_t thread;
  CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, STACK_BYTES));
  CHECK(!pthread_create(&thread, &attributes, check_all, NULL));
  join_thread(thread);
  return 0;
}

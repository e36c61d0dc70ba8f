/* The network's threads end with their last user. A forked child gets a status from the parent's servers and remote
 * objects, can delete them without harming the parent, and can make its own. */

#include "../process.h"
#include "remote.h"

static TF_Graph *graph;
static TF_Output seven;
static TF_Server *server;
static TF_Session *session;
static TFE_Context *context;
static TFE_TensorHandle *variable, *away;

static TF_Session *session_at(const char *target) {
  TF_SessionOptions *options = TF_NewSessionOptions();
  TF_SetTarget(options, target);
  TF_Session *made = TF_NewSession(graph, options, status);
  CHECK_OK(status);
  TF_DeleteSessionOptions(options);
  return made;
}

static void start_everything(void) {
  Message def = server_def("solo=localhost:0", "solo", 0);
  server = TF_NewServer(def.data, def.length, status);
  TF_ServerStart(server, status);
  CHECK_OK(status);
  session = session_at(TF_ServerTarget(server));
  context = join(1);
  variable = variable_on(context, WORKER(0), 5);
  away = run(read_op(context, variable));
}

static void use_everything(void) {
  CHECK_EQ(fetch_int(session, seven), 7);
  CHECK_EQ(value_of(context, variable), 5);
  CHECK_EQ(twice_on(context, WORKER(0), 4), 8);
}

static void delete_everything(void) {
  end_session(session);
  TFE_DeleteTensorHandle(away);
  TFE_DeleteTensorHandle(variable);
  TFE_DeleteContext(context);
  TF_DeleteServer(server);
}

static void in_the_child(void) {
  TF_Tensor *result;
  TF_SessionRun(session, NULL, NULL, NULL, 0, &seven, &result, 1, NULL, 0, NULL, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  CHECK(!TFE_NewOp(context, "AddV2", status));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  CHECK(!TFE_TensorHandleResolve(away, status));
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
  TF_ServerStop(server, status);
  CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");

  /* The parent has a connection to this address, which the child must not take for its own. */
  TF_Session *own = session_at(TF_ServerTarget(server));
  CHECK_EQ(fetch_int(own, seven), 7);
  end_session(own);
  delete_everything();

  start_everything();
  use_everything();
  delete_everything();
  EVENTUALLY(thread_count() == 1);
}

static void *join_the_server(void *outcome) {
  TF_ServerJoin(server, outcome);
  return NULL;
}

static void run_locally(void) { CHECK_EQ(fetch_int(session, seven), 7); }

int main(void) {
  status = TF_NewStatus();
  graph = TF_NewGraph();
  seven = int_constant(graph, "seven", 7);
  start_worker(start_server, 0);
  int descriptors = descriptor_count();
  for (int round = 0; round < 2; round++) {
    start_everything();
    use_everything();
    IN_CHILD(in_the_child);
    use_everything();

    /* A thread that waits for the network does not spoil the fork. */
    TF_Session *remote = session;
    session = open_session(graph);
    TF_Status *joined = TF_NewStatus();
    pthread_t thread = start_thread(join_the_server, joined);
    usleep(10000);
    IN_CHILD(run_locally);
    end_session(session);
    session = remote;
    TF_ServerStop(server, status);
    join_thread(thread);
    TF_DeleteStatus(joined);

    delete_everything();
    EVENTUALLY(thread_count() == 1 && descriptor_count() == descriptors);
  }
  remove_worker(0);
  return 0;
}

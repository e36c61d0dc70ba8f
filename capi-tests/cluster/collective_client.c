/* One client drives a parallel device whose components are other tasks', and replaces one of them. */

#include "member.h"

static const Group BOTH = {2, 1};

static int ports[2];

static const char *layout(void) {
  static char text[128];
  sprintf(text, "client=localhost:0;worker=localhost:%d,localhost:%d", ports[0], ports[1]);
  return text;
}

static pid_t start_worker(int index) {
  Message def = with_leader(server_def(layout(), "worker", index), WORKER(0));
  return start_defined(&def, false);
}

static Message client_def(void) { return with_leader(server_def(layout(), "client", 0), WORKER(0)); }

static Handle one_each(float first, float second) { return PACK(PARALLEL(1), number(first), number(second)); }

int main(void) {
  status = TF_NewStatus();
  ports[0] = free_port(), ports[1] = free_port();
  pid_t first = start_worker(0), second = start_worker(1);
  open_context(false);
  Message def = client_def();
  TFE_ContextSetServerDef(context, 0, def.data, def.length, status);
  CHECK_OK(status);
  add_parallel(PARALLEL(1), 2, (const char *[]){WORKER(0) "/device:CPU:0", WORKER(1) "/device:CPU:0"});

  Handle x = one_each(2, 3), squares = times(x, x);
  CHECK_PAIR(squares, 4, 9);
  CHECK_PAIR(keep(run(sum_op(squares, BOTH, 1))), 13, 13);

  kill_process(second);
  CHECK_ENDS_WITH(sum_op(squares, BOTH, 1), TF_UNAVAILABLE, "");

  ports[1] = free_port();
  second = start_worker(1);
  def = client_def();
  TFE_ContextUpdateServerDef(context, 0, def.data, def.length, status);
  CHECK_OK(status);
  CHECK_PAIR(keep(run(sum_op(one_each(5, 6), BOTH, 1))), 11, 11);

  close_context();
  kill_process(first);
  kill_process(second);
  TF_DeleteStatus(status);
}

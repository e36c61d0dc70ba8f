/* Members of a collective are killed, frozen, aborted and replaced. This process is task 0, and leads.
 *
 * `collective_faults CLUSTER INDEX SIZE PART` is another member. */

#include <pthread.h>

#include "member.h"

enum { LONG = 1 << 20 };

static const char *program;
static char cluster[128];
static Group group;

static void forget_handles(void) {
  while (kept_count > 0) TFE_DeleteTensorHandle(kept[--kept_count]);
}

/* Tries one sum, and checks it if it succeeds. */
static bool try_sum(void) {
  Handle sum = attempt(sum_op(ramp(LONG, 1), group, 1));
  if (sum) check_ramp(sum, LONG, group.size);
  forget_handles();
  return sum;
}

static _Noreturn void play(int index, const char *part) {
  open_context(false);
  enable(cluster, index);
  report_ready();
  if (!strcmp(part, "steady")) {
    /* What a real worker does: go on until something fails, and then start afresh. */
    for (;;)
      if (!try_sum()) usleep(20000), enable(cluster, index);
  }
  if (strcmp(part, "idle")) {
    CHECK(try_sum());
    check_ramp(run(receive_op(3, group, 2)), 3, 1);
  }
  if (!strcmp(part, "abort")) {
    TF_SetStatus(status, TF_DATA_LOSS, "my disk has gone");
    TFE_AbortCollectiveOps(context, status);
  }
  for (;;) pause();
}

static pid_t start_member(int index, const char *part) {
  const char number[] = {'0' + index, 0}, size[] = {'0' + group.size, 0};
  return start_process((const char *[]){program, cluster, number, size, part, NULL});
}

static TFE_Op *send_op(int instance) { return collective("CollectiveBcastSendV2", ramp(3, 1), group, instance); }

/* Forms a new cluster of two, whose other member takes part in one sum and one broadcast. */
static pid_t start_pair(const char *part) {
  group = (Group){2, 1};
  sprintf(cluster, "worker=localhost:%d,localhost:%d", free_port(), free_port());
  enable(cluster, 0);
  pid_t member = start_member(1, part);
  CHECK(try_sum());
  keep(run(send_op(2)));
  return member;
}

#define CHECK_HEALTH(timeout, code)                                        \
  do {                                                                     \
    TFE_CollectiveOpsCheckPeerHealth(context, WORKER(1), timeout, status); \
    CHECK_STATUS(status, code, "");                                        \
  } while (0)

static void (*mishap)(pid_t);

static void *strike_soon(void *member) {
  usleep(100000);
  mishap(*(pid_t *)member);
  return NULL;
}

/* Runs an op that waits for `member`, while `what` happens to that. */
static void during(TFE_Op *op, void (*what)(pid_t), pid_t member) {
  pthread_t thread;
  mishap = what;
  CHECK(!pthread_create(&thread, NULL, strike_soon, &member));
  complete(op);
  pthread_join(thread, NULL);
}

static void test_a_killed_member_is_replaced_at_another_address(void) {
  Handle variable = TFE_TensorHandleCopySharingTensor(new_variable("v", number(5)), status);
  pid_t member = start_pair("once");
  CHECK_HEALTH(0, TF_OK);
  during(sum_op(ramp(LONG, 1), group, 1), kill_process, member);
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  CHECK_HEALTH(0, TF_UNAVAILABLE);
  CHECK_ENDS_WITH(sum_op(number(1), (Group){1, 9}, 1), TF_UNAVAILABLE, "aborted by");

  kill_process(start_pair("once"));
  CHECK_FLOATS(run(sum_op(read_floats(keep(variable), NULL), (Group){1, 9}, 1)), 5);
}

static void test_a_frozen_member(void) {
  pid_t member = start_pair("once");
  during(sum_op(ramp(LONG, 1), group, 1), freeze_process, member);
  CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  CHECK_HEALTH(50, TF_DEADLINE_EXCEEDED);
  thaw_process(member);
  CHECK_HEALTH(0, TF_OK);
  kill_process(member);
}

/* A source asks nobody for anything, so it has to watch: in a known broadcast, and in a new one. */
static void test_a_source_loses_its_receiver(void) {
  for (int instance = 2; instance <= 3; instance++) {
    pid_t member = start_pair("once");
    during(send_op(instance), kill_process, member);
    CHECK_STATUS(status, TF_UNAVAILABLE, "task:1");
  }
}

static void test_a_restart_is_noticed(void) {
  kill_process(start_pair("once"));
  pid_t member = start_member(1, "idle");
  CHECK_HEALTH(0, TF_FAILED_PRECONDITION);
  CHECK_ENDS_WITH(sum_op(ramp(LONG, 1), group, 1), TF_FAILED_PRECONDITION, "restarted");
  kill_process(member);
}

static void test_an_abort_reaches_other_tasks(void) {
  pid_t member = start_pair("abort");
  CHECK_ENDS_WITH(sum_op(ramp(LONG, 1), group, 1), TF_DATA_LOSS, "my disk has gone");
  kill_process(member);
}

static void test_a_member_that_lives_but_never_comes(void) {
  pid_t member = start_pair("once");
  CHECK_ENDS_WITH(within(0.05f, sum_op(ramp(LONG, 1), group, 1)), TF_DEADLINE_EXCEEDED, "timed out");
  kill_process(member);
}

static void recover(void) {
  for (int attempts = 0; !try_sum(); attempts++) {
    CHECK(attempts < 20);
    enable(cluster, 0);
  }
}

static void test_survivors_go_on(void) {
  group = (Group){3, 1};
  sprintf(cluster, "worker=localhost:%d,localhost:%d,localhost:%d", free_port(), free_port(), free_port());
  enable(cluster, 0);
  pid_t members[] = {start_member(1, "steady"), start_member(2, "steady")};
  void (*const mishaps[])(pid_t) = {kill_process, freeze_process};
  for (int i = 0; i < COUNT(mishaps); i++) {
    recover();
    pthread_t thread;
    mishap = mishaps[i];
    CHECK(!pthread_create(&thread, NULL, strike_soon, &members[i]));
    while (try_sum()) continue;
    /* The other survivor may have started afresh before this one asks it for anything. */
    if (TF_GetCode(status) != TF_FAILED_PRECONDITION) CHECK_STATUS(status, TF_UNAVAILABLE, "");
    pthread_join(thread, NULL);
    if (mishap == freeze_process) kill_process(members[i]);
    members[i] = start_member(i + 1, "steady");
  }
  recover();
  for (int i = 0; i < 5; i++) CHECK(try_sum());
  for (int i = 0; i < COUNT(members); i++) kill_process(members[i]);
}

int main(int argc, char **argv) {
  status = TF_NewStatus();
  program = argv[0];
  setenv("MILLRACE_PEER_TIMEOUT_MS", "3000", 1);
  if (argc == 5) {
    snprintf(cluster, sizeof cluster, "%s", argv[1]);
    group = (Group){atoi(argv[3]), 1};
    play(atoi(argv[2]), argv[4]);
  }
  void (*const tests[])(void) = {
      test_a_killed_member_is_replaced_at_another_address,
      test_a_frozen_member,
      test_a_source_loses_its_receiver,
      test_a_restart_is_noticed,
      test_an_abort_reaches_other_tasks,
      test_a_member_that_lives_but_never_comes,
      test_survivors_go_on,
  };
  for (int i = 0; i < COUNT(tests); i++) {
    open_context(false);
    tests[i]();
    close_context();
  }
  TF_DeleteStatus(status);
}

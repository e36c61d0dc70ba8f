/* Every kind of collective between three processes.
 *
 * `collectives CLUSTER INDEX [MOST_RINGS]` is one of them. test_collectives.py has TensorFlow play the same part. */

#include "member.h"

enum { TASKS = 3 };

static const Group FIRST_CPUS = {TASKS, 1}, ALL_CPUS = {2 * TASKS, 2};

/* A TensorFlow leader forgets its own limit if another member describes the instance first. */
static int most_rings = 2;

static void with_one_cpu_each(int rank) {
  const int lengths[] = {1, 48, 1000, 4000000};
  int instance = 0;
  for (int i = 0; i < COUNT(lengths); i++) {
    TFE_Op *op = sum_op(ramp(lengths[i], rank + 1), FIRST_CPUS, ++instance);
    if (i + 1 == COUNT(lengths)) TFE_OpSetAttrInt(op, "max_subdivs_per_device", most_rings);
    check_ramp(run(op), lengths[i], 6);
  }
  instance++;
  for (int round = 1; round <= 20; round++)
    CHECK_FLOATS(run(sum_op(number(round * rank), FIRST_CPUS, instance)), 3 * round);
  CHECK_FLOATS(run(collective("CollectiveGatherV2", FLOATS(rank, 7), FIRST_CPUS, ++instance)), 0, 7, 1, 7, 2, 7);
  CHECK_FLOATS(run(collective("CollectiveAllToAllV2", FLOATS(rank, 10 + rank, 20 + rank), FIRST_CPUS, ++instance)),
               10 * rank, 10 * rank + 1, 10 * rank + 2);
  for (int source = 0; source < TASKS; source++) {
    instance++;
    TFE_Op *op = rank == source ? collective("CollectiveBcastSendV2", ramp(5000, source + 1), FIRST_CPUS, instance)
                                : receive_op(5000, FIRST_CPUS, instance);
    check_ramp(run(op), 5000, source + 1);
  }
}

static void with_two_cpus_each(int task) {
  add_parallel(PARALLEL(1), 2, (const char *[]){"CPU:0", "CPU:1"});
  Handle x = PACK(PARALLEL(1), ramp(999, 2 * task), ramp(999, 2 * task + 1));
  TFE_Op *op = new_op(context, "CollectiveReduce", x, NULL);
  TFE_OpSetAttrInt(op, "group_size", ALL_CPUS.size);
  TFE_OpSetAttrInt(op, "group_key", ALL_CPUS.key);
  TFE_OpSetAttrInt(op, "instance_key", 1);
  TFE_OpSetAttrIntList(op, "subdiv_offsets", (int64_t[]){0, 1, -2}, 3);
  set_string(op, "merge_op", "Add");
  set_string(op, "final_op", "Div");
  check_ramp(component(keep(run(op)), 2, 1), 999, 2.5f);

  Handle ranks = PACK(PARALLEL(1), FLOATS(2 * task), FLOATS(2 * task + 1));
  CHECK_FLOATS(component(keep(run(collective("CollectiveGatherV2", ranks, ALL_CPUS, 2))), 2, 0), 0, 1, 2, 3, 4, 5);

  /* The source is the second CPU of task 2. */
  TFE_Executor *usual = TFE_ContextGetExecutorForThread(context), *other = TFE_NewExecutor(true, false, 0);
  TFE_ContextSetExecutorForThread(context, other);
  op = task == 2 ? collective("CollectiveBcastSendV2", ramp(9, 4), ALL_CPUS, 3) : receive_op(9, ALL_CPUS, 3);
  Handle second = run(on("CPU:1", op));
  TFE_ContextSetExecutorForThread(context, usual);
  check_ramp(run(receive_op(9, ALL_CPUS, 3)), 9, 4);
  check_ramp(second, 9, 4);
  TFE_DeleteExecutor(usual);
  TFE_DeleteExecutor(other);
}

/* TensorFlow's own communicators do not span tasks. */
static void with_a_communicator(int rank) {
  Handle communicator = keep(run(communicator_op((Group){TASKS, 3}, keep(int_handle(rank)))));
  CHECK_FLOATS(run(communicating("CollectiveReduceV3", number(rank), communicator)), 3);
  CHECK_FLOATS(run(communicating("CollectiveAllToAllV3", FLOATS(rank, rank, rank), communicator)), 0, 1, 2);
}

static void play(const char *cluster, int index) {
  open_context(false);
  enable(cluster, index);
  char name[64];
  sprintf(name, "/job:worker/replica:0/task:%d/device:CPU:0", index);
  CHECK_STR(TFE_TensorHandleDeviceName(calc("Neg", number(1), NULL), status), name);
  with_one_cpu_each(index);
  with_two_cpus_each(index);
  if (!peers_are_tensorflow()) with_a_communicator(index);
  close_context();
}

static void test_refusals(const char *cluster) {
  open_context(false);
  TFE_EnableCollectiveOps(context, "\xff", 1, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "");
  Message def = with_leader(server_def(cluster, "worker", 0), WORKER(7));
  TFE_EnableCollectiveOps(context, def.data, def.length, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "collective_group_leader");
  TFE_CollectiveOpsCheckPeerHealth(context, WORKER(1), 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no cluster");
  enable(cluster, 0);
  TFE_CollectiveOpsCheckPeerHealth(context, WORKER(0), 0, status);
  CHECK_OK(status);
  TFE_CollectiveOpsCheckPeerHealth(context, WORKER(7), 0, status);
  CHECK_STATUS(status, TF_INVALID_ARGUMENT, "no task");
  close_context();
}

int main(int argc, char **argv) {
  status = TF_NewStatus();
  if (argc > 3) most_rings = atoi(argv[3]);
  if (argc > 2) {
    report_ready();
    play(argv[1], atoi(argv[2]));
  } else {
    char cluster[128];
    sprintf(cluster, "worker=localhost:%d,localhost:%d,localhost:%d", free_port(), free_port(), free_port());
    test_refusals(cluster);
    /* The others start before their leader. */
    const pid_t others[] = {start_process((const char *[]){argv[0], cluster, "1", NULL}),
                            start_process((const char *[]){argv[0], cluster, "2", NULL})};
    play(cluster, 0);
    for (int i = 0, outcome; i < COUNT(others); i++) CHECK(waitpid(others[i], &outcome, 0) > 0 && outcome == 0);
  }
  TF_DeleteStatus(status);
}

/* Trains the network of tape_network.h in two processes. Each takes half of every batch, and they average their
 * gradients. The weights must come out as they do when one process takes the whole batch.
 *
 * Usage: data_parallel DIGITS_FILE */

#include <sys/wait.h>
#include <unistd.h>

#include "tape_digits.h"
#include "tensorflow/c/c_api_experimental.h"

enum { WORKERS = 2, BATCH = 16, STEPS = 30 };

/* What rounding may come to, as a share of the largest weight. */
static const float TOLERANCE = 1e-4f;

/* Makes the context one task of the job. On several machines, only the addresses would differ. */
static void join(Network *net, int index, const int ports[WORKERS]) {
  char text[512];
  snprintf(text, sizeof text,
           "cluster { job { name: 'worker'"
           "  tasks { key: 0 value: 'localhost:%d' }"
           "  tasks { key: 1 value: 'localhost:%d' } } }"
           "job_name: 'worker' task_index: %d protocol: 'grpc' "
           "default_session_config { experimental { collective_group_leader: '/job:worker/replica:0/task:0' } }",
           ports[0], ports[1], index);
  TF_Buffer *server = TFE_GetServerDef(text, net->status);
  check(net, "TFE_GetServerDef");
  TFE_EnableCollectiveOps(net->context, server->data, server->length, net->status);
  check(net, "TFE_EnableCollectiveOps");
  TF_DeleteBuffer(server);
}

static Handle integer(Network *net, int32_t value) { return constant(net, TF_INT32, NULL, 0, &value); }

/* The mean of the workers' gradients. They all form group 1, and each weight has an instance key of its own. */
static Handle average(Network *net, Handle gradient, int which) {
  TFE_Op *op = START(net, "CollectiveReduceV2", gradient, integer(net, WORKERS), integer(net, 1), integer(net, which));
  TFE_OpSetAttrString(op, "merge_op", "Add", 3);
  TFE_OpSetAttrString(op, "final_op", "Div", 3);
  TFE_OpSetAttrFloat(op, "timeout_seconds", 60);
  return finish(net, op);
}

/* Trains on part `index` of each batch, of `parts` in all. */
static void train(Network *net, int index, int parts) {
  for (int step = 0; step < STEPS; step++) {
    int count = BATCH / parts, first = step * BATCH % TRAINING + index * count;
    train_step(net, pixels[first], &labels[first], count);
  }
}

/* The largest difference between the weights, as a share of the largest of them. */
static float difference(Network *one, Network *other) {
  float worst = 0, largest = 0;
  for (int w = 0; w < WEIGHTS; w++) {
    float ours[FEATURES * CLASSES] = {0}, theirs[FEATURES * CLASSES] = {0};
    copy_out(one, weight(one, w), ours);
    copy_out(other, weight(other, w), theirs);
    for (int i = 0; i < FEATURES * CLASSES; i++) {
      float gap = fabsf(ours[i] - theirs[i]);
      worst = isnan(gap) ? INFINITY : fmaxf(worst, gap);
      largest = fmaxf(largest, fabsf(theirs[i]));
    }
  }
  release(one);
  release(other);
  return worst / largest;
}

static bool work(int index, const int ports[WORKERS]) {
  /* Every network starts with the same weights. */
  Network shared = new_network(), alone = new_network();
  join(&shared, index, ports);
  shared.adjust = average;
  train(&shared, index, WORKERS);
  train(&alone, 0, 1);
  float gap = difference(&shared, &alone);
  printf("After %d steps, worker %d differs from one process by %.1e of the largest weight.\n", STEPS, index, gap);
  delete_network(&shared);
  delete_network(&alone);
  return gap <= TOLERANCE;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: data_parallel DIGITS_FILE\n");
    return EXIT_FAILURE;
  }
  read_digits(argv[1]);
  int ports[WORKERS] = {TF_PickUnusedPortOrDie()};
  do ports[1] = TF_PickUnusedPortOrDie();
  while (ports[1] == ports[0]);

  /* The library has no threads yet, so this is the time to fork. */
  pid_t child = fork();
  if (child < 0) {
    perror("fork");
    return EXIT_FAILURE;
  }
  bool agrees = work(child == 0, ports);
  int outcome = 0;
  if (child > 0 && waitpid(child, &outcome, 0) < 0) agrees = false;
  return agrees && outcome == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Trains the network of tape_network.h on handwritten digits, and tests it on others.
 *
 * Usage: tape_train DIGITS_FILE [STEPS] */

#include <time.h>

#include "tape_digits.h"

enum { BATCH = 16, MOST_STEPS = 1000000 };

static int count_right(Network *net) {
  Handle scores = logits(net, pixels[TRAINING], TESTING);
  int64_t answers[TESTING];
  copy_out(net, RUN(net, "ArgMax", scores, constant(net, TF_INT32, NULL, 0, &(int32_t){1})), answers);
  release(net);
  int right = 0;
  for (int i = 0; i < TESTING; i++) right += answers[i] == labels[TRAINING + i];
  return right;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

int main(int argc, char **argv) {
  long steps = argc == 3 ? strtol(argv[2], NULL, 10) : 200;
  if (argc < 2 || argc > 3 || steps < 1 || steps > MOST_STEPS) {
    fprintf(stderr, "usage: tape_train DIGITS_FILE [STEPS]\n");
    return EXIT_FAILURE;
  }
  read_digits(argv[1]);

  static double times[MOST_STEPS];
  Network net = new_network();
  int right_before = count_right(&net);
  for (long step = 1; step <= steps; step++) {
    int first = (step - 1) * BATCH % TRAINING;
    double began = microseconds();
    float loss = train_step(&net, pixels[first], &labels[first], BATCH);
    times[step - 1] = microseconds() - began;
    if (step == 1 || step == 10 || step == 100 || step == steps) printf("Step %ld: the loss is %.6f\n", step, loss);
  }
  int right = count_right(&net);
  delete_network(&net);

  qsort(times, steps, sizeof *times, ascending);
  printf("Of %d digits not trained on, it read %d right before and %d after.\n", TESTING, right_before, right);
  printf("The median step took %.1f microseconds.\n", times[steps / 2]);
  return right >= TESTING * 0.8 ? EXIT_SUCCESS : EXIT_FAILURE;
}

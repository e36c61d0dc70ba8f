/* Memory stays flat while the example network trains on tapes. */

#include "../c-examples/tape_network.h"
#include "process.h"

enum { WARM_STEPS = 100, STEPS = 10000, SLACK = 4096 };

int main(int argc, char **argv) {
  (void)argc;
  restart_without_malloc_cache(argv);
  float pixels[PIXELS], loss = 0;
  for (int i = 0; i < PIXELS; i++) pixels[i] = (float)(i % 5) / 4;
  long at_start = bytes_in_use(), before = 0;
  Network net = new_network();
  for (int step = -WARM_STEPS; step < STEPS; step++) {
    if (step == 0) before = bytes_in_use();
    loss = train_step(&net, pixels, &(int32_t){3}, 1);
  }
  long growth = bytes_in_use() - before;
  CHECK(before > at_start);
  if (growth > SLACK) FAIL("%d steps left %ld more bytes in use", STEPS, growth);
  CHECK(loss < 1e-3);
  delete_network(&net);
  return 0;
}

/* Memory stays flat while the example network trains on tapes. */

#include <malloc.h>

#include "../c-examples/tape_network.h"
#include "check.h"

/* The allocator's own caches count as used, so some slack is needed. It is less than any block for each step. */
enum { WARM_STEPS = 100, STEPS = 10000, SLACK = 2 * STEPS };

static long bytes_in_use(void) {
  struct mallinfo2 info = mallinfo2();
  return (long)(info.uordblks + info.hblkhd);
}

int main(void) {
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

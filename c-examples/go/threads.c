/* Threads that C creates, each of which calls back into Go. */

#include <pthread.h>

#include "_cgo_export.h"

enum { MOST_THREADS = 64, STACK_BYTES = 256 << 10 };

static void *start(void *work) {
  workOnCThread((uintptr_t)work);
  return NULL;
}

/* Returns the number of threads that were started, after they have ended. */
int run_threads(int count, uintptr_t work) {
  pthread_t threads[MOST_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  int started = 0;
  while (started < count && started < MOST_THREADS &&
         pthread_create(&threads[started], &attributes, start, (void *)work) == 0) {
    started++;
  }
  for (int i = 0; i < started; i++) pthread_join(threads[i], NULL);
  pthread_attr_destroy(&attributes);
  return started;
}

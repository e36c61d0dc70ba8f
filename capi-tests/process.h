/* Looking at the process that a test runs in, and starting others. */

#ifndef CAPI_TESTS_PROCESS_H_
#define CAPI_TESTS_PROCESS_H_

#include <dirent.h>
#include <ftw.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* After so many seconds, what has not happened counts as a hang. */
enum { PATIENCE = 60 };

#define EVENTUALLY(condition)                                    \
  for (int tries_ = 0; !(condition); usleep(1000))               \
    if (++tries_ > PATIENCE * 1000) FAIL("never true: %s", #condition)

/* How many entries a folder has, such as the threads in /proc/self/task. */
static inline int entry_count(DIR *folder) {
  CHECK(folder);
  rewinddir(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  return count;
}

static inline int count_in(const char *path) {
  DIR *folder = opendir(path);
  int count = entry_count(folder);
  closedir(folder);
  return count;
}

/* An emulator has threads of its own, which it starts again in a forked child. */
static int foreign_threads;

__attribute__((constructor)) static void count_foreign_threads(void) { foreign_threads = count_in("/proc/self/task") - 1; }

/* The threads of the test and the library, given /proc/self/task. */
static inline int threads_in(DIR *tasks) { return entry_count(tasks) - foreign_threads; }

static inline int thread_count(void) { return count_in("/proc/self/task") - foreign_threads; }

static inline int descriptor_count(void) { return count_in("/proc/self/fd"); }

static inline int remove_entry(const char *path, const struct stat *details, int kind, struct FTW *walk) {
  (void)details, (void)kind, (void)walk;
  return remove(path);
}

static inline void remove_tree(const char *folder) { CHECK(!nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS)); }

/* Blocks in glibc's cache count as used, and it goes on filling for thousands of steps. For an emulator, `run` sets the
 * same value beforehand. */
static inline void restart_without_malloc_cache(char **argv) {
  const char *name = "GLIBC_TUNABLES", *no_cache = "glibc.malloc.tcache_count=0", *present = getenv(name);
  if (present && !strcmp(present, no_cache)) return;
  setenv(name, no_cache, 1);
  execv("/proc/self/exe", argv);
  FAIL("cannot restart");
}

static inline long bytes_in_use(void) {
  struct mallinfo2 info = mallinfo2();
  return (long)(info.uordblks + info.hblkhd);
}

static inline pthread_t start_thread(void *(*work)(void *), void *argument) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, work, argument));
  return thread;
}

static inline void join_thread(pthread_t thread) { CHECK(!pthread_join(thread, NULL)); }

/* Forks, calls `work` in the child, and returns what waitpid says of its end. A child that hangs gets SIGALRM. */
static inline int end_of_child(void (*work)(void)) {
  pid_t child = fork();
  CHECK(child >= 0);
  if (!child) {
    alarm(PATIENCE);
    work();
    _exit(0);
  }
  int how;
  CHECK(waitpid(child, &how, 0) == child);
  return how;
}

#define IN_CHILD(work)                                                                 \
  do {                                                                                 \
    int how_ = end_of_child(work);                                                     \
    if (WIFSIGNALED(how_)) FAIL("%s in a child: %s", #work, strsignal(WTERMSIG(how_))); \
    if (how_) FAIL("%s in a child: exit status %d", #work, WEXITSTATUS(how_));         \
  } while (0)

#endif /* CAPI_TESTS_PROCESS_H_ */

/* logging.h. The settings are read once, so each case runs in a process of its own. */

#include "tensorflow/c/logging.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static char written[10000];

/* Runs `body` with these settings, leaves its standard error in `written`, and returns how it ended. */
static int capture(void (*body)(void), const char *min_level, const char *max_verbosity) {
  FILE *file = tmpfile();
  pid_t child = fork();
  CHECK(file && child >= 0);
  if (child == 0) {
    setenv("TF_CPP_MIN_LOG_LEVEL", min_level, 1);
    setenv("TF_CPP_MAX_VLOG_LEVEL", max_verbosity, 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(fileno(file), STDERR_FILENO);
    body();
    _exit(0);
  }
  int outcome;
  CHECK(waitpid(child, &outcome, 0) == child);
  rewind(file);
  written[fread(written, 1, sizeof written - 1, file)] = 0;
  fclose(file);
  return outcome;
}

static void levels(void) {
  TF_Log(TF_INFO, "%d %s %.1f", 1, "and", 2.5);
  TF_Log(TF_WARNING, "100%%");
  TF_Log(TF_ERROR, "wrong");
  TF_Log((TF_LogLevel)7, "no level");
}

static void verbosity(void) {
  for (int level = 0; level < 3; level++) TF_VLog(level, "v%d", level);
  TF_DVLog(2, "too fine in any build");
}

static void debugging(void) { TF_DVLog(0, "d%d", 0); }

static void long_and_missing_texts(void) {
  TF_Log(TF_INFO, NULL);
  TF_Log(TF_INFO, "%9000d", 7);
}

/* What an emulator says about the abort is not the library's. */
static void stop_capturing(int number) {
  (void)number;
  close(STDERR_FILENO);
}

static void fatal(void) {
  signal(SIGABRT, stop_capturing);
  TF_Log(TF_FATAL, "the %s", "end");
}

int main(void) {
  CHECK_EQ(capture(levels, "", ""), 0);
  CHECK_STR(written, "Millrace Info: 1 and 2.5\nMillrace Warning: 100%\nMillrace Error: wrong\n");
  capture(levels, "2", "");
  CHECK_STR(written, "Millrace Error: wrong\n");
  capture(verbosity, "", "");
  CHECK_STR(written, "Millrace Info: v0\n");
  capture(verbosity, "", "1");
  CHECK_STR(written, "Millrace Info: v0\nMillrace Info: v1\n");
  capture(verbosity, "1", "1");
  CHECK_STR(written, "");
  capture(debugging, "", "");
  CHECK_STR(written, strstr(PLUGIN_DIR, "/debug/capi-tests/") ? "Millrace Info: d0\n" : "");
  CHECK_EQ(capture(long_and_missing_texts, "", ""), 0);
  CHECK_EQ(strlen(written), 9000 + 2 * strlen("Millrace Info: \n"));
  int outcome = capture(fatal, "3", "");
  CHECK(WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGABRT);
  CHECK_STR(written, "Millrace Fatal: the end\n");
  return 0;
}

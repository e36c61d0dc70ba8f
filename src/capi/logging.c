/* The variadic functions of tensorflow/c/logging.h. logging.rs does the rest. */

#define _GNU_SOURCE
#include "tensorflow/c/logging.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void millrace_log(int level, const char *text);
bool millrace_is_verbose(int level, bool only_when_debugging);

static void log_formatted(int level, const char *fmt, va_list arguments) {
  char *text;
  if (!fmt || vasprintf(&text, fmt, arguments) < 0) text = NULL;
  millrace_log(level, text ? text : fmt);
  free(text);
}

#define LOG_ARGUMENTS(level)            \
  va_list arguments;                    \
  va_start(arguments, fmt);             \
  log_formatted(level, fmt, arguments); \
  va_end(arguments)

void TF_Log(TF_LogLevel level, const char *fmt, ...) { LOG_ARGUMENTS(level); }

void TF_VLog(int level, const char *fmt, ...) {
  if (!millrace_is_verbose(level, false)) return;
  LOG_ARGUMENTS(TF_INFO);
}

void TF_DVLog(int level, const char *fmt, ...) {
  if (!millrace_is_verbose(level, true)) return;
  LOG_ARGUMENTS(TF_INFO);
}

/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_LOGGING_H_
#define TENSORFLOW_C_LOGGING_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/c_api.h"

/**
 * How serious a message is. `TF_CPP_MIN_LOG_LEVEL` silences those below its value.
 */
typedef enum TF_LogLevel {
  /**
   * A note.
   */
  TF_INFO = 0,
  /**
   * Something may be wrong.
   */
  TF_WARNING = 1,
  /**
   * Something is wrong.
   */
  TF_ERROR = 2,
  /**
   * The process is aborted after the message.
   */
  TF_FATAL = 3,
} TF_LogLevel;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Writes a line to the standard error, formatted as by `printf`. A number that is no level writes nothing.
 */
TF_CAPI_EXPORT void TF_Log(enum TF_LogLevel level, const char *fmt, ...);

/**
 * Writes a note if `level` is at most `TF_CPP_MAX_VLOG_LEVEL`, which is 0 unless it is set.
 */
TF_CAPI_EXPORT void TF_VLog(int level, const char *fmt, ...);

/**
 * The same as `TF_VLog` in a debug build of the library. A release build writes nothing.
 */
TF_CAPI_EXPORT void TF_DVLog(int level, const char *fmt, ...);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_LOGGING_H_ */

/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_TF_FILE_STATISTICS_H_
#define TENSORFLOW_C_TF_FILE_STATISTICS_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"

/**
 * What is known of a file or directory.
 */
typedef struct TF_FileStatistics {
  /**
   * The size in bytes.
   */
  int64_t length;
  /**
   * When it last changed, in nanoseconds since 1970.
   */
  int64_t mtime_nsec;
  /**
   * Whether it is a directory.
   */
  bool is_directory;
} TF_FileStatistics;

#endif  /* TENSORFLOW_C_TF_FILE_STATISTICS_H_ */

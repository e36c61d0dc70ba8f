/* Checks for the C tests. A failed one prints its place and ends the program; a passing program prints nothing. */

#ifndef CAPI_TESTS_CHECK_H_
#define CAPI_TESTS_CHECK_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* Whether the test runs under $RUNNER, which is taken for an emulator. */
static inline int is_emulated(void) {
  const char *runner = getenv("RUNNER");
  return runner && *runner;
}

/* A size or count. The second is for an emulator, and must still be enough for the test to fail. */
static inline int sized(int natively, int emulated) { return is_emulated() ? emulated : natively; }

#define FAIL(...)                                     \
  do {                                                \
    fprintf(stderr, "%s:%d: ", __FILE__, __LINE__);   \
    fprintf(stderr, __VA_ARGS__);                     \
    fputc('\n', stderr);                              \
    exit(1);                                          \
  } while (0)

#define CHECK(condition)                              \
  do {                                                \
    if (!(condition)) FAIL("false: %s", #condition);  \
  } while (0)

/* Two integers are equal. */
#define CHECK_EQ(actual, expected)                                                       \
  do {                                                                                   \
    long long actual_ = (long long)(actual), expected_ = (long long)(expected);          \
    if (actual_ != expected_) FAIL("%s is %lld, not %lld", #actual, actual_, expected_); \
  } while (0)

/* Two C strings are equal. */
#define CHECK_STR(actual, expected)                                                                \
  do {                                                                                             \
    const char *actual_ = (actual), *expected_ = (expected);                                       \
    if (strcmp(actual_, expected_)) FAIL("%s is \"%s\", not \"%s\"", #actual, actual_, expected_); \
  } while (0)

/* The status has this code, and `fragment` is part of its message. */
#define CHECK_STATUS(status, code, fragment)                                                      \
  do {                                                                                            \
    if (TF_GetCode(status) != (code) || !strstr(TF_Message(status), fragment))                    \
      FAIL("expected %s with \"%s\", got code %d: %s", #code, fragment, (int)TF_GetCode(status),  \
           TF_Message(status));                                                                   \
  } while (0)

#define CHECK_OK(status) CHECK_STATUS(status, TF_OK, "")

#endif /* CAPI_TESTS_CHECK_H_ */

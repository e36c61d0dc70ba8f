/* For the tests of the object-store plugin, which with_server.py runs. */

#ifndef CAPI_TESTS_OBJECT_STORE_STORE_H_
#define CAPI_TESTS_OBJECT_STORE_STORE_H_

#include "../check.h"
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/c/env.h"

#define BUCKET "s3://models"
#define MIB (1 << 20)

static TF_Status *status;

/* Returns the server's port. A test that is run by hand must not reach anyone's account. */
static inline int load_plugin(void) {
  const char *endpoint = getenv("AWS_ENDPOINT_URL"), *plugin = getenv("OBJECT_STORE_PLUGIN");
  int port;
  if (!getenv("S3_SERVER_PID_FILE") || !plugin || !endpoint || sscanf(endpoint, "http://127.0.0.1:%d", &port) != 1) {
    FAIL("run this with `make test-object-store`");
  }
  status = TF_NewStatus();
  TF_RegisterFilesystemPlugin(plugin, status);
  CHECK_OK(status);
  return port;
}

/* A file's length, or -1 if nothing has that name. */
static inline int64_t length_of(const char *uri) {
  TF_FileStatistics statistics;
  TF_FileStat(uri, &statistics, status);
  if (TF_GetCode(status) == TF_NOT_FOUND) return -1;
  CHECK_OK(status);
  return statistics.length;
}

/* Writes `mebibytes` of zeros, and leaves the outcome of closing the file in `status`. */
static inline void write_zeros(const char *uri, int mebibytes) {
  static char zeros[MIB];
  TF_WritableFileHandle *file;
  TF_NewWritableFile(uri, &file, status);
  CHECK_OK(status);
  for (int i = 0; i < mebibytes && TF_GetCode(status) == TF_OK; i++) TF_AppendWritableFile(file, zeros, MIB, status);
  TF_CloseWritableFile(file, status);
}

static inline int count_children(const char *uri) {
  TF_StringStream *names = TF_GetChildren(uri, status);
  CHECK_OK(status);
  int count = 0;
  for (const char *name; TF_StringStreamNext(names, &name);) count++;
  TF_StringStreamDone(names);
  return count;
}

#endif /* CAPI_TESTS_OBJECT_STORE_STORE_H_ */

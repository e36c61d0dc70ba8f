/* Generated from src/capi by `make headers`. Do not edit. */

#ifndef TENSORFLOW_C_ENV_H_
#define TENSORFLOW_C_ENV_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_file_statistics.h"
#include "tensorflow/c/tf_status.h"

/**
 * A list of strings, which `TF_StringStreamNext` goes through. Free it with `TF_StringStreamDone`.
 */
typedef struct TF_StringStream TF_StringStream;

/**
 * A running thread, which must be given to `TF_JoinThread`.
 */
typedef struct TF_Thread TF_Thread;

/**
 * A file that is open for writing, by one thread at a time.
 */
typedef struct TF_WritableFileHandle TF_WritableFileHandle;

/**
 * How to start a thread.
 */
typedef struct TF_ThreadOptions {
  /**
   * The size of its stack in bytes, or 0 for the system's choice.
   */
  size_t stack_size;
  /**
   * The size of the protected area beyond its stack in bytes, or 0 for the system's choice.
   */
  size_t guard_size;
  /**
   * The NUMA node that it would like, or -1. The choice is left to the system.
   */
  int numa_node;
} TF_ThreadOptions;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The nanoseconds since 1970.
 */
TF_CAPI_EXPORT uint64_t TF_NowNanos(void);

/**
 * The microseconds since 1970.
 */
TF_CAPI_EXPORT uint64_t TF_NowMicros(void);

/**
 * The seconds since 1970.
 */
TF_CAPI_EXPORT uint64_t TF_NowSeconds(void);

/**
 * Loads a shared library as `dlopen` finds it, and returns that function's handle. The empty name stands for the
 * program. On failure it returns NULL and sets `TF_NOT_FOUND`.
 */
TF_CAPI_EXPORT void *TF_LoadSharedLibrary(const char *library_filename, TF_Status *status);

/**
 * The address of a symbol in a library from `TF_LoadSharedLibrary`. If there is none, it returns NULL and sets
 * `TF_NOT_FOUND`.
 */
TF_CAPI_EXPORT void *TF_GetSymbolFromLibrary(void *handle, const char *symbol_name, TF_Status *status);

/**
 * Makes a directory in one that exists. A name that is taken is `TF_ALREADY_EXISTS`. Here and below, a name is a
 * local path or a URI of any registered scheme.
 */
TF_CAPI_EXPORT void TF_CreateDir(const char *dirname, TF_Status *status);

/**
 * Deletes a directory. One that is not empty is `TF_FAILED_PRECONDITION`.
 */
TF_CAPI_EXPORT void TF_DeleteDir(const char *dirname, TF_Status *status);

/**
 * Deletes a file, or a directory and all in it. A link is deleted, and never followed.
 *
 * It goes on past what it cannot delete, counts that, and reports the first reason. A `dirname` that is missing or
 * cannot be read counts as one directory. Either count may be NULL.
 */
TF_CAPI_EXPORT
void TF_DeleteRecursively(const char *dirname,
                          int64_t *undeleted_file_count,
                          int64_t *undeleted_dir_count,
                          TF_Status *status);

/**
 * Describes a file or directory. On failure `stats` stays as it is.
 */
TF_CAPI_EXPORT void TF_FileStat(const char *filename, TF_FileStatistics *stats, TF_Status *status);

/**
 * Deletes a file.
 */
TF_CAPI_EXPORT void TF_DeleteFile(const char *filename, TF_Status *status);

/**
 * The entries of a directory, sorted and without the directory's name in front. On failure the list is empty, and
 * must still be freed.
 */
TF_CAPI_EXPORT struct TF_StringStream *TF_GetChildren(const char *filename, TF_Status *status);

/**
 * Sets `result` to the next string, which is valid until the list is freed. After the last, it sets NULL and returns
 * false.
 */
TF_CAPI_EXPORT bool TF_StringStreamNext(struct TF_StringStream *list, const char **result);

/**
 * Frees a list and its strings. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_StringStreamDone(struct TF_StringStream *list);

/**
 * A list of the first directory that exists among `$TEST_TMPDIR`, `$TMPDIR`, `$TMP` and `/tmp`, with a slash at its
 * end.
 */
TF_CAPI_EXPORT struct TF_StringStream *TF_GetLocalTempDirectories(void);

/**
 * Makes an empty file in that directory, which only its owner may read, and returns its name, or NULL on failure.
 * Unless `extension` is NULL or empty, the name ends with a dot and that. Free it with `free`.
 */
TF_CAPI_EXPORT char *TF_GetTempFileName(const char *extension);

/**
 * Sets the options that leave everything to the system.
 */
TF_CAPI_EXPORT void TF_DefaultThreadOptions(struct TF_ThreadOptions *options);

/**
 * Starts a thread that calls `work_func` with `param`. `options` and `thread_name` may be NULL. It returns NULL if
 * `work_func` is NULL or the system refuses.
 */
TF_CAPI_EXPORT
struct TF_Thread *TF_StartThread(const struct TF_ThreadOptions *options,
                                 const char *thread_name,
                                 void (*work_func)(void*),
                                 void *param);

/**
 * Waits until the thread has ended, and frees it. NULL is ignored.
 */
TF_CAPI_EXPORT void TF_JoinThread(struct TF_Thread *thread);

/**
 * Makes an empty file in place of any old one. On success it sets `handle`, which `TF_CloseWritableFile` frees.
 */
TF_CAPI_EXPORT void TF_NewWritableFile(const char *filename, struct TF_WritableFileHandle **handle, TF_Status *status);

/**
 * Adds bytes to the end of the file. They may wait in a buffer.
 */
TF_CAPI_EXPORT
void TF_AppendWritableFile(struct TF_WritableFileHandle *handle,
                           const char *data,
                           size_t length,
                           TF_Status *status);

/**
 * Hands what is buffered to the file system, so that others can read it.
 */
TF_CAPI_EXPORT void TF_FlushWritableFile(struct TF_WritableFileHandle *handle, TF_Status *status);

/**
 * Flushes, and waits until the contents would outlast a crash of the machine.
 */
TF_CAPI_EXPORT void TF_SyncWritableFile(struct TF_WritableFileHandle *handle, TF_Status *status);

/**
 * Flushes and closes the file. The handle is freed also on failure.
 */
TF_CAPI_EXPORT void TF_CloseWritableFile(struct TF_WritableFileHandle *handle, TF_Status *status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORFLOW_C_ENV_H_ */

/* Using files of any scheme, for the tests of the file layer. */

#ifndef CAPI_TESTS_FILE_CHECK_H_
#define CAPI_TESTS_FILE_CHECK_H_

#include "eager_check.h"
#include "millrace/filesystem.h"
#include "tensorflow/c/env.h"

/* The folder that a test works in. */
static const char *root;

/* A name under the root. The last few stay valid. */
static inline const char *at(const char *name) {
  static _Thread_local char names[8][1024];
  static _Thread_local int next;
  char *joined = names[next++ % COUNT(names)];
  CHECK(snprintf(joined, sizeof *names, "%s/%s", root, name) < (int)sizeof *names);
  return joined;
}

/* A new, empty local folder. */
static inline char *scratch_folder(void) {
  char *name = TF_GetTempFileName("");
  CHECK(name);
  TF_DeleteFile(name, status);
  TF_CreateDir(name, status);
  CHECK_OK(status);
  return name;
}

static inline void make_folder(const char *name) {
  TF_CreateDir(name, status);
  CHECK_OK(status);
}

static inline void put_bytes(const char *name, const char *bytes, size_t count) {
  TF_WritableFileHandle *file;
  TF_NewWritableFile(name, &file, status);
  CHECK_OK(status);
  TF_AppendWritableFile(file, bytes, count, status);
  CHECK_OK(status);
  TF_CloseWritableFile(file, status);
  CHECK_OK(status);
}

static inline void put(const char *name, const char *text) { put_bytes(name, text, strlen(text)); }

static inline bool exists(const char *name) {
  TF_FileStat(name, &(TF_FileStatistics){0}, status);
  if (TF_GetCode(status) != TF_NOT_FOUND) CHECK_OK(status);
  return TF_GetCode(status) == TF_OK;
}

/* A folder's entries, with spaces between them. Valid until the next call. */
static inline const char *children(const char *folder) {
  static _Thread_local char listing[4096];
  TF_StringStream *list = TF_GetChildren(folder, status);
  CHECK_OK(status);
  int end = listing[0] = 0;
  for (const char *name; TF_StringStreamNext(list, &name);) {
    end += snprintf(listing + end, sizeof listing - end, end ? " %s" : "%s", name);
    CHECK(end < (int)sizeof listing);
  }
  TF_StringStreamDone(list);
  return listing;
}

#define CHECK_DELETES(name, code, files, folders)          \
  do {                                                     \
    int64_t files_ = -1, folders_ = -1;                    \
    TF_DeleteRecursively(name, &files_, &folders_, status); \
    CHECK_STATUS(status, code, "");                        \
    CHECK_EQ(files_, files);                               \
    CHECK_EQ(folders_, folders);                           \
  } while (0)

/* Adds an input, and frees its handle. */
static inline void give(TFE_Op *op, TFE_TensorHandle *input) {
  add_input(op, input);
  TFE_DeleteTensorHandle(input);
}

/* A vector of strings, or a scalar if `count` is -1. */
static inline TFE_TensorHandle *strings(const char *const *texts, int64_t count) {
  size_t elements = count < 0 ? 1 : count;
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, &count, count >= 0, elements * sizeof(TF_TString));
  for (size_t i = 0; i < elements; i++) {
    TF_TString *element = (TF_TString *)TF_TensorData(tensor) + i;
    TF_StringInit(element);
    TF_StringCopy(element, texts[i], strlen(texts[i]));
  }
  return wrap(tensor);
}

/* Starts an op whose inputs are one or two strings. */
static inline TFE_Op *string_op(TFE_Context *context, const char *name, const char *first, const char *second) {
  TFE_Op *op = new_op(context, name, NULL, NULL);
  give(op, strings(&first, -1));
  if (second) give(op, strings(&second, -1));
  return op;
}

/* The strings of a handle, which is freed, with spaces between them and without the root in front. Valid until the
 * next call. */
static inline const char *take_text(TFE_TensorHandle *handle) {
  static _Thread_local char text[4096];
  TF_Tensor *tensor = resolve(handle);
  int end = text[0] = 0;
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    const TF_TString *element = (TF_TString *)TF_TensorData(tensor) + i;
    const char *start = TF_StringGetDataPointer(element);
    size_t size = TF_StringGetSize(element), skip = strlen(root) + 1;
    if (size < skip || strncmp(start, root, skip - 1)) skip = 0;
    end += snprintf(text + end, sizeof text - end, i ? " %.*s" : "%.*s", (int)(size - skip), start + skip);
    CHECK(end < (int)sizeof text);
  }
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(handle);
  return text;
}

static inline const char *contents(TFE_Context *context, const char *name) {
  return take_text(run(string_op(context, "ReadFile", name, NULL)));
}

/* Starts SaveV2 or RestoreV2 for whole float tensors. */
static inline TFE_Op *checkpoint_op(TFE_Context *context, const char *name, const char *prefix,
                                    const char *const *keys, int count) {
  const char *specs[count];
  TF_DataType types[count];
  for (int i = 0; i < count; i++) specs[i] = "", types[i] = TF_FLOAT;
  TFE_Op *op = string_op(context, name, prefix, NULL);
  give(op, strings(keys, count));
  give(op, strings(specs, count));
  TFE_OpSetAttrTypeList(op, "dtypes", types, count);
  return op;
}

/* The local file system's tables under another scheme. */
static inline TF_FilesystemPluginInfo local_tables(const char *scheme) {
  TF_FilesystemPluginInfo info;
  Millrace_InitLocalFilesystem(scheme, &info, status);
  CHECK_OK(status);
  return info;
}

static inline void register_tables(TF_FilesystemPluginInfo info) {
  Millrace_RegisterFilesystem(&info, status);
  CHECK_OK(status);
  CHECK(!info.ops && !info.num_schemes);
}

#endif /* CAPI_TESTS_FILE_CHECK_H_ */

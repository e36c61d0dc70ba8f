/* Folders and small stateful graphs, for the tests of saving. */

#ifndef CAPI_TESTS_SAVING_H_
#define CAPI_TESTS_SAVING_H_

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include "millrace/saved_model.h"
#include "model.h"

static TF_Status *status;

static inline void shell(const char *format, ...) {
  char command[2 * PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(command, sizeof command, format, arguments);
  va_end(arguments);
  if (system(command)) FAIL("failed: %s", command);
}

/* Makes an empty folder the working directory. $REPOSITORY is the one before. */
static inline const char *enter_scratch(void) {
  static char folder[PATH_MAX];
  CHECK(getcwd(folder, sizeof folder) && !setenv("REPOSITORY", folder, 1));
  snprintf(folder, sizeof folder, "%s/millrace-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  CHECK(mkdtemp(folder) && !chdir(folder));
  return folder;
}

static inline void put_file(const char *path, const char *text) {
  FILE *file = fopen(path, "w");
  CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static inline int file_holds(const char *path, const char *text) {
  char contents[256] = "";
  FILE *file = fopen(path, "r");
  if (!file) return 0;
  contents[fread(contents, 1, sizeof contents - 1, file)] = 0;
  fclose(file);
  return !strcmp(contents, text);
}

static inline TF_Tensor *string_tensor(int rank, const char *text) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, (int64_t[]){1}, rank, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(tensor));
  TF_StringCopy(TF_TensorData(tensor), text, strlen(text));
  return tensor;
}

/* Frees the tensor. */
static inline TF_Output add_constant(Model model, const char *name, TF_Tensor *value) {
  TF_OperationDescription *description = TF_NewOperation(model.graph, "Const", name);
  TF_SetAttrType(description, "dtype", TF_TensorType(value));
  TF_SetAttrTensor(description, "value", value, status);
  TF_DeleteTensor(value);
  return finish(description, status);
}

static inline TF_OperationDescription *start(Model model, const char *op, const char *name, TF_Output input) {
  TF_OperationDescription *description = TF_NewOperation(model.graph, op, name);
  TF_AddInput(description, input);
  return description;
}

/* Adds a float vector `name`, with the op VarHandleOp or VariableV2, and returns its value, "`name`/read".
 * "`name`/assign" sets it to the placeholder "`name`/value". */
static inline TF_Output add_variable(Model model, const char *op, const char *name) {
  char part[64];
  int is_resource = !strcmp(op, "VarHandleOp");
  TF_OperationDescription *description = TF_NewOperation(model.graph, op, name);
  TF_SetAttrType(description, "dtype", TF_FLOAT);
  /* TensorFlow cannot run a reference variable whose shape is known only in part. */
  TF_SetAttrShape(description, "shape", (int64_t[]){-1}, is_resource ? 1 : -1);
  TF_Output variable = finish(description, status);
  snprintf(part, sizeof part, "%s/value", name);
  TF_Output value = add_placeholder(model, part, status);
  snprintf(part, sizeof part, "%s/assign", name);
  description = start(model, is_resource ? "AssignVariableOp" : "Assign", part, variable);
  TF_AddInput(description, value);
  TF_SetAttrBool(description, "validate_shape", 0);
  finish(description, status);
  snprintf(part, sizeof part, "%s/read", name);
  description = start(model, is_resource ? "ReadVariableOp" : "Identity", part, variable);
  if (is_resource) TF_SetAttrType(description, "dtype", TF_FLOAT);
  return finish(description, status);
}

static inline void run_target(Model model, const TF_Operation *target) {
  TF_SessionRun(model.session, NULL, NULL, NULL, 0, NULL, NULL, 0, &target, 1, NULL, status);
}

/* Sets a variable of `add_variable`, and frees the value. */
static inline void assign(Model model, const char *name, TF_Tensor *value) {
  char part[64];
  snprintf(part, sizeof part, "%s/value", name);
  TF_Output input = named(model, part);
  snprintf(part, sizeof part, "%s/assign", name);
  const TF_Operation *target = named(model, part).oper;
  TF_SessionRun(model.session, NULL, &input, &value, 1, NULL, NULL, 0, &target, 1, NULL, status);
  CHECK_OK(status);
  TF_DeleteTensor(value);
}

/* The last element of a float tensor that needs no feed. */
static inline float fetch_last(Model model, const char *name) {
  TF_Tensor *tensor = run(model.session, (TF_Output){0}, NULL, named(model, name), status);
  CHECK_OK(status);
  float last = ((float *)TF_TensorData(tensor))[TF_TensorElementCount(tensor) - 1];
  TF_DeleteTensor(tensor);
  return last;
}

static inline void save(Model model, const char *folder, const Millrace_SaveOptions *options) {
  Millrace_SaveModel(model.session, folder, options, status);
  CHECK_OK(status);
}

static inline Model must_load(const char *folder) {
  Model model = load(folder, status);
  CHECK_OK(status);
  return model;
}

#endif /* CAPI_TESTS_SAVING_H_ */

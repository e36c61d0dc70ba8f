/* Registers the plugin, and uses its scheme through env.h and through ops. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/env.h"

static TF_Status *status;

static void check(void) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static void report(const char *what) { printf("%s: code %d, %s\n", what, TF_GetCode(status), TF_Message(status)); }

static void add_string(TFE_Op *op, const char *text) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(tensor));
  TF_StringCopy(TF_TensorData(tensor), text, strlen(text));
  TFE_TensorHandle *handle = TFE_NewTensorHandle(tensor, status);
  check();
  TFE_OpAddInput(op, handle, status);
  check();
  TFE_DeleteTensorHandle(handle);
  TF_DeleteTensor(tensor);
}

/* Runs an op on one or two strings, and prints the strings that it gives. */
static void run(TFE_Context *context, const char *name, const char *first, const char *second) {
  TFE_Op *op = TFE_NewOp(context, name, status);
  check();
  add_string(op, first);
  if (second) add_string(op, second);
  TFE_TensorHandle *output;
  int count = 1;
  TFE_Execute(op, &output, &count, status);
  check();
  TFE_DeleteOp(op);
  if (count == 0) return;

  TF_Tensor *tensor = TFE_TensorHandleResolve(output, status);
  check();
  printf("%s(%s):", name, first);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
    const TF_TString *text = (TF_TString *)TF_TensorData(tensor) + i;
    printf(" %.*s", (int)TF_StringGetSize(text), TF_StringGetDataPointer(text));
  }
  printf("\n");
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(output);
}

int main(int argc, char **argv) {
  if (argc != 2) return fprintf(stderr, "Usage: %s PLUGIN\n", argv[0]), 2;
  status = TF_NewStatus();
  TF_RegisterFilesystemPlugin(argv[1], status);
  check();
  TF_RegisterFilesystemPlugin(argv[1], status);
  printf("registering it again: code %d\n", TF_GetCode(status));

  TF_CreateDir("mem:///notes", status);
  check();
  TF_WritableFileHandle *file;
  TF_NewWritableFile("mem:///notes/first.txt", &file, status);
  check();
  TF_AppendWritableFile(file, "mill race", 9, status);
  check();
  TF_FileStatistics stats;
  TF_FileStat("mem:///notes/first.txt", &stats, status);
  report("before closing");
  TF_CloseWritableFile(file, status);
  check();
  TF_FileStat("mem://any-host/notes/.//first.txt", &stats, status);
  check();
  printf("after closing: %d bytes\n", (int)stats.length);

  TFE_ContextOptions *options = TFE_NewContextOptions();
  TFE_Context *context = TFE_NewContext(options, status);
  check();
  run(context, "WriteFile", "mem:///notes/old/2020/second.txt", "water wheel");
  run(context, "ReadFile", "mem:///notes/first.txt", NULL);
  run(context, "ReadFile", "mem:///notes/old/2020/second.txt", NULL);
  run(context, "MatchingFiles", "mem:///notes/*/20[12]?/*.txt", NULL);
  TFE_DeleteContext(context);
  TFE_DeleteContextOptions(options);

  TF_StringStream *children = TF_GetChildren("mem:///notes", status);
  check();
  for (const char *name; TF_StringStreamNext(children, &name);) printf("child: %s\n", name);
  TF_StringStreamDone(children);

  TF_DeleteDir("mem:///notes", status);
  report("deleting the directory");
  int64_t files, directories;
  TF_DeleteRecursively("mem:///notes", &files, &directories, status);
  check();
  printf("deleting the tree left %d files and %d directories\n", (int)files, (int)directories);
  TF_FileStat("mem:///notes", &stats, status);
  report("afterwards");
  TF_DeleteStatus(status);
  return 0;
}

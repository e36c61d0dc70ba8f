/* What every file system must do.
 *
 * Usage: file_systems [ROOT [PLUGIN] [--object-store]]
 *
 * ROOT is a folder to make, use and delete, and PLUGIN a library to register first. With --object-store, folders may
 * be no more than the starts of names. Without arguments it runs on all that the project can serve by itself. */

#include <math.h>

#include "file_check.h"
#include "models/answers.h"

static TFE_Context *context;

/* What a kind of file system is allowed to do differently. */
static enum {
  STRICT,
  /* A name needs no folders made for it. */
  IMPLIED_FOLDERS,
  /* The same, and it need not notice that a name is both a file's and a folder's. */
  OBJECT_STORE,
} kind;

/* The C API has no functions to read, rename or copy a file. These tables do, and take any URI. */
static TF_FilesystemPluginOps *tables;
static TF_FilesystemOps *ops;
static TF_Filesystem fs;

#define CHECK_CODE(call, code)      \
  do {                              \
    call;                           \
    CHECK_STATUS(status, code, ""); \
  } while (0)

#define CHECK_HOLDS(name, text) CHECK_STR(contents(context, at(name)), text)

static TF_FileStatistics describe(const char *name) {
  TF_FileStatistics stats;
  CHECK_CODE(TF_FileStat(name, &stats, status), TF_OK);
  return stats;
}

static void writing(void) {
  TF_WritableFileHandle *file;
  CHECK_CODE(TF_NewWritableFile(at("a file"), &file, status), TF_OK);
  CHECK_CODE(TF_AppendWritableFile(file, "mill", 4, status), TF_OK);
  CHECK_CODE(TF_FlushWritableFile(file, status), TF_OK);
  CHECK_HOLDS("a file", "mill");
  CHECK_CODE(TF_AppendWritableFile(file, NULL, 0, status), TF_OK);
  CHECK_CODE(TF_AppendWritableFile(file, "ra", 2, status), TF_OK);
  CHECK_CODE(TF_SyncWritableFile(file, status), TF_OK);
  CHECK_HOLDS("a file", "millra");
  CHECK_CODE(TF_AppendWritableFile(file, "ce", 2, status), TF_OK);
  CHECK_CODE(TF_CloseWritableFile(file, status), TF_OK);
  CHECK_HOLDS("a file", "millrace");
  TF_FileStatistics stats = describe(at("a file"));
  CHECK(stats.length == 8 && !stats.is_directory);

  put(at("a file"), "");
  CHECK_HOLDS("a file", "");
  for (int i = 0; i < 2; i++) {
    TF_WritableFile log;
    CHECK_CODE(ops->new_appendable_file(&fs, at("log"), &log, status), TF_OK);
    CHECK_CODE(tables->writable_file_ops->append(&log, "ab", 2, status), TF_OK);
    CHECK_EQ(tables->writable_file_ops->tell(&log, status), 2 * i + 2);
    CHECK_CODE(tables->writable_file_ops->close(&log, status), TF_OK);
    tables->writable_file_ops->cleanup(&log);
  }
  CHECK_HOLDS("log", "abab");
}

static void reading(void) {
  enum { SIZE = 300007, PIECE = 70001 };
  static char written[SIZE], buffer[PIECE];
  for (int i = 0; i < SIZE; i++) written[i] = i % 251;
  put_bytes(at("data"), written, SIZE);

  TF_RandomAccessFile file;
  CHECK_CODE(ops->new_random_access_file(&fs, at("data"), &file, status), TF_OK);
  const int offsets[] = {200000, 0, SIZE - PIECE, 1, SIZE - 5, SIZE, SIZE + 9};
  for (int i = 0; i < COUNT(offsets); i++) {
    int left = SIZE - offsets[i], expected = left < 0 ? 0 : left < PIECE ? left : PIECE;
    CHECK_EQ(tables->random_access_file_ops->read(&file, offsets[i], PIECE, buffer, status), expected);
    CHECK_EQ(TF_GetCode(status), expected == PIECE ? TF_OK : TF_OUT_OF_RANGE);
    CHECK(!expected || !memcmp(buffer, written + offsets[i], expected));
  }
  tables->random_access_file_ops->cleanup(&file);

  TF_ReadOnlyMemoryRegion region;
  const TF_ReadOnlyMemoryRegionOps *region_ops = tables->read_only_memory_region_ops;
  CHECK_CODE(ops->new_read_only_memory_region_from_file(&fs, at("data"), &region, status), TF_OK);
  CHECK(region_ops->length(&region) == SIZE && !memcmp(region_ops->data(&region), written, SIZE));
  region_ops->cleanup(&region);
  put(at("empty"), "");
  CHECK_CODE(ops->new_read_only_memory_region_from_file(&fs, at("empty"), &region, status), TF_INVALID_ARGUMENT);
}

static void folders(void) {
  CHECK_STR(children(root), "");
  make_folder(at("b"));
  CHECK_CODE(TF_CreateDir(at("b"), status), TF_ALREADY_EXISTS);
  CHECK(describe(at("b")).is_directory && describe(at("b/")).is_directory);
  for (int i = 0; i < 2; i++) CHECK_CODE(ops->recursively_create_dir(&fs, at("b/c/d"), status), TF_OK);
  put(at("b/c/file"), "x");
  put(at("b.txt"), "x");
  put(at("a"), "x");
  CHECK_STR(children(root), "a b b.txt");
  CHECK_STR(children(at("b/c/")), "d file");

  CHECK_CODE(TF_DeleteDir(at("b/c"), status), TF_FAILED_PRECONDITION);
  CHECK_CODE(TF_DeleteDir(at("b/c/d"), status), TF_OK);
  CHECK_CODE(TF_DeleteFile(at("a"), status), TF_OK);
  CHECK(!exists(at("b/c/d")) && !exists(at("a")));
  CHECK_DELETES(at("b"), TF_OK, 0, 0);
  CHECK_STR(children(root), "b.txt");
  CHECK_DELETES(at("b.txt"), TF_OK, 0, 0);
  CHECK_STR(children(root), "");
}

static void missing_names(void) {
  CHECK(!exists(at("no")));
  CHECK_CODE(ops->path_exists(&fs, at("no"), status), TF_NOT_FOUND);
  CHECK_CODE(TF_DeleteFile(at("no"), status), TF_NOT_FOUND);
  CHECK_CODE(TF_DeleteDir(at("no"), status), TF_NOT_FOUND);
  CHECK_CODE(TF_StringStreamDone(TF_GetChildren(at("no"), status)), TF_NOT_FOUND);
  CHECK_DELETES(at("no"), TF_NOT_FOUND, 0, 1);
  CHECK_FAILS(string_op(context, "ReadFile", at("no/such"), NULL), TF_NOT_FOUND, "no/such");
  CHECK_CODE(ops->rename_file(&fs, at("no"), at("other"), status), TF_NOT_FOUND);
  CHECK_CODE(ops->copy_file(&fs, at("no"), at("other"), status), TF_NOT_FOUND);
  CHECK_STR(children(root), "");

  if (kind == STRICT) {
    CHECK_CODE(TF_CreateDir(at("no/folder"), status), TF_NOT_FOUND);
    CHECK_CODE(TF_NewWritableFile(at("no/file"), &(TF_WritableFileHandle *){0}, status), TF_NOT_FOUND);
  } else {
    put(at("implied/file"), "x");
    CHECK(describe(at("implied")).is_directory);
  }
}

static void the_wrong_kind_of_name(void) {
  make_folder(at("folder"));
  put(at("folder/inner"), "x");
  put(at("file"), "kept");
  CHECK_FAILS(string_op(context, "ReadFile", at("folder"), NULL), TF_FAILED_PRECONDITION, "folder");
  CHECK_CODE(TF_DeleteFile(at("folder"), status), TF_FAILED_PRECONDITION);
  CHECK_CODE(TF_DeleteDir(at("file"), status), TF_FAILED_PRECONDITION);
  CHECK_CODE(TF_StringStreamDone(TF_GetChildren(at("file"), status)), TF_FAILED_PRECONDITION);
  CHECK_CODE(TF_CreateDir(at("file"), status), TF_ALREADY_EXISTS);
  CHECK_CODE(ops->recursively_create_dir(&fs, at("file"), status), TF_FAILED_PRECONDITION);
  CHECK_CODE(ops->copy_file(&fs, at("folder"), at("other"), status), TF_FAILED_PRECONDITION);
  if (kind != OBJECT_STORE) {
    CHECK_CODE(TF_NewWritableFile(at("folder"), &(TF_WritableFileHandle *){0}, status), TF_FAILED_PRECONDITION);
    CHECK_CODE(TF_CreateDir(at("file/below"), status), TF_FAILED_PRECONDITION);
    CHECK_CODE(TF_FileStat(at("file/below"), &(TF_FileStatistics){0}, status), TF_FAILED_PRECONDITION);
    CHECK_CODE(ops->rename_file(&fs, at("file"), at("folder"), status), TF_FAILED_PRECONDITION);
    CHECK_FAILS(string_op(context, "WriteFile", at("folder"), "x"), TF_FAILED_PRECONDITION, "folder");
    CHECK_FAILS(string_op(context, "WriteFile", at("file/below"), "x"), TF_FAILED_PRECONDITION, "file");
  }
  CHECK_STR(children(root), "file folder");
  CHECK_HOLDS("file", "kept");
}

static void renaming_and_copying(void) {
  put(at("a"), "first");
  put(at("b"), "a longer second");
  CHECK_CODE(ops->copy_file(&fs, at("b"), at("c"), status), TF_OK);
  CHECK_CODE(ops->rename_file(&fs, at("a"), at("b"), status), TF_OK);
  CHECK_HOLDS("b", "first");
  CHECK_HOLDS("c", "a longer second");
  CHECK_CODE(ops->copy_file(&fs, at("b"), at("c"), status), TF_OK);
  CHECK_CODE(ops->copy_file(&fs, at("c"), at("c"), status), TF_OK);
  CHECK_CODE(ops->rename_file(&fs, at("c"), at("c"), status), TF_OK);
  CHECK_HOLDS("c", "first");
  CHECK_STR(children(root), "b c");
}

#define CHECK_MATCHES(pattern, names) \
  CHECK_STR(take_text(run(string_op(context, "MatchingFiles", at(pattern), NULL))), names)

static void patterns(void) {
  const char *names[] = {"a1/x.txt", "a1/y.bin", "a2/deep/x.txt", "b1/x.txt", "a3"};
  for (int i = 0; i < COUNT(names); i++) run(string_op(context, "WriteFile", at(names[i]), "x"));
  CHECK_MATCHES("*", "a1 a2 a3 b1");
  CHECK_MATCHES("*/x.txt", "a1/x.txt b1/x.txt");
  CHECK_MATCHES("a?/*", "a1/x.txt a1/y.bin a2/deep");
  CHECK_MATCHES("[^a]1/*.t[a-z]t", "b1/x.txt");
  CHECK_MATCHES("a1/y.bin", "a1/y.bin");
  CHECK_MATCHES("a1/z.bin", "");
  CHECK_MATCHES("no/*", "");
}

/* Saves two parts and merges them, as TensorFlow's saver does. */
static void checkpoints(void) {
  const char *keys[] = {"first", "second"}, *parts[] = {at("temp/part-0"), at("temp/part-1")};
  for (int i = 0; i < 2; i++) {
    TFE_Op *save = checkpoint_op(context, "SaveV2", parts[i], &keys[i], 1);
    TFE_TensorHandle *values = matrix(1, 2, (float[]){i, 7});
    TFE_OpAddInputList(save, &values, 1, status);
    run(save);
    TFE_DeleteTensorHandle(values);
  }
  TFE_Op *merge = new_op(context, "MergeV2Checkpoints", NULL, NULL);
  give(merge, strings(parts, 2));
  give(merge, strings((const char *[]){at("whole")}, -1));
  run(merge);
  CHECK_STR(children(root), "whole.data-00000-of-00002 whole.data-00001-of-00002 whole.index");
  CHECK_FLOATS(run(checkpoint_op(context, "RestoreV2", at("whole"), &keys[0], 1)), 0, 7);
  CHECK_FLOATS(run(checkpoint_op(context, "RestoreV2", at("whole"), &keys[1], 1)), 1, 7);
}

static void a_saved_model(void) {
  make_folder(at("variables"));
  const char *files[] = {"saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"};
  for (int i = 0; i < COUNT(files); i++) {
    char source[100];
    snprintf(source, sizeof source, "capi-tests/models/functions/%s", files[i]);
    CHECK_CODE(ops->copy_file(&fs, source, at(files[i]), status), TF_OK);
  }
  TF_Graph *graph = TF_NewGraph();
  TF_SessionOptions *options = TF_NewSessionOptions();
  const char *tag = "serve";
  TF_Session *session = TF_LoadSessionFromSavedModel(options, NULL, root, &tag, 1, graph, NULL, status);
  CHECK_OK(status);
  TF_Output input = out(TF_GraphOperationByName(graph, NESTED_INPUT), 0);
  TF_Output output = out(TF_GraphOperationByName(graph, NESTED_OUTPUT), 0);
  TF_Tensor *x = TF_AllocateTensor(TF_FLOAT, &(int64_t){3}, 1, 3 * sizeof(float)), *y;
  memcpy(TF_TensorData(x), POSITIVE, TF_TensorByteSize(x));
  CHECK_CODE(TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL, status), TF_OK);
  for (int i = 0; i < 3; i++) CHECK(fabsf(((float *)TF_TensorData(y))[i] - NESTED_OF_POSITIVE[i]) < 1e-5f);
  TF_DeleteTensor(x);
  TF_DeleteTensor(y);
  end_session(session);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
}

static TFE_TensorHandle *long_handle(int64_t value) {
  TF_Tensor *tensor = TF_AllocateTensor(TF_INT64, NULL, 0, sizeof value);
  memcpy(TF_TensorData(tensor), &value, sizeof value);
  return wrap(tensor);
}

/* The only record of a file, read by a dataset. */
static TFE_TensorHandle *only_record(const char *dataset, const char *name) {
  TFE_Op *records = string_op(context, dataset, name, "");
  give(records, long_handle(0));
  TFE_Op *take = new_op(context, "DatasetToSingleElement", NULL, NULL);
  give(take, run(records));
  TFE_OpSetAttrTypeList(take, "output_types", &(TF_DataType){TF_STRING}, 1);
  TFE_OpSetAttrShapeList(take, "output_shapes", (const int64_t *[]){NULL}, &(int){0}, 1, status);
  return run(take);
}

static void datasets_and_summaries(void) {
  put(at("lines"), "one line\n");
  CHECK_STR(take_text(only_record("TextLineDataset", at("lines"))), "one line");

  TFE_Op *op = new_op(context, "SummaryWriter", NULL, NULL);
  set_string(op, "shared_name", root);
  TFE_TensorHandle *writer = run(op);
  op = new_op(context, "CreateSummaryFileWriter", writer, NULL);
  give(op, strings((const char *[]){at("logs")}, -1));
  give(op, int_handle(10));
  give(op, int_handle(1000));
  give(op, strings((const char *[]){".v2"}, -1));
  run(op);
  /* The first event can be read while the file is open. */
  const char *events = at(take_text(run(string_op(context, "MatchingFiles", at("logs/events.*.v2"), NULL))));
  TFE_TensorHandle *event = only_record("TFRecordDataset", events);
  TF_Tensor *tensor = resolve(event);
  const TF_TString *bytes = TF_TensorData(tensor);
  CHECK(memmem(TF_StringGetDataPointer(bytes), TF_StringGetSize(bytes), "brain.Event:2", 13));
  TF_DeleteTensor(tensor);
  TFE_DeleteTensorHandle(event);
  run(new_op(context, "CloseSummaryWriter", writer, NULL));
  TFE_DeleteTensorHandle(writer);
}

static void write_in_a_shared_folder(void *name) {
  status = TF_NewStatus();
  char own[32];
  snprintf(own, sizeof own, "one/two/%s", (char *)name);
  run(string_op(context, "WriteFile", at(own), name));
  CHECK_HOLDS(own, name);
  TF_DeleteStatus(status);
}

static void threads(void) {
  char *names[] = {"a", "b", "c", "d"};
  TF_Thread *started[COUNT(names)];
  for (int i = 0; i < COUNT(names); i++) started[i] = TF_StartThread(NULL, NULL, write_in_a_shared_folder, names[i]);
  for (int i = 0; i < COUNT(names); i++) TF_JoinThread(started[i]);
  CHECK_STR(children(at("one/two")), "a b c d");
}

/* Each test starts in an empty folder. */
static void conforms(const char *prefix, const char *folder) {
  void (*const tests[])(void) = {writing,  reading,     folders,       missing_names,          the_wrong_kind_of_name,
                                 patterns, checkpoints, a_saved_model, datasets_and_summaries, renaming_and_copying,
                                 threads};
  static char name[900];
  CHECK(snprintf(name, sizeof name, "%s%s", prefix, folder) < (int)sizeof name);
  root = name;
  for (int i = 0; i < COUNT(tests); i++) {
    /* This fails for a root that exists, so nobody's files are deleted. */
    make_folder(root);
    tests[i]();
    CHECK_DELETES(root, TF_OK, 0, 0);
    CHECK(!exists(root));
  }
  root = NULL;
}

static void say_where(void) {
  if (root) fprintf(stderr, "on %s\n", root);
}

static void all_of_our_own(void) {
  register_tables(local_tables("local"));

  TF_FilesystemPluginInfo basic = local_tables("basic");
  TF_FilesystemOps *few = basic.ops->filesystem_ops;
  few->recursively_create_dir = few->path_exists = NULL;
  few->rename_file = few->copy_file = NULL;
  few->delete_recursively = NULL;
  few->translate_name = NULL;
  few->new_random_access_file = NULL;
  basic.ops->writable_file_ops->sync = NULL;
  register_tables(basic);

  CHECK_CODE(TF_RegisterFilesystemPlugin(PLUGIN_DIR "../../c-examples/plugins/file_system/plugin.so", status), TF_OK);
  conforms("mem://", "/suite");

  char *made = scratch_folder(), *scratch = realpath(made, NULL), *folder;
  CHECK(asprintf(&folder, "%s/suite", scratch) > 0);
  const char *prefixes[] = {"", "file://", "file://localhost", "local://", "basic://host"};
  for (int i = 0; i < COUNT(prefixes); i++) conforms(prefixes[i], folder);
  CHECK_CODE(TF_DeleteDir(scratch, status), TF_OK);
  free(folder);
  free(scratch);
  free(made);

  kind = IMPLIED_FOLDERS;
  conforms("ram://", "suite");
}

int main(int argc, char **argv) {
  atexit(say_where);
  status = TF_NewStatus();
  context = new_context();
  tables = local_tables("unused").ops;
  ops = tables->filesystem_ops;
  CHECK_CODE(ops->init(&fs, status), TF_OK);

  for (int i = 2; i < argc; i++) {
    if (!strcmp(argv[i], "--object-store")) {
      kind = OBJECT_STORE;
    } else {
      CHECK_CODE(TF_RegisterFilesystemPlugin(argv[i], status), TF_OK);
    }
  }
  if (argc > 1) {
    conforms("", argv[1]);
  } else {
    all_of_our_own();
  }
  ops->cleanup(&fs);
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

/* Millrace_SaveModel: what a saved model holds, and what happens to the folder. */

#include <pthread.h>

#include "saving.h"

#define ONE(value) vector((const float[]){value}, 1)
#define ONES ((const float[]){1, 1, 1})

static Model load_copy(const char *model, const char *folder) {
  shell("cp -R \"$REPOSITORY/%s\" %s", model, folder);
  return must_load(folder);
}

/* Adds 1 to the variable of FUNCTIONS that starts as 10. */
static void count(Model model) { CHECK_SIGNATURE(model, COUNT, POSITIVE); }

static void check_count(const char *folder, float calls) {
  Model model = must_load(folder);
  check_run(model.session, named(model, SCALE_INPUT), ONES, named(model, SCALE_OUTPUT),
            (float[]){calls, calls, calls});
  CHECK_SIGNATURE(model, NESTED, POSITIVE);
  unload(model);
}

static void check_refused(Model model, const char *folder, Millrace_SaveOptions *options, TF_Code code,
                          const char *fragment) {
  Millrace_SaveModel(model.session, folder, options, status);
  CHECK_STATUS(status, code, fragment);
  Millrace_DeleteSaveOptions(options);
}

static void a_loaded_model_keeps_its_bytes_and_outlives_its_source(void) {
  shell("cp -R \"$REPOSITORY/" FUNCTIONS "\" source && cd source && mkdir assets.extra && "
        "printf warm > assets.extra/requests && printf layers > keras_metadata.pb");
  Model model = must_load("source");
  shell("rm -r source");
  count(model);
  save(model, "new/parents/copy/", NULL);
  check_count("new/parents/copy", 11);
  shell("cmp new/parents/copy/saved_model.pb \"$REPOSITORY/" FUNCTIONS "/saved_model.pb\"");
  CHECK(file_holds("new/parents/copy/assets.extra/requests", "warm"));
  CHECK(file_holds("new/parents/copy/keras_metadata.pb", "layers"));
  unload(model);
}

static void saving_over_the_source_keeps_the_users_files(void) {
  Model model = load_copy(FUNCTIONS, "over");
  shell("cd over && mkdir -p notes/empty && printf a > notes/a && printf b > variables/mine && ln -s notes/a link && "
        "chmod 750 . && chmod 600 saved_model.pb && cd .. && ln -s over alias");
  FILE *log = fopen("over/log", "w");
  count(model);
  save(model, "alias", NULL);
  CHECK(log && fputs("later", log) >= 0 && !fclose(log));
  check_count("over", 11);
  CHECK(file_holds("over/link", "a") && file_holds("over/variables/mine", "b") && file_holds("over/log", "later"));
  shell("test -L alias -a -L over/link -a -d over/notes/empty -a ! -e over/fingerprint.pb");
  shell("test \"$(stat -c %%a over over/saved_model.pb | xargs)\" = '750 600'");
  unload(model);
}

static void added_variables_are_saved_unless_pruned(void) {
  Model model = load_copy(FUNCTIONS, "grown");
  for (int round = 1; round <= 2; round++) {
    const char *name = round == 1 ? "first" : "second";
    add_variable(model, round == 1 ? "VarHandleOp" : "VariableV2", name);
    check_refused(model, "grown", NULL, TF_FAILED_PRECONDITION, name);
    Millrace_SaveOptions *options = Millrace_NewSaveOptions();
    Millrace_SaveOptionsSetPrune(options, true);
    save(model, "pruned", options);
    shell("cmp pruned/saved_model.pb grown/saved_model.pb");
    Millrace_DeleteSaveOptions(options);

    assign(model, name, ONE(round));
    count(model);
    save(model, "grown", NULL);
    unload(model);
    check_count("grown", 10 + round);
    model = must_load("grown");
  }
  CHECK(fetch_last(model, "first/read") == 1 && fetch_last(model, "second/read") == 2);
  shell("test $(ls -A grown/variables | wc -l) = 4");
  unload(model);
}

/* Differentiating a call gives it further outputs, which the saved gradient reads. */
static void gradients_are_saved_unless_pruned(void) {
  shell("cp -R \"$REPOSITORY/" FUNCTIONS "\" trained && printf '\\372\\001\\006future' >> trained/saved_model.pb");
  Model model = must_load("trained");
  TF_Output x = named(model, NESTED_INPUT), y = named(model, NESTED_OUTPUT), gradient;
  TF_AddGradients(model.graph, &y, 1, &x, 1, NULL, status, &gradient);
  CHECK_OK(status);
  gradient = finish(start(model, "Identity", "slope", gradient), status);
  TF_Tensor *expected = run(model.session, x, vector(POSITIVE, 3), gradient, status);
  CHECK_OK(status);

  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsSetPrune(options, true);
  save(model, "lean", options);
  shell("test $(wc -c < lean/saved_model.pb) = $(wc -c < trained/saved_model.pb)");
  Millrace_SaveOptionsAddInput(options, "slope", "x", x);
  Millrace_SaveOptionsAddOutput(options, "slope", "slope", gradient);
  save(model, "lean", options);
  Millrace_DeleteSaveOptions(options);
  save(model, "trained", NULL);
  unload(model);
  shell("grep -q future trained/saved_model.pb");

  for (int is_pruned = 0; is_pruned < 2; is_pruned++) {
    model = must_load(is_pruned ? "lean" : "trained");
    CHECK_SIGNATURE(model, NESTED, POSITIVE);
    check_run(model.session, named(model, NESTED_INPUT), POSITIVE, named(model, "slope"), TF_TensorData(expected));
    unload(model);
  }
  TF_DeleteTensor(expected);
}

static void a_tensorflow_1_model_keeps_its_slices_assets_and_tags(void) {
  shell("cp -R \"$REPOSITORY/" TAGGED "\" tagged");
  const char *tags[] = {"doubled", "train"};
  Model model = load_tags("tagged", tags, 2, status);
  put_file("tagged/assets/words.txt", "overwritten");
  save(model, "tagged-copy", NULL);
  unload(model);
  CHECK(file_holds("tagged-copy/assets/words.txt", "mill\nrace\n"));
  model = load_tags("tagged-copy", tags, 2, status);
  CHECK_OK(status);
  check_run(model.session, named(model, "x"), POSITIVE, named(model, "y"), TRAIN_OF_POSITIVE);

  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsAddTag(options, "serve");
  save(model, "tagged-copy", options);
  Millrace_DeleteSaveOptions(options);
  unload(model);
  unload(must_load("tagged-copy"));

  model = must_load("over");
  save(model, "tagged-copy", NULL);
  CHECK(access("tagged-copy/assets/words.txt", F_OK));
  unload(model);
}

static void a_large_asset_is_not_held_but_is_checked(void) {
  shell("cp -R \"$REPOSITORY/" TAGGED "\" large && truncate -s 17M large/assets/words.txt");
  Model model = must_load("large");
  shell("mv large/assets/words.txt moved && rm -r large");
  save(model, "large", NULL);
  shell("cmp moved large/assets/words.txt && printf X 1<> moved");
  check_refused(model, "large", NULL, TF_FAILED_PRECONDITION, "has been overwritten");
  unload(model);
}

static TF_Tensor *zero_scalar(TF_DataType dtype) {
  TF_Tensor *tensor = TF_AllocateTensor(dtype, NULL, 0, TF_DataTypeSize(dtype));
  memset(TF_TensorData(tensor), 0, TF_TensorByteSize(tensor));
  return tensor;
}

static TF_Output add_table(Model model, const char *op, const char *name, TF_DataType values) {
  TF_OperationDescription *description = TF_NewOperation(model.graph, op, name);
  TF_SetAttrType(description, "key_dtype", TF_STRING);
  TF_SetAttrType(description, "value_dtype", values);
  TF_SetAttrString(description, "shared_name", name, strlen(name));
  return finish(description, status);
}

static TF_Output add_lookup(Model model, const char *op, const char *name, TF_Output table, TF_Output value) {
  TF_OperationDescription *description = start(model, op, name, table);
  TF_AddInput(description, named(model, "key"));
  TF_AddInput(description, value);
  return finish(description, status);
}

/* y = x * scale + shift; "word" is a line's number in an asset; "recalled" is from a mutable table. */
static void a_built_graph_is_saved_with_what_the_caller_names(const char *folder) {
  Model model = empty_model(status);
  TF_Output x = add_placeholder(model, "x", status);
  TF_Output scaled = add_binary(model, "Mul", "scaled", x, add_variable(model, "VarHandleOp", "scale"), status);
  TF_Output y = add_binary(model, "AddV2", "y", scaled, add_variable(model, "VariableV2", "shift"), status);
  assign(model, "scale", vector((float[]){2, 3, 4}, 3));
  assign(model, "shift", ONE(10));

  add_constant(model, "key", string_tensor(1, "race"));
  TF_Output memory = add_table(model, "MutableHashTableV2", "memory", TF_FLOAT);
  TF_Output seven = add_constant(model, "seven", ONE(7));
  run_target(model, add_lookup(model, "LookupTableInsertV2", "insert", memory, seven).oper);
  CHECK_OK(status);
  TF_Output zero = add_constant(model, "zero", zero_scalar(TF_FLOAT));
  TF_Output recalled = add_lookup(model, "LookupTableFindV2", "recalled", memory, zero);

  TF_Output words = add_table(model, "HashTableV2", "words", TF_INT64);
  TF_Output path = add_constant(model, "path", string_tensor(0, "nowhere"));
  TF_OperationDescription *description = start(model, "InitializeTableFromTextFileV2", "fill", words);
  TF_AddInput(description, path);
  TF_SetAttrInt(description, "key_index", -2);
  TF_SetAttrInt(description, "value_index", -1);
  TF_Output fill = finish(description, status);
  TF_Output missing = add_constant(model, "missing", zero_scalar(TF_INT64));
  description = start(model, "Cast", "word", add_lookup(model, "LookupTableFindV2", "line", words, missing));
  TF_SetAttrType(description, "DstT", TF_FLOAT);
  TF_Output word = finish(description, status);

  put_file("vocabulary.txt", "the\nmill\nrace\n");
  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsAddInput(options, "serving_default", "features", x);
  Millrace_SaveOptionsAddOutput(options, "serving_default", "scores", y);
  Millrace_SaveOptionsAddOutput(options, "tables", "word", word);
  Millrace_SaveOptionsAddOutput(options, "tables", "recalled", recalled);
  Millrace_SaveOptionsAddAsset(options, path, "vocabulary.txt");
  Millrace_SaveOptionsAddInitOp(options, fill.oper);
  Millrace_SaveOptionsSetPrune(options, true);
  save(model, folder, options);
  Millrace_DeleteSaveOptions(options);
  unload(model);
  CHECK(!unlink("vocabulary.txt"));

  /* The second time, it has been loaded and saved again. */
  for (int round = 0; round < 2; round++) {
    model = must_load(folder);
    check_run(model.session, named(model, "x"), ONES, named(model, "y"), (float[]){12, 13, 14});
    CHECK(fetch_last(model, "word") == 2 && fetch_last(model, "recalled") == 7);
    CHECK(!TF_GraphOperationByName(model.graph, "insert"));
    save(model, folder, NULL);
    unload(model);
  }
}

static void ram_takes_any_model_in_anothers_place(void) {
  Model model = must_load("over");
  save(model, "ram://models/one", NULL);
  check_count("ram://models/one", 11);
  check_refused(model, "ram://models", NULL, TF_FAILED_PRECONDITION, "holds no SavedModel");
  save(model, "ram://models/one/nested", NULL);
  a_built_graph_is_saved_with_what_the_caller_names("ram://models/one");
  check_count("ram://models/one/nested", 11);
  unload(model);
}

/* The working directory cannot be exchanged, so it is written as an object store is. */
static void in_place_only_the_same_model_is_replaced(void) {
  Model model = load_copy(FUNCTIONS, "here"), other = must_load("built");
  CHECK(!chdir("here"));
  count(model);
  add_variable(model, "VarHandleOp", "added");
  for (int value = 1; value <= 2; value++) {
    assign(model, "added", ONE(value));
    save(model, ".", NULL);
  }
  check_refused(other, ".", NULL, TF_FAILED_PRECONDITION, "a different model");
  check_count(".", 11);
  unload(model);
  model = must_load(".");
  CHECK(fetch_last(model, "added/read") == 2);
  shell("test $(find . -type f | wc -l) = 4");
  CHECK(!chdir(".."));
  unload(model);
  unload(other);
}

static void *save_often(void *model) {
  TF_Status *own = TF_NewStatus();
  for (int i = 0; i < 5; i++) {
    Millrace_SaveModel(((Model *)model)->session, "shared", NULL, own);
    CHECK_OK(own);
  }
  TF_DeleteStatus(own);
  return NULL;
}

static void savers_of_one_folder_take_turns(void) {
  Model model = must_load("over");
  pthread_t threads[3];
  for (int i = 0; i < COUNT(threads); i++) CHECK(!pthread_create(&threads[i], NULL, save_often, &model));
  for (int i = 0; i < COUNT(threads); i++) CHECK(!pthread_join(threads[i], NULL));
  check_count("shared", 11);
  unload(model);
}

static void mistakes_are_refused_and_write_nothing(void) {
  Model model = empty_model(status);
  TF_Output a = add_placeholder(model, "a", status), b = add_placeholder(model, "b", status);
  TF_Output sum = add_binary(model, "AddV2", "sum", a, b, status);
  shell("mkdir papers && printf mine > papers/thesis");
  check_refused(model, "papers", NULL, TF_FAILED_PRECONDITION, "'thesis'");
  check_refused(model, "papers/thesis", NULL, TF_FAILED_PRECONDITION, "not a folder");
  CHECK(file_holds("papers/thesis", "mine"));
  check_refused(model, "", NULL, TF_INVALID_ARGUMENT, "empty");
  check_refused(model, NULL, NULL, TF_INVALID_ARGUMENT, "export_dir");
  check_refused((Model){0}, "bad", NULL, TF_INVALID_ARGUMENT, "session");
  check_refused(model, "unheard://bucket/bad", NULL, TF_UNIMPLEMENTED, "unheard");

  Millrace_SaveOptions *options = Millrace_NewSaveOptions();
  Millrace_SaveOptionsAddInput(options, "add", "a", a);
  Millrace_SaveOptionsAddOutput(options, "add", "sum", sum);
  check_refused(model, "bad", options, TF_INVALID_ARGUMENT, "placeholder 'b'");
  Millrace_SaveOptionsAddInput(options = Millrace_NewSaveOptions(), "add", "a", a);
  check_refused(model, "bad", options, TF_INVALID_ARGUMENT, "no output");
  Millrace_SaveOptionsAddOutput(options = Millrace_NewSaveOptions(), "add", "sum", (TF_Output){sum.oper, 1});
  check_refused(model, "bad", options, TF_OUT_OF_RANGE, "no output 1");
  Millrace_SaveOptionsAddOutput(options = Millrace_NewSaveOptions(), "add", "sum", (TF_Output){0});
  check_refused(model, "bad", options, TF_INVALID_ARGUMENT, "NULL");
  Millrace_SaveOptionsAddAsset(options = Millrace_NewSaveOptions(), a, "papers/thesis");
  check_refused(model, "bad", options, TF_INVALID_ARGUMENT, "must be a string");
  TF_Output path = add_constant(model, "path", string_tensor(0, ""));
  Millrace_SaveOptionsAddAsset(options = Millrace_NewSaveOptions(), path, "absent.txt");
  check_refused(model, "bad", options, TF_NOT_FOUND, "absent.txt");
  add_placeholder(model, "no spaces", status);
  check_refused(model, "bad", NULL, TF_INVALID_ARGUMENT, "no spaces");
  TF_CloseSession(model.session, status);
  check_refused(model, "bad", NULL, TF_CANCELLED, "");
  CHECK(access("bad", F_OK));
  unload(model);
}

/* With a folder's absolute path, it only saves the built graph there, for TensorFlow to try. */
int main(int argc, char **argv) {
  status = TF_NewStatus();
  const char *scratch = enter_scratch();
  if (argc > 1) {
    a_built_graph_is_saved_with_what_the_caller_names(argv[1]);
    return rmdir(scratch);
  }
  a_loaded_model_keeps_its_bytes_and_outlives_its_source();
  saving_over_the_source_keeps_the_users_files();
  added_variables_are_saved_unless_pruned();
  gradients_are_saved_unless_pruned();
  a_tensorflow_1_model_keeps_its_slices_assets_and_tags();
  a_large_asset_is_not_held_but_is_checked();
  a_built_graph_is_saved_with_what_the_caller_names("built");
  ram_takes_any_model_in_anothers_place();
  in_place_only_the_same_model_is_replaced();
  savers_of_one_folder_take_turns();
  mistakes_are_refused_and_write_nothing();
  shell("test -z \"$(find . -name '*millrace*')\" && rm -r '%s'", scratch);
  TF_DeleteStatus(status);
}

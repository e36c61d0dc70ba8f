/* A SavedModel is saved to a real S3 server, loaded from there and run. */

#include <sys/wait.h>
#include <unistd.h>

#include "../model.h"
#include "millrace/saved_model.h"
#include "store.h"

#define SAVED BUCKET "/deep/down/functions"

static const float ONES[] = {1, 1, 1};

/* Each run of `count` adds one to the scale, which starts at 10. */
static void count_and_save(Model model) {
  check_run(model.session, named(model, COUNT_INPUT), ONES, named(model, COUNT_OUTPUT), (float[]){2, 2, 2});
  Millrace_SaveModel(model.session, SAVED, NULL, status);
  CHECK_OK(status);
  unload(model);
}

static Model load_and_check(float scale) {
  Model model = load(SAVED, status);
  CHECK_OK(status);
  CHECK_SIGNATURE(model, NESTED, POSITIVE);
  CHECK_SIGNATURE(model, BRANCH, NEGATIVE);
  check_run(model.session, named(model, SCALE_INPUT), ONES, named(model, SCALE_OUTPUT), (float[]){scale, scale, scale});
  return model;
}

static void a_model_goes_there_and_back(void) {
  count_and_save(load(FUNCTIONS, status));
  count_and_save(load_and_check(11));
  unload(load_and_check(12));

  int64_t files, folders;
  TF_DeleteRecursively(BUCKET "/deep", &files, &folders, status);
  CHECK_OK(status);
  CHECK_EQ(length_of(BUCKET "/deep"), -1);
  TF_DeleteGraph(load(SAVED, status).graph);
  CHECK_STATUS(status, TF_NOT_FOUND, SAVED);
}

/* A page has 1,000 keys. */
static void a_long_listing_is_whole(void) {
  enum { FILES = 1003 };
  for (int i = 0; i < FILES; i++) {
    char uri[64];
    snprintf(uri, sizeof uri, BUCKET "/many/%d", i);
    write_zeros(uri, 0);
    CHECK_OK(status);
  }
  CHECK_EQ(count_children(BUCKET "/many"), FILES);
  int64_t files, folders;
  TF_DeleteRecursively(BUCKET "/many", &files, &folders, status);
  CHECK_OK(status);
  CHECK_EQ(length_of(BUCKET "/many"), -1);
}

static void mistakes_are_named(void) {
  TF_FileStatistics statistics;
  TF_FileStat("s3://no-such-bucket", &statistics, status);
  CHECK_STATUS(status, TF_NOT_FOUND, "s3://no-such-bucket");
  /* Settings are read when a bucket is first used. */
  setenv("AWS_SECRET_ACCESS_KEY", "mistyped", 1);
  TF_FileStat("s3://another/file", &statistics, status);
  CHECK_STATUS(status, TF_PERMISSION_DENIED, "s3://another/file");

  pid_t child = fork();
  if (child == 0) {
    TF_FileStat(BUCKET "/file", &statistics, status);
    CHECK_STATUS(status, TF_FAILED_PRECONDITION, "forked");
    _exit(0);
  }
  int outcome;
  CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
}

int main(void) {
  load_plugin();
  a_model_goes_there_and_back();
  a_long_listing_is_whole();
  mistakes_are_named();
  return 0;
}

/* A loaded model keeps working when its folder is overwritten or deleted, even for signatures that have never run. */

#include <fcntl.h>

#include "model.h"
#include "process.h"

static int overwrite(const char *path, const struct stat *details, int kind, struct FTW *walk) {
  (void)walk;
  if (kind != FTW_F) return 0;
  /* In place, which a mapping of the file would show. */
  FILE *file = fopen(path, "r+");
  for (off_t i = 0; i < details->st_size; i++) fputc(0xa5, file);
  return fclose(file);
}

static int cut(const char *path, const struct stat *details, int kind, struct FTW *walk) {
  (void)details, (void)walk;
  return kind == FTW_F ? truncate(path, 0) : 0;
}

int main(void) {
  TF_Status *status = TF_NewStatus();
  int (*mishaps[])(const char *, const struct stat *, int, struct FTW *) = {overwrite, cut, remove_entry};
  for (int i = 0; i < COUNT(mishaps); i++) {
    char folder[] = "/tmp/millrace-model-XXXXXX", command[200];
    CHECK(mkdtemp(folder));
    sprintf(command, "cp -R " FUNCTIONS "/. %s", folder);
    CHECK_EQ(system(command), 0);
    int descriptors = descriptor_count();
    Model model = load(folder, status);
    CHECK_OK(status);
    CHECK_EQ(descriptor_count(), descriptors);
    CHECK_SIGNATURE(model, NESTED, POSITIVE);

    CHECK(!nftw(folder, mishaps[i], 8, FTW_DEPTH));
    unload(load(folder, status));
    CHECK(TF_GetCode(status) != TF_OK);
    CHECK_SIGNATURE(model, NESTED, NEGATIVE);
    CHECK_SIGNATURE(model, LOOP, POSITIVE);
    CHECK_SIGNATURE(model, BRANCH, POSITIVE);
    CHECK_SIGNATURE(model, COUNT, POSITIVE);
    CHECK_SIGNATURE(model, COUNT, NEGATIVE);
    CHECK_SIGNATURE(model, SCALE, POSITIVE);
    unload(model);
    if (!access(folder, F_OK)) remove_tree(folder);
  }
  TF_DeleteStatus(status);
  return 0;
}

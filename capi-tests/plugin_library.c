/* Loading libraries of ops and kernels: whole, or not at all. */

#include "kernel_check.h"

typedef TF_Library *Load(const char *, TF_Status *);

/* The sizes of both lists, which any registration raises. */
static size_t registered(void) {
  TF_Buffer *ops = TF_GetAllOpList(), *kernels = TF_GetAllRegisteredKernels(inner());
  size_t size = ops->length + kernels->length;
  TF_DeleteBuffer(ops);
  TF_DeleteBuffer(kernels);
  return size;
}

/* The second try must fail like the first, although no initialiser runs again. */
static void check_refused(Load *load, const char *path, TF_Code code, const char *fragment) {
  size_t before = registered();
  for (int i = 0; i < 2; i++) {
    if (load(path, status)) FAIL("%s was loaded at try %d", path, i + 1);
    CHECK_STATUS(status, code, fragment);
  }
  CHECK_EQ(registered(), before);
}

static TF_Library *as_file_system(const char *path, TF_Status *outcome) {
  TF_RegisterFilesystemPlugin(path, outcome);
  return NULL;
}

static int lists(TF_Library *library, const char *op) {
  TF_Buffer ops = TF_GetOpList(library);
  return mentions(&ops, op);
}

int main(void) {
  status = TF_NewStatus();
  TFE_Context *context = new_context();
  Load *plain = TF_LoadLibrary, *entering = TF_LoadPluggableDeviceLibrary;
  check_refused(plain, NULL, TF_INVALID_ARGUMENT, "library_filename");
  check_refused(plain, PLUGIN_DIR "absent.so", TF_NOT_FOUND, "absent.so");
  check_refused(plain, PLUGIN_DIR "op_cpp.so", TF_NOT_FOUND, "C++ symbols");
  check_refused(plain, PLUGIN_DIR "op_taken.so", TF_ALREADY_EXISTS, "Rank");
  check_refused(entering, PLUGIN_DIR "op_misspelt.so", TF_INVALID_ARGUMENT, "expected ':' at \"int32\"");
  check_refused(entering, PLUGIN_DIR "op_device.so", TF_UNIMPLEMENTED, "GPU");
  check_refused(entering, PLUGIN_DIR "op_static.so", TF_NOT_FOUND, "no entry point");
  check_refused(entering, PLUGIN_DIR "op_optimizer.so", TF_ABORTED, "no ideas");
  check_refused(as_file_system, PLUGIN_DIR "op_entry.so", TF_NOT_FOUND, "TF_InitPlugin");
  check_refused(as_file_system, PLUGIN_DIR "op_taken.linked.so", TF_ALREADY_EXISTS, "Rank");

  for (int i = 0; i < 2; i++) {
    TF_Library *library = TF_LoadLibrary(PLUGIN_DIR "op_static.so", status);
    CHECK_OK(status);
    CHECK(lists(library, "Static") && !lists(library, "Early"));
    TF_DeleteLibraryHandle(library);
    CHECK_EQ(take_handle(run(new_op(context, "Static", NULL, NULL))), 42);

    library = TF_LoadPluggableDeviceLibrary(PLUGIN_DIR "op_entry.linked.so", status);
    CHECK_OK(status);
    CHECK(lists(library, "Early") && lists(library, "Entered"));
    TF_DeletePluggableDeviceLibraryHandle(library);
    CHECK_EQ(take_handle(run(new_op(context, "Entered", NULL, NULL))), 42);
  }
  check_refused(plain, PLUGIN_DIR "op_static.linked.so", TF_ALREADY_EXISTS, "Static");
  TFE_DeleteContext(context);
  TF_DeleteStatus(status);
  return 0;
}

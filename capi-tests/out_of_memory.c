/* Each allocation of a model's load and run fails in turn. The calls give the right answer or RESOURCE_EXHAUSTED,
 * nothing leaks, and the same session then works. */

#include <errno.h>
#include <link.h>
#include <stdint.h>

#include "millrace/millrace.h"
#include "model.h"

/* The allocations left before the failure, which is negative after it. */
static _Thread_local long left = -1;
/* Whether all allocations after the failed one fail too. */
static _Thread_local int is_lasting;
static uintptr_t code_start, code_size;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

/* Only the library's own calls fail: the C runtime ends the process when some of its own do. */
static int fails(void *caller) {
  if (left < 0 || (uintptr_t)caller - code_start >= code_size) return 0;
  if (left > 0) return left--, 0;
  if (!is_lasting) left = -1;
  return 1;
}
#define FAILS fails(__builtin_return_address(0))

/* A program's own definitions take the place of glibc's, for the library too. */
void *malloc(size_t size) { return FAILS ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return FAILS ? NULL : __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return FAILS ? NULL : __libc_realloc(block, size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = FAILS ? NULL : __libc_memalign(alignment, size);
  return *block ? 0 : ENOMEM;
}

static int find_code(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  for (int i = 0; strstr(object->dlpi_name, "libtensorflow") && i < object->dlpi_phnum; i++) {
    if (object->dlpi_phdr[i].p_type == PT_LOAD && object->dlpi_phdr[i].p_flags & PF_X) {
      code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
      code_size = object->dlpi_phdr[i].p_memsz;
    }
  }
  return 0;
}

static long refusals;

static int succeeded(TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return 1;
  CHECK_STATUS(status, TF_RESOURCE_EXHAUSTED, "out of memory");
  refusals++;
  return 0;
}

/* Loads and runs with a failure after so many allocations, and gives how many of those were left over. */
static long attempt(long allocations, TF_Status *status) {
  TF_Tensor *value = vector(POSITIVE, 3);
  left = allocations;
  Model model = load(FUNCTIONS, status);
  if (succeeded(status)) {
    TF_Output input = named(model, NESTED_INPUT), output = named(model, NESTED_OUTPUT);
    TF_Tensor *result;
    TF_SessionRun(model.session, NULL, &input, &value, 1, &output, &result, 1, NULL, 0, NULL, status);
    int has_result = succeeded(status);
    if (has_result) CHECK(fabsf(*(float *)TF_TensorData(result) - NESTED_OF_POSITIVE[0]) < 1e-5f);
    TF_DeleteTensor(result);
  }
  long unused = left;
  left = -1;
  if (!model.session) {
    TF_DeleteGraph(model.graph);
    model = load(FUNCTIONS, status);
    CHECK_OK(status);
  }
  CHECK_SIGNATURE(model, NESTED, POSITIVE);
  unload(model);
  TF_DeleteTensor(value);
  return unused;
}

/* An argument is the step from one failed allocation to the next, for a slow build. */
int main(int argc, char **argv) {
  long step = argc > 1 ? atol(argv[1]) : 1, plenty = 1000000;
  setenv("TF_NUM_INTRAOP_THREADS", "1", 1);
  dl_iterate_phdr(find_code, NULL);
  TF_Status *status = TF_NewStatus();
  /* The first load fills tables that last as long as the process. */
  attempt(plenty, status);
  long count = plenty - attempt(plenty, status);
  size_t settled = Millrace_MemoryInUse();
  CHECK(count > 100 && refusals == 0);
  for (long failing = 0; failing < count; failing += step) attempt(failing, status);
  long refused_once = refusals;
  is_lasting = 1;
  for (long failing = 0; failing < count; failing += 31 * step) attempt(failing, status);
  CHECK((refused_once > 0 || step > 1) && refusals > refused_once);
  CHECK_EQ(Millrace_MemoryInUse(), settled);
  if (argc > 1) printf("%ld allocations; %ld and %ld refusals\n", count, refused_once, refusals - refused_once);
  TF_DeleteStatus(status);
  return 0;
}

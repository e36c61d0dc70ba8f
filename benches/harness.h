// What the C benchmarks share: loading any libtensorflow.so.2, timing, and comparing two libraries.
//
// Two libraries cannot share a process, so each measurement runs in a child that loads one of them. That also gives
// every measurement a cold start and a peak memory of its own.
#ifndef MILLRACE_BENCHES_HARNESS_H_
#define MILLRACE_BENCHES_HARNESS_H_

#include <dlfcn.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tensorflow/c/c_api.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

static inline _Noreturn void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(1);
}

// The library.

// clang-format off
#define FUNCTIONS(X)                                                                                                 \
  X(AddInput) X(AllocateTensor) X(DataTypeSize) X(DeleteTensor) X(FinishOperation) X(GetCode) X(GraphOperationByName) \
  X(LoadSessionFromSavedModel) X(Message) X(NewBuffer) X(NewGraph) X(NewOperation) X(NewSession) X(NewSessionOptions) \
  X(NewStatus) X(SessionRun) X(SetAttrShape) X(SetAttrType) X(SetConfig) X(TensorData) X(TensorElementCount)          \
  X(TensorType) X(AddGradients) X(GraphImportGraphDef) X(NewImportGraphDefOptions)
// clang-format on

// `tf.NewGraph` is the loaded library's `TF_NewGraph`.
static struct {
#define DECLARE(name) __typeof__(TF_##name)* name;
  FUNCTIONS(DECLARE)
#undef DECLARE
} tf;

static TF_Status* status;

static inline void check(void) {
  if (tf.GetCode(status) != TF_OK) fail("%s", tf.Message(status));
}

static inline void load_library(const char* path) {
  setenv("TF_CPP_MIN_LOG_LEVEL", "3", 0);
  void* library = dlopen(path, RTLD_LAZY);
  if (!library) fail("%s", dlerror());
#define RESOLVE(name) \
  if (!(*(void**)&tf.name = dlsym(library, "TF_" #name))) fail("%s", dlerror());
  FUNCTIONS(RESOLVE)
#undef RESOLVE
  status = tf.NewStatus();
}

// A ConfigProto with `threads` for each op (field 2), and one op at a time (field 5).
static inline TF_SessionOptions* session_options(int threads) {
  const unsigned char config[] = {2 << 3, (unsigned char)threads, 5 << 3, 1};
  TF_SessionOptions* options = tf.NewSessionOptions();
  tf.SetConfig(options, config, sizeof config, status);
  check();
  return options;
}

// A tensor that is the same in every process: floats between -1 and 1, or integers that are 0 or 1, which suits
// tokens and masks alike.
static inline TF_Tensor* generate(TF_DataType type, const int64_t* dims, int rank, uint32_t seed) {
  size_t count = 1;
  for (int axis = 0; axis < rank; axis++) count *= (size_t)dims[axis];
  TF_Tensor* tensor = tf.AllocateTensor(type, dims, rank, count * tf.DataTypeSize(type));
  if (!tensor) fail("cannot allocate an input of %zu elements", count);
  void* data = tf.TensorData(tensor);
  for (size_t i = 0; i < count; i++) {
    seed = seed * 1664525 + 1013904223;
    double real = seed / 2147483648.0 - 1;
    int bit = real > -0.5;
    switch (type) {
      case TF_FLOAT: ((float*)data)[i] = (float)real; break;
      case TF_DOUBLE: ((double*)data)[i] = real; break;
      case TF_INT32: ((int32_t*)data)[i] = bit; break;
      case TF_INT64: ((int64_t*)data)[i] = bit; break;
      case TF_UINT8:
      case TF_BOOL: ((uint8_t*)data)[i] = (uint8_t)bit; break;
      default: fail("cannot generate an input of type %d", type);
    }
  }
  return tensor;
}

// Options.

enum { MOST_LIBRARIES = 2, MOST_ROUNDS = 100, MOST_THREADS = 127, MOST_FIGURES = 4, MOST_ANSWERS = 1 << 24 };

typedef struct {
  int threads, rounds;
  double seconds;
  char** libraries;
  int library_count;
} Settings;

#define COMMON_OPTIONS "t:r:s:"
#define COMMON_USAGE                                          \
  "  -t N        threads (default 1)\n"                       \
  "  -r N        rounds, each in a new process (default 3)\n" \
  "  -s SECONDS  time for each measurement (default 1)\n"

static Settings settings = {.threads = 1, .rounds = 3, .seconds = 1};

static inline double number_between(const char* text, double least, double most) {
  char* end;
  double number = strtod(text, &end);
  if (end == text || *end || !(number >= least && number <= most)) {
    fail("'%s' is not a number from %g to %g", text, least, most);
  }
  return number;
}

// Takes what getopt returned, if the program itself has no use for it.
static inline void take_option(int option, const char* usage) {
  switch (option) {
    case 't': settings.threads = (int)number_between(optarg, 1, MOST_THREADS); break;
    case 'r': settings.rounds = (int)number_between(optarg, 1, MOST_ROUNDS); break;
    case 's': settings.seconds = number_between(optarg, 0, 3600); break;
    default: fail("%s", usage);
  }
}

static inline void take_libraries(char** paths, int count, const char* usage) {
  if (count < 1 || count > MOST_LIBRARIES) fail("%s", usage);
  settings.libraries = paths;
  settings.library_count = count;
}

// Measuring.

static inline double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

// Sorts the values.
static inline double median(double* values, int count) {
  qsort(values, (size_t)count, sizeof *values, ascending);
  return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

// The median time of `work` in seconds, over at least five calls.
static inline double median_time(void (*work)(void)) {
  static double times[1 << 14];
  int count = 0;
  for (double end = now() + settings.seconds; count < 5 || (count < COUNT(times) && now() < end); count++) {
    double start = now();
    work();
    times[count] = now() - start;
  }
  return median(times, count);
}

// What a child hands back, through shared memory.
typedef struct {
  double figures[MOST_FIGURES];
  // Results that the libraries should agree on.
  size_t answer_count;
  double answers[MOST_ANSWERS];
} Report;

static inline void add_answers(Report* report, const TF_Tensor* tensor) {
  const void* data = tf.TensorData(tensor);
  int64_t count = tf.TensorElementCount(tensor);
  for (int64_t i = 0; i < count && report->answer_count < MOST_ANSWERS; i++) {
    double* answer = &report->answers[report->answer_count++];
    switch (tf.TensorType(tensor)) {
      case TF_FLOAT: *answer = ((const float*)data)[i]; break;
      case TF_DOUBLE: *answer = ((const double*)data)[i]; break;
      case TF_INT32: *answer = ((const int32_t*)data)[i]; break;
      case TF_INT64: *answer = (double)((const int64_t*)data)[i]; break;
      case TF_UINT8:
      case TF_BOOL: *answer = ((const uint8_t*)data)[i]; break;
      default: fail("cannot compare an output of type %d", tf.TensorType(tensor));
    }
  }
}

// The largest difference as a share of the largest finite answer; infinite if only one side has a NaN or an infinity.
static inline double disagreement(const Report* a, const Report* b) {
  if (a->answer_count != b->answer_count) return INFINITY;
  double worst = 0, scale = 0;
  for (size_t i = 0; i < a->answer_count; i++) {
    double x = a->answers[i], y = b->answers[i];
    if (isfinite(x) && isfinite(y)) {
      worst = fmax(worst, fabs(x - y));
      scale = fmax(scale, fmax(fabs(x), fabs(y)));
    } else if (x != y && !(isnan(x) && isnan(y))) {
      return INFINITY;
    }
  }
  return worst == 0 ? 0 : worst / scale;
}

// Fills a report, starting with `load_library`.
typedef void Measure(const char* library, Report* report);

static inline void measure_in_child(Measure* measure, const char* library, Report* report) {
  report->answer_count = 0;
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    measure(library, report);
    _exit(0);
  }
  int outcome;
  if (child < 0 || waitpid(child, &outcome, 0) < 0 || outcome != 0) fail("the measurement of %s failed", library);
}

// Prints the median of each figure over the rounds. The libraries take turns, so a busy spell slows both, and the
// ratio is the median of the rounds' own ratios.
static inline void compare(Measure* measure, const char* const* figure_names, int figure_count) {
  Report* reports = mmap(NULL, MOST_LIBRARIES * sizeof *reports, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (reports == MAP_FAILED) fail("cannot map memory for the reports");
  int count = settings.library_count, rounds = settings.rounds;
  double figures[MOST_FIGURES][MOST_LIBRARIES][MOST_ROUNDS], ratios[MOST_FIGURES][MOST_ROUNDS];
  for (int round = 0; round < rounds; round++) {
    for (int turn = 0; turn < count; turn++) {
      int side = (round + turn) % count;
      measure_in_child(measure, settings.libraries[side], &reports[side]);
      for (int f = 0; f < figure_count; f++) figures[f][side][round] = reports[side].figures[f];
    }
    for (int f = 0; f < figure_count; f++) ratios[f][round] = figures[f][count - 1][round] / figures[f][0][round];
  }

  for (int side = 0; side < count; side++) printf("%c: %s\n", 'A' + side, settings.libraries[side]);
  printf(count == 2 ? "%38s%12s%9s\n" : "%38s\n", "A", "B", "B/A");
  for (int f = 0; f < figure_count; f++) {
    printf("%-26s", figure_names[f]);
    for (int side = 0; side < count; side++) printf("%12.4g", median(figures[f][side], rounds));
    if (count == 2) printf("%8.2fx", median(ratios[f], rounds));
    putchar('\n');
  }
  if (count == 2) {
    printf("disagreement: %.1e of the largest of %zu outputs\n", disagreement(&reports[0], &reports[1]),
           reports[0].answer_count);
  }
}

#endif

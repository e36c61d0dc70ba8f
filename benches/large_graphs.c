// Times importing, planning and differentiating a large graph, on a thread with a stack of 256 KB.

#include "../capi-tests/large_graphs.h"

#include <pthread.h>

#include "harness.h"

static const char USAGE[] = "usage: large_graphs [OPTION]... LIBRARY_A [LIBRARY_B]\n" COMMON_USAGE
                            "  -f FORM     chain, fan, ladder or ordered (default chain)\n"
                            "  -n N        nodes (default 100000)";

static const char* const FIGURES[] = {"import, ms", "first run, ms", "add gradients, ms", "their first run, ms"};

static Form form;
static int nodes = 100000;

// The milliseconds since the last call.
static double lap(void) {
  static double last;
  double before = last;
  last = now();
  return (last - before) * 1e3;
}

static void run(TF_Session* session, TF_Output x, TF_Output y, Report* report) {
  TF_Tensor *one = generate(TF_FLOAT, NULL, 0, 0), *result;
  *(float*)tf.TensorData(one) = 1;
  tf.SessionRun(session, NULL, &x, &one, 1, &y, &result, 1, NULL, 0, NULL, status);
  check();
  if (*(float*)tf.TensorData(result) != slope_of(form, nodes)) fail("the answer is wrong");
  add_answers(report, result);
}

static void* measure_here(void* argument) {
  Report* report = argument;
  Encoded encoded = large_graph(form, nodes);
  TF_Graph* graph = tf.NewGraph();
  lap();
  tf.GraphImportGraphDef(graph, &(TF_Buffer){encoded.data, encoded.length, NULL}, tf.NewImportGraphDefOptions(), status);
  check();
  report->figures[0] = lap();

  TF_Output x = {tf.GraphOperationByName(graph, "x"), 0}, y = {tf.GraphOperationByName(graph, "y"), 0}, slope;
  TF_Session* session = tf.NewSession(graph, session_options(settings.threads), status);
  check();
  run(session, x, y, report);
  report->figures[1] = lap();
  tf.AddGradients(graph, &y, 1, &x, 1, NULL, status, &slope);
  check();
  report->figures[2] = lap();
  run(session, x, slope, report);
  report->figures[3] = lap();
  return NULL;
}

static void measure(const char* library, Report* report) {
  load_library(library);
  pthread_attr_t attributes;
  pthread_t thread;
  if (pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, 256 << 10) ||
      pthread_create(&thread, &attributes, measure_here, report) || pthread_join(thread, NULL)) {
    fail("cannot run a thread");
  }
}

int main(int argc, char** argv) {
  for (int option; (option = getopt(argc, argv, COMMON_OPTIONS "f:n:")) != -1;) {
    switch (option) {
      case 'f':
        for (form = 0; strcmp(optarg, FORM_NAMES[form]);) {
          if (++form == FORMS) fail("%s", USAGE);
        }
        break;
      case 'n': nodes = (int)number_between(optarg, 1, 1e7); break;
      default: take_option(option, USAGE);
    }
  }
  take_libraries(argv + optind, argc - optind, USAGE);
  compare(measure, FIGURES, COUNT(FIGURES));
  return 0;
}

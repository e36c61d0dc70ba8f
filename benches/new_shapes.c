// Compares a SavedModel's first run on each new shape with its later ones, on one libtensorflow.so.2 or on two.

#include <stdbool.h>

#include "harness.h"

static const char USAGE[] =
    "usage: new_shapes [OPTION]... MODEL_FOLDER LIBRARY_A [LIBRARY_B]\n" COMMON_USAGE
    "  -g NAME     the signature (default serving_default)\n"
    "  -d A,B,...  the unknown sizes of each input, in order (default 1)\n"
    "  -v N        try N shapes, made by adding 1 to N to the last unknown size (default 16)";

enum { MOST_TENSORS = 32, MOST_RANK = 8, MOST_SHAPES = 256 };

// Enough for a library that plans only for the shapes that it sees often.
enum { RUNS_TO_LEARN_A_SHAPE = 20 };

static const char* folder;
static const char* signature_name = "serving_default";
static int64_t unknown_sizes[MOST_RANK];
static int new_shapes = 16;

// Protobuf's wire format.

typedef struct {
  const uint8_t *at, *end;
} Bytes;

typedef struct {
  uint64_t integer;
  Bytes bytes;
} Field;

static uint64_t varint(Bytes* message) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && message->at < message->end; shift += 7) {
    value |= (uint64_t)(*message->at & 127) << shift;
    if (*message->at++ < 128) return value;
  }
  fail("the MetaGraphDef is corrupt");
}

// Moves past the next field with this number, if there is one.
static bool next_field(Bytes* message, uint64_t number, Field* field) {
  enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2 };
  while (message->at < message->end) {
    uint64_t tag = varint(message), type = tag & 7;
    uint64_t integer = type == VARINT || type == DELIMITED ? varint(message) : 0;
    uint64_t length = type == VARINT ? 0 : type == DELIMITED ? integer : type == FIXED64 ? 8 : 4;
    if (length > (uint64_t)(message->end - message->at)) fail("the MetaGraphDef is corrupt");
    message->at += length;
    if (tag >> 3 == number) {
      *field = (Field){integer, {message->at - length, message->at}};
      return true;
    }
  }
  return false;
}

// A field that is absent is zero or empty.
static Field field(Bytes message, uint64_t number) {
  Field found = {0, {message.end, message.end}};
  next_field(&message, number, &found);
  return found;
}

static char* text(Field field) { return strndup((const char*)field.bytes.at, field.integer); }

// The signature.

enum { MAP_KEY = 1, MAP_VALUE = 2, META_GRAPH_SIGNATURES = 5, SIGNATURE_INPUTS = 1, SIGNATURE_OUTPUTS = 2 };
enum { INFO_NAME = 1, INFO_TYPE = 2, INFO_SHAPE = 3, SHAPE_DIMS = 2, DIM_SIZE = 1 };

typedef struct {
  char* key;
  // A TensorInfo.
  Bytes info;
} Entry;

typedef struct {
  int count;
  Entry entries[MOST_TENSORS];
  TF_Output ends[MOST_TENSORS];
  TF_Tensor* values[MOST_TENSORS];
} Tensors;

static TF_Session* session;
static Tensors feeds, fetches;

static Bytes find_signature(const TF_Buffer* meta_graph) {
  Bytes message = {meta_graph->data, (const uint8_t*)meta_graph->data + meta_graph->length};
  for (Field entry; next_field(&message, META_GRAPH_SIGNATURES, &entry);) {
    if (!strcmp(text(field(entry.bytes, MAP_KEY)), signature_name)) return field(entry.bytes, MAP_VALUE).bytes;
  }
  fail("%s has no signature '%s'", folder, signature_name);
}

static int by_key(const void* a, const void* b) { return strcmp(((const Entry*)a)->key, ((const Entry*)b)->key); }

// Sorts by key, since libraries write a map in different orders.
static void read_tensors(Bytes signature, uint64_t number, TF_Graph* graph, Tensors* tensors) {
  for (Field entry; next_field(&signature, number, &entry);) {
    if (tensors->count == MOST_TENSORS) fail("the signature has more than %d inputs or outputs", MOST_TENSORS);
    tensors->entries[tensors->count++] =
        (Entry){text(field(entry.bytes, MAP_KEY)), field(entry.bytes, MAP_VALUE).bytes};
  }
  qsort(tensors->entries, (size_t)tensors->count, sizeof(Entry), by_key);
  for (int i = 0; i < tensors->count; i++) {
    char* index = text(field(tensors->entries[i].info, INFO_NAME));
    const char* name = strsep(&index, ":");
    tensors->ends[i] = (TF_Output){tf.GraphOperationByName(graph, name), index ? atoi(index) : 0};
    if (!tensors->ends[i].oper) fail("'%s' is not a dense tensor of the graph", tensors->entries[i].key);
  }
}

// Running.

static void load_model(void) {
  TF_Graph* graph = tf.NewGraph();
  TF_Buffer* meta_graph = tf.NewBuffer();
  const char* tags[] = {"serve"};
  session = tf.LoadSessionFromSavedModel(session_options(settings.threads), NULL, folder, tags, COUNT(tags), graph,
                                         meta_graph, status);
  check();
  Bytes signature = find_signature(meta_graph);
  read_tensors(signature, SIGNATURE_INPUTS, graph, &feeds);
  read_tensors(signature, SIGNATURE_OUTPUTS, graph, &fetches);
}

// Makes the inputs, with `growth` added to the last unknown size of each.
static void make_feeds(int growth) {
  bool has_unknown = false;
  for (int i = 0; i < feeds.count; i++) {
    Bytes info = feeds.entries[i].info, shape = field(info, INFO_SHAPE).bytes;
    int64_t dims[MOST_RANK], *last_unknown = NULL;
    int rank = 0, unknown = 0;
    for (Field dim; next_field(&shape, SHAPE_DIMS, &dim); rank++) {
      if (rank == MOST_RANK) fail("'%s' has more than %d dimensions", feeds.entries[i].key, MOST_RANK);
      dims[rank] = (int64_t)field(dim.bytes, DIM_SIZE).integer;
      if (dims[rank] >= 0) continue;
      last_unknown = &dims[rank];
      *last_unknown = unknown_sizes[unknown++];
      has_unknown = true;
    }
    if (last_unknown) *last_unknown += growth;
    if (feeds.values[i]) tf.DeleteTensor(feeds.values[i]);
    feeds.values[i] = generate((TF_DataType)field(info, INFO_TYPE).integer, dims, rank, (uint32_t)i);
  }
  if (growth && !has_unknown) fail("the signature has no unknown size to vary");
}

static void run(void) {
  for (int i = 0; i < fetches.count; i++) {
    if (fetches.values[i]) tf.DeleteTensor(fetches.values[i]);
  }
  tf.SessionRun(session, NULL, feeds.ends, feeds.values, feeds.count, fetches.ends, fetches.values, fetches.count,
                NULL, 0, NULL, status);
  check();
}

static double timed_run(void) {
  double start = now();
  run();
  return now() - start;
}

static const char* const FIGURES[] = {"new shape, ms", "known shape, ms", "new / known, median", "new / known, worst"};

static void measure(const char* library, Report* report) {
  load_library(library);
  load_model();
  make_feeds(0);
  run();
  double first[MOST_SHAPES], known[MOST_SHAPES], ratios[MOST_SHAPES];
  for (int shape = 0; shape < new_shapes; shape++) {
    make_feeds(shape + 1);
    first[shape] = timed_run();
    for (int i = 0; i < fetches.count; i++) add_answers(report, fetches.values[i]);
    double later[5];
    for (int i = 0; i < RUNS_TO_LEARN_A_SHAPE; i++) run();
    for (int i = 0; i < COUNT(later); i++) later[i] = timed_run();
    known[shape] = median(later, COUNT(later));
    ratios[shape] = first[shape] / known[shape];
  }
  report->figures[0] = median(first, new_shapes) * 1e3;
  report->figures[1] = median(known, new_shapes) * 1e3;
  report->figures[2] = median(ratios, new_shapes);
  report->figures[3] = ratios[new_shapes - 1];
}

static void take_sizes(char* list) {
  for (int i = 0; list; i++) {
    if (i == MOST_RANK) fail("give at most %d sizes", MOST_RANK);
    unknown_sizes[i] = (int64_t)number_between(strsep(&list, ","), 0, 1e6);
  }
}

int main(int argc, char** argv) {
  for (int i = 0; i < MOST_RANK; i++) unknown_sizes[i] = 1;
  for (int option; (option = getopt(argc, argv, COMMON_OPTIONS "g:d:v:")) != -1;) {
    switch (option) {
      case 'g': signature_name = optarg; break;
      case 'd': take_sizes(optarg); break;
      case 'v': new_shapes = (int)number_between(optarg, 1, MOST_SHAPES); break;
      default: take_option(option, USAGE);
    }
  }
  take_libraries(argv + optind + 1, argc - optind - 1, USAGE);
  folder = argv[optind];
  compare(measure, FIGURES, COUNT(FIGURES));
  return 0;
}

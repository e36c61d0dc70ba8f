/* A graph optimiser that turns each CheckNumerics node into an Identity, unless the node must be preserved.
 *
 * Graphs come and go as encoded protocol buffers. A real plugin would use a library for those. */

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/experimental/grappler/grappler.h"

typedef struct {
  const char *start, *end;
} Span;

/* A field of a message. `contents` is empty if it holds a number. */
typedef struct {
  int id;
  uint64_t number;
  Span contents, whole;
} Field;

enum { GRAPH_NODE = 1, NODE_NAME = 1, NODE_OP = 2, NODE_ATTR = 5, ATTR_KEY = 1 };
enum { OP_INPUT = 2, ARG_NAME = 1, PROPERTIES_SHAPE = 2, SHAPE_DIM = 2, DIM_SIZE = 1 };
enum { HOLDS_BYTES = 2 };

static uint64_t take_number(Span *span) {
  for (uint64_t number = 0, shift = 0;; shift += 7) {
    unsigned char byte = (unsigned char)*span->start++;
    number |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return number;
  }
}

/* None of the messages that are read here has a field of fixed width. */
static bool take_field(Span *message, Field *field) {
  if (message->start == message->end) return false;
  const char *start = message->start;
  uint64_t tag = take_number(message), number = take_number(message);
  const char *contents = message->start;
  if ((tag & 7) == HOLDS_BYTES) message->start += number;
  *field = (Field){(int)(tag >> 3), number, {contents, message->start}, {start, message->start}};
  return true;
}

static Field find(Span message, int id) {
  for (Field field; take_field(&message, &field);) {
    if (field.id == id) return field;
  }
  return (Field){0};
}

static int length(Span span) { return (int)(span.end - span.start); }

static bool is(Span span, const char *text) {
  return (size_t)length(span) == strlen(text) && !memcmp(span.start, text, strlen(text));
}

static Span span_of(const TF_Buffer *buffer) { return (Span){buffer->data, (const char *)buffer->data + buffer->length}; }

static void put_field(FILE *out, int id, const char *bytes, size_t count) {
  fputc(id << 3 | HOLDS_BYTES, out);
  size_t rest = count;
  for (; rest >= 128; rest >>= 7) fputc((int)(rest & 127) | 128, out);
  fputc((int)rest, out);
  fwrite(bytes, 1, count, out);
}

static void put_as_identity(FILE *out, Span node) {
  char *bytes;
  size_t count;
  FILE *changed = open_memstream(&bytes, &count);
  put_field(changed, NODE_OP, "Identity", strlen("Identity"));
  for (Field field; take_field(&node, &field);) {
    bool is_message = field.id == NODE_ATTR && is(find(field.contents, ATTR_KEY).contents, "message");
    if (field.id != NODE_OP && !is_message) fwrite(field.whole.start, 1, length(field.whole), changed);
  }
  fclose(changed);
  put_field(out, GRAPH_NODE, bytes, count);
  free(bytes);
}

static bool must_preserve(const TF_GrapplerItem *item, Span name, TF_Status *status) {
  int count;
  size_t size;
  TF_GetNodesToPreserveListSize(item, &count, &size, status);
  char *names[count], storage[size];
  size_t lengths[count];
  TF_GetNodesToPreserveList(item, names, lengths, count, storage, size, status);
  for (int i = 0; i < count; i++) {
    if (lengths[i] == (size_t)length(name) && !memcmp(names[i], name.start, lengths[i])) return true;
  }
  return false;
}

/* Prints what the host knows of the node's input. */
static void report(const TF_Buffer *graph, const TF_GrapplerItem *item, Span name, TF_Status *status) {
  TF_Buffer *op = TF_NewBuffer(), *input = TF_NewBuffer();
  TF_FunctionLibraryDefinition *library = TF_NewFunctionLibraryDefinition(graph, status);
  TF_LookUpOpDef(library, "CheckNumerics", op, status);
  TF_DeleteFunctionLibraryDefinition(library);

  char *text = strndup(name.start, length(name));
  TF_GraphProperties *properties = TF_NewGraphProperties(item);
  TF_InferStatically(properties, /* assume_valid_feeds */ 1, 0, 0, 0, status);
  TF_GetInputPropertiesList(properties, text, &input, 1, status);
  TF_DeleteGraphProperties(properties);

  Span argument = find(find(span_of(op), OP_INPUT).contents, ARG_NAME).contents;
  printf("  plugin: removing '%s', whose input '%.*s' has the shape", text, length(argument), argument.start);
  Span shape = find(span_of(input), PROPERTIES_SHAPE).contents;
  for (Field field; take_field(&shape, &field);) {
    if (field.id == SHAPE_DIM) printf(" %d", (int)find(field.contents, DIM_SIZE).number);
  }
  putchar('\n');
  free(text);
  TF_DeleteBuffer(op);
  TF_DeleteBuffer(input);
}

/* The state for one graph is a count of the removed nodes. */
static void *create(void) { return calloc(1, sizeof(int)); }

static void destroy(void *state) {
  printf("  plugin: removed %d\n", *(int *)state);
  free(state);
}

static void release(void *data, size_t size) {
  (void)size;
  free(data);
}

static void optimize(void *state, const TF_Buffer *graph, const TF_GrapplerItem *item, TF_Buffer *optimized,
                     TF_Status *status) {
  char *bytes;
  size_t count;
  FILE *out = open_memstream(&bytes, &count);
  Span rest = span_of(graph);
  for (Field field; take_field(&rest, &field);) {
    Span node = field.contents;
    if (field.id == GRAPH_NODE && is(find(node, NODE_OP).contents, "CheckNumerics") &&
        !must_preserve(item, find(node, NODE_NAME).contents, status)) {
      report(graph, item, find(node, NODE_NAME).contents, status);
      put_as_identity(out, node);
      ++*(int *)state;
    } else {
      fwrite(field.whole.start, 1, length(field.whole), out);
    }
  }
  fclose(out);
  *optimized = (TF_Buffer){bytes, count, release};
}

void TF_InitGraph(TP_OptimizerRegistrationParams *params, TF_Status *status) {
  (void)status;
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = "CPU";
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->create_func = create;
  params->optimizer->optimize_func = optimize;
  params->optimizer->destroy_func = destroy;
}

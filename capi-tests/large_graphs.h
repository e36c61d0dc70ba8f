/* GraphDefs of any size, for large_graphs.c and the benchmark of that name. They need no library to be written.
 *
 * Each computes the float "y" from the float "x". */

#ifndef CAPI_TESTS_LARGE_GRAPHS_H_
#define CAPI_TESTS_LARGE_GRAPHS_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
  CHAIN,   /* each node negates the one before */
  FAN,     /* each node negates x, and one AddN sums them all */
  LADDER,  /* each node adds x to the one before */
  ORDERED, /* a fan whose nodes also wait for the one before */
  FORMS
} Form;

static const char *const FORM_NAMES[FORMS] = {"chain", "fan", "ladder", "ordered"};

/* What y is for an x of 1, which is also its gradient. */
static inline float slope_of(Form form, int nodes) {
  return form == CHAIN ? (nodes % 2 ? -1 : 1) : form == LADDER ? nodes + 1 : -nodes;
}

typedef struct {
  char *data;
  size_t length;
  FILE *stream;
} Encoded;

static inline FILE *begin_message(Encoded *message) {
  return message->stream = open_memstream(&message->data, &message->length);
}

static inline void write_varint(FILE *stream, size_t value) {
  for (; value >= 128; value >>= 7) fputc((value & 127) | 128, stream);
  fputc(value, stream);
}

static inline void write_bytes(FILE *stream, int field, const char *bytes, size_t length) {
  fputc(field << 3 | 2, stream);
  write_varint(stream, length);
  fwrite(bytes, 1, length, stream);
}

/* Writes a message as a field of another, and frees it. */
static inline void end_message(Encoded *message, FILE *outer, int field) {
  fclose(message->stream);
  write_bytes(outer, field, message->data, message->length);
  free(message->data);
}

/* The name of a node, after `prefix`. The one before the first is x. */
static inline void write_name(FILE *node, int field, const char *prefix, int index) {
  char name[32];
  write_bytes(node, field, name, index < 0 ? sprintf(name, "%sx", prefix) : sprintf(name, "%sn%d", prefix, index));
}

#define FLOAT_T "\x2a\x07\x0a\x01T\x12\x02\x30\x01"

/* The last node comes first, so the importer has to sort them. The caller frees `data`. */
static inline Encoded large_graph(Form form, int nodes) {
  Encoded graph, message, attribute, value;
  begin_message(&graph);
  FILE *node = begin_message(&message);
  if (form == CHAIN || form == LADDER) {
    fputs("\x0a\x01y\x12\x08Identity" FLOAT_T, node);
    write_name(node, 3, "", nodes - 1);
  } else {
    fputs("\x0a\x01y\x12\x04" "AddN" FLOAT_T, node);
    for (int i = 0; i < nodes; i++) write_name(node, 3, "", i);
    write_bytes(begin_message(&attribute), 1, "N", 1);
    fputc(3 << 3, begin_message(&value));
    write_varint(value.stream, nodes);
    end_message(&value, attribute.stream, 2);
    end_message(&attribute, node, 5);
  }
  end_message(&message, graph.stream, 1);

  for (int i = nodes - 1; i >= 0; i--) {
    node = begin_message(&message);
    write_name(node, 1, "", i);
    fputs(form == LADDER ? "\x12\x05" "AddV2" FLOAT_T : "\x12\x03Neg" FLOAT_T, node);
    if (form == CHAIN || form == LADDER) write_name(node, 3, "", i - 1);
    if (form != CHAIN) write_name(node, 3, "", -1);
    if (form == ORDERED && i > 0) write_name(node, 3, "^", i - 1);
    end_message(&message, graph.stream, 1);
  }

  fputs("\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05" "dtype\x12\x02\x30\x01", begin_message(&message));
  end_message(&message, graph.stream, 1);
  fclose(graph.stream);
  return graph;
}

#endif /* CAPI_TESTS_LARGE_GRAPHS_H_ */

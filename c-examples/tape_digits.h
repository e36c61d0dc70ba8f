/* The handwritten digits that the network of tape_network.h is trained and tested on. */

#ifndef C_EXAMPLES_TAPE_DIGITS_H_
#define C_EXAMPLES_TAPE_DIGITS_H_

#include "tape_network.h"

enum { TRAINING = 160, TESTING = 40 };

static float pixels[TRAINING + TESTING][PIXELS];
static int32_t labels[TRAINING + TESTING];

/* Each line of the file is a label and 64 pixels from 0 to 16. */
static void read_digits(const char *path) {
  FILE *file = fopen(path, "r");
  bool is_whole = file;
  for (int digit = 0; is_whole && digit < TRAINING + TESTING; digit++) {
    is_whole = fscanf(file, "%d", &labels[digit]) == 1;
    for (int i = 0; is_whole && i < PIXELS; i++) {
      is_whole = fscanf(file, "%f", &pixels[digit][i]) == 1;
      pixels[digit][i] /= 16;
    }
  }
  if (!is_whole) {
    fprintf(stderr, "%s: cannot read %d digits from it\n", path, TRAINING + TESTING);
    exit(EXIT_FAILURE);
  }
  fclose(file);
}

#endif /* C_EXAMPLES_TAPE_DIGITS_H_ */

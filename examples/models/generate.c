// Continues a text, with the files that export_generator.py leaves in the current folder.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sizes.h"
#include "step.h"

static char pieces[kTokens][256];
static float cache[kCapacity][kRow];

static int read_tokens(void) {
  FILE* file = fopen("tokens.bin", "rb");
  for (int at = 0; file && at < kTokens; ++at) {
    const int length = fgetc(file);
    if (length == EOF || fread(pieces[at], 1, length, file) != (size_t)length) return 0;
  }
  return file && fclose(file) == 0;
}

// The longest token that the text starts with, or -1. The model's own tokenizer may cut elsewhere.
static int64_t first_token(const char* text) {
  int64_t best = -1;
  size_t longest = 0;
  for (int at = 0; at < kTokens; ++at) {
    const size_t length = strlen(pieces[at]);
    if (length <= longest || strncmp(text, pieces[at], length) != 0) continue;
    best = at;
    longest = length;
  }
  return best;
}

int main(int count, char** arguments) {
  if (count != 3 || !*arguments[1]) {
    fputs("give a text, and how many tokens to add\n", stderr);
    return 2;
  }
  if (!read_tokens() || step_load("step.weights")) {
    fprintf(stderr, "%s\n", *step_error() ? step_error() : "tokens.bin cannot be read");
    return 1;
  }
  const char* text = arguments[1];
  int64_t token = 0;
  for (int64_t position = 0, left = atoi(arguments[2]); position < kCapacity; ++position) {
    if (*text) {
      token = first_token(text);
      if (token < 0) return fputs("\nno token starts with that byte\n", stderr), 1;
      text += strlen(pieces[token]);
    } else if (left-- <= 0 || token == kEnd) {
      break;
    }
    fputs(pieces[token], stdout);
    fflush(stdout);
    int64_t* next;
    float* row;
    void* storage;
    if (step(&token, &position, cache[0], &next, &row, &storage))
      return fprintf(stderr, "%s\n", step_error()), 1;
    memcpy(cache[position], row, sizeof cache[0]);
    token = *next;
    step_free(storage);
  }
  putchar('\n');
  return 0;
}

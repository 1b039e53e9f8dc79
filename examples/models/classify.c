// Names what a picture shows, with the files that export_classifier.py leaves in the current
// folder. The picture is a binary PPM, as `convert photo.jpg -strip photo.ppm` writes.

#include <stdio.h>
#include <stdlib.h>

#include "classifier.h"

enum { kSide = 224 };

// Reads the square in the middle of the picture, scaled by taking the nearest pixels.
static int read_picture(const char* path, uint8_t pixels[kSide][kSide][3]) {
  FILE* file = fopen(path, "rb");
  long width = 0, height = 0, most = 0;
  if (!file || fscanf(file, "P6 %6ld %6ld %3ld%*c", &width, &height, &most) != 3 || width < 1 ||
      height < 1 || most != 255) {
    return 0;
  }
  const long start = ftell(file), side = width < height ? width : height;
  for (long y = 0; y < kSide; ++y) {
    for (long x = 0; x < kSide; ++x) {
      const long row = (height - side) / 2 + y * side / kSide;
      const long column = (width - side) / 2 + x * side / kSide;
      fseek(file, start + 3 * (row * width + column), SEEK_SET);
      if (fread(pixels[y][x], 3, 1, file) != 1) return 0;
    }
  }
  return fclose(file) == 0;
}

int main(int count, char** arguments) {
  static uint8_t pixels[kSide][kSide][3];
  if (count != 2 || !read_picture(arguments[1], pixels)) {
    fputs("give one picture, as a binary PPM of 8 bits with no comment\n", stderr);
    return 2;
  }
  float* chances;
  void* storage;
  FILE* labels = fopen("labels.txt", "r");
  if (!labels || classifier_load("classifier.weights") ||
      classifier(pixels[0][0], &chances, &storage)) {
    fprintf(stderr, "%s\n", labels ? classifier_error() : "labels.txt cannot be opened");
    return 1;
  }
  char label[512], best[512] = "";
  float most = -1;
  for (int at = 0; fgets(label, sizeof label, labels); ++at) {
    if (chances[at] <= most) continue;
    most = chances[at];
    snprintf(best, sizeof best, "%s", label);
  }
  printf("%.4f %s", most, best);
  classifier_free(storage);
  return 0;
}

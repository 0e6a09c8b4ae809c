/* Geometry as a language with boxed values would compile it: every intermediate vector is allocated. */
#include <stdio.h>
#include <stdlib.h>

#define OPAQUE __attribute__((noinline))

typedef struct { double x, y, z; } vector;

OPAQUE static vector *difference(vector *result, const vector *a, const vector *b) {
  *result = (vector){a->x - b->x, a->y - b->y, a->z - b->z};
  return result;
}

OPAQUE static vector *cross(vector *result, const vector *a, const vector *b) {
  *result = (vector){a->y * b->z - a->z * b->y, a->z * b->x - a->x * b->z, a->x * b->y - a->y * b->x};
  return result;
}

OPAQUE static double squared_area(const vector *corners) {
  vector *u = difference(malloc(sizeof(vector)), corners + 1, corners);
  vector *v = difference(malloc(sizeof(vector)), corners + 2, corners);
  vector *normal = cross(malloc(sizeof(vector)), u, v);
  double result = (normal->x * normal->x + normal->y * normal->y + normal->z * normal->z) / 4;
  free(u), free(v), free(normal);
  return result;
}

int main(void) {
  static vector strip[1002];
  for (int i = 0; i < 1002; i++) strip[i] = (vector){i, i * i % 7, i % 3};
  double total = 0;
  for (int i = 0; i < 5000000; i++) total += squared_area(strip + i % 1000);
  printf("%.0f\n", total);
}

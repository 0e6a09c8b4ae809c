/* Prints from inside a qsort comparator and a recursion, so that its writes suspend libc's frames and its own. */
#include <stdio.h>
#include <stdlib.h>

static int compare(const void *left, const void *right) {
  int a = *(const int *)left, b = *(const int *)right;
  printf("%d ? %d\n", a, b);
  fflush(stdout);
  return (a > b) - (a < b);
}

static double mean(const int *values, int count) {
  if (count == 1) return values[0];
  double half = (mean(values, count / 2) + mean(values + count / 2, count / 2)) / 2;
  fprintf(stderr, "%d values: %.3f\n", count, half);
  return half;
}

int main(void) {
  int values[16];
  for (int i = 0; i < 16; i++) values[i] = (i * 37 + 11) % 101;
  qsort(values, 16, sizeof *values, compare);
  return (int)mean(values, 16);
}

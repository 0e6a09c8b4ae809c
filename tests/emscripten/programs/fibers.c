/* A generator on a fiber of its own. */
#include <emscripten/fiber.h>
#include <stdio.h>

#include "pause.h"

static emscripten_fiber_t consumer, producer;
static _Alignas(16) char c_stack[16384], buffers[2][4096];
static int value;

NOINLINE static void walk(int from, int to) {
  if (from > to) return;
  int middle = (from + to) / 2;
  walk(from, middle - 1);
  value = middle * middle;
  emscripten_fiber_swap(&producer, &consumer);
  walk(middle + 1, to);
}

static void produce(void *unused) {
  walk(1, 10);
  value = 0;
  emscripten_fiber_swap(&producer, &consumer);
}

int main(void) {
  emscripten_fiber_init_from_current_context(&consumer, buffers[0], sizeof buffers[0]);
  emscripten_fiber_init(&producer, produce, NULL, c_stack, sizeof c_stack, buffers[1], sizeof buffers[1]);
  int sum = 0;
  do {
    emscripten_fiber_swap(&consumer, &producer);
    sum += value;
  } while (value);
  printf("sum %d\n", sum);
}

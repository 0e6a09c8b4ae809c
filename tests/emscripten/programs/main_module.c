/* An unwind passes from here through side_module.c and back. */
#include <stdio.h>

#include "pause.h"

int sum_of(int count, int (*term)(int));

NOINLINE static int square(int x) {
  PAUSE();
  return x * x;
}

int main(void) {
  /* A function of JavaScript's that is used only through its address. */
  float (*volatile random)(void) = emscripten_random;
  printf("sum %d\n", sum_of(EM_ASM_INT({ return 10; }), square) + (random() > 1));
}

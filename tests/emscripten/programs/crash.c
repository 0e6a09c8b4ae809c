/* Traps after a rewind through DEPTH frames. */
#include "pause.h"

volatile int count;

NOINLINE void crash(void) {
  PAUSE();
  if (count >= 0) __builtin_trap(); /* the trap */
}

NOINLINE void descend(int depth) {
  if (depth > 0) descend(depth - 1);
  else crash(); /* the call */
  count += depth;
}

int main(void) { descend(count + DEPTH); }

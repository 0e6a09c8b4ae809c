/* Traps after a rewind through DEPTH frames. */
#include "pause.h"

volatile int count;

NOINLINE void crash(void) {
  PAUSE();
  if (count >= 0) __builtin_trap(); /* the trap */
}

/* So that it keeps a frame: nothing after the compiler knows of NOINLINE. */
void (*volatile bottom)(void) = crash;

NOINLINE void descend(int depth) {
  if (depth > 0) descend(depth - 1);
  else bottom(); /* the call */
  count += depth;
}

int main(void) { descend(count + DEPTH); }

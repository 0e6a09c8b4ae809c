/* Two coroutines, resumed in the two usual ways: as TinyGo does, with a launch and a rewind that
 * each call the entry through a pointer, and as minicoro does, with one function for both. */
#include <stdio.h>

#include "controls.h"

typedef struct { void (*volatile entry)(void); int started, suspended, step; buffer capture; } coroutine;
static coroutine *volatile current;

NOINLINE static void suspend(void) {
  current->suspended = !current->suspended;
  if (current->suspended) start_unwind(emptied(&current->capture)); else stop_rewind();
}

NOINLINE static void launch(void) {
  current->entry();
  stop_unwind();
}

NOINLINE static void rewind_into(void) {
  start_rewind(&current->capture);
  current->entry();
  stop_unwind();
}

NOINLINE static void trampoline(void) {
  current->entry();
  suspend();
}

NOINLINE static void jump_in(void) {
  if (current->suspended) start_rewind(&current->capture);
  trampoline();
  current->started = 1;
  stop_unwind();
}

/* They share one C stack, so each keeps its counter in its record. */
static coroutine a, b;
static void count(void) {
  for (; current->step < 3; current->step++) {
    printf(current == &a ? "a%d " : current->step < 2 ? "b%d " : "b%d\n", current->step);
    suspend();
  }
}

int main(void) {
  a.entry = b.entry = count;
  for (int round = 0; round < 4; round++) {
    current = &a;
    if (a.started++) rewind_into(); else launch();
    current = &b;
    jump_in();
  }
}

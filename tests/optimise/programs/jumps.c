/* setjmp, longjmp and a cheaper try/catch, arranged as CRuby arranges them: one loop at the bottom
 * stops every unwind, unless a catcher on the way cancels it with stop_rewind. */
#include <stdio.h>

#include "controls.h"

static struct { enum { FRESH, CAPTURING, RETURNING } state; int value; char *top; buffer capture; } mark;
static buffer discarded;
static volatile int unwinding, throwing;

NOINLINE static int set_jump(void) {
  switch (mark.state) {
  case FRESH:
    mark.state = CAPTURING;
    unwinding = 1;
    start_unwind(emptied(&mark.capture));
    return -1;
  case CAPTURING:
    stop_rewind();
    return 0;
  default:
    stop_rewind();
    return mark.value;
  }
}

NOINLINE static void leave(void) {
  unwinding = 1;
  start_unwind(emptied(&discarded));
}

NOINLINE static void long_jump(int value) {
  mark.state = RETURNING;
  mark.value = value;
  leave();
}

NOINLINE static void fail(void) {
  throwing = 1;
  leave();
  puts("not reached");
}

NOINLINE static void try_catch(void (*volatile attempt)(void)) {
  attempt();
  if (unwinding && throwing) {
    stop_rewind();
    unwinding = throwing = 0;
    puts("caught");
  }
}

NOINLINE static int program(void) {
  int round = set_jump();
  printf("%d ", round);
  if (round < 3) long_jump(round + 1);
  try_catch(fail);
  return 0;
}

int main(void) {
  for (;;) {
    int result = program();
    if (!unwinding) return result;
    stop_unwind();
    unwinding = 0;
    if (mark.state == CAPTURING) mark.top = mark.capture.position;
    mark.capture.position = mark.top;
    start_rewind(&mark.capture);
  }
}

/* Tasks that switch often and deep down, so that the scheduler cuts their stacks. With ALONE nothing switches, which
 * gives the output to expect. */
#ifdef THROWS
#include <setjmp.h>
#endif

#include "scenario.h"

#ifdef ALONE
#define fermata_yield() (void)0
#define fermata_set_main_buffer(size) true
#define fermata_spawn_sized(entry, argument, stack, buffer) (fermata_task *)entry(argument)
#define fermata_join(task) (void *)(task)
#endif

typedef struct { unsigned random, budget; void *escape; } walk;
static volatile unsigned sink;
static size_t buffer_size;

static unsigned roll(walk *state, unsigned bound) { return ((state->random = state->random * 1103515245 + 12345) >> 16) % bound; }

static double real(walk *state, int depth);
static int64_t wide(walk *state, int depth);

/* Each of these three may yield, or call another, any number of times. */
OPAQUE static void nothing(walk *state, int depth) {
  volatile int own = depth;
  while (state->budget && roll(state, 8)) {
    /* A host may suspend the whole program here. */
    if (--state->budget % 500 == 0) sink = write(2, "", 0);
    if (depth < 150 && !roll(state, 5)) state->random += (unsigned)real(state, depth + 1);
    else fermata_yield();
#ifdef THROWS
    if (state->escape && !roll(state, 60)) longjmp(*(jmp_buf *)state->escape, depth + 1);
#endif
  }
  CHECK(own == depth);
}

OPAQUE static double real(walk *state, int depth) {
  double sum = depth * 0.5;
  for (unsigned turns = roll(state, 3); turns--;) sum += wide(state, depth + 1) % 1000;
  return sum;
}

OPAQUE static int64_t wide(walk *state, int depth) {
  int64_t sum = (int64_t)depth << 40;
#ifdef THROWS
  jmp_buf here;
  void *outer = state->escape;
  if (!roll(state, 6)) {
    if (setjmp(here)) return state->escape = outer, depth;
    state->escape = &here;
  }
#endif
  for (unsigned turns = 1 + roll(state, 2); turns--;) nothing(state, depth + 1), sum += state->random;
#ifdef THROWS
  state->escape = outer;
#endif
  return sum;
}

static void *wander(void *seed) {
  walk state = {(uintptr_t)seed, 30000};
  unsigned sum = 0;
  while (state.budget) sum = sum * 31 + wide(&state, 0);
  return NUMBER(sum);
}

static void wandering(void) {
  fermata_task *first = fermata_spawn_sized(wander, NUMBER(1), 0, buffer_size);
  fermata_task *second = fermata_spawn_sized(wander, NUMBER(2), 0, buffer_size);
  void *own = wander(NUMBER(3));
  printf("%p %p %p", own, fermata_join(first), fermata_join(second));
}

static void (*volatile at_the_bottom)(void);

OPAQUE static unsigned descend(unsigned depth, unsigned value) {
  if (depth > 1) return (descend(depth - 1, value * 3 + 1) ^ value) * 5;
  for (int turn = 0; turn < 6000; turn++) {
    value = value * 31 + turn, fermata_yield();
    if (at_the_bottom && turn % 2000 == 1999) at_the_bottom();
  }
  return value;
}

static unsigned depth;
static void *stay_down(void *unused) { return NUMBER(descend(depth, 1)); }

static void staying(void) {
  fermata_task *other = fermata_spawn_sized(stay_down, NULL, 0, 0);
  void *own = stay_down(NULL);
  printf("%p %p", own, fermata_join(other));
}

static void replace_buffer(void) { (void)fermata_set_main_buffer(buffer_size += 1000); }
static void replacing(void) { at_the_bottom = replace_buffer, staying(); }
static void say_nothing(void) { sink = write(2, "", 0); }
static void writing(void) { at_the_bottom = say_nothing, staying(); }

#ifndef ALONE
static void wait_for_ever(void) { fermata_sleep(FERMATA_FOREVER); }
static void deadlock(void) { at_the_bottom = wait_for_ever, staying(); }
#endif

/* Usage: SCENARIO DEPTH BUFFER */
int main(int argc, char **argv) {
  depth = atoi(argv[2]), buffer_size = atoi(argv[3]);
  RUN(wandering); RUN(staying); RUN(replacing); RUN(writing);
#ifndef ALONE
  RUN(deadlock);
#endif
  return 2;
}

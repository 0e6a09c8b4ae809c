// Programs of several workers, which are tasks or, with -pthread, threads. -DSCENARIO chooses one.
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Gives its argument plus one.
__attribute__((import_module("env"), import_name("wait"))) int wait(int);

#ifdef _REENTRANT
#include <pthread.h>
typedef pthread_t worker;
static worker start(void *(*entry)(void *), int argument) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 16384);
  if (pthread_create(&thread, &small, entry, (void *)argument)) abort();
  return thread;
}
static int join(worker thread) {
  void *result;
  return pthread_join(thread, &result), (int)result;
}
// A thread need not give way.
static void give_way(void) {}
#else
#include "fermata.h"
typedef fermata_task *worker;
static worker start(void *(*entry)(void *), int argument) {
  return fermata_spawn_sized(entry, (void *)argument, 16384, 0);
}
static int join(worker task) { return (int)fermata_join(task); }
static void give_way(void) { fermata_yield(); }
#endif

static int sum_of(void *(*entry)(void *), int count) {
  worker workers[100];
  int total = 0;
  for (int i = 0; i < count; i++) workers[i] = start(entry, i);
  for (int i = 0; i < count; i++) total += join(workers[i]);
  return total;
}

static void *ask(void *number) {
  volatile int on_stack = (int)number;
  int answer = wait(on_stack);
  return (void *)(answer + on_stack);
}

// A hundred wait once each.
void sum(void) {
  usleep(2000);
  printf("%d\n", sum_of(ask, 100));
}

static volatile int answered;
static void *ask_and_tell(void *unused) { return answered = wait(41), NULL; }

// The program is never idle.
void spin(void) {
  worker asker = start(ask_and_tell, 0);
  while (!answered) give_way();
  join(asker);
  printf("%d\n", answered);
}

static void *fail(void *unused) { return (void *)wait(1001); }

void failing(void) { join(start(fail, 0)); }

static worker ring[3];
static void *join_next(void *place) { return usleep(5000), (void *)join(ring[(int)place + 1]); }
static void *never_end(void *unused) {
  static uint32_t word;
#ifdef _REENTRANT
  __builtin_wasm_memory_atomic_wait32((int *)&word, 0, -1);
#else
  fermata_wait(&word, 0, FERMATA_FOREVER);
#endif
  return NULL;
}

void deadlock(void) {
  ring[2] = start(never_end, 0), ring[1] = start(join_next, 1), ring[0] = start(join_next, 0);
  join(ring[0]);
}

static void *churn_heap(void *number) {
  unsigned hash = (unsigned)number;
  for (int round = 0; round < 6; round++) {
    unsigned *blocks[500];
    hash += wait(round);
    for (int pass = 0; pass < 8; pass++) {
      for (int i = 0; i < 500; i++) *(blocks[i] = malloc(4 + (hash + i * 37) % 700)) = hash + i;
      for (int i = 0; i < 500; i++) hash = hash * 31 + *blocks[i * 7 % 500], free(blocks[i * 7 % 500]);
    }
    if (round == 3) usleep(1000);
  }
  return (void *)(hash % 1000000);
}

// Most of its time is spent in the allocator.
void churn(void) { printf("%d\n", sum_of(churn_heap, 8)); }

static void *ask_for_ever(void *unused) {
  for (;;) {
    wait(0);
    for (volatile int i = 0; i < 1000000; i++) {}
  }
}

// Whenever one computes, others have been answered.
void endless(void) { sum_of(ask_for_ever, 20); }

static void *print_lines(void *count) {
  for (int i = 0; i < (int)count; i++) printf("%d\n", i);
  fflush(stdout);
  return NULL;
}

// Writes more than a pipe holds, and meanwhile says on stderr that it is still running.
void flood(void) {
  worker writer = start(print_lines, 50000);
  for (int i = 0; i < 20; i++) usleep(2000);
  write(2, "awake\n", 6);
  join(writer);
}

int main(void) { SCENARIO(); }

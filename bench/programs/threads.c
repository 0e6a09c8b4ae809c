/* Workloads for pthreads. Usage: threads WORKLOAD COUNT. It prints the nanoseconds taken and the pages of memory. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static long count, turn;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int64_t began;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The clock starts once both threads are up, which takes a real one milliseconds. */
static void *hand_over(void *side) {
  if (pthread_barrier_wait(&barrier)) began = now();
  pthread_mutex_lock(&lock);
  for (long mine = (intptr_t)side; mine < count; mine += 2) {
    while (turn != mine) pthread_cond_wait(&changed, &lock);
    turn++;
    pthread_cond_signal(&changed);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void *meet(void *unused) { return pthread_barrier_wait(&barrier), NULL; }

static void run(void *(*entry)(void *), long threads) {
  pthread_t *all = calloc(threads, sizeof *all);
  pthread_barrier_init(&barrier, NULL, threads);
  for (long i = 0; i < threads; i++) {
    if (pthread_create(&all[i], NULL, entry, (void *)i)) abort();
  }
  for (long i = 0; i < threads; i++) pthread_join(all[i], NULL);
}

int main(int argc, char **argv) {
  count = atol(argv[2]);
  began = now();
  strcmp(argv[1], "hand-over") ? run(meet, count) : run(hand_over, 2);
  printf("%lld %zu\n", now() - began, __builtin_wasm_memory_size(0));
  return 0;
}

/* A guest is a set of scenarios, and its first argument names the one to run. */
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define RUN(scenario) \
  if (!strcmp(argv[1], #scenario)) return scenario(), 0
#define NUMBER(value) ((void *)(intptr_t)(value))
#define OPAQUE __attribute__((noinline))

static inline pthread_t start(void *(*entry)(void *), void *argument) {
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, entry, argument));
  return thread;
}

static inline intptr_t finish(pthread_t thread) {
  void *result;
  CHECK(!pthread_join(thread, &result));
  return (intptr_t)result;
}

/* Runs `count` threads, each with its number as the argument, and adds up their results. */
static inline intptr_t run_all(void *(*entry)(void *), int count) {
  pthread_t *threads = (pthread_t *)malloc(count * sizeof *threads);
  intptr_t sum = 0;
  for (int i = 0; i < count; i++) threads[i] = start(entry, NUMBER(i));
  for (int i = 0; i < count; i++) sum += finish(threads[i]);
  free(threads);
  return sum;
}

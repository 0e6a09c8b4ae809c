/* A guest is a set of scenarios, and its first argument names the one to run. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "fermata.h"

#define CHECK(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define RUN(scenario) \
  if (!strcmp(argv[1], #scenario)) return scenario(), 0
#define NUMBER(value) ((void *)(intptr_t)(value))
#define OPAQUE __attribute__((noinline))
#define MS FERMATA_MILLISECOND

static inline int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * FERMATA_SECOND + time.tv_nsec;
}

/* Runs `count` tasks, each with its number as the argument, and joins them. */
static inline void run_all(void *(*entry)(void *), int count) {
  fermata_task **tasks = malloc(count * sizeof *tasks);
  for (int i = 0; i < count; i++) CHECK(tasks[i] = fermata_spawn(entry, NUMBER(i)));
  for (int i = 0; i < count; i++) fermata_join(tasks[i]);
  free(tasks);
}

/* A program that only spawns, yields and joins, to weigh the scheduler. */
#include <stdio.h>

#include "fermata.h"

static void *count(void *name) {
  for (int step = 0; step < 3; step++) {
    printf("%s %d\n", (const char *)name, step);
    fermata_yield();
  }
  return NULL;
}

int main(void) {
  fermata_task *task = fermata_spawn(count, "task");
  count("main");
  fermata_join(task);
  return 0;
}

#include <stdio.h>

#include "fermata.h"

static void *count(void *name) {
  for (int step = 1; step <= 2; step++) {
    printf("%s %d\n", (const char *)name, step);
    fermata_yield();
  }
  return NULL;
}

int main(void) {
  fermata_task *ping = fermata_spawn(count, "ping"), *pong = fermata_spawn(count, "pong");
  if (!ping || !pong) return 1;
  fermata_join(ping);
  fermata_join(pong);
  return 0;
}

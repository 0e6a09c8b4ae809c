/* Two threads fill a pipe. Once they are stuck, a third asks the test to start reading. */
#include <stdatomic.h>

#include "threads.h"

enum { LINES = 20000 };
static atomic_int written;

static void *print_lines(void *number) {
  for (int line = 0; line < LINES; line++, written++) {
    printf("%d %05d --------------------------------\n", (int)(intptr_t)number, line);
  }
  return NULL;
}

static void *watch(void *unused) {
  for (int seen = -1; seen != written; usleep(30000)) seen = written;
  CHECK(written < 2 * LINES);
  return fputs("stuck\n", stderr), NULL;
}

int main(void) {
  pthread_t watcher = start(watch, NULL);
  run_all(print_lines, 2);
  return finish(watcher);
}

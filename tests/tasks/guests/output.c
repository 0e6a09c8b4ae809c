/* Writes to a pipe that is full. */
#include "scenario.h"

enum { LINES = 20000 };
static int written;

static void *print_lines(void *number) {
  for (int line = 0; line < LINES; line++) {
    printf("%d %05d --------------------------------\n", (int)(intptr_t)number, line);
    written++;
    if (line % 100 == 0) fermata_yield();
  }
  return NULL;
}

/* Once the writers are stuck, this asks the test to start reading. */
static void *watch(void *unused) {
  for (int seen = -1; seen != written; fermata_sleep(30 * MS)) seen = written;
  CHECK(written < 2 * LINES);
  return fputs("stuck\n", stderr), NULL;
}

static void full_pipe(void) {
  fermata_task *watcher = fermata_spawn(watch, NULL);
  run_all(print_lines, 2);
  fermata_join(watcher);
}

/* This returns with most of its output still queued. */
static void fill_a_queue(void) {
  fermata_spawn(watch, NULL);
  static char text[300000];
  CHECK(write(1, memset(text, 'x', sizeof text), sizeof text) == sizeof text);
  fputs("stuck\n", stderr);
}

static void exit_with_a_queue(void) { fill_a_queue(), exit(7); }
static void abort_with_a_queue(void) { fill_a_queue(), abort(); }
static void overflow_with_a_queue(void) { fill_a_queue(), fermata_set_main_buffer(1), fermata_yield(); }

int main(int argc, char **argv) {
  RUN(full_pipe); RUN(exit_with_a_queue); RUN(abort_with_a_queue); RUN(overflow_with_a_queue);
  return 2;
}

/* Two tasks that take turns from deep in their stacks. With HOSTED, the host makes the tasks and switches them.
 * Usage: depths DEPTH DESCENTS TURNS BUFFER */
#ifdef HOSTED
__attribute__((import_module("env"), import_name("yield"))) void fermata_yield(void);
#else
#include "fermata.h"
#endif

__attribute__((noinline)) static unsigned descend(unsigned depth, unsigned value, unsigned turns) {
  if (depth > 1) return (descend(depth - 1, value * 3 + 1, turns) ^ value) * 5;
  for (unsigned turn = 0; turn < turns; turn++) value = value * 31 + turn, fermata_yield();
  return value;
}

#ifdef HOSTED
__attribute__((export_name("work")))
#endif
unsigned work(unsigned depth, unsigned descents, unsigned turns) {
  unsigned value = 0;
  while (descents--) value = descend(depth, value, turns);
  return value;
}

#ifndef HOSTED
static void *run(void *argv) {
  char **numbers = (char **)argv + 1;
  return (void *)work(atoi(numbers[0]), atoi(numbers[1]), atoi(numbers[2]));
}

int main(int argc, char **argv) {
  fermata_task *first = fermata_spawn_sized(run, argv, 0, atoi(argv[4]));
  fermata_task *second = fermata_spawn_sized(run, argv, 0, atoi(argv[4]));
  return fermata_join(first) != fermata_join(second);
}
#endif

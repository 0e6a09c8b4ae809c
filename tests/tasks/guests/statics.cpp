// A local static whose initialiser waits, used by the number of tasks in the argument.
#include <cstdio>
#include <string>

#include "fermata.h"

static void *use(void *) {
  static std::string text = (fermata_yield(), std::string(40, 'x'));
  std::printf("%zu ", text.size());
  return nullptr;
}

// This only looks like one: the flag is also cleared.
static volatile char is_stale;
static bool is_loaded;

static void *load(void *) {
  if (!is_loaded) fermata_yield(), is_loaded = true;
  if (is_stale) is_loaded = false;
  return nullptr;
}

int main(int, char **argv) {
  fermata_task *tasks[4] = {fermata_spawn(load, nullptr), fermata_spawn(load, nullptr)};
  int count = 2 + std::atoi(argv[1]);
  for (int i = 2; i < count; i++) tasks[i] = fermata_spawn(use, nullptr);
  for (int i = 0; i < count; i++) fermata_join(tasks[i]);
  use(nullptr);
}

/* Programs that go wrong. The test looks at the canary afterwards: it lies just below the task's stack
 * or just above its buffer. */
#include <stddef.h>
static void *guarded_malloc(size_t size);
#define FERMATA_MALLOC guarded_malloc
#define FERMATA_FREE(memory) ((void)(memory))
#include "scenario.h"

enum { CANARY = 4096 };

static void *guarded_malloc(size_t size) {
  char *memory = memset(malloc(size + 2 * CANARY), 0xa5, size + 2 * CANARY);
  printf("%zu %zu\n", (size_t)memory, (size_t)memory + CANARY + size), fflush(stdout);
  return memory + CANARY;
}

static volatile size_t size;
static volatile int sink;

#define FILL(array, count) \
  for (size_t i = 0; i < (count) && i < 100000; i++) ((volatile char *)(array))[i] = 1

OPAQUE static void fill(void *array, size_t count) { FILL(array, count); }
OPAQUE static void small_leaf(void) { char array[96]; FILL(array, size); }
OPAQUE static void large_leaf(void) { char array[10000]; FILL(array, size); }
OPAQUE static void huge_frame(void) { char array[1 << 30]; fill(array, size); }
OPAQUE static void variable(void) { char array[size]; fill(array, size); }
OPAQUE static void variable_leaf(void) { char array[size]; FILL(array, size); }
OPAQUE static void aligned(void) { _Alignas(8192) char array[16]; fill(array, 16); }

OPAQUE static void framed_variable_leaf(void) {
  char fixed[48];
  FILL(fixed, size % 48);
  struct { char bytes[32]; } array[size / 32];
  FILL(array, size);
}

/* The compiler knows that these sizes need no rounding. */
OPAQUE static void chosen_leaf(void) { char array[size > 8000 ? 9008 : 8000]; FILL(array, size); }
OPAQUE static void shifted_leaf(void) { char array[8000u << size / 9000]; FILL(array, size); }
OPAQUE static void matrix_leaf(void) { double array[size / 800][2 * (size / 160)]; FILL(array, size); }

OPAQUE static void looping_leaf(void) {
  for (size_t round = 0; round < size; round++) *(volatile char *)__builtin_alloca(64) = 1;
}

OPAQUE static void recursive(void) {
  char array[64];
  fill(array, 64);
  small_leaf();
  if (size) recursive();
  sink = array[0];
}

OPAQUE static int descend(int depth) {
  if (depth == 0) return fermata_yield(), 0;
  int below = descend(depth - 1);
  sink = below;
  return below + depth;
}

static void deep_wait(void) { CHECK(descend(size) == (int)(size * (size + 1) / 2)); }

/* Arithmetic on a frame's address that only looks like an allocation. */
OPAQUE static void lookalikes(void) {
  volatile char bytes[32];
  for (size_t i = 0x100000; i < 0x100000 + size; i++) bytes[i - 0x100000] = 1;
  sink = (uintptr_t)bytes - (uintptr_t)&bytes[size / 2];
  sink = (uintptr_t)bytes - sink * 1000003;
  sink = (uintptr_t)bytes & ~0xfffffu;
}

/* The compiler subtracts `start` from the array's address once, before the loop. */
OPAQUE static void window(void) {
  unsigned char row[64];
  unsigned start = (size + 500000) & ~15u, count = size;
  for (unsigned i = start; i < start + count; i++) row[i - start] = sink ^ i;
  for (unsigned i = 0; i < count; i++) sink += row[i * 7 % count];
}

static void deadlock(void) { fermata_chan_recv(fermata_chan_new(0, 0), NULL); }
static void sleeps_forever(void) { fermata_sleep(FERMATA_FOREVER); }
static void *resize_main(void *unused) { return NUMBER(fermata_set_main_buffer(64)); }

#define NAMED(function) {#function, function}
static const struct { const char *name; void (*function)(void); } functions[] = {
    NAMED(large_leaf), NAMED(huge_frame), NAMED(variable), NAMED(variable_leaf), NAMED(framed_variable_leaf),
    NAMED(looping_leaf), NAMED(aligned), NAMED(recursive), NAMED(deep_wait), NAMED(lookalikes), NAMED(deadlock),
    NAMED(chosen_leaf), NAMED(shifted_leaf), NAMED(matrix_leaf), NAMED(window), NAMED(sleeps_forever)};

static void *call(void *function) { return ((void (*)(void))function)(), NULL; }

/* Usage: FUNCTION SIZE STACK BUFFER, where a stack of `main` runs it on main. */
int main(int argc, char **argv) {
  int chosen = 0;
  while (strcmp(functions[chosen].name, argv[1])) chosen++;
  size = strtoul(argv[2], NULL, 0);
  size_t stack = atol(argv[3]), buffer = atol(argv[4]);
  if (stack) return fermata_join(fermata_spawn_sized(call, functions[chosen].function, stack, buffer)), 0;
  if (buffer) CHECK(fermata_set_main_buffer(buffer) && !fermata_join(fermata_spawn(resize_main, NULL)));
  call(functions[chosen].function);
  return 0;
}

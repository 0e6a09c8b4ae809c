/* Programs with a race, which fail only on some schedules. */
#include <stdatomic.h>

#include "threads.h"

static int plain;
static atomic_int atomic;

static void *increment_once(void *unused) { return plain++, NULL; }
static void *load_then_store(void *unused) { return atomic = atomic + 1, NULL; }

static void *increment_often(void *unused) {
  for (int i = 0; i < 1000; i++) (*(volatile int *)&plain)++;
  return NULL;
}

static void one_update(void) { run_all(increment_once, 2), CHECK(plain == 2); }
static void many_updates(void) { run_all(increment_often, 2), CHECK(plain == 2000); }
static void atomic_updates(void) { run_all(load_then_store, 2), CHECK(atomic == 2); }

OPAQUE static int get(void) { return plain; }
OPAQUE static void set(int value) { plain = value; }
static void *get_then_set(void *unused) { return set(get() + 1), NULL; }
static void through_calls(void) { run_all(get_then_set, 2), CHECK(plain == 2); }

static void *format_first(void *unused) {
  char text[40];
  snprintf(text, sizeof text, "%f", 1.5);
  return increment_once(NULL);
}

static void late_update(void) { run_all(format_first, 2), CHECK(plain == 2); }

static void with_main(void) {
  pthread_t thread = start(format_first, NULL);
  plain++;
  finish(thread), CHECK(plain == 2);
}

static pthread_mutex_t locks[2];

static void *read_then_write(void *unused) {
  pthread_mutex_lock(locks);
  int seen = plain;
  pthread_mutex_unlock(locks);
  pthread_mutex_lock(locks), plain = seen + 1, pthread_mutex_unlock(locks);
  return NULL;
}

static void split_section(void) { run_all(read_then_write, 2), CHECK(plain == 2); }

static void *lock_both(void *first) {
  pthread_mutex_lock(&locks[!!first]), pthread_mutex_lock(&locks[!first]);
  pthread_mutex_unlock(&locks[0]), pthread_mutex_unlock(&locks[1]);
  return NULL;
}

static void lock_order(void) { run_all(lock_both, 2); }

/* This has no race, and prints the order in which it ran. */
static char order[61];

static void *record(void *number) {
  for (int i = 0; i < 20; i++) order[atomic++] = '0' + (intptr_t)number;
  return NULL;
}

static void trace(void) { run_all(record, 3), CHECK(strlen(order) == 60), printf("%s", order); }

static void read_input(void) { CHECK(getchar() == 'x'); }

int main(int argc, char **argv) {
  RUN(one_update); RUN(many_updates); RUN(atomic_updates); RUN(split_section); RUN(lock_order); RUN(trace);
  RUN(through_calls); RUN(late_update); RUN(with_main); RUN(read_input);
  return 2;
}

/* The scheduler's workloads. Usage: tasks WORKLOAD COUNT. It prints the pages of memory at the end. */
#include <stdio.h>

#include "fermata.h"

static long count;
static uint32_t gate;

static void *yield_often(void *unused) {
  for (long i = 0; i < count / 2; i++) fermata_yield();
  return unused;
}

static void *yield_once(void *unused) {
  fermata_yield();
  return unused;
}

/* Each waits on an address of its own, and then all on one. */
static void *stay_alive(void *unused) {
  uint32_t word = 0;
  *(uint32_t **)unused = &word;
  fermata_wait(&word, 0, FERMATA_FOREVER);
  fermata_wait(&gate, 0, FERMATA_FOREVER);
  return NULL;
}

/* Deadlines arrive in no particular order. */
static void *nap(void *slot) {
  fermata_sleep((uintptr_t)slot * 2654435761u % (20 * FERMATA_MILLISECOND));
  return NULL;
}

static fermata_task *spawn(void *(*entry)(void *), void *arg) {
  fermata_task *task = fermata_spawn(entry, arg);
  if (!task) abort();
  return task;
}

static void all_at_once(void *(*entry)(void *)) {
  struct { fermata_task *task; uint32_t *word; } *tasks = calloc(count, sizeof *tasks);
  for (long i = 0; i < count; i++) tasks[i].task = spawn(entry, &tasks[i].word);
  fermata_yield();
  for (long i = 0; i < count; i++) {
    if (tasks[i].word && fermata_notify(tasks[i].word, 1) != 1) abort();
  }
  fermata_yield();
  fermata_notify(&gate, UINT32_MAX);
  for (long i = 0; i < count; i++) fermata_join(tasks[i].task);
}

static void *receive(void *chan) { return fermata_chan_recv(chan, NULL), NULL; }

static void park_on_a_channel(void) {
  fermata_chan *chan = fermata_chan_new(0, 0);
  for (long i = 0; i < count; i++) fermata_detach(spawn(receive, chan));
  fermata_yield();
  for (long i = 0; i < count; i++) fermata_chan_send(chan, NULL);
  fermata_yield();
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  count = atol(argv[2]);
  if (!strcmp(argv[1], "switch")) {
    fermata_task *first = spawn(yield_often, NULL), *second = spawn(yield_often, NULL);
    fermata_join(first);
    fermata_join(second);
  } else if (!strcmp(argv[1], "churn")) {
    for (long i = 0; i < count; i++) fermata_join(spawn(yield_once, NULL));
  } else if (!strcmp(argv[1], "live")) {
    all_at_once(stay_alive);
  } else if (!strcmp(argv[1], "sleep")) {
    all_at_once(nap);
  } else if (!strcmp(argv[1], "park")) {
    park_on_a_channel();
  } else {
    return 2;
  }
  printf("%zu\n", __builtin_wasm_memory_size(0));
  return 0;
}

/* Producers, consumers, lockers and sleepers, driven by a seed. Freed memory is poisoned, and checked
 * before it is used again. A lost wake-up is a deadlock, and a lost or repeated message fails the tally. */
#include <stddef.h>
static void *poisoning_malloc(size_t size);
static void poisoning_free(void *memory);
#define FERMATA_MALLOC poisoning_malloc
#define FERMATA_FREE poisoning_free
#include "scenario.h"

enum { CHANNELS = 4, PRODUCERS = 8, CONSUMERS = 6, MESSAGES = 300, QUARANTINE = 32, POISON = 0xdb };

static uint32_t state;

static uint32_t below(uint32_t limit) {
  state = state * 1664525 + 1013904223;
  return (state >> 8) % limit;
}

static unsigned char *quarantine[QUARANTINE];
static int frees, live_allocations;

static void *poisoning_malloc(size_t size) {
  size_t *block = malloc(16 + size);
  live_allocations++;
  *block = size;
  return memset((char *)block + 16, POISON, size);
}

static void release(unsigned char *memory) {
  if (!memory) return;
  size_t *block = (size_t *)(memory - 16);
  for (size_t i = 0; i < *block; i++) CHECK(memory[i] == POISON);
  free(block);
}

static void poisoning_free(void *memory) {
  live_allocations--;
  memset(memory, POISON, *(size_t *)((char *)memory - 16));
  release(quarantine[frees % QUARANTINE]);
  quarantine[frees++ % QUARANTINE] = memory;
}

static fermata_task *spawn(void *(*entry)(void *), void *arg) { return fermata_spawn_sized(entry, arg, 4096, 1024); }

typedef struct { int producer, number; } message;

static fermata_chan *channels[CHANNELS];
static unsigned char received[PRODUCERS][MESSAGES];
static int last_seen[CONSUMERS][CHANNELS][PRODUCERS];
static fermata_mutex lock;
static uint32_t helpers;
static int counter, increments;

static int64_t some_timeout(void) { return below(3) == 0 ? FERMATA_FOREVER : (int64_t)below(4) * 20000; }

static void dawdle(void) {
  uint32_t choice = below(16);
  if (choice < 4) fermata_yield();
  if (choice == 4) fermata_sleep(below(50000));
  if (choice == 5) usleep(below(50));
}

static void *increment(void *unused) {
  fermata_mutex_lock(&lock);
  int seen = counter;
  dawdle();
  counter = seen + 1;
  fermata_mutex_unlock(&lock);
  helpers--;
  fermata_notify(&helpers, 1);
  return NULL;
}

static void start_helper(void) {
  helpers++, increments++;
  fermata_task *helper = spawn(increment, NULL);
  dawdle();
  if (below(2)) fermata_detach(helper); else fermata_join(helper);
}

static void *produce(void *number) {
  for (message next = {(intptr_t)number, 0}; next.number < MESSAGES; next.number++) {
    fermata_case cases[] = {fermata_send_case(channels[below(CHANNELS)], &next),
                            fermata_send_case(channels[below(CHANNELS)], &next)};
    if (below(2)) CHECK(fermata_chan_send(cases[0].chan, &next));
    else while (fermata_select(cases, 2, some_timeout()) < 0) fermata_yield();
    if (below(8) == 0) start_helper();
    dawdle();
  }
  return NULL;
}

static void *consume(void *number) {
  message got;
  fermata_case cases[CHANNELS];
  for (int i = 0; i < CHANNELS; i++) cases[i] = fermata_recv_case(channels[i], &got);
  for (int open = CHANNELS; open > 0; dawdle()) {
    int chosen = fermata_select(cases, CHANNELS, some_timeout());
    if (chosen < 0) continue;
    if (!cases[chosen].ok) {
      cases[chosen].chan = NULL, open--;
      continue;
    }
    int *last = &last_seen[(intptr_t)number][chosen][got.producer];
    CHECK(got.number >= *last);
    *last = got.number;
    received[got.producer][got.number]++;
  }
  return NULL;
}

int main(int argc, char **argv) {
  state = atoi(argv[1]);
  fermata_task *producers[PRODUCERS], *consumers[CONSUMERS];
  for (int i = 0; i < CHANNELS; i++) channels[i] = fermata_chan_new(sizeof(message), below(2) * below(5));
  for (int i = 0; i < PRODUCERS; i++) producers[i] = spawn(produce, NUMBER(i));
  for (int i = 0; i < CONSUMERS; i++) consumers[i] = spawn(consume, NUMBER(i));
  for (int i = 0; i < PRODUCERS; i++) fermata_join(producers[i]);
  for (int i = 0; i < CHANNELS; i++) fermata_chan_close(channels[i]);
  for (int i = 0; i < CONSUMERS; i++) fermata_join(consumers[i]);
  while (helpers) fermata_wait(&helpers, helpers, FERMATA_FOREVER);
  for (int i = 0; i < CHANNELS; i++) fermata_chan_free(channels[i]);

  for (int i = 0; i < QUARANTINE; i++) release(quarantine[i]);
  for (int i = 0; i < PRODUCERS * MESSAGES; i++) CHECK(received[i / MESSAGES][i % MESSAGES] == 1);
  /* Main's buffer is left. */
  CHECK(counter == increments && increments > 100 && live_allocations == 1);
  printf("%d messages", PRODUCERS * MESSAGES);
  return 0;
}

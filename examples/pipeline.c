/* A pool of workers between two channels.
 *
 *     fermata header > fermata.h
 *     clang --target=wasm32-wasip1 -O2 pipeline.c -o pipeline.wasm
 *     fermata run pipeline.wasm */

#include <stdio.h>
#include <unistd.h>

#include "fermata.h"

enum { WORKERS = 4, JOBS = 8 };

static fermata_chan *jobs, *results;

static void *produce(void *unused) {
  (void)unused;
  for (int job = 1; job <= JOBS; job++) fermata_chan_send(jobs, &job);
  fermata_chan_close(jobs);
  return NULL;
}

static void *work(void *unused) {
  (void)unused;
  int job;
  while (fermata_chan_recv(jobs, &job)) {
    usleep(50000); /* libc's own sleep: the other tasks run meanwhile */
    int square = job * job;
    fermata_chan_send(results, &square);
  }
  return NULL;
}

int main(void) {
  jobs = fermata_chan_new(sizeof(int), 0);
  results = fermata_chan_new(sizeof(int), JOBS);
  if (!jobs || !results) return 1;

  fermata_task *tasks[1 + WORKERS];
  for (int i = 0; i <= WORKERS; i++) {
    tasks[i] = fermata_spawn(i == 0 ? produce : work, NULL);
    if (!tasks[i]) return 1;
  }

  int sum = 0;
  for (int i = 0, square; i < JOBS && fermata_chan_recv(results, &square); i++) sum += square;
  printf("the squares of 1 to %d add up to %d\n", JOBS, sum);

  for (int i = 0; i <= WORKERS; i++) fermata_join(tasks[i]);
  fermata_chan_free(jobs);
  fermata_chan_free(results);
  return 0;
}

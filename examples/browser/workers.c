// Four threads each fetch a file, while a fifth computes without a pause. index.html runs them in a page.
//
//     clang --target=wasm32-wasip1-threads -pthread -O2 workers.c -o workers.wasm \
//         -Wl,--import-memory,--export-memory,--max-memory=1073741824
//     fermata instrument workers.wasm -o workers.wasm --green-threads \
//         --blocking env.fetch --blocking wasi_snapshot_preview1.poll_oneoff
//     fermata header --js > fermata.mjs
//     python3 -m http.server
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Returns how many bytes it has put in the buffer, or -1. Only the calling thread waits.
__attribute__((import_module("env"), import_name("fetch"))) int fetch(const char *url, size_t url_size, char *buffer,
                                                                     size_t capacity);

enum { WORKERS = 4, CAPACITY = 1 << 16 };

struct job {
  const char *url;
  int size;
  pthread_t thread;
};

static atomic_int unfinished = WORKERS;

static void *download(void *argument) {
  struct job *job = argument;
  char *buffer = malloc(CAPACITY);
  job->size = buffer ? fetch(job->url, strlen(job->url), buffer, CAPACITY) : -1;
  free(buffer);
  unfinished--;
  return NULL;
}

static void *count_primes(void *count) {
  for (unsigned number = 2; unfinished > 0; number++) {
    unsigned divisor = 2;
    while (divisor * divisor <= number && number % divisor) divisor++;
    *(unsigned *)count += divisor * divisor > number;
  }
  return NULL;
}

int main(void) {
  struct job jobs[WORKERS] = {{"workers.c?1"}, {"index.html?2"}, {"fermata.mjs?3"}, {"missing?4"}};
  unsigned primes = 0;
  pthread_t counter;
  if (pthread_create(&counter, NULL, count_primes, &primes)) return 1;
  for (int i = 0; i < WORKERS; i++) {
    if (pthread_create(&jobs[i].thread, NULL, download, &jobs[i])) return 1;
  }
  for (int i = 0; i < WORKERS; i++) {
    pthread_join(jobs[i].thread, NULL);
    printf("%s: %d bytes\n", jobs[i].url, jobs[i].size);
  }
  pthread_join(counter, NULL);
  printf("%u primes meanwhile\n", primes);
  return 0;
}

/* Each thread suspends on its own. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "pause.h"

static atomic_int sum, finished;

static void *add_squares(void *first) {
  for (long i = (long)first; i <= 10; i += 2) {
    PAUSE();
    sum += i * i;
  }
  finished++;
  return NULL;
}

int main(void) {
  pthread_t threads[2];
  for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, add_squares, (void *)(i + 1));
  while (finished < EM_ASM_INT({ return "text of EM_ASM".length / 7; })) PAUSE();
  printf("sum %d\n", sum);
}

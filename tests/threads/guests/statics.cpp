// A local static whose initialiser waits. No C++ library is built for threads, so the guard functions are here.
#include "threads.h"

static pthread_mutex_t guards = PTHREAD_MUTEX_INITIALIZER;

extern "C" int __cxa_guard_acquire(char *guard) {
  pthread_mutex_lock(&guards);
  if (*guard) pthread_mutex_unlock(&guards);
  return !*guard;
}

extern "C" void __cxa_guard_release(char *guard) {
  __atomic_store_n(guard, 1, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&guards);
}

static int initialisations;

static void *use(void *) {
  static int answer = (usleep(2000), initialisations++, 42);
  return NUMBER(answer);
}

int main() {
  int sum = run_all(use, 4);
  printf("%d %d", initialisations, sum);
}

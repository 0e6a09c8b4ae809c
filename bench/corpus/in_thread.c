/* Runs a program's main in a second thread, so that all of it may be pre-empted. Compile it with -Dmain=work. */
#undef main
#include <pthread.h>
#include <stdint.h>

int work(int argc, char **argv);

static void *run(void *unused) { return (void *)(intptr_t)work(0, NULL); }

int main(void) {
  pthread_t thread;
  pthread_attr_t large;
  void *result;
  pthread_attr_init(&large);
  pthread_attr_setstacksize(&large, 1 << 20);
  return pthread_create(&thread, &large, run, NULL) || pthread_join(thread, &result) || result;
}

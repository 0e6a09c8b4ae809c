/* Waits that cannot work, and the messages that say who waits for what. */
#include "scenario.h"

static fermata_mutex lock;
static void *nothing(void *unused) { return fermata_yield(), NULL; }

static void join_twice(void) {
  fermata_task *task = fermata_spawn(nothing, NULL);
  fermata_join(task);
  /* This one takes the same memory. */
  fermata_spawn(nothing, NULL);
  fermata_join(task);
}

static void join_detached(void) {
  fermata_task *task = fermata_spawn(nothing, NULL);
  fermata_detach(task), fermata_join(task);
}

static void unlock_free(void) { fermata_mutex_lock(&lock), fermata_mutex_unlock(&lock), fermata_mutex_unlock(&lock); }
static void done_too_often(void) { fermata_wait_group_done(&(fermata_wait_group){0}); }

OPAQUE static void take_lock(void) { fermata_mutex_lock(&lock), puts("locked"); }
static void *locker(void *unused) { return take_lock(), NULL; }
static void *receiver(void *chan) { return NUMBER(fermata_chan_recv(chan, NULL)); }

static void deadlock(void) {
  fermata_mutex_lock(&lock);
  fermata_set_name(fermata_spawn(receiver, fermata_chan_new(0, 0)), "parser\033[2J");
  fermata_join(fermata_spawn(locker, NULL));
}

#ifdef HAS_PTHREAD_H
#include <pthread.h>

static pthread_mutex_t posix;
static void *lock_briefly(void *unused) { return pthread_mutex_lock(&posix), pthread_mutex_unlock(&posix), nothing(NULL); }
static void *lock_and_wait(void *unused) { return pthread_mutex_lock(&posix), nothing(NULL); }
static void posix_mutex_between_waits(void) { run_all(lock_briefly, 2); }
static void posix_mutex_across_a_wait(void) { run_all(lock_and_wait, 2); }
#endif

int main(int argc, char **argv) {
  RUN(join_twice); RUN(join_detached); RUN(unlock_free); RUN(done_too_often); RUN(deadlock);
#ifdef HAS_PTHREAD_H
  RUN(posix_mutex_between_waits); RUN(posix_mutex_across_a_wait);
#endif
  return 2;
}

/* fermata.h inside a program with threads. */
#include "fermata.h"
#include "threads.h"

static fermata_chan *numbers;
static _Thread_local volatile int unguarded, own;

/* Tasks of one thread need no lock, however often the thread is pre-empted. */
static void *count_unguarded(void *number) {
  for (int round = 0; round < 3; round++) {
    int seen = unguarded;
    for (volatile int i = 0; i < 700000; i++) {}
    unguarded = seen + 1;
    errno = (intptr_t)&seen;
    fermata_yield();
    CHECK(own == (intptr_t)number && errno == (intptr_t)&seen);
  }
  return NULL;
}

static void *with_two_tasks(void *number) {
  own = (intptr_t)number;
  fermata_task *first = fermata_spawn(count_unguarded, number), *second = fermata_spawn(count_unguarded, number);
  fermata_join(first), fermata_join(second);
  return NUMBER(unguarded);
}

static void cooperative(void) { printf("%d", (int)run_all(with_two_tasks, 3)); }

static FILE *stream;
static volatile int is_done;

static void use_locks(void) {
  void *volatile block = malloc(100);
  fprintf(stream, "%f", 1.5), rewind(stream), free(block);
}

static void *contend(void *unused) {
  while (!is_done) use_locks();
  return NULL;
}

static void *count_around_locks(void *unused) {
  for (int round = 0; round < 200; round++) {
    int seen = unguarded;
    use_locks();
    unguarded = seen + 1;
    fermata_yield();
  }
  return NULL;
}

static void libc_locks(void) {
  stream = fmemopen(NULL, 100, "w+");
  pthread_t other = start(contend, NULL);
  fermata_task *first = fermata_spawn(count_around_locks, NULL), *second = fermata_spawn(count_around_locks, NULL);
  fermata_join(first), fermata_join(second);
  is_done = 1, finish(other);
  printf("%d", unguarded);
}

static void *identity(void *value) { return value; }

static void *leave_errno(void *unused) {
  fermata_join(fermata_spawn(identity, NULL));
  return errno = 0x1234, &errno;
}

/* What held a thread's errno is free once that has been joined. */
static void freed_errno(void) {
  for (int round = 0; round < 50; round++) {
    volatile int *freed = (int *)finish(start(leave_errno, NULL));
    *freed = 0;
    usleep(1);
    CHECK(!*freed);
  }
}

static fermata_mutex lock;
static fermata_wait_group group;
static int total;

static void *receive(void *unused) {
  for (int number; fermata_chan_recv(numbers, &number);) {
    fermata_mutex_lock(&lock);
    int seen = total;
    if (number % 50 == 0) fermata_yield();
    total = seen + number;
    fermata_mutex_unlock(&lock);
  }
  return NULL;
}

static void *send(void *unused) {
  for (int number = 1; number <= 1000; number++) free(malloc(number)), CHECK(fermata_chan_send(numbers, &number));
  return fermata_wait_group_done(&group), NULL;
}

static void *send_and_receive(void *unused) {
  fermata_task *receiver = fermata_spawn(receive, NULL);
  fermata_detach(fermata_spawn(send, NULL));
  return fermata_join(receiver);
}

static void *close_at_the_end(void *unused) { return fermata_wait_group_wait(&group), fermata_chan_close(numbers), NULL; }

static void channels(void) {
  numbers = fermata_chan_new(sizeof(int), 3);
  fermata_wait_group_add(&group, 3);
  fermata_task *closer = fermata_spawn(close_at_the_end, NULL);
  run_all(send_and_receive, 3);
  fermata_join(closer);
  printf("%d", total);
}

static pthread_mutex_t posix = PTHREAD_MUTEX_INITIALIZER;

static void *hold_across_a_wait(void *unused) {
  pthread_mutex_lock(&posix);
  int seen = total;
  fermata_sleep(FERMATA_MILLISECOND);
  total = seen + 1;
  pthread_mutex_unlock(&posix);
  return NULL;
}

static void posix_mutex(void) {
  fermata_task *first = fermata_spawn(hold_across_a_wait, NULL), *second = fermata_spawn(hold_across_a_wait, NULL);
  fermata_join(first), fermata_join(second);
  printf("%d", total);
}

static void *nap(void *unused) { return fermata_sleep(FERMATA_SECOND), NULL; }
static void *abandon(void *unused) { return fermata_detach(fermata_spawn(nap, NULL)), NULL; }
static void abandoned(void) { run_all(abandon, 1); }

int main(int argc, char **argv) {
  RUN(cooperative); RUN(channels); RUN(posix_mutex); RUN(abandoned); RUN(libc_locks); RUN(freed_errno);
  return 2;
}

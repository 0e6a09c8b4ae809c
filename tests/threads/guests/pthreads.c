/* What libc builds on threads. Nothing here knows of fermata. */
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "threads.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static volatile unsigned sink;

/* Long enough for several pre-emptions. */
OPAQUE static void toil(void) {
  for (unsigned i = 0; i < 2000000; i++) sink = i;
}

static int total;

static void *add_under_lock(void *unused) {
  for (int i = 0; i < 3; i++) {
    pthread_mutex_lock(&lock);
    int seen = total;
    toil();
    total = seen + 1;
    pthread_mutex_unlock(&lock);
  }
  return NULL;
}

static void mutexes(void) {
  run_all(add_under_lock, 3);
  printf("%d", total);
}

static void *try_lock(void *mutex) { return NUMBER(pthread_mutex_trylock(mutex)); }
static void *unlock(void *mutex) { return NUMBER(pthread_mutex_unlock(mutex)); }

static void owners(void) {
  pthread_mutexattr_t kind;
  pthread_mutex_t mutex;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(&mutex, &kind);
  CHECK(!pthread_mutex_lock(&mutex) && !pthread_mutex_lock(&mutex));
  CHECK(finish(start(try_lock, &mutex)) == EBUSY && finish(start(unlock, &mutex)) == EPERM);
}

static pthread_barrier_t barrier;
static atomic_int arrived;

static void *meet(void *unused) {
  int serial = 0;
  for (int round = 1; round <= 20; round++) {
    arrived++;
    serial += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
    CHECK(arrived == round * 4);
    pthread_barrier_wait(&barrier);
  }
  return NUMBER(serial);
}

static void barriers(void) {
  pthread_barrier_init(&barrier, NULL, 4);
  printf("%d", (int)run_all(meet, 4));
}

static sem_t room, filled;
static int ring[4];

static void *produce(void *unused) {
  for (int i = 1; i <= 1000; i++) sem_wait(&room), ring[i % 4] = i, sem_post(&filled);
  return NULL;
}

static void semaphores(void) {
  sem_init(&room, 0, 4), sem_init(&filled, 0, 0);
  pthread_detach(start(produce, NULL));
  int sum = 0;
  for (int i = 1; i <= 1000; i++) sem_wait(&filled), sum += ring[i % 4], sem_post(&room);
  printf("%d", sum);
}

static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static volatile int pair[2];

static void *read_or_write(void *number) {
  for (int i = 0; i < 3; i++) {
    if ((intptr_t)number % 2) pthread_rwlock_wrlock(&shared), pair[0]++, toil(), pair[1]++;
    else pthread_rwlock_rdlock(&shared), CHECK(pair[0] == pair[1]);
    pthread_rwlock_unlock(&shared);
  }
  return NULL;
}

static void rwlocks(void) {
  run_all(read_or_write, 4);
  printf("%d", pair[1]);
}

static pthread_key_t key;
static atomic_int destroyed, initialised;
static _Thread_local int own = 5;

static void destroy(void *value) { destroyed += (intptr_t)value; }
static void make_key(void) { usleep(2000), pthread_key_create(&key, destroy), initialised++; }

static void *keep_own(void *number) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_key);
  CHECK(own == 5 && !pthread_getspecific(key));
  pthread_setspecific(key, NUMBER((intptr_t)number + 1));
  errno = own = (intptr_t)number + 10;
  toil();
  CHECK(own == (intptr_t)number + 10 && *(volatile int *)&errno == own);
  CHECK(pthread_getspecific(key) == NUMBER((intptr_t)number + 1));
  return NULL;
}

static void locals(void) {
  own = 6;
  run_all(keep_own, 4);
  printf("%d %d %d", own, initialised, destroyed);
}

static FILE *stream;

static void *print_lines(void *number) {
  for (int i = 0; i < 3000; i++) fprintf(stream, "%d%s%d\n", (int)(intptr_t)number, "-------", (int)(intptr_t)number);
  return NULL;
}

static void files(void) {
  char *text;
  size_t size;
  stream = open_memstream(&text, &size);
  run_all(print_lines, 4);
  fclose(stream);
  for (size_t at = 0; at < size; at += 10) CHECK(text[at] == text[at + 8] && text[at + 9] == '\n');
  printf("%zu", size);
}

static void *churn_heap(void *number) {
  char *blocks[64] = {0};
  for (unsigned i = 0, random = (intptr_t)number; i < 20000; i++) {
    random = random * 1103515245 + 12345;
    char **block = &blocks[random >> 26];
    if (*block) CHECK(**block == (char)(intptr_t)number), free(*block);
    size_t size = 1 + (random >> 8) % (i % 512 ? 200 : 300000);
    *block = memset(malloc(size), (intptr_t)number, size);
  }
  return NULL;
}

static void heap(void) { run_all(churn_heap, 4); }

static struct timespec in_milliseconds(long count) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  int64_t nanoseconds = time.tv_nsec + count * INT64_C(1000000);
  return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static void *signal_soon(void *unused) {
  usleep(5000);
  pthread_mutex_lock(&lock), total = 1, pthread_cond_signal(&changed), pthread_mutex_unlock(&lock);
  return NULL;
}

static void timed_waits(void) {
  struct timespec soon = in_milliseconds(10), late = in_milliseconds(600000);
  pthread_mutex_lock(&lock);
  CHECK(pthread_cond_timedwait(&changed, &lock, &soon) == ETIMEDOUT);
  struct timespec now = in_milliseconds(0);
  CHECK(now.tv_sec > soon.tv_sec || now.tv_nsec >= soon.tv_nsec);
  pthread_t thread = start(signal_soon, NULL);
  while (!total) CHECK(!pthread_cond_timedwait(&changed, &lock, &late));
  pthread_mutex_unlock(&lock);
  finish(thread);
}

/* Each of these ends only if another thread gets a turn. */
static atomic_int atomic_flag_;
static volatile int plain_flag;
OPAQUE static int is_set(void) { return plain_flag; }
static int (*volatile test)(void) = is_set;

static void on_atomic(void) { while (!atomic_flag_) {} }
static void on_volatile(void) { while (!plain_flag) {} }
static void in_callee(void) { while (!is_set()) {} }
static void behind_pointer(void) { while (!test()) {} }
static void counting(void) { for (unsigned turns = 0; !plain_flag; turns++) sink = turns; }
static void yielding(void) { while (!plain_flag) sched_yield(); }
static void on_trylock(void) { while (pthread_mutex_trylock(&lock)) {} }

static void *spin(void *function) { return ((void (*)(void))function)(), NULL; }
static void *release(void *unused) { return usleep(1000), pthread_mutex_unlock(&lock), NUMBER(atomic_flag_ = plain_flag = 1); }

static void spins(void) {
  void (*ways[])(void) = {on_atomic, on_volatile, in_callee, behind_pointer, counting, yielding, on_trylock};
  for (int i = 0; i < 14; i++) {
    atomic_flag_ = plain_flag = 0;
    pthread_mutex_trylock(&lock);
    pthread_t thread = i % 2 ? start(release, NULL) : start(spin, ways[i / 2]);
    i % 2 ? spin(ways[i / 2]) : release(NULL);
    finish(thread);
  }
}

/* Each of these is without its lock only for a moment. */
OPAQUE static void step(int count) { for (int i = 0; i < count; i++) sink = is_set(); }

static void *hog_mutex(void *count) {
  for (pthread_mutex_lock(&lock); !plain_flag; pthread_mutex_unlock(&lock), pthread_mutex_lock(&lock)) step((intptr_t)count);
  return pthread_mutex_unlock(&lock), NULL;
}

static void take(void) { while (atomic_exchange(&atomic_flag_, 1)) {} }

static void *hog_spinlock(void *count) {
  for (take(); !plain_flag; atomic_flag_ = 0, take()) step((intptr_t)count);
  return NUMBER(atomic_flag_ = 0);
}

static void hogs(void) {
  for (intptr_t count = 1; count < 100000; count += 1 + count / 8 * count / 4) {
    plain_flag = 0;
    pthread_t thread = start(hog_mutex, NUMBER(count));
    usleep(100), pthread_mutex_lock(&lock), plain_flag = 1, pthread_mutex_unlock(&lock), finish(thread);
    plain_flag = 0;
    thread = start(hog_spinlock, NUMBER(count));
    usleep(100), take(), plain_flag = 1, atomic_flag_ = 0, finish(thread);
  }
}

static void *bark(void *unused) { usleep(20000), printf("woof"), exit(0); }
OPAQUE static unsigned branch_for_ever(unsigned depth) { return depth ? sink = branch_for_ever(depth - 1), branch_for_ever(depth - 1) + sink : 1; }

static void watchdog(void) {
  start(bark, NULL);
  for (unsigned x = 1;; x = x * 3 + 1) sink = x;
}

static void watchdog_over_recursion(void) { start(bark, NULL), sink = branch_for_ever(200); }

static void *sleep_for_ever(void *unused) { for (;;) sleep(1000); }
static void main_ends_first(void) { start(sleep_for_ever, NULL), start(spin, on_volatile), usleep(1000), printf("bye"); }

OPAQUE static int descend(int depth) {
  if (depth == 0) return pthread_barrier_wait(&barrier), 0;
  int below = descend(depth - 1);
  sink = below;
  return below + depth;
}

static void *go_deep(void *unused) { return NUMBER(descend(3000)); }

static void deep(void) {
  pthread_barrier_init(&barrier, NULL, 2);
  printf("%d", (int)run_all(go_deep, 2));
}

static void *spawn_more(void *depth) { return depth ? NUMBER(1 + finish(start(spawn_more, (char *)depth - 1))) : NULL; }
static void nested(void) { printf("%d", (int)(intptr_t)spawn_more(NUMBER(4))); }

/* The rest would take too long on real threads, or never end. */
static void *pause_briefly(void *unused) { return sched_yield(), NULL; }
static void *post(void *unused) { return sem_post(&filled), NULL; }

static void churn(void) {
  for (int i = 0; i < 300; i++) run_all(pause_briefly, 4), pthread_detach(start(post, NULL)), sem_wait(&filled);
}

static void memory_is_reused(void) {
  churn();
  size_t pages = __builtin_wasm_memory_size(0);
  churn(), churn(), churn();
  CHECK(__builtin_wasm_memory_size(0) <= pages + 8);
}

static void *wait_for_lock(void *unused) { return pthread_mutex_lock(&lock), NULL; }
static void deadlock(void) { pthread_mutex_lock(&lock), finish(start(wait_for_lock, NULL)); }

int main(int argc, char **argv) {
  RUN(mutexes); RUN(owners); RUN(barriers); RUN(semaphores); RUN(rwlocks); RUN(locals); RUN(files); RUN(heap);
  RUN(timed_waits); RUN(spins); RUN(watchdog); RUN(watchdog_over_recursion); RUN(main_ends_first); RUN(deep);
  RUN(nested); RUN(memory_is_reused); RUN(deadlock); RUN(hogs);
  return 2;
}

/* fermata.h: tasks, channels and locks for C and C++ programs that target wasm32-wasip1.
 *
 *     clang --target=wasm32-wasip1 -O2 app.c -o app.wasm
 *     fermata instrument app.wasm -o app.wasm
 *
 * There is nothing else to compile or link, and any number of files may include this one.
 *
 * Tasks share one thread, and take turns in the order in which they became ready. A task gives way
 * only when it waits: in a function below that says so, or in libc's sleep, nanosleep, poll, read,
 * recv, accept or sched_yield. With --green-threads, each thread has tasks of its own, and everything
 * below also works between threads. Names that contain two underscores are private.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef FERMATA_H
#define FERMATA_H

/* Keeps a function from being inlined, by the compiler and by fermata. */
#define FERMATA_NOINLINE __attribute__((noinline, annotate("fermata.noinline")))
/* Instruments a function and its callers, as `--add` does. */
#define FERMATA_BLOCKING __attribute__((noinline, annotate("fermata.blocking")))
/* Promises that a function never suspends, as `--remove` does. */
#define FERMATA_NONBLOCKING __attribute__((noinline, annotate("fermata.nonblocking")))

/* Tasks need WASI and its C library. The three attributes above do not. */
#ifdef __wasi__

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wasi/api.h>

/* To use another allocator, define both, alike in every file. Memory must be aligned to 16 bytes,
 * and neither function may wait. */
#ifndef FERMATA_MALLOC
#define FERMATA_MALLOC fermata__malloc
#define FERMATA_FREE free
#endif

/* Sizes in bytes. The stack holds a task's arrays and the variables whose address it takes. By default
 * it is as large as the task can need, or this where the call graph sets no bound. */
#define FERMATA_DEFAULT_STACK_SIZE 65536
/* The buffer holds its other live variables while it waits, and by default grows as needed. These
 * are fair sizes for fixed ones. */
#define FERMATA_DEFAULT_BUFFER_SIZE 16384
#define FERMATA_DEFAULT_MAIN_BUFFER_SIZE 65536

/* Durations are nanoseconds. A negative timeout never expires. */
#define FERMATA_MILLISECOND INT64_C(1000000)
#define FERMATA_SECOND INT64_C(1000000000)
#define FERMATA_FOREVER INT64_C(-1)

#ifdef __cplusplus
extern "C" {
#endif

#define FERMATA__API static inline __attribute__((unused))

typedef struct fermata_task fermata_task;
typedef struct fermata_chan fermata_chan;
typedef struct fermata_case fermata_case;

/* Zero, as in `fermata_mutex lock = {0}`, is unlocked. */
typedef struct fermata_mutex {
  uint32_t locked__;
} fermata_mutex;

/* Zero is the initial state of each of these too. */
typedef struct fermata_cond {
  uint32_t unused__;
} fermata_cond;
typedef struct fermata_wait_group {
  uint32_t count__;
} fermata_wait_group;
typedef struct fermata_once_flag {
  uint32_t state__;
} fermata_once_flag;

typedef enum fermata_wait_result { FERMATA_WOKEN, FERMATA_NOT_EQUAL, FERMATA_TIMED_OUT } fermata_wait_result;

/* ---- Tasks ---- */

/* Queues a task that calls entry(arg), and returns without running it. Returns NULL if memory
 * runs out. Join or detach each task, once. The program ends when main does. */
FERMATA__API fermata_task *fermata_spawn(void *(*entry)(void *), void *arg);
/* As fermata_spawn, with fixed sizes. Zero means the default. */
FERMATA__API fermata_task *fermata_spawn_sized(void *(*entry)(void *), void *arg, size_t stack_size,
                                               size_t buffer_size);
/* Waits for a task to end, frees it, and returns what its entry returned. */
FERMATA__API void *fermata_join(fermata_task *task);
/* As fermata_join, with the result in *result unless that is NULL. After the timeout it returns
 * false, and the task has still to be joined or detached. */
FERMATA__API bool fermata_join_timeout(fermata_task *task, int64_t timeout, void **result);
/* Lets a task be freed as soon as it has ended. */
FERMATA__API void fermata_detach(fermata_task *task);
/* The running task. Main and each thread have a handle too, which cannot be joined. */
FERMATA__API fermata_task *fermata_current(void);
/* Names a task in messages. The first 27 bytes are copied. */
FERMATA__API void fermata_set_name(fermata_task *task, const char *name);
/* Gives main a fixed buffer of this size. Returns false if memory runs out, or if another task calls it. */
FERMATA__API bool fermata_set_main_buffer(size_t buffer_size);
/* Waits until every task that is ready has had a turn. */
FERMATA__API void fermata_yield(void);
/* Waits for at least this long, which may be FERMATA_FOREVER. */
FERMATA__API void fermata_sleep(int64_t nanoseconds);

/* ---- Waiting on an address ---- */

/* If *address equals `expected`, waits for a notify or the timeout. It never wakes for another reason. */
FERMATA__API fermata_wait_result fermata_wait(const uint32_t *address, uint32_t expected, int64_t timeout);
/* Wakes up to `count` of the tasks that wait on an address, oldest first, and returns how many. */
FERMATA__API uint32_t fermata_notify(const uint32_t *address, uint32_t count);

/* ---- Mutexes, which go to the task that has waited longest ---- */

FERMATA__API void fermata_mutex_lock(fermata_mutex *mutex);
FERMATA__API bool fermata_mutex_trylock(fermata_mutex *mutex);
FERMATA__API void fermata_mutex_unlock(fermata_mutex *mutex);

/* ---- Condition variables, wait groups and once ---- */

/* Unlocks the mutex, waits for a signal, and locks it again. It never wakes for another reason. */
FERMATA__API void fermata_cond_wait(fermata_cond *cond, fermata_mutex *mutex);
/* The same, but returns false, with the mutex locked, after the timeout. */
FERMATA__API bool fermata_cond_wait_timeout(fermata_cond *cond, fermata_mutex *mutex, int64_t timeout);
/* Wakes the task that has waited longest, or all. */
FERMATA__API void fermata_cond_signal(fermata_cond *cond);
FERMATA__API void fermata_cond_broadcast(fermata_cond *cond);

/* Counts pieces of work up, and down by one. */
FERMATA__API void fermata_wait_group_add(fermata_wait_group *group, uint32_t count);
FERMATA__API void fermata_wait_group_done(fermata_wait_group *group);
/* Waits until the count has been zero. */
FERMATA__API void fermata_wait_group_wait(fermata_wait_group *group);

/* The first call with this flag calls `function`, which may wait. Any other waits until that has returned. */
FERMATA__API void fermata_once(fermata_once_flag *flag, void (*function)(void));

/* ---- Channels ---- */

/* With capacity 0, a send waits for a receiver. Returns NULL if memory runs out. */
FERMATA__API fermata_chan *fermata_chan_new(size_t element_size, size_t capacity);
/* Waits for room, and copies *value in. Returns false if the channel is closed. */
FERMATA__API bool fermata_chan_send(fermata_chan *chan, const void *value);
/* Waits for an element, and copies it to *value unless that is NULL. Returns false once the channel
 * is closed and drained. */
FERMATA__API bool fermata_chan_recv(fermata_chan *chan, void *value);
/* Fails every waiting and later send. Closing again does nothing. */
FERMATA__API void fermata_chan_close(fermata_chan *chan);
/* Closes and frees a channel. Tasks that wait on it get false, and must not use it again. */
FERMATA__API void fermata_chan_free(fermata_chan *chan);

/* ---- Select ---- */

/* One operation of a select. Make it with one of the next two functions. */
struct fermata_case {
  /* A case whose channel is NULL is never chosen. */
  fermata_chan *chan;
  void *value;
  bool send;
  /* In the chosen case, what fermata_chan_send or fermata_chan_recv would have returned. */
  bool ok;
  fermata_case *next__, *previous__;
  struct fermata__select *select__;
};

FERMATA__API fermata_case fermata_send_case(fermata_chan *chan, const void *value);
FERMATA__API fermata_case fermata_recv_case(fermata_chan *chan, void *value);
/* Waits until a case can proceed, performs the first that can, and returns its index. Returns -1
 * after the timeout, which may be 0 or FERMATA_FOREVER. */
FERMATA__API int fermata_select(fermata_case *cases, size_t count, int64_t timeout);

/* ==== The rest is the implementation, on top of the imports that fermata links in. ==== */

#define FERMATA__IMPORT(name) __attribute__((import_module("fermata"), import_name(#name)))
FERMATA__IMPORT(init) void fermata__init(void *region, size_t size, int *errno_address);
FERMATA__IMPORT(stack_limit) void fermata__stack_limit(const void *lowest);
FERMATA__IMPORT(set_buffer) void fermata__set_buffer(void *buffer, size_t size);
FERMATA__IMPORT(set_allocator) void fermata__set_allocator(void *(*allocate)(size_t), void (*release)(void *, size_t));
FERMATA__IMPORT(set_errno) void fermata__set_errno(int *errno_address);
FERMATA__IMPORT(set_name) void fermata__set_name(void *record, const char *name);
FERMATA__IMPORT(set_reason) void fermata__set_reason(const char *reason, const void *object);
FERMATA__IMPORT(hold) void fermata__hold(int change);
FERMATA__IMPORT(check_statics) void fermata__check_statics(void);
FERMATA__IMPORT(stack_bound) int32_t fermata__stack_bound(void *(*entry)(void *));
FERMATA__IMPORT(can_block) int fermata__can_block(void *(*entry)(void *));
FERMATA__IMPORT(spawn) void fermata__spawn(void *record, size_t buffer_size, void *stack, size_t stack_size,
                                           void *(*entry)(void *), void *arg, void (*finish)(void *, void *));
FERMATA__IMPORT(current) void *fermata__current(void);
FERMATA__IMPORT(yield) void fermata__yield(void);
FERMATA__IMPORT(sleep) void fermata__sleep(int64_t nanoseconds);
FERMATA__IMPORT(wait) int fermata__wait(const uint32_t *address, uint32_t expected, int64_t timeout);
FERMATA__IMPORT(wait_forever) int fermata__wait_forever(const uint32_t *address, uint32_t expected);
FERMATA__IMPORT(notify) uint32_t fermata__notify(const uint32_t *address, uint32_t count);

enum { FERMATA__RECORD_SIZE = 160, FERMATA__SCHEDULER_SIZE = 8192, FERMATA__STACK_RESERVE = 512 };

/* Between these two, no other thread runs except while this task waits. */
#ifdef __wasm_atomics__
#define FERMATA__HOLD() fermata__hold(1)
#define FERMATA__RELEASE() fermata__hold(-1)
#else
#define FERMATA__HOLD() ((void)0)
#define FERMATA__RELEASE() ((void)0)
#endif

/* One allocation holds the stack, this, the scheduler's record and any fixed buffer, in that order.
 * A handle is this address plus a count below 16, which tells it from those of earlier tasks here. */
struct __attribute__((aligned(16))) fermata__task {
  void *allocation, *result;
  uintptr_t handle;
  uint32_t ended;
  bool claimed, detached;
  char name[28];
};

/* These are weak, so that every file shares one copy. */
struct fermata__globals {
  struct fermata__task before_main;
  char region[FERMATA__SCHEDULER_SIZE];
  bool started;
  unsigned spawned;
  char *shared_stack;
  void *main_buffer;
  void *(*current)(void);
};
extern struct fermata__globals fermata__state;
__attribute__((weak)) struct fermata__globals fermata__state;
/* What stands for main or a thread. Its `allocation` is the record. */
extern __thread struct fermata__task fermata__thread;
__attribute__((weak)) __thread struct fermata__task fermata__thread;

#if __clang_major__ >= 16
extern char fermata__stack_low __asm__("__stack_low");
#else
extern char fermata__stack_low __asm__("__data_end");
#endif

__attribute__((noreturn)) FERMATA__API void fermata__misuse(const char *line) {
  __wasi_ciovec_t text = {(const uint8_t *)line, strlen(line)};
  __wasi_size_t written;
  while (text.buf_len && !__wasi_fd_write(2, &text, 1, &written)) text.buf += written, text.buf_len -= written;
  _Exit(123);
}

/* malloc grows memory by just what it needs, and V8 collects garbage at each growth of a large memory.
 * So when 8 MiB or more has had to grow, this leaves malloc an eighth to spare. */
FERMATA__API void *fermata__malloc(size_t size) {
  size_t pages = __builtin_wasm_memory_size(0);
  void *memory = malloc(size);
  if (pages >= 128 && __builtin_wasm_memory_size(0) > pages) {
    void *volatile spare = malloc(pages / 8 * 65536);
    free(spare);
  }
  return memory;
}

FERMATA__API void *fermata__allocate(size_t size) { return FERMATA_MALLOC(size); }

FERMATA__API void fermata__release(void *memory, size_t size) {
  (void)size;
  FERMATA_FREE(memory);
}

FERMATA__API void fermata__start(void) {
#if defined __cplusplus && !defined __wasm_atomics__ && !defined FERMATA_NO_STATIC_CHECKS
  fermata__check_statics();
#endif
  if (fermata__state.started) return;
  fermata__stack_limit(&fermata__stack_low);
  fermata__init(fermata__state.region, sizeof fermata__state.region, &errno);
  fermata__set_allocator(fermata__allocate, fermata__release);
  fermata__state.started = true;
}

/* Waits, and says what for if that turns out to be for ever. */
FERMATA__API int fermata__await(const uint32_t *address, uint32_t expected, const char *reason, const void *object) {
  fermata__start();
  fermata__set_reason(reason, object);
  return fermata__wait_forever(address, expected);
}

FERMATA__API int fermata__await_timeout(const uint32_t *address, uint32_t expected, const char *reason,
                                        const void *object, int64_t timeout) {
  fermata__start();
  fermata__set_reason(reason, object);
  return fermata__wait(address, expected, timeout);
}

FERMATA__API struct fermata__task *fermata__task_of(fermata_task *handle) {
  return (struct fermata__task *)((uintptr_t)handle & ~(uintptr_t)15);
}

/* Takes the one right to join or detach a task. */
FERMATA__API struct fermata__task *fermata__claim(fermata_task *handle) {
  struct fermata__task *task = fermata__task_of(handle);
  if (!handle || task->handle != (uintptr_t)handle || task->claimed) {
    fermata__misuse("fermata: a task was joined or detached twice, or was never spawned; do either once\n");
  }
  task->claimed = true;
  return task;
}

FERMATA__API void *fermata__reap(struct fermata__task *task) {
  void *result = task->result;
  *(volatile uintptr_t *)&task->handle = 0;
  FERMATA_FREE(task->allocation);
  return result;
}

/* The scheduler calls this once it has left the task's stack for good. */
FERMATA__API void fermata__finish(void *record, void *result) {
  struct fermata__task *task = (struct fermata__task *)record - 1;
  FERMATA__HOLD();
  bool is_detached = task->detached;
  task->result = result;
  task->ended = 1;
  fermata__notify(&task->ended, 1);
  FERMATA__RELEASE();
  if (is_detached) fermata__reap(task);
}

FERMATA__API fermata_task *fermata_spawn_sized(void *(*entry)(void *), void *arg, size_t stack_size,
                                               size_t buffer_size) {
  /* Larger sizes could not be allocated, and their sum would wrap around. */
  if (stack_size > SIZE_MAX / 4 || buffer_size > SIZE_MAX / 4) return NULL;
  fermata__start();
#ifdef __wasm_atomics__
  fermata__set_errno(&errno);
#elif __has_include(<pthread.h>)
  fermata__state.current = fermata__current;
#endif
  bool blocks = fermata__can_block(entry);
  int32_t bound = stack_size ? -1 : fermata__stack_bound(entry);
  bool shares_stack = !blocks && !stack_size && bound < 0;
  /* Half the reserve is for frames of unknown size, which a bounded task has none of. */
  size_t spared = bound < 0 ? 0 : FERMATA__STACK_RESERVE / 2;
  stack_size = bound >= 0 ? (size_t)bound : stack_size ? stack_size : FERMATA_DEFAULT_STACK_SIZE;
  stack_size = (stack_size + FERMATA__STACK_RESERVE + 15) / 16 * 16;
  if (!blocks) buffer_size = 0;
  if (shares_stack && !fermata__state.shared_stack) {
    char *shared = (char *)FERMATA_MALLOC(stack_size);
    if (!shared) return NULL;
    fermata__state.shared_stack = shared;
  }
  size_t own_stack = shares_stack ? 0 : stack_size - spared;
  char *allocation = (char *)FERMATA_MALLOC(own_stack + sizeof(struct fermata__task) + FERMATA__RECORD_SIZE + buffer_size);
  if (!allocation) return NULL;
  struct fermata__task *task = (struct fermata__task *)(void *)(allocation + own_stack);
  uintptr_t handle = (uintptr_t)task + fermata__state.spawned++ % 16;
  task->allocation = allocation;
  task->handle = handle;
  task->ended = 0;
  task->claimed = task->detached = false;
  uintptr_t stack = shares_stack ? (uintptr_t)fermata__state.shared_stack : (uintptr_t)allocation - spared;
  fermata__spawn(task + 1, buffer_size, (void *)stack, stack_size, entry, arg, fermata__finish);
  return (fermata_task *)handle;
}

FERMATA__API fermata_task *fermata_spawn(void *(*entry)(void *), void *arg) {
  return fermata_spawn_sized(entry, arg, 0, 0);
}

FERMATA__API void *fermata_join(fermata_task *handle) {
  FERMATA__HOLD();
  struct fermata__task *task = fermata__claim(handle);
  fermata__await(&task->ended, 0, "to join task ", task + 1);
  FERMATA__RELEASE();
  return fermata__reap(task);
}

FERMATA__API bool fermata_join_timeout(fermata_task *handle, int64_t timeout, void **result) {
  FERMATA__HOLD();
  struct fermata__task *task = fermata__claim(handle);
  fermata__await_timeout(&task->ended, 0, "to join task ", task + 1, timeout);
  bool has_ended = task->claimed = task->ended;
  FERMATA__RELEASE();
  if (!has_ended) return false;
  void *returned = fermata__reap(task);
  if (result) *result = returned;
  return true;
}

FERMATA__API void fermata_detach(fermata_task *handle) {
  FERMATA__HOLD();
  struct fermata__task *task = fermata__claim(handle);
  bool has_ended = task->ended;
  task->detached = true;
  FERMATA__RELEASE();
  if (has_ended) fermata__reap(task);
}

FERMATA__API fermata_task *fermata_current(void) {
  struct fermata__task *record = (struct fermata__task *)fermata__current();
  if (record && record[-1].handle - (uintptr_t)(record - 1) < 16) return (fermata_task *)record[-1].handle;
  if (record) fermata__thread.allocation = record;
  return (fermata_task *)(void *)&fermata__thread;
}

FERMATA__API void fermata_set_name(fermata_task *handle, const char *name) {
  fermata__start();
  fermata_current();
  struct fermata__task *task = fermata__task_of(handle);
  void *record = task->handle ? (void *)(task + 1) : task->allocation;
  strncpy(task->name, name, sizeof task->name - 1);
  task->name[sizeof task->name - 1] = 0;
  if (record) fermata__set_name(record, task->name);
}

FERMATA__API bool fermata_set_main_buffer(size_t buffer_size) {
  fermata__start();
  void *buffer = fermata__task_of(fermata_current())->handle ? NULL : FERMATA_MALLOC(buffer_size);
  if (!buffer) return false;
  fermata__set_buffer(buffer, buffer_size);
  if (fermata__state.main_buffer) FERMATA_FREE(fermata__state.main_buffer);
  fermata__state.main_buffer = buffer;
  return true;
}

FERMATA__API void fermata_yield(void) {
  fermata__start();
  fermata__yield();
}

FERMATA__API void fermata_sleep(int64_t nanoseconds) {
  static uint32_t never;
  fermata__start();
  if (nanoseconds == FERMATA_FOREVER) fermata__await(&never, 0, "in a sleep of FERMATA_FOREVER, at ", &never);
  else fermata__sleep(nanoseconds < 0 ? 0 : nanoseconds);
}

FERMATA__API fermata_wait_result fermata_wait(const uint32_t *address, uint32_t expected, int64_t timeout) {
  fermata__start();
  return (fermata_wait_result)fermata__wait(address, expected, timeout);
}

FERMATA__API uint32_t fermata_notify(const uint32_t *address, uint32_t count) {
  return fermata__notify(address, count);
}

FERMATA__API bool fermata_mutex_trylock(fermata_mutex *mutex) {
  FERMATA__HOLD();
  bool was_free = !mutex->locked__;
  mutex->locked__ = 1;
  FERMATA__RELEASE();
  return was_free;
}

FERMATA__API void fermata_mutex_lock(fermata_mutex *mutex) {
  FERMATA__HOLD();
  if (!fermata_mutex_trylock(mutex)) fermata__await(&mutex->locked__, 1, "to lock the mutex at ", mutex);
  FERMATA__RELEASE();
}

/* A mutex with a waiter stays locked, and is that waiter's from now on. */
FERMATA__API void fermata_mutex_unlock(fermata_mutex *mutex) {
  FERMATA__HOLD();
  if (!mutex->locked__) fermata__misuse("fermata: a mutex was unlocked while it was free; unlock it once for each lock\n");
  mutex->locked__ = fermata__notify(&mutex->locked__, 1);
  FERMATA__RELEASE();
}

FERMATA__API void fermata_cond_wait(fermata_cond *cond, fermata_mutex *mutex) {
  FERMATA__HOLD();
  fermata_mutex_unlock(mutex);
  fermata__await(&cond->unused__, 0, "for the condition at ", cond);
  FERMATA__RELEASE();
  fermata_mutex_lock(mutex);
}

FERMATA__API bool fermata_cond_wait_timeout(fermata_cond *cond, fermata_mutex *mutex, int64_t timeout) {
  FERMATA__HOLD();
  fermata_mutex_unlock(mutex);
  bool is_woken = fermata__await_timeout(&cond->unused__, 0, "for the condition at ", cond, timeout) == FERMATA_WOKEN;
  FERMATA__RELEASE();
  fermata_mutex_lock(mutex);
  return is_woken;
}

FERMATA__API void fermata_cond_signal(fermata_cond *cond) { fermata__notify(&cond->unused__, 1); }

FERMATA__API void fermata_cond_broadcast(fermata_cond *cond) { fermata__notify(&cond->unused__, UINT32_MAX); }

FERMATA__API void fermata_wait_group_add(fermata_wait_group *group, uint32_t count) {
  FERMATA__HOLD();
  group->count__ += count;
  FERMATA__RELEASE();
}

FERMATA__API void fermata_wait_group_done(fermata_wait_group *group) {
  FERMATA__HOLD();
  if (!group->count__) fermata__misuse("fermata: a wait group was done more often than it was added to; add first\n");
  if (!--group->count__) fermata__notify(&group->count__, UINT32_MAX);
  FERMATA__RELEASE();
}

FERMATA__API void fermata_wait_group_wait(fermata_wait_group *group) {
  FERMATA__HOLD();
  if (group->count__) fermata__await(&group->count__, group->count__, "for the wait group at ", group);
  FERMATA__RELEASE();
}

FERMATA__API void fermata_once(fermata_once_flag *flag, void (*function)(void)) {
  enum { FERMATA__NEW, FERMATA__RUNNING, FERMATA__DONE };
  FERMATA__HOLD();
  uint32_t state = flag->state__;
  if (state == FERMATA__NEW) flag->state__ = FERMATA__RUNNING;
  if (state == FERMATA__RUNNING) fermata__await(&flag->state__, state, "for the once flag at ", flag);
  FERMATA__RELEASE();
  if (state != FERMATA__NEW) return;
  function();
  flag->state__ = FERMATA__DONE;
  fermata__notify(&flag->state__, UINT32_MAX);
}

/* A waiting send, receive or select. It lives on the stack of its task. */
struct fermata__select {
  fermata_case *cases;
  size_t count;
  /* The index of the case that another task completed, plus one. */
  uint32_t chosen;
};

/* A ring of `capacity` elements follows it. */
struct fermata_chan {
  size_t element_size__, capacity__, first__, length__;
  /* The oldest of a ring of waiting cases: receives, then sends. */
  fermata_case *waiting__[2];
  bool closed__;
};

FERMATA__API fermata_chan *fermata_chan_new(size_t element_size, size_t capacity) {
  if (element_size && capacity > SIZE_MAX / 2 / element_size) return NULL;
  fermata_chan *chan = (fermata_chan *)FERMATA_MALLOC(sizeof(fermata_chan) + element_size * capacity);
  if (!chan) return NULL;
  memset(chan, 0, sizeof *chan);
  chan->element_size__ = element_size;
  chan->capacity__ = capacity;
  return chan;
}

FERMATA__API void *fermata__element(fermata_chan *chan, size_t position) {
  return (char *)(chan + 1) + (chan->first__ + position) % chan->capacity__ * chan->element_size__;
}

FERMATA__API void fermata__copy(const fermata_chan *chan, void *to, const void *from) {
  if (to && chan->element_size__) memmove(to, from, chan->element_size__);
}

FERMATA__API void fermata__enlist(struct fermata__select *select) {
  for (fermata_case *one = select->cases; one != select->cases + select->count; one++) {
    one->select__ = select;
    if (!one->chan) continue;
    fermata_case **oldest = &one->chan->waiting__[one->send];
    if (!*oldest) *oldest = one->previous__ = one;
    one->next__ = *oldest;
    one->previous__ = (*oldest)->previous__;
    one->previous__->next__ = one;
    one->next__->previous__ = one;
  }
}

FERMATA__API void fermata__withdraw(struct fermata__select *select) {
  for (fermata_case *one = select->cases; one != select->cases + select->count; one++) {
    if (!one->chan) continue;
    fermata_case **oldest = &one->chan->waiting__[one->send];
    if (*oldest == one) *oldest = one->next__ == one ? NULL : one->next__;
    one->previous__->next__ = one->next__;
    one->next__->previous__ = one->previous__;
  }
}

/* Ends another task's wait. That task does not touch its channels again, so they may be freed. */
FERMATA__API void fermata__complete(fermata_case *waiting, bool ok) {
  struct fermata__select *select = waiting->select__;
  fermata__withdraw(select);
  waiting->ok = ok;
  select->chosen = (uint32_t)(waiting - select->cases) + 1;
  fermata__notify(&select->chosen, 1);
}

/* Performs a case if that takes no waiting. */
FERMATA__API bool fermata__attempt(fermata_case *one) {
  fermata_chan *chan = one->chan;
  fermata_case *partner = chan->waiting__[!one->send];
  one->ok = !chan->closed__ || (!one->send && chan->length__);
  if (!one->ok) return true;
  if (!one->send && chan->length__) {
    fermata__copy(chan, one->value, fermata__element(chan, 0));
    chan->first__ = (chan->first__ + 1) % chan->capacity__;
    chan->length__--;
    if (partner) fermata__copy(chan, fermata__element(chan, chan->length__++), partner->value);
  } else if (partner) {
    fermata__copy(chan, (one->send ? partner : one)->value, (one->send ? one : partner)->value);
  } else if (one->send && chan->length__ < chan->capacity__) {
    fermata__copy(chan, fermata__element(chan, chan->length__++), one->value);
  } else {
    return one->ok = false;
  }
  if (partner) fermata__complete(partner, true);
  return true;
}

/* A select of one case, which does not link the scheduler's timers in. */
FERMATA__API bool fermata__perform(fermata_case one) {
  FERMATA__HOLD();
  if (!fermata__attempt(&one)) {
    struct fermata__select select = {&one, 1, 0};
    fermata__enlist(&select);
    fermata__await(&select.chosen, 0, one.send ? "to send to the channel at " : "to receive from the channel at ", one.chan);
  }
  FERMATA__RELEASE();
  return one.ok;
}

FERMATA__API fermata_case fermata_send_case(fermata_chan *chan, const void *value) {
  fermata_case one = {chan, (void *)(uintptr_t)value, true, false, NULL, NULL, NULL};
  return one;
}

FERMATA__API fermata_case fermata_recv_case(fermata_chan *chan, void *value) {
  fermata_case one = {chan, value, false, false, NULL, NULL, NULL};
  return one;
}

FERMATA__API bool fermata_chan_send(fermata_chan *chan, const void *value) {
  return fermata__perform(fermata_send_case(chan, value));
}

FERMATA__API bool fermata_chan_recv(fermata_chan *chan, void *value) {
  return fermata__perform(fermata_recv_case(chan, value));
}

FERMATA__API void fermata_chan_close(fermata_chan *chan) {
  FERMATA__HOLD();
  chan->closed__ = true;
  while (chan->waiting__[0]) fermata__complete(chan->waiting__[0], false);
  while (chan->waiting__[1]) fermata__complete(chan->waiting__[1], false);
  FERMATA__RELEASE();
}

FERMATA__API void fermata_chan_free(fermata_chan *chan) {
  if (!chan) return;
  fermata_chan_close(chan);
  FERMATA_FREE(chan);
}

FERMATA__API int fermata__choose(fermata_case *cases, size_t count, int64_t timeout) {
  for (size_t index = 0; index < count; index++) {
    if (cases[index].chan && fermata__attempt(&cases[index])) return (int)index;
  }
  if (timeout == 0) return -1;
  struct fermata__select select = {cases, count, 0};
  fermata__enlist(&select);
  /* A case may still be completed between the timeout and this task's turn, and then it counts. */
  fermata__await_timeout(&select.chosen, 0, "to select among the cases at ", cases, timeout);
  if (!select.chosen) fermata__withdraw(&select);
  return (int)select.chosen - 1;
}

FERMATA__API int fermata_select(fermata_case *cases, size_t count, int64_t timeout) {
  FERMATA__HOLD();
  int chosen = fermata__choose(cases, count, timeout);
  FERMATA__RELEASE();
  return chosen;
}

/* Without threads, libc's locks assume that nothing else can hold them. These take their place, and
 * stop the program where another task does. They work on musl's layout. */
#if !defined __wasm_atomics__ && __has_include(<pthread.h>)
#define FERMATA__OVERRIDE(name, parameters) \
  int fermata__##name parameters __asm__(#name); \
  __attribute__((weak)) int fermata__##name parameters
#define FERMATA__NEEDS_THREADS ", or build with -pthread and use --green-threads\n"

struct fermata__posix_mutex {
  int type;
  fermata_task *owner;
  int unused[3], count;
};

/* This imports nothing, since a program may include this file only for its attributes. */
FERMATA__API fermata_task *fermata__owner(void) {
  void *record = fermata__state.current ? fermata__state.current() : NULL;
  return record == fermata__state.region ? NULL : (fermata_task *)record;
}

FERMATA__OVERRIDE(pthread_mutex_trylock, (struct fermata__posix_mutex *mutex)) {
  bool is_recursive = (mutex->type & 3) == 1;
  if (mutex->count && !(is_recursive && mutex->owner == fermata__owner())) return EBUSY;
  mutex->owner = fermata__owner();
  mutex->count++;
  return 0;
}

FERMATA__OVERRIDE(pthread_mutex_lock, (struct fermata__posix_mutex *mutex)) {
  if (!fermata__pthread_mutex_trylock(mutex)) return 0;
  if (mutex->owner == fermata__owner()) return EDEADLK;
  fermata__misuse("fermata: a task that waits holds this pthread_mutex; use fermata_mutex" FERMATA__NEEDS_THREADS);
}

FERMATA__OVERRIDE(pthread_mutex_unlock, (struct fermata__posix_mutex *mutex)) {
  return mutex->count ? (mutex->count--, 0) : EPERM;
}

FERMATA__OVERRIDE(pthread_cond_wait, (void *cond, void *mutex)) {
  (void)cond, (void)mutex;
  fermata__misuse("fermata: pthread_cond_wait cannot wait for a task; use fermata_cond" FERMATA__NEEDS_THREADS);
}

FERMATA__OVERRIDE(pthread_once, (int *state, void (*function)(void))) {
  if (*state == 1) fermata__misuse("fermata: a task waits inside this pthread_once; use fermata_once" FERMATA__NEEDS_THREADS);
  if (*state == 0) *state = 1, function(), *state = 2;
  return 0;
}
#endif

#ifdef __cplusplus
}
#endif

#endif /* __wasi__ */
#endif /* FERMATA_H */

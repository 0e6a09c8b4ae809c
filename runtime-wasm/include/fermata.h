/* fermata.h: tasks, channels and locks for C and C++ programs that target wasm32-wasip1.
 *
 *     clang --target=wasm32-wasip1 -O2 app.c -o app.wasm
 *     fermata instrument app.wasm -o app.wasm
 *
 * There is nothing else to compile or link, and any number of files may include this one.
 *
 * Tasks share one thread, and take turns in the order in which they became ready. A task gives way
 * only when it waits: in a function below that says so, or in libc's sleep, nanosleep, poll, read
 * or sched_yield. Names that contain two underscores are private.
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

/* To use another allocator, define both, alike in every file. Memory must be aligned to 16 bytes,
 * and neither function may wait. */
#ifndef FERMATA_MALLOC
#define FERMATA_MALLOC fermata__malloc
#define FERMATA_FREE free
#endif

/* Sizes in bytes. The stack holds a task's arrays and the variables whose address it takes. The
 * buffer holds its other live variables while it waits. */
#define FERMATA_DEFAULT_STACK_SIZE 65536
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

typedef enum fermata_wait_result { FERMATA_WOKEN, FERMATA_NOT_EQUAL, FERMATA_TIMED_OUT } fermata_wait_result;

/* ---- Tasks ---- */

/* Queues a task that calls entry(arg), and returns without running it. Returns NULL if memory
 * runs out. Join or detach each task, once. The program ends when main does. */
FERMATA__API fermata_task *fermata_spawn(void *(*entry)(void *), void *arg);
/* As fermata_spawn, with chosen sizes. Zero means the default. */
FERMATA__API fermata_task *fermata_spawn_sized(void *(*entry)(void *), void *arg, size_t stack_size,
                                               size_t buffer_size);
/* Waits for a task to end, frees it, and returns what its entry returned. */
FERMATA__API void *fermata_join(fermata_task *task);
/* Lets a task be freed as soon as it has ended. */
FERMATA__API void fermata_detach(fermata_task *task);
/* The running task. Main has a handle too, which is only for comparing. */
FERMATA__API fermata_task *fermata_current(void);
/* Gives main a buffer of this size. Returns false if memory runs out, or if another task calls it. */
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

/* One allocation holds the stack, this, the scheduler's record and the buffer, in that order. Both
 * grow away from the middle, so a shallow task touches only a page or two. */
struct __attribute__((aligned(16))) fermata_task {
  void *allocation__, *result__;
  uint32_t ended__;
  bool detached__;
};

/* Weak, so that every file shares one copy. */
struct fermata__globals {
  bool started;
  char *shared_stack;
  void *main_buffer;
  fermata_task main;
  char region[FERMATA__SCHEDULER_SIZE + FERMATA_DEFAULT_MAIN_BUFFER_SIZE];
};
extern struct fermata__globals fermata__state;
__attribute__((weak)) struct fermata__globals fermata__state;

#if __clang_major__ >= 16
extern char fermata__stack_low __asm__("__stack_low");
#else
extern char fermata__stack_low __asm__("__data_end");
#endif

FERMATA__API void fermata__start(void) {
  if (fermata__state.started) return;
  fermata__state.started = true;
  fermata__stack_limit(&fermata__stack_low);
  fermata__init(fermata__state.region, sizeof fermata__state.region, &errno);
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

/* The scheduler calls this once it has left the task's stack for good. */
FERMATA__API void fermata__finish(void *record, void *result) {
  fermata_task *task = (fermata_task *)record - 1;
  if (task->detached__) {
    FERMATA_FREE(task->allocation__);
    return;
  }
  task->result__ = result;
  task->ended__ = 1;
  fermata__notify(&task->ended__, 1);
}

FERMATA__API fermata_task *fermata_spawn_sized(void *(*entry)(void *), void *arg, size_t stack_size,
                                               size_t buffer_size) {
  /* Larger sizes could not be allocated, and their sum would wrap around. */
  if (stack_size > SIZE_MAX / 4 || buffer_size > SIZE_MAX / 4) return NULL;
  fermata__start();
  bool blocks = fermata__can_block(entry);
  bool shares_stack = !blocks && !stack_size;
  stack_size = ((stack_size ? stack_size : FERMATA_DEFAULT_STACK_SIZE) + FERMATA__STACK_RESERVE + 15) / 16 * 16;
  buffer_size = !blocks ? 0 : buffer_size ? buffer_size : FERMATA_DEFAULT_BUFFER_SIZE;
  if (shares_stack && !fermata__state.shared_stack) {
    fermata__state.shared_stack = (char *)FERMATA_MALLOC(stack_size);
    if (!fermata__state.shared_stack) return NULL;
  }
  size_t own_stack = shares_stack ? 0 : stack_size;
  char *allocation = (char *)FERMATA_MALLOC(own_stack + sizeof(fermata_task) + FERMATA__RECORD_SIZE + buffer_size);
  if (!allocation) return NULL;
  fermata_task *task = (fermata_task *)(void *)(allocation + own_stack);
  task->allocation__ = allocation;
  task->ended__ = 0;
  task->detached__ = false;
  char *stack = shares_stack ? fermata__state.shared_stack : allocation;
  fermata__spawn(task + 1, buffer_size, stack, stack_size, entry, arg, fermata__finish);
  return task;
}

FERMATA__API fermata_task *fermata_spawn(void *(*entry)(void *), void *arg) {
  return fermata_spawn_sized(entry, arg, 0, 0);
}

FERMATA__API void *fermata_join(fermata_task *task) {
  fermata__wait_forever(&task->ended__, 0);
  void *result = task->result__;
  FERMATA_FREE(task->allocation__);
  return result;
}

FERMATA__API void fermata_detach(fermata_task *task) {
  task->detached__ = true;
  if (task->ended__) FERMATA_FREE(task->allocation__);
}

FERMATA__API fermata_task *fermata_current(void) {
  void *record = fermata__current();
  return record ? (fermata_task *)record - 1 : &fermata__state.main;
}

FERMATA__API bool fermata_set_main_buffer(size_t buffer_size) {
  fermata__start();
  void *buffer = fermata_current() == &fermata__state.main ? FERMATA_MALLOC(buffer_size) : NULL;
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
  if (nanoseconds == FERMATA_FOREVER) fermata__wait_forever(&never, 0);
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
  bool was_free = !mutex->locked__;
  mutex->locked__ = 1;
  return was_free;
}

FERMATA__API void fermata_mutex_lock(fermata_mutex *mutex) {
  if (fermata_mutex_trylock(mutex)) return;
  fermata__start();
  fermata__wait_forever(&mutex->locked__, 1);
}

/* A mutex with a waiter stays locked, and is that waiter's from now on. */
FERMATA__API void fermata_mutex_unlock(fermata_mutex *mutex) {
  mutex->locked__ = fermata__notify(&mutex->locked__, 1);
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
  fermata__start();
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
  if (!fermata__attempt(&one)) {
    struct fermata__select select = {&one, 1, 0};
    fermata__enlist(&select);
    fermata__wait_forever(&select.chosen, 0);
  }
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
  chan->closed__ = true;
  while (chan->waiting__[0]) fermata__complete(chan->waiting__[0], false);
  while (chan->waiting__[1]) fermata__complete(chan->waiting__[1], false);
}

FERMATA__API void fermata_chan_free(fermata_chan *chan) {
  if (!chan) return;
  fermata_chan_close(chan);
  FERMATA_FREE(chan);
}

FERMATA__API int fermata_select(fermata_case *cases, size_t count, int64_t timeout) {
  for (size_t index = 0; index < count; index++) {
    if (cases[index].chan && fermata__attempt(&cases[index])) return (int)index;
  }
  if (timeout == 0) return -1;
  struct fermata__select select = {cases, count, 0};
  fermata__enlist(&select);
  /* A case may still be completed between the timeout and this task's turn, and then it counts. */
  fermata__wait(&select.chosen, 0, timeout);
  if (!select.chosen) fermata__withdraw(&select);
  return (int)select.chosen - 1;
}

#ifdef __cplusplus
}
#endif

#endif /* __wasi__ */
#endif /* FERMATA_H */

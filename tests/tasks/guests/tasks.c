/* Tasks, waits, mutexes, channels and select. */
#include "scenario.h"

static void *take_turns(void *number) {
  volatile char mine[300];
  for (int i = 0; i < 300; i++) mine[i] = (intptr_t)number + i;
  for (int step = 0; step < 2; step++) {
    printf("%c%d ", 'a' + (int)(intptr_t)number, step);
    fermata_yield();
  }
  for (int i = 0; i < 300; i++) CHECK(mine[i] == (char)((intptr_t)number + i));
  return NUMBER((intptr_t)number * 7);
}

static void *never_blocks(void *text) { return printf("%s ", (char *)text), text; }

static void order(void) {
  fermata_task *a = fermata_spawn(take_turns, NUMBER(0)), *quick = fermata_spawn(never_blocks, "quick");
  fermata_task *b = fermata_spawn(take_turns, NUMBER(1));
  printf("spawned ");
  take_turns(NUMBER(12));
  CHECK(fermata_join(b) == NUMBER(7) && fermata_join(a) == NULL && !strcmp(fermata_join(quick), "quick"));
}

static void *own_handle(void *unused) { return fermata_current(); }

static void current(void) {
  fermata_task *main_task = fermata_current(), *task = fermata_spawn(own_handle, NULL);
  CHECK(main_task && main_task != task && fermata_join(task) == task && fermata_current() == main_task);
}

static void *keep_errno(void *number) {
  CHECK(errno == 0);
  errno = 10 + (intptr_t)number;
  fermata_yield();
  CHECK(errno == 10 + (intptr_t)number);
  return NULL;
}

static void errno_is_private(void) {
  fermata_task *tasks[] = {fermata_spawn(keep_errno, NUMBER(0)), fermata_spawn(keep_errno, NUMBER(1))};
  errno = EDOM;
  fermata_join(tasks[0]), fermata_join(tasks[1]);
  CHECK(errno == EDOM);
}

static void *yield_once(void *unused) { return fermata_yield(), NULL; }

static void memory_is_reused(void) {
  size_t pages = 0;
  for (int round = 0; round < 2000; round++) {
    fermata_task *joined = fermata_spawn(yield_once, NULL), *late = fermata_spawn(yield_once, NULL);
    fermata_detach(fermata_spawn(yield_once, NULL));
    fermata_join(joined);
    fermata_detach(late);
    if (round == 10) pages = __builtin_wasm_memory_size(0);
  }
  CHECK(pages == __builtin_wasm_memory_size(0));
}

static void *frame_address(void *unused) { return __builtin_frame_address(0); }

static void stacks_are_shared(void) {
  static fermata_task *tasks[1000];
  size_t pages = __builtin_wasm_memory_size(0);
  fermata_task *parked = fermata_spawn(take_turns, NUMBER(0));
  for (int i = 0; i < 1000; i++) tasks[i] = fermata_spawn(frame_address, NULL);
  fermata_task *sized = fermata_spawn_sized(frame_address, NULL, FERMATA_DEFAULT_STACK_SIZE, 0);
  CHECK(__builtin_wasm_memory_size(0) - pages < 10);
  void *shared = fermata_join(tasks[0]);
  for (int i = 1; i < 1000; i++) CHECK(fermata_join(tasks[i]) == shared);
  CHECK(fermata_join(sized) != shared);
  fermata_join(parked);
}

static void allocation_fails(void) {
  CHECK(!fermata_spawn_sized(yield_once, NULL, SIZE_MAX - 100, 0));
  CHECK(!fermata_spawn_sized(yield_once, NULL, 0, SIZE_MAX));
  CHECK(!fermata_chan_new(1 << 16, 1 << 16) && !fermata_set_main_buffer(1 << 28));
  fermata_task *last = NULL;
  CHECK(fermata_set_main_buffer(1024));
  for (fermata_task *task; (task = fermata_spawn_sized(yield_once, NULL, 65536, 1024));) last = task;
  fermata_join(last);
  CHECK(fermata_spawn(yield_once, NULL));
}

static uint32_t words[500];

static void *wait_on_first(void *number) {
  CHECK(fermata_wait(words, 0, FERMATA_FOREVER) == FERMATA_WOKEN);
  return printf("%d ", (int)(intptr_t)number), NULL;
}

static void wait_and_notify(void) {
  CHECK(fermata_notify(words, 1) == 0);
  CHECK(fermata_wait(words, 1, FERMATA_FOREVER) == FERMATA_NOT_EQUAL);
  int64_t start = now();
  CHECK(fermata_wait(words, 0, 5 * MS) == FERMATA_TIMED_OUT && now() - start >= 5 * MS);
  for (int i = 0; i < 4; i++) fermata_detach(fermata_spawn(wait_on_first, NUMBER(i)));
  fermata_yield();
  CHECK(fermata_notify(words + 1, 9) == 0 && fermata_notify(words, 0) == 0 && fermata_notify(words, 1) == 1);
  fermata_yield();
  printf("then ");
  CHECK(fermata_notify(words, UINT32_MAX) == 3);
  fermata_yield();
}

static void *wait_on_own(void *word) {
  CHECK(fermata_wait(word, 0, INT64_MAX) == FERMATA_WOKEN && *(uint32_t *)word == 1);
  return NULL;
}

static void many_addresses(void) {
  static fermata_task *tasks[1000];
  for (int i = 0; i < 1000; i++) tasks[i] = fermata_spawn_sized(wait_on_own, &words[i % 500], 2048, 256);
  fermata_yield();
  for (int i = 0; i < 500; i++) {
    uint32_t *word = &words[i * 337 % 500];
    *word = 1;
    CHECK(fermata_notify(word, 5) == 2 && fermata_notify(word, 5) == 0);
  }
  for (int i = 0; i < 1000; i++) fermata_join(tasks[i]);
}

static fermata_mutex lock;

static void *hold_lock(void *number) {
  for (int round = 0; round < 2; round++) {
    fermata_mutex_lock(&lock);
    printf("<%d", (int)(intptr_t)number);
    fermata_yield();
    CHECK(!fermata_mutex_trylock(&lock));
    printf(">");
    fermata_mutex_unlock(&lock);
  }
  return NULL;
}

static void mutex(void) {
  run_all(hold_lock, 3);
  CHECK(fermata_mutex_trylock(&lock));
}

static fermata_chan *chan, *other;

static void *send_three(void *unused) {
  for (int64_t i = 1; i <= 3; i++) CHECK(fermata_chan_send(chan, &i)), printf("s%d ", (int)i);
  fermata_chan_close(chan);
  return NULL;
}

static void channel_of(size_t capacity) {
  chan = fermata_chan_new(sizeof(int64_t), capacity);
  fermata_task *sender = fermata_spawn(send_three, NULL);
  fermata_yield();
  int64_t value;
  while (fermata_chan_recv(chan, &value)) printf("r%d ", (int)value);
  CHECK(value == 3 && !fermata_chan_send(chan, &value) && !fermata_chan_recv(chan, NULL));
  fermata_join(sender);
  fermata_chan_free(chan);
}

static void rendezvous(void) { channel_of(0); }
static void buffered(void) { channel_of(2); }

static void *fail_to_send(void *to) { return NUMBER(!fermata_chan_send(to, NULL)); }
static void *fail_to_receive(void *from) { return NUMBER(!fermata_chan_recv(from, NULL)); }

static void closing_wakes(void) {
  chan = fermata_chan_new(0, 0), other = fermata_chan_new(0, 1);
  fermata_task *sender = fermata_spawn(fail_to_send, chan), *receiver = fermata_spawn(fail_to_receive, other);
  fermata_yield();
  fermata_chan_close(chan);
  fermata_chan_free(other);
  CHECK(fermata_join(sender) && fermata_join(receiver));
}

static void *send_later(void *to) {
  int value = 42;
  return fermata_yield(), NUMBER(fermata_chan_send(to, &value));
}

static void selects(void) {
  chan = fermata_chan_new(sizeof(int), 1), other = fermata_chan_new(sizeof(int), 0);
  int got = 0, five = 5;
  fermata_case cases[] = {fermata_recv_case(NULL, &got), fermata_recv_case(chan, &got),
                          fermata_recv_case(other, &got), fermata_send_case(chan, &five)};
  CHECK(fermata_select(cases, 3, 0) == -1);
  int64_t start = now();
  CHECK(fermata_select(cases, 3, 5 * MS) == -1 && now() - start >= 5 * MS);
  fermata_task *sender = fermata_spawn(send_later, other);
  CHECK(fermata_select(cases, 3, FERMATA_FOREVER) == 2 && cases[2].ok && got == 42 && fermata_join(sender));
  CHECK(fermata_select(cases, 4, 0) == 3 && cases[3].ok);
  fermata_chan_close(other);
  CHECK(fermata_select(cases, 4, 0) == 1 && cases[1].ok && got == 5);
  CHECK(fermata_select(cases, 4, 0) == 2 && !cases[2].ok);
}

static fermata_mutex guard;
static fermata_cond changed;
static int stage;

static void *await_stage(void *number) {
  fermata_mutex_lock(&guard);
  while (!stage) fermata_cond_wait(&changed, &guard);
  printf("%d ", (int)(intptr_t)number);
  return fermata_mutex_unlock(&guard), number;
}

static void conditions(void) {
  fermata_task *tasks[3];
  for (int i = 0; i < 3; i++) tasks[i] = fermata_spawn(await_stage, NUMBER(i));
  fermata_mutex_lock(&guard);
  CHECK(!fermata_cond_wait_timeout(&changed, &guard, MS) && !fermata_mutex_trylock(&guard));
  stage = 1;
  fermata_cond_signal(&changed);
  fermata_mutex_unlock(&guard);
  void *result = NULL;
  CHECK(fermata_join_timeout(tasks[0], FERMATA_FOREVER, NULL) && !fermata_join_timeout(tasks[1], MS, &result));
  printf("then ");
  fermata_cond_broadcast(&changed);
  CHECK(fermata_join_timeout(tasks[1], FERMATA_SECOND, &result) && result == NUMBER(1));
  fermata_join(tasks[2]);
}

static fermata_wait_group group;
static void set_up(void) { fermata_yield(), printf("once "); }

static void *share_set_up(void *number) {
  static fermata_once_flag flag;
  fermata_once(&flag, set_up);
  printf("%d ", (int)(intptr_t)number);
  return fermata_wait_group_done(&group), NULL;
}

static void groups(void) {
  fermata_wait_group_wait(&group);
  fermata_wait_group_add(&group, 3);
  for (int i = 0; i < 3; i++) fermata_detach(fermata_spawn(share_set_up, NUMBER(i)));
  fermata_wait_group_wait(&group);
  printf("done");
}

/* The tasks take all the memory before any has needed a buffer. */
static void no_room_for_a_buffer(void) {
  while (fermata_spawn(yield_once, NULL)) {}
  fermata_yield();
}

static void *wait_for_close(void *unused) { return NUMBER(fermata_chan_recv(chan, NULL)); }

/* The memory is limited to 16 MiB. */
static void idle_tasks_are_small(void) {
  chan = fermata_chan_new(0, 0);
  for (int i = 0; i < 10000; i++) {
    fermata_task *task = fermata_spawn(wait_for_close, NULL);
    CHECK(task);
    fermata_detach(task);
  }
  fermata_yield(), fermata_chan_close(chan), fermata_yield();
}

int main(int argc, char **argv) {
  RUN(order); RUN(current); RUN(errno_is_private); RUN(memory_is_reused); RUN(stacks_are_shared);
  RUN(allocation_fails); RUN(wait_and_notify); RUN(many_addresses); RUN(mutex); RUN(rendezvous);
  RUN(buffered); RUN(closing_wakes); RUN(selects); RUN(conditions); RUN(groups); RUN(idle_tasks_are_small);
  RUN(no_room_for_a_buffer);
  return 2;
}

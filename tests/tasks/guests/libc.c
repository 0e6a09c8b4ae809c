/* libc's own waits, unchanged. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include "scenario.h"

static bool stop;
static int turns;

static void *spin(void *unused) {
  for (; !stop; turns++) sched_yield();
  return NULL;
}

/* Runs a function beside a task that only yields, and returns how many turns that had. */
static int beside_a_spinner(void (*function)(void)) {
  stop = false, turns = 0;
  fermata_task *spinner = fermata_spawn(spin, NULL);
  function();
  stop = true;
  fermata_join(spinner);
  return turns;
}

static void by_nanosleep(void) { CHECK(nanosleep(&(struct timespec){0, 10 * MS}, NULL) == 0); }
static void by_poll(void) { CHECK(poll(NULL, 0, 10) == 0); }
static void by_fermata(void) { fermata_sleep(10 * MS); }
static void by_sleep(void) { CHECK(sleep(1) == 0); }

static void by_deadline(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  int64_t nanoseconds = time.tv_nsec + 11 * MS;
  time.tv_sec += nanoseconds / FERMATA_SECOND, time.tv_nsec = nanoseconds % FERMATA_SECOND;
  CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &time, NULL) == 0);
}

static void sleeps_switch(void) {
  by_nanosleep();
  void (*volatile sleeps[])(void) = {by_nanosleep, by_poll, by_fermata, by_deadline};
  for (int i = 0; i < 4; i++) {
    int64_t start = now();
    CHECK(beside_a_spinner(sleeps[i]) > 0 && now() - start >= 10 * MS);
  }
}

static int compare_slowly(const void *a, const void *b) { return sched_yield(), *(int *)a - *(int *)b; }

static void *sort(void *number) {
  int values[40];
  for (int i = 0; i < 40; i++) values[i] = (i * 7 + (intptr_t)number) % 40;
  printf("start ");
  qsort(values, 40, sizeof(int), compare_slowly);
  for (int i = 0; i < 40; i++) CHECK(values[i] == i);
  return printf("end "), NULL;
}

static void comparator_switches(void) { run_all(sort, 2); }

static void read_file(void) {
  char text[8] = {0};
  int fd = open("data/file", O_RDONLY);
  CHECK(read(fd, text, 7) == 5 && !strcmp(text, "hello") && read(fd, text, 7) == 0);
  CHECK(read(99, text, 1) == -1 && errno == EBADF && read(0, text, 0) == 0);
  CHECK(write(1, "written", 7) == 7);
}

static void files_never_park(void) { CHECK(beside_a_spinner(read_file) == 0); }

static void poll_odd_descriptors(void) {
  fermata_yield();
  struct pollfd fds[] = {{open("data/file", O_RDONLY), POLLIN}, {99, POLLIN}, {open("data", O_RDONLY), POLLIN}};
  CHECK(poll(fds, 3, -1) == 3 && fds[0].revents & POLLIN && fds[1].revents & POLLNVAL);
}

/* In the rest, the test writes a line to stdin each time that the guest asks. */
static void ask(void) { puts("?"), fflush(stdout); }

static void *ask_soon(void *unused) { return fermata_sleep(20 * MS), ask(), NULL; }

static void read_lines(void) {
  char line[16];
  for (int i = 0; i < 2; i++) {
    fermata_detach(fermata_spawn(ask_soon, NULL));
    CHECK(fgets(line, sizeof line, stdin) && !strcmp(line, "line\n"));
  }
}

static void read_beside_a_spinner(void) { CHECK(beside_a_spinner(read_lines) > 0); }

static void poll_input(void) {
  fermata_yield();
  struct pollfd input = {0, POLLIN};
  CHECK(poll(&input, 1, 5) == 0);
  fermata_detach(fermata_spawn(ask_soon, NULL));
  CHECK(poll(&input, 1, -1) == 1 && input.revents & POLLIN);
}

static void *read_five(void *number) {
  char text[5];
  CHECK(read(0, text, 5) == 5);
  fermata_sleep(10 * MS);
  if (!number) ask();
  return NULL;
}

/* If the first line woke both, the second would block the program before the first could ask again. */
static void two_readers(void) {
  fermata_detach(fermata_spawn(ask_soon, NULL));
  run_all(read_five, 2);
}

static void *get_character(void *unused) { return NUMBER(getchar()); }
static void two_tasks_in_one_file(void) { run_all(get_character, 2); }

static void read_to_the_end(void) {
  fermata_yield();
  int count = 0;
  while (getchar() != EOF) count++;
  printf("%d", count);
}

static void one_second(void) { CHECK(beside_a_spinner(by_sleep) > 0); }

int main(int argc, char **argv) {
  RUN(sleeps_switch); RUN(comparator_switches); RUN(files_never_park); RUN(poll_odd_descriptors); RUN(read_lines);
  RUN(read_beside_a_spinner); RUN(poll_input); RUN(two_readers); RUN(two_tasks_in_one_file); RUN(read_to_the_end);
  RUN(one_second);
  return 2;
}

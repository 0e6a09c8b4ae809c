/* For a scripted host, whose clock moves only when it is read or waited on. */
#include <poll.h>
#include <sys/socket.h>
#include <wasi/api.h>

#include "scenario.h"

static void *nap(void *number) {
  static const int milliseconds[] = {3000, 1000, 2000, 1000};
  int64_t start = now(), duration = milliseconds[(intptr_t)number] * MS;
  fermata_sleep(duration);
  CHECK(now() - start >= duration);
  return printf("%d ", (int)(intptr_t)number), NULL;
}

static void sleepers(void) { run_all(nap, 4); }

static int64_t last_deadline;

static void *nap_in_order(void *number) {
  int64_t duration = ((intptr_t)number * 211 % 500 + 1) * FERMATA_SECOND;
  fermata_sleep(duration);
  CHECK(duration > last_deadline);
  last_deadline = duration;
  return NULL;
}

static void many_sleepers(void) { run_all(nap_in_order, 500); }

static int has_woken;

/* After many quick turns, each of its turns takes a second of the host's time. */
static void *slow_down(void *unused) {
  for (int turn = 0; turn < 300; turn++) fermata_yield();
  for (__wasi_filesize_t ignored; !has_woken; fermata_yield()) (void)__wasi_fd_tell(0, &ignored);
  return NULL;
}

static void busy_neighbour(void) {
  fermata_spawn(slow_down, NULL);
  fermata_sleep(2500 * MS);
  has_woken = 1;
  printf("%d", (int)(now() / FERMATA_SECOND));
}

static char **descriptors;

static void *read_one(void *number) {
  char byte;
  int fd = atoi(descriptors[(intptr_t)number]);
  int count = read(fd, &byte, 1);
  return printf("%d:%d@%d ", fd, count, (int)(now() / FERMATA_SECOND)), NULL;
}

/* The first descriptor listens, and the others are connected. */
static void *use_socket(void *number) {
  char bytes[2];
  struct sockaddr address;
  int fd = atoi(descriptors[(intptr_t)number]);
  int result = number ? recv(fd, bytes, 2, number == NUMBER(2) ? MSG_WAITALL : 0) : accept(fd, &address, &(socklen_t){sizeof address});
  return printf("%d:%d@%d ", fd, result, (int)(now() / FERMATA_SECOND)), NULL;
}

static void *poll_all(void *unused) {
  struct pollfd fds[8];
  int count = 0;
  for (; descriptors[count]; count++) fds[count] = (struct pollfd){atoi(descriptors[count]), POLLIN};
  CHECK(poll(fds, count, 100000) > 0);
  for (int i = 0; i < count; i++) {
    if (fds[i].revents) printf("%d@%d ", fds[i].fd, (int)(now() / FERMATA_SECOND));
  }
  return NULL;
}

int main(int argc, char **argv) {
  RUN(sleepers); RUN(many_sleepers); RUN(busy_neighbour);
  descriptors = argv + 2;
  if (!strcmp(argv[1], "read")) run_all(read_one, argc - 2);
  if (!strcmp(argv[1], "sockets")) run_all(use_socket, argc - 2);
  if (!strcmp(argv[1], "poll")) run_all(poll_all, 2);
  return 0;
}

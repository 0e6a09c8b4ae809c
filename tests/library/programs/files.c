// Holds files and directories in every awkward state across calls of `wait`, and prints what it then sees.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wasi/api.h>

__attribute__((import_module("env"), import_name("wait"))) int wait(int);

static int create(const char *path, int flags, const char *text) {
  int fd = open(path, O_CREAT | flags, 0600);
  if (fd < 0 || write(fd, text, strlen(text)) < 0) perror(path);
  return fd;
}

static void show(const char *label, int fd) {
  char text[64] = {0};
  struct stat status;
  fstat(fd, &status);
  long offset = lseek(fd, 0, SEEK_CUR), count = pread(fd, text, sizeof text - 1, 0);
  printf("%s: at %ld of %lld, %d links, read %ld \"%s\"\n", label, offset, status.st_size, (int)status.st_nlink, count, text);
}

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void descriptors(void) {
  int gap = create("/data/gap", O_RDWR, ""), held = create("/data/held", O_RDWR, "one two");
  int log = create("/data/log", O_WRONLY | O_APPEND, "a"), other = create("/other/held", O_RDWR, "other");
  close(gap);
  lseek(held, 4, SEEK_SET);
  lseek(log, 0, SEEK_SET);
  wait(1);
  int first = create("/data/first", O_RDWR, "1"), second = create("/data/second", O_RDWR, "2");
  write(held, "TWO", 3);
  write(log, "b", 1);
  printf("renumber: %d\n", __wasi_fd_renumber(second, first));
  wait(2);
  show("held", held), show("log", log), show("other", other), show("renumbered", first);
  printf("closed: %d\n", write(second, "x", 1) < 0 && errno == EBADF);
}

static void moves(void) {
  mkdir("/data/old", 0700);
  int moved = create("/data/old/file", O_RDWR, "moved"), directory = open("/data/old", O_DIRECTORY | O_RDONLY);
  struct stat before, by_name, by_descriptor;
  fstat(moved, &before);
  rename("/data/old", "/data/new");
  mkdir("/data/old", 0700);
  close(create("/data/old/file", O_RDWR, "impostor"));
  wait(3);
  write(moved, "!", 1);
  show("moved", moved), show("beside it", openat(directory, "file", O_RDONLY));
  wait(4);
  stat("/data/new/file", &by_name), fstat(moved, &by_descriptor);
  printf("same inode: %d %d\n", by_name.st_ino == before.st_ino, by_descriptor.st_ino == before.st_ino);
}

static void unlinked(void) {
  int writer = create("/data/gone", O_WRONLY, "scratch"), reader = open("/data/gone", O_RDONLY);
  int blind = create("/data/unread", O_WRONLY, "four");
  mkdir("/data/empty", 0700);
  int directory = open("/data/empty", O_DIRECTORY | O_RDONLY);
  unlink("/data/gone"), unlink("/data/unread"), rmdir("/data/empty");
  wait(5);
  write(writer, " space", 6);
  wait(6);
  show("reader", reader), show("writer", writer), show("blind", blind);
  printf("in a removed directory: %d\n", openat(directory, "file", O_CREAT | O_RDWR, 0600));
}

// The names are long, so that libc reads the directory in several parts.
static void listing(void) {
  char path[200];
  mkdir("/data/many", 0700);
  for (int i = 0; i < 100; i++) sprintf(path, "/data/many/%0150d", i), close(create(path, O_WRONLY, ""));
  DIR *directory = opendir("/data/many");
  int count = 0;
  for (struct dirent *entry; (entry = readdir(directory));) {
    if (entry->d_name[0] == '.') continue;
    if (unlinkat(dirfd(directory), entry->d_name, 0)) perror("seen twice");
    if (++count == 30) wait(7);
  }
  closedir(directory);
  printf("listed %d, and left none: %d\n", count, rmdir("/data/many") == 0);
}

int main(int argc, char **argv) {
  usleep(50000);
  long long began = now();
  wait(0);
  printf("the clock went on: %d\n", now() >= began);
  size_t arguments, size;
  (void)__wasi_args_sizes_get(&arguments, &size);
  printf("%zu arguments, %s\n", arguments, getenv("KEPT"));
  descriptors(), moves(), unlinked(), listing();
}

// The program in format-3.snapshot, which was saved in the loop:
//     fermata run --dir data::/data --env KEPT=variable --timeout 20ms --checkpoint format-3.snapshot app argument
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wasi/api.h>

static void say(const char *text) { write(1, text, strlen(text)), write(1, " ", 1); }

int main(void) {
  int kept = open("/data/kept", O_CREAT | O_RDWR, 0600), gone = open("/data/gone", O_CREAT | O_RDWR, 0600);
  write(kept, "before", 6), write(gone, "unlinked", 8), unlink("/data/gone");
  DIR *directory = opendir("/data");
  for (volatile int i = 0; i < 100000000; i++) {}

  char text[40] = {0}, *arguments[3];
  write(kept, " after", 6), pread(gone, text, 8, 0), say(text);
  (void)__wasi_args_get((uint8_t **)arguments, (uint8_t *)text), say(arguments[1]), say(getenv("KEPT"));
  for (struct dirent *entry; (entry = readdir(directory));) say(entry->d_name);
}

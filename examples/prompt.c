/* Echoes lines, and speaks up after each second of silence. One task blocks in an ordinary fgets,
 * and main selects on its channel with a timeout.
 *
 *     fermata header > fermata.h
 *     clang --target=wasm32-wasip1 -O2 prompt.c -o prompt.wasm
 *     fermata run prompt.wasm */

#include <stdio.h>

#include "fermata.h"

typedef struct {
  char text[128];
} line;

static void *read_lines(void *lines) {
  line next;
  while (fgets(next.text, sizeof next.text, stdin)) fermata_chan_send(lines, &next);
  fermata_chan_close(lines);
  return NULL;
}

int main(void) {
  fermata_chan *lines = fermata_chan_new(sizeof(line), 0);
  fermata_task *reader = lines ? fermata_spawn(read_lines, lines) : NULL;
  if (!reader) return 1;

  for (;;) {
    line next;
    fermata_case cases[] = {fermata_recv_case(lines, &next)};
    if (fermata_select(cases, 1, FERMATA_SECOND) < 0) {
      puts("still here; type a line, or end the input");
    } else if (cases[0].ok) {
      printf("you said: %s", next.text);
    } else {
      break;
    }
    fflush(stdout);
  }
  fermata_join(reader);
  fermata_chan_free(lines);
  return 0;
}

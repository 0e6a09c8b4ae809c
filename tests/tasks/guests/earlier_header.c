/* The source of earlier_header.wasm, which was built with the fermata.h of commit 3901f48:
 * clang --target=wasm32-wasi -Oz -s earlier_header.c -o earlier_header.wasm */
#include <unistd.h>

#include "fermata.h"

static fermata_chan *chan;
static volatile int sink;

static int descend(int depth) { return depth ? (sink = descend(depth - 1)) + depth : (fermata_sleep(1000), 0); }

static void *send_sum(void *depth) {
  int sum = descend((intptr_t)depth);
  return fermata_chan_send(chan, &sum), NULL;
}

int main(void) {
  int sum;
  chan = fermata_chan_new(sizeof sum, 0);
  fermata_task *task = fermata_spawn(send_sum, (void *)100);
  fermata_chan_recv(chan, &sum);
  fermata_join(task);
  if (sum == 5050) write(1, "5050\n", 5);
  fermata_join(fermata_spawn_sized(send_sum, (void *)100, 0, 128));
}

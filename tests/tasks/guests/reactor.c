/* A library whose exports block. */
#include "scenario.h"

#define EXPORT(name) __attribute__((export_name(#name)))
__attribute__((import_module("host"), import_name("call_back"))) void call_back(void);

static int ticks;

static void *tick(void *unused) {
  for (volatile int mine = 1;; mine++) ticks = mine, fermata_yield();
}

EXPORT(start) void start(void) { fermata_detach(fermata_spawn(tick, NULL)); }
EXPORT(ticks) int get_ticks(void) { return ticks; }
EXPORT(call_host) void call_host(void) { fermata_yield(), call_back(); }

EXPORT(advance) double advance(int turns, double scale) {
  while (turns--) fermata_yield();
  return ticks * scale;
}

/* Linked with --wrap=fflush, so that an Emscripten build suspends wherever its program reports progress. */
#include <emscripten.h>
#include <stdio.h>

int __real_fflush(FILE *file);

int __wrap_fflush(FILE *file) {
  emscripten_sleep(0);
  return __real_fflush(file);
}

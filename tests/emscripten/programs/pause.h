/* With SYNC, a program gives the same output without ever suspending. */
#include <emscripten.h>

#define NOINLINE __attribute__((noinline))

#ifdef SYNC
#define PAUSE() ((void)0)
#else
#define PAUSE() emscripten_sleep(0)
#endif

#include "pause.h"

EM_JS(int, one, (void), { return 1; });

EMSCRIPTEN_KEEPALIVE int sum_of(int count, int (*term)(int)) {
  int sum = EM_ASM_INT({ return 0; });
  for (int i = one(); i <= count; i++) {
    PAUSE();
    sum += term(i);
  }
  return sum;
}

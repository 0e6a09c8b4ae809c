/* zstd round trips with a pool of four threads. Usage: zstd-threads [ROUNDS] */
#define ZSTD_STATIC_LINKING_ONLY
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "zstd.h"

enum { SIZE = 3 << 20, WORDS = 2048 };

static unsigned next_random(void) {
  static unsigned seed = 42;
  return (seed = seed * 1103515245 + 12345) >> 16;
}

static void write_text(char *text) {
  static char words[WORDS][12];
  for (int word = 0; word < WORDS; word++) {
    for (int at = 0, length = 2 + next_random() % 9; at < length; at++) words[word][at] = 'a' + next_random() % 26;
  }
  for (char *at = text; at < text + SIZE; *at++ = ' ') at = stpcpy(at, words[next_random() % (1 + next_random() % WORDS)]);
}

int main(int argc, char **argv) {
  static const int levels[] = {1, 5, 3, 7, 9};
  size_t capacity = ZSTD_compressBound(SIZE);
  char *text = malloc(SIZE + 16), *packed = malloc(capacity), *unpacked = malloc(SIZE);
  ZSTD_CCtx *context = ZSTD_createCCtx();
  if (ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 4))) return 1;
  ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, 1 << 19);
  ZSTD_CCtx_setParameter(context, ZSTD_c_overlapLog, 3);
  write_text(text);

  unsigned sum = 0;
  for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : 15); round++) {
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, levels[round % 5]);
    size_t size = ZSTD_compress2(context, packed, capacity, text, SIZE);
    if (ZSTD_isError(size) || ZSTD_decompress(unpacked, SIZE, packed, size) != SIZE) return 2;
    if (memcmp(text, unpacked, SIZE)) return 3;
    for (size_t at = 0; at < size; at++) sum = sum * 31 + (unsigned char)packed[at];
  }
  ZSTD_freeCCtx(context);
  printf("checksum %08x\n", sum);
  return 0;
}

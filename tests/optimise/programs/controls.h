/* The asyncify.* imports, and a buffer for them. */
#define CONTROL(name) __attribute__((import_module("asyncify"), import_name(#name)))
#define NOINLINE __attribute__((noinline))

typedef struct { char *position, *end; _Alignas(8) char frames[1024]; } buffer;
CONTROL(start_unwind) void start_unwind(buffer *);
CONTROL(stop_unwind) void stop_unwind(void);
CONTROL(start_rewind) void start_rewind(buffer *);
CONTROL(stop_rewind) void stop_rewind(void);

static inline buffer *emptied(buffer *b) {
  b->position = b->frames;
  b->end = b->frames + sizeof b->frames;
  return b;
}

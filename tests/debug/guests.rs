//! Programs with debug info. Each prints from inside loops and calls, and then traps.

use fermata_testkit::Clang;

pub const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>

int ratio(int dividend, int divisor);
volatile int rounds = 3;
static _Thread_local int printed;

static inline __attribute__((always_inline)) int show(int value) {
  printed += printf("%d\n", value * value);
  fflush(stdout);
  return printed % 7;
}

static int compare(const void *a, const void *b) { return show(*(const int *)a / *(const int *)b); }

int never_called(int x) { return show(x) * x / rounds; }
__attribute__((noinline)) int twin(int x) { return x * rounds; }
__attribute__((noinline)) int other_twin(int x) { return x * rounds; }

__attribute__((noinline)) int count_down(int left) {
  int total = twin(left) + other_twin(left);
  for (;; left--) {
    for (int inner = 1; inner < rounds; inner++) {
      int shown = show(total * inner);
      if (shown & 1) total += show(shown / inner) * left;
    }
    total += ratio(total, left); /* the call that traps */
  }
}

int main(void) {
  int values[] = {rounds, 1, 2};
  qsort(values, 3, sizeof *values, compare);
  return count_down(rounds) + 1; /* the outermost call */
}
"#;

/// A unit of its own, so that only fermata can inline it.
pub const RATIO: &str = "
int ratio(int dividend, int divisor) {
  return dividend / divisor; /* the trap */
}
";

pub fn c(flags: &[&str]) -> Vec<u8> {
    Clang::c().args(flags).source("main.c", MAIN).source("ratio.c", RATIO).build()
}

pub fn line_of(source: &str, text: &str) -> usize {
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}

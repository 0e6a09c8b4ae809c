//! Random leaf functions with fixed and variable frames. Those that overrun their stack are stopped before they write
//! beyond it, and those that fit run to their end.

use fastrand::Rng;
use fermata_testkit::Clang;
use rayon::prelude::*;
use wasm_fermata::{OptLevel, Options};

use crate::tasks::guest::{Embedding, Guest};

const FUNCTIONS: usize = 60;
const GUARD: usize = 200_000;

/// The task's memory comes right after a guard, whose address the program prints.
const HARNESS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static _Alignas(16) char arena[GUARD + 30000];
#define FERMATA_MALLOC(size) (memset(arena, 0xa5, GUARD), printf("%zu\n", (size_t)arena), fflush(stdout), arena + GUARD)
#define FERMATA_FREE(memory) ((void)(memory))
#include "fermata.h"
volatile int size, one = 1, zero, far = 1000000;
volatile char global[100000];
LEAVES
static void *task(void *leaf) { fermata_yield(); return (void *)((int (*)(int))leaf)(size); }
int main(int argc, char **argv) {
  size = atoi(argv[2]);
  fermata_join(fermata_spawn_sized(task, leaves[atoi(argv[1])], 8192, 0));
}"#;

/// It takes at least `n` bytes of stack and writes to the lowest of them. With `n` below 1,000 it fits.
fn leaf(index: usize, rng: &mut Rng) -> String {
    let fixed = rng.choice([1, 16, 40, 200, 700, 2000]).unwrap();
    let element = rng.choice(["char", "short", "int", "long long"]).unwrap();
    let count = rng.choice(["n", "n + 3", "n | 1", "(n + 15) & -16", "n * one", "n > 500 ? n : 500"]).unwrap();
    let count = format!("({count}) / sizeof({element}) + 40");
    let array = match rng.u8(..3) {
        0 => format!("volatile {element} *array = __builtin_alloca(({count}) * sizeof({element}));"),
        1 => format!("volatile _Alignas(64) {element} array[{count}];"),
        _ => format!("volatile {element} array[{count}];"),
    };
    let pointer = rng.choice(["array", "zero ? (void *)global : array", "one ? array : (void *)global"]).unwrap();
    let write = rng.choice([
        "for (int i = 0; i < 30; i++) p[i] = i;",
        "for (int i = 30; i--;) p[i] = i;",
        "p[zero] = 1;",
        "__builtin_memset((void *)p, 1, 30 * one);",
        "for (int base = far & -16, i = base; i < base + 9; i++) p[i - base] = i;",
    ]);
    let harmless = rng.choice([
        "",
        "volatile char *q = one ? global : fixed; q[zero] = 2;",
        "int base = far & -16; for (int i = base + zero; i >= base; i--) sum += fixed[i - base];",
        "sum += ((size_t)fixed - far) & 1;",
    ]);
    format!(
        "__attribute__((noinline)) int leaf{index}(int n) {{
            volatile char fixed[{fixed}]; int sum = fixed[zero] = 1;
            {array} volatile {element} *p = {pointer};
            {} {}
            return sum + p[zero] + fixed[zero];
        }}\n",
        harmless.unwrap(),
        write.unwrap()
    )
}

#[test]
fn overruns_are_stopped_and_nothing_else_is() {
    let builds = [
        ("-O0", OptLevel::O0),
        ("-O1", OptLevel::Oz),
        ("-O2", OptLevel::O0),
        ("-O3", OptLevel::O3),
        ("-Oz", OptLevel::O0),
    ];
    builds.into_par_iter().enumerate().for_each(|(seed, (flag, level))| {
        let rng = &mut Rng::with_seed(seed as u64);
        let leaves: Vec<_> = (0..FUNCTIONS).map(|index| leaf(index, rng)).collect();
        let table: String = (0..FUNCTIONS).map(|index| format!("leaf{index},")).collect();
        let source = HARNESS.replace("LEAVES", &format!("{} void *leaves[] = {{{table}}};", leaves.concat()));
        let input = Clang::c()
            .args([flag, "-w", "-mbulk-memory", &format!("-DGUARD={GUARD}")])
            .source("leaves.c", &source)
            .build();
        let guest = Guest::new(flag, &input, &Options::new().level(level));
        for (index, leaf) in leaves.iter().enumerate() {
            for (size, code) in [(rng.usize(1..1000), 0), (rng.usize(10_000..GUARD / 2), 122)] {
                let mut embedding = Embedding::new(&format!("{index} {size}"), ());
                let (outcome, memory) = embedding.start(&guest.module);
                let guard = &memory.data(&embedding.store)[outcome.stdout.lines().next().unwrap().parse().unwrap()..];
                let is_whole = guard[..GUARD] == [0xa5; GUARD];
                assert!(
                    outcome.code == code && is_whole,
                    "{flag}, {size} bytes: whole {is_whole}, {outcome:?}\n{leaf}"
                );
            }
        }
    });
}

//! The flags of the optimiser, which `fermata instrument` shares.

use crate::{Assumptions, Options, Pass};

/// The flags that choose passes, grant assumptions and name allocators.
#[derive(clap::Args)]
#[command(next_help_heading = "Optimiser")]
pub struct OptimiserArgs {
    #[arg(long, value_name = "PASS", value_parser = pass, help = "Run a pass, whatever the level", long_help = passes_help())]
    pass: Vec<Pass>,
    /// Leave a pass out
    #[arg(long, value_name = "PASS", value_parser = pass)]
    skip_pass: Vec<Pass>,
    /// Repeat the passes for as long as they gain
    #[arg(long, short = 'c')]
    converge: bool,
    /// Assume that the first 1,024 bytes of memory are never used
    #[arg(long)]
    low_memory_unused: bool,
    /// Assume that an imported memory starts as zeros
    #[arg(long)]
    zero_filled_memory: bool,
    /// Assume that no trap happens
    #[arg(long)]
    traps_never_happen: bool,
    /// Move small allocations that cannot outlive their caller to its C frame, as -O3 does
    #[arg(long)]
    heap_to_stack: bool,
    /// Another function that takes a size and returns so many bytes
    #[arg(long, value_name = "FUNCTION")]
    allocator: Vec<String>,
    /// The same, for one that zeroes them. It needs no deallocator
    #[arg(long, value_name = "FUNCTION")]
    zeroing_allocator: Vec<String>,
    /// Another function that frees its first argument
    #[arg(long, value_name = "FUNCTION")]
    deallocator: Vec<String>,
}

fn pass(name: &str) -> Result<Pass, &'static str> {
    Pass::named(name).ok_or("--help lists the passes")
}

fn passes_help() -> String {
    let lines: String = Pass::ALL.iter().map(|pass| format!("\n  {}", pass.names().join(", "))).collect();
    format!(
        "Run a pass, whatever the level. `fermata opt` also takes each as --PASS. The names on one line mean the same.\n{lines}"
    )
}

impl OptimiserArgs {
    /// Adds what they ask for. One assumption has no flag of its own.
    pub fn apply(&self, options: Options, initial_table_is_immutable: bool) -> Options {
        let Self { low_memory_unused, zero_filled_memory, traps_never_happen, .. } = *self;
        let options = options.converge(self.converge).assume(Assumptions {
            low_memory_unused,
            zero_filled_memory,
            traps_never_happen,
            initial_table_is_immutable,
        });
        let options = self
            .pass
            .iter()
            .copied()
            .chain(self.heap_to_stack.then_some(Pass::HeapToStack))
            .fold(options, Options::pass);
        let options = self.skip_pass.iter().copied().fold(options, Options::skip_pass);
        let options = self.allocator.iter().fold(options, |options, name| options.allocator(name, false));
        let options = self.zeroing_allocator.iter().fold(options, |options, name| options.allocator(name, true));
        self.deallocator.iter().fold(options, Options::deallocator)
    }
}

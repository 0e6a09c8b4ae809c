//! Two large C++ programs must print what the originals print, when suspended at every import call.

use std::fs;

use anyhow::{Result, ensure};
use fermata_testkit::{Run, Suspend, Wasi, tempdir};

use crate::setup::Bench;
use crate::subject::{SameOutcome, Subject};
use crate::table::{Table, bytes, ratio};

const SCRIPT: &str = "read_verilog c.v; proc; opt; simplemap; opt; stat";
const DESIGN: &str = "\
module counter(input clock, input reset, input [7:0] step, output reg [7:0] count, output odd);
  assign odd = ^count;
  always @(posedge clock) count <= reset ? 8'd0 : count + (step & 8'h3f);
endmodule
";

/// Of the chosen levels it uses the first, since Yosys is slow to compile.
pub fn run(bench: &Bench) -> Result<()> {
    let directory = tempdir()?;
    fs::write(directory.path().join("c.v"), DESIGN)?;
    let programs = [
        ("nextpnr", Wasi::new().args(["--help"]), "--json"),
        ("yosys", Wasi::new().args(["-Q", "-T", "-p", SCRIPT]).dir(directory.path(), "."), "Number of cells"),
    ];
    let level = bench.levels[0];
    let title = format!("The same output when suspended at every import call ({})", level.label());
    let mut table = Table::new(&title, ["", "Code size", "Suspensions", "Peak buffer"]);
    for (program, wasi, proof_of_work) in programs {
        let input = bench.corpus(program)?;
        let instrumented = Subject::new(bench.transform(&level.instrument(), &input)?)?;
        let original = Subject::new(input)?.cached(bench.reuse);
        let mut same = SameOutcome::default();
        let Run { outcome, .. } = same.check(program, wasi.run(original.module()?)?)?;
        ensure!((outcome.stdout + &outcome.stderr).contains(proof_of_work), "{program} did not do its job");
        let run = same.check(program, wasi.run_suspending(instrumented.module()?, Suspend::Everywhere)?)?;
        ensure!(run.suspensions > 0, "{program} never suspended");
        let size = ratio(instrumented.code_size()? / original.code_size()?);
        table.row([program.to_owned(), size, run.suspensions.to_string(), bytes(run.peak_buffer as f64)]);
    }
    table.print();
    Ok(())
}

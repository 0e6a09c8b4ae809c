//! What instrumentation costs the program: size, run time, buffer and compile time.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::optimiser::gzipped;
use crate::setup::{Bench, Level};
use crate::subject::{SameOutcome, Subject};
use crate::table::{Table, bytes, geometric_mean, milliseconds, ratio};
use crate::{chart, cost, race};

/// The order of a program's variants. One for each level follows.
const INPUT: usize = 0;
const BINARYEN: usize = 1;
const FIRST_LEVEL: usize = 2;

/// Hardly any of zstd can suspend, so it would flatter both tools.
const OUTSIDE_THE_MEAN: &str = "zstd";

/// The greatest ratios to the input.
struct Limits {
    size: f64,
    gzipped: f64,
    time: f64,
}

fn limits(level: Level) -> Limits {
    match level {
        Level::Default => Limits { size: 1.17, gzipped: 1.28, time: 1.14 },
        Level::O2 => Limits { size: 1.09, gzipped: 1.22, time: 1.09 },
        Level::O3 => Limits { size: 1.20, gzipped: 1.30, time: 1.06 },
        Level::Oz => Limits { size: 1.03, gzipped: 1.17, time: 1.17 },
    }
}

/// Something for each variant of each program.
type Grid<T> = Vec<Vec<T>>;

pub struct Comparison<'b> {
    bench: &'b Bench,
    /// Empty until a section needs them.
    subjects: Grid<Subject>,
}

impl<'b> Comparison<'b> {
    pub fn new(bench: &'b Bench) -> Self {
        Self { bench, subjects: Vec::new() }
    }

    pub fn size(&mut self) -> Result<()> {
        let sizes = self.each(Subject::code_size)?;
        let judge = |level, mean, _| self.bench.targets.at_most(mean, limits(level).size, ratio);
        self.ratios("Code size", &sizes, bytes, "Against the target", judge).print();
        let bench = self.bench;
        let sizes = self.each(|subject| gzipped(bench, subject.code()?))?;
        let judge = |level, mean, _| bench.targets.at_most(mean, limits(level).gzipped, ratio);
        self.ratios("Gzipped code", &sizes, bytes, "Against the target", judge).print();
        Ok(())
    }

    pub fn run_on_wasmtime(&mut self, chart: Option<&Path>) -> Result<()> {
        let sizes = self.each(Subject::code_size)?;
        let (mut times, mut buffers) = (Grid::new(), Grid::new());
        for (program, subjects) in self.bench.programs.iter().zip(&self.subjects) {
            let (seconds, runs) = race::run(self.bench, program, subjects)?;
            times.push(seconds);
            buffers.push(runs.iter().map(|run| run.peak_buffer as f64).collect());
        }
        let judge = |level, mean, _| self.bench.targets.at_most(mean, limits(level).time, ratio);
        let title = "Run time on wasmtime, suspending at every write";
        self.ratios(title, &times, milliseconds, "Against the target", judge).print();
        self.buffers(&buffers).print();

        if let Some(path) = chart {
            let bar = |variant| (self.label(variant), [self.mean(&sizes, variant), self.mean(&times, variant)]);
            fs::write(path, chart::draw(&Vec::from_iter((BINARYEN..self.variants()).map(bar))))?;
        }
        Ok(())
    }

    pub fn run_on_node(&mut self) -> Result<()> {
        self.prepare()?;
        let mut times = Grid::new();
        for (program, subjects) in self.bench.programs.iter().zip(&self.subjects) {
            let mut same = SameOutcome::default();
            times.push(
                self.bench.median_times(subjects, |subject| Ok(same.check(program, subject.run_on_node()?)?.time))?,
            );
        }
        self.print_against_binaryen("Run time on Node, suspending at every write (wall time)", &times);
        Ok(())
    }

    pub fn compile(&mut self) -> Result<()> {
        let times = self.each(|subject| Ok(subject.compile_time().as_secs_f64()))?;
        self.print_against_binaryen("Compile time on wasmtime (one run)", &times);
        let times = self.each(|subject| compile_on_node(&subject.path))?;
        self.print_against_binaryen("Compile time on Node's optimising tier, with its start-up (one run)", &times);
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        let bench = self.bench;
        for program in &bench.programs[self.subjects.len()..] {
            let input = bench.corpus(program)?;
            let (binaryen, _) = bench.binaryen(&["-O2", "--asyncify", "-O2"], &input, program)?;
            let mut variants = vec![
                Subject::new(input.clone())?.cached(bench.reuse),
                Subject::suspending(binaryen)?.cached(bench.reuse),
            ];
            for level in &bench.levels {
                variants.push(Subject::suspending(bench.transform(&level.instrument(), &input)?)?);
            }
            self.subjects.push(variants);
        }
        Ok(())
    }

    fn each(&mut self, measure: impl Fn(&Subject) -> Result<f64>) -> Result<Grid<f64>> {
        self.prepare()?;
        self.subjects.iter().map(|variants| variants.iter().map(&measure).collect()).collect()
    }

    fn variants(&self) -> usize {
        FIRST_LEVEL + self.bench.levels.len()
    }

    fn label(&self, variant: usize) -> String {
        match variant {
            INPUT => "Input".to_owned(),
            BINARYEN => "Binaryen".to_owned(),
            _ => self.bench.levels[variant - FIRST_LEVEL].label(),
        }
    }

    /// The geometric mean of a variant's ratios to the input.
    fn mean(&self, figures: &Grid<f64>, variant: usize) -> f64 {
        let counts = |(program, _): &(&String, _)| *program != OUTSIDE_THE_MEAN || figures.len() == 1;
        let counted = self.bench.programs.iter().zip(figures).filter(counts);
        geometric_mean(&Vec::from_iter(counted.map(|(_, figures)| figures[variant] / figures[INPUT])))
    }

    fn table(&self, title: &str, last_columns: &[&str]) -> Table {
        let programs = self.bench.programs.iter().map(String::as_str);
        Table::new(title, std::iter::once("").chain(programs).chain(last_columns.iter().copied()))
    }

    /// `judge` gets a level, its mean and Binaryen's.
    fn ratios(
        &self,
        title: &str,
        figures: &Grid<f64>,
        show_input: fn(f64) -> String,
        verdict: &str,
        judge: impl Fn(Level, f64, f64) -> String,
    ) -> Table {
        let mut table = self.table(title, &[&format!("Mean, without {OUTSIDE_THE_MEAN}"), verdict]);
        table.row(std::iter::once(self.label(INPUT)).chain(figures.iter().map(|figures| show_input(figures[INPUT]))));
        for variant in BINARYEN..self.variants() {
            let mean = self.mean(figures, variant);
            let level = variant.checked_sub(FIRST_LEVEL).map(|index| self.bench.levels[index]);
            let mut row = vec![self.label(variant)];
            row.extend(figures.iter().map(|figures| ratio(figures[variant] / figures[INPUT])));
            row.push(ratio(mean));
            row.extend(level.map(|level| judge(level, mean, self.mean(figures, BINARYEN))));
            table.row(row);
        }
        table
    }

    fn print_against_binaryen(&self, title: &str, times: &Grid<f64>) {
        let judge = |_, mean, binaryen| self.bench.targets.at_most(mean, binaryen, ratio);
        self.ratios(title, times, milliseconds, "Against Binaryen", judge).print();
    }

    fn buffers(&self, peaks: &Grid<f64>) -> Table {
        let mut table = self.table("Peak buffer", &[]);
        for variant in BINARYEN..self.variants() {
            let cell = |peaks: &Vec<f64>| match variant {
                BINARYEN => bytes(peaks[variant]),
                _ => self.bench.targets.at_most(peaks[variant], peaks[BINARYEN], bytes),
            };
            table.row(std::iter::once(self.label(variant)).chain(peaks.iter().map(cell)));
        }
        table
    }
}

fn compile_on_node(module: &Path) -> Result<f64> {
    let script = "new WebAssembly.Module(fs.readFileSync(process.argv[1]))";
    let words = ["node", "--no-liftoff", "--no-wasm-lazy-compilation", "--eval", script].map(OsString::from);
    Ok(cost::of(&[&words[..], &[module.into()]].concat())?.cpu)
}

//! Chooses options for a case. None of them may change what the module does.

use std::sync::LazyLock;

use fastrand::Rng;
use fermata_testkit::Configuration;
use fermata_testkit::pause::Schedule;
use wasm_fermata::{Globals, KeepNames, OptLevel, Options, Pass};

use crate::differential::campaign::Verdict;

pub struct Variation {
    pub name: String,
    pub options: Options,
    pub host_suspends: bool,
    rng: Rng,
}

impl Variation {
    /// `adapt` adds what every transformation of this module needs.
    pub fn new(seed: u64, wasm: &[u8], adapt: impl Fn(Options) -> Options) -> Self {
        let mut variation = Self::for_tasks(seed);
        variation.options = adapt(variation.options);
        variation.host_suspends = variation.rng.u8(..5) > 0;
        if variation.host_suspends {
            variation.sometimes(4, "exported globals", |options| options.globals(Globals::Exported));
            variation.sometimes(2, "one blocking import", |options| options.blocking(["env.pause"]));
            variation.add_lists(wasm);
        } else {
            let level =
                variation.rng.choice([OptLevel::O1, OptLevel::O2, OptLevel::O3, OptLevel::Os, OptLevel::Oz]).unwrap();
            variation.sometimes(1, &format!("only -{level:?}"), |options| options.instrument(false).level(level));
        }
        variation
    }

    /// For a module that suspends itself.
    pub fn for_tasks(seed: u64) -> Self {
        static ALL: LazyLock<Vec<Configuration>> = LazyLock::new(Configuration::all);
        let Configuration { name, options, .. } = ALL[seed as usize % ALL.len()].clone();
        let mut variation = Self { name, options, host_suspends: false, rng: Rng::with_seed(!seed) };
        let [added, skipped] = [(); 2].map(|()| *variation.rng.choice(Pass::ALL).unwrap());
        variation.sometimes(2, &format!("{added:?}"), |options| options.pass(added));
        variation.sometimes(3, &format!("no {skipped:?}"), |options| options.skip_pass(skipped));
        variation.sometimes(8, "convergence", |options| options.converge(true));
        variation.sometimes(4, "asserts", |options| options.asserts(true));
        variation.sometimes(2, "stripping", |options| options.strip_debug(true).names(KeepNames::Never));
        variation
    }

    /// A list is sound if it leaves in every function that the analysis finds without lists. It needs their names.
    fn add_lists(&mut self, wasm: &[u8]) {
        let Ok(explanation) = wasm_fermata::explain(wasm, &self.options) else { return };
        let defined = explanation.functions().iter().filter(|function| function.import.is_none());
        let (needed, mut spare): (Vec<_>, Vec<_>) = defined.partition(|function| function.can_suspend);
        spare.retain(|_| self.rng.bool());
        let [needed, spare] =
            [needed, spare].map(|list| Vec::from_iter(list.into_iter().map(|function| function.symbol.clone())));
        match self.rng.u8(..6) {
            0 => self.sometimes(1, "an only-list", |options| options.only_functions(needed).only_functions(spare)),
            1 => self.sometimes(1, "an add-list", |options| options.add_functions(spare)),
            2 => self.sometimes(1, "a remove-list", |options| options.remove_functions(spare)),
            _ => {}
        }
    }

    fn sometimes(&mut self, one_in: u8, name: &str, change: impl FnOnce(Options) -> Options) {
        if self.rng.u8(..one_in) == 0 {
            self.name += &format!(", {name}");
            self.options = change(self.options.clone());
        }
    }

    pub fn schedules(&self, rng: &mut Rng) -> Vec<Schedule> {
        if self.host_suspends {
            vec![Schedule::Every(1), Schedule::Pattern(rng.u64(..))]
        } else {
            vec![Schedule::Never]
        }
    }

    pub fn same(&self, suspensions: usize) -> Verdict {
        if self.host_suspends { Verdict::Same(suspensions) } else { Verdict::SameWithoutInstrumentation }
    }
}

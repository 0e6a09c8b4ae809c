//! Divides a command line between fermata and Binaryen.
//!
//! ```text
//! --safe-heap -O2 --asyncify --licm --memory64-lowering
//!
//! Binaryen   --safe-heap --licm         an optimisation goes first, wherever it stands
//! fermata    -O2 --asyncify
//! Binaryen   --memory64-lowering        any other pass keeps its side of our work
//! ```

use std::ffi::OsString;

use clap::CommandFactory;

use super::spelling::{ASYNCIFY_SHORTCUTS, flag_of, has_no_effect, is_other_short_form, long_form, unsupported};
use super::{CommandLine, pass_args, with_default_level};
use crate::{Mistake, Pass};

/// The optimisations that only Binaryen has.
const OPTIMISATIONS: &str = "\
    abstract-type-refining cfp cfp-reftest coalesce-locals-learning code-pushing const-hoisting constraint-analysis dae2 \
    dfo discard-global-effects duplicate-import-elimination flatten generate-global-effects global-refining gsi \
    gsi-desc-cast gto gufa gufa-cast-all gufa-optimizing heap-store-optimization heap2local inline-main licm \
    local-subtyping merge-j2cl-itables minimize-rec-groups monomorphize monomorphize-always once-reduction \
    optimize-added-constants-propagate optimize-casts optimize-j2cl propagate-globals-globally \
    remove-unused-nonfunction-module-elements reorder-globals rereloop roundtrip signature-pruning signature-refining \
    simplify-locals-nonesting simplify-locals-nostructure simplify-locals-notee simplify-locals-notee-nostructure ssa \
    ssa-nomerge tuple-optimization type-finalizing type-merging type-refining type-refining-gufa type-ssa \
    type-unfinalizing unsubtyping";

/// Our flags that Binaryen's passes heed too, beside those for features.
const SHARED_SETTINGS: &str = "\
    all-features always-inline-max-function-size disable-multivalue enable-multivalue flexible-inline-max-function-size \
    inline-functions-with-loops inline-max-combined-binary-size low-memory-unused mvp-features no-validation \
    one-caller-inline-max-function-size optimize-level partial-inlining-ifs shrink-level skip-pass traps-never-happen \
    zero-filled-memory";

/// The spellings of the translation of legacy exceptions.
const TO_EXNREF: &str = "--emit-exnref --translate-to-exnref --translate-to-new-eh --experimental-new-eh";

/// An engine that needs one of these may be too old for multi-value as well.
const FOR_OLD_ENGINES: &str = "signext-lowering llvm-nontrapping-fptoint-lowering llvm-memory-copy-fill-lowering";

/// What garbage-collected code may use, where neither it nor the command line names any features.
const STANDARD_FEATURES: &str = "\
    bulk-memory exception-handling extended-const gc memory64 multimemory multivalue nontrapping-float-to-int \
    reference-types relaxed-simd simd tail-call threads";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An optimisation that both tools have.
    Shared,
    /// One that only Binaryen has.
    Optimisation,
    /// Any other flag that only Binaryen has, such as a lowering.
    Foreign,
    Setting,
    /// A pass argument that only Binaryen knows.
    ForeignSetting,
    Ours,
}

/// A command line, sorted by who can do each part.
#[derive(Clone, Default)]
pub struct Division {
    /// The arguments to give to [`parse`](super::parse).
    pub own: Vec<OsString>,
    /// Each flag in its long form, with its value joined to it.
    flags: Vec<(String, Role)>,
}

/// The flags for Binaryen's runs. Where there are no passes, there is no run.
#[non_exhaustive]
pub struct Shares<'d> {
    /// The passes to run before fermata.
    pub before: Vec<&'d str>,
    /// Those to run after it.
    pub after: Vec<&'d str>,
    /// The other flags, for both runs.
    pub settings: Vec<String>,
}

impl Division {
    /// Sorts the arguments that follow the name of the program.
    pub fn of(arguments: &[OsString]) -> Self {
        let command = CommandLine::command();
        let known = |flag: &str| {
            command.get_arguments().find(|known| match flag.strip_prefix("--") {
                Some(long) => {
                    known.get_long() == Some(long) || known.get_all_aliases().is_some_and(|all| all.contains(&long))
                }
                None => known.get_short() == flag.chars().nth(1) && !is_other_short_form(flag),
            })
        };
        let (arguments, mut sorted) = (with_default_level(arguments), Vec::new());
        let mut rest = &arguments[..];
        while let [first, following @ ..] = rest {
            let mut flag = first.to_str().filter(|text| text.starts_with('-')).map(long_form).unwrap_or_default();
            let (argument, mut count) = (known(flag_of(&flag)), if flag == "--" { rest.len() } else { 1 });
            if let Some(argument) = argument.filter(|argument| argument.get_action().takes_values())
                && (flag.len() == 2 || (flag.starts_with("--") && !flag.contains('=')))
                && let Some(value) = following.first()
            {
                let start = argument.get_long().map_or(flag, |long| format!("--{long}="));
                (flag, count) = (start + &value.to_string_lossy(), 2);
            }
            let is_known = argument.is_some_and(|argument| argument.get_action().takes_values() || !flag.contains('='));
            sorted.push((&rest[..count], role(&flag, is_known), flag));
            rest = &rest[count..];
        }

        let has_foreign = sorted.iter().any(|(_, role, _)| matches!(role, Role::Optimisation | Role::Foreign));
        let is_own = |role: Role, flag: &str| match role {
            Role::Optimisation | Role::Foreign => false,
            Role::ForeignSetting => !has_foreign,
            _ => !flag.strip_prefix("--skip-pass=").is_some_and(|pass| is_among(OPTIMISATIONS, pass)),
        };
        let own = sorted.iter().filter(|(_, role, flag)| is_own(*role, flag)).flat_map(|(given, ..)| given.to_vec());
        let mut own: Vec<_> = own.collect();
        if sorted.iter().any(|(.., flag)| is_among(FOR_OLD_ENGINES, flag.trim_start_matches('-'))) {
            own.insert(own.iter().position(|given| given == "--").unwrap_or(own.len()), "--disable-multivalue".into());
        }
        Self { own, flags: sorted.into_iter().map(|(_, role, flag)| (flag, role)).collect() }
    }

    /// The error to give if there is no Binaryen, unless fermata can do without it.
    pub fn lack(&self) -> Option<Mistake> {
        let (flag, _) = self.flags.iter().find(|(_, role)| matches!(role, Role::Optimisation | Role::Foreign))?;
        Some(unsupported(flag))
    }

    /// Whether it has an `-O` flag other than `-O0`.
    pub fn optimises(&self) -> bool {
        self.flags.iter().any(|(flag, _)| flag.starts_with("-O") && flag != "-O0")
    }

    /// Binaryen's part. For garbage-collected code it also runs the optimisations that both tools have.
    pub fn shares(&self, is_garbage_collected: bool) -> Shares<'_> {
        let last = |test: fn(&(String, Role)) -> bool| self.flags.iter().rposition(test);
        let asyncify = last(|(flag, _)| ["--asyncify", "--green-threads", "--seed"].contains(&flag_of(flag)));
        let our_work = asyncify.or(last(|(flag, role)| *role == Role::Shared || is_among(TO_EXNREF, flag)));
        let mut shares = Shares { before: Vec::new(), after: Vec::new(), settings: Vec::new() };
        for (position, (flag, role)) in self.flags.iter().enumerate() {
            // The optimiser must see the calls that this pass makes possible.
            let follows = if flag == "--fpcast-emu" { asyncify } else { our_work }.is_some_and(|ours| ours < position);
            let is_followed_by = |role| self.flags[position + 1..].iter().any(|(_, later)| *later == role);
            match role {
                // Some passes take only flat code, and no code stays flat between two runs.
                Role::Optimisation if flag == "--flatten" && follows && is_followed_by(Role::Foreign) => {
                    shares.before.extend(is_followed_by(Role::Optimisation).then_some(flag.as_str()));
                    shares.after.push(flag);
                }
                Role::Foreign if follows => shares.after.push(flag),
                Role::Foreign | Role::Optimisation => shares.before.push(flag),
                Role::Shared if is_garbage_collected => shares.before.push(flag),
                Role::Setting | Role::ForeignSetting => shares.settings.push(flag.clone()),
                Role::Shared | Role::Ours => {}
            }
        }
        shares
    }
}

impl Shares<'_> {
    /// Enables the features of the standard, unless the command line names its own.
    pub fn default_to_standard_features(&mut self) {
        let names_features = |flag: &String| flag.starts_with("--enable-") || flag.ends_with("-features");
        if !self.settings.iter().any(names_features) {
            self.settings.splice(..0, STANDARD_FEATURES.split(' ').map(|feature| format!("--enable-{feature}")));
        }
    }
}

fn role(flag: &str, is_known: bool) -> Role {
    let name = flag_of(flag).trim_start_matches('-');
    match flag.strip_prefix("--pass-arg=").map(|argument| argument.split('@').next().unwrap_or_default()) {
        Some(key) if key.starts_with(pass_args::PREFIX) => Role::Ours,
        Some(key) if pass_args::find_key(key).is_some() => Role::Setting,
        Some(_) => Role::ForeignSetting,
        None if Pass::named(name) == Some(Pass::HeapToStack) || ASYNCIFY_SHORTCUTS.contains(&flag) => Role::Ours,
        None if Pass::named(name).is_some() || (is_known && flag.starts_with("-O")) => Role::Shared,
        None if ["converge", "c"].contains(&name) => Role::Shared,
        None if has_no_effect(flag) || is_among(SHARED_SETTINGS, name) || name == "n" => Role::Setting,
        None if is_known || ["", "help", "h", "version", "V"].contains(&name) => Role::Ours,
        None if is_among(OPTIMISATIONS, name) => Role::Optimisation,
        None => Role::Foreign,
    }
}

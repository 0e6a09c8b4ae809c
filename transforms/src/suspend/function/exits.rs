//! The tree of steps by which an unwind leaves a function: from a site, through the segments around it, to the outermost.

use rustc_hash::FxHashMap;
use wasm_encoder::ValType;

use super::emit::Emitter;
use super::outline::Goal;
use super::segments::Segment;
use crate::analysis::LocalSet;
use crate::ir::Label;

/// To build on a zeroing of fewer locals would take more bytes than it saves.
const FEWEST_SHARED: usize = 3;
/// How many zeroings are considered for that, which keeps the work linear.
const CANDIDATES: usize = 48;
/// In a vast loop, each exit costs slots on the engine's stack. So this many sites repeat a zeroing, and none builds on another.
const MOST_REPEATING: u32 = 2;

/// One step on the way out, after which an unwind goes on to the step's parent.
pub struct Exit {
    pub action: Action,
    pub parent: usize,
    /// The bytes of its segment and of those around it.
    pub frame_size: u32,
    /// How many sites and other exits lead here.
    users: u32,
    /// The scope at whose end it is written: the function, or a vast loop.
    pub home: usize,
    /// Whether it is written at its sites instead.
    pub is_at_sites: bool,
    /// Present once its home has started, unless it is at its sites.
    pub block: Option<Label>,
}

impl Exit {
    fn new(action: Action, parent: usize, frame_size: u32, home: usize) -> Self {
        Self { action, parent, frame_size, users: 0, home, is_at_sites: false, block: None }
    }
}

pub enum Action {
    Save(Segment),
    Zero(LocalSet),
    /// The last in a vast loop, which seems to lead back to its start.
    Decoy(Label),
}

#[derive(Default)]
pub struct Exits {
    /// Each comes after its parent. There are none if the function saves nothing and can just return.
    pub all: Vec<Exit>,
    pub of_site: Vec<usize>,
    /// Whether the only site is followed by a return anyway, and has nothing to save.
    pub untested: bool,
}

impl Exits {
    fn add(&mut self, action: Action, size: u32, parent: usize) -> usize {
        self.all[parent].users += 1;
        let Exit { frame_size, home, .. } = self.all[parent];
        self.all.push(Exit::new(action, parent, frame_size + size, home));
        self.all.len() - 1
    }

    /// Marks the exits that are not worth a block.
    pub fn move_to_sites(&mut self) {
        for exit in &mut self.all[1..] {
            let may_repeat = exit.home > 0 && matches!(exit.action, Action::Zero(_));
            exit.is_at_sites = exit.users <= if may_repeat { MOST_REPEATING } else { 1 };
        }
        for child in 1..self.all.len() {
            let parent = self.all[child].parent;
            self.all[parent].is_at_sites = false;
        }
    }

    /// Adds an exit for each set that is not empty. It zeroes some of the set, and leaves the rest to its parent.
    fn add_zeroings<'s>(
        &mut self,
        sets: impl Iterator<Item = &'s LocalSet>,
        save: usize,
    ) -> FxHashMap<&'s LocalSet, usize> {
        let mut sets: Vec<_> = sets.filter(|set| !set.is_empty()).map(|set| (set.len(), set)).collect();
        sets.sort_by_key(|&(len, _)| len);
        let (mut exits, mut added) = (FxHashMap::default(), Vec::<(usize, &LocalSet, usize)>::new());
        let considered = if self.all[save].home == 0 { CANDIDATES } else { 0 };
        for (len, set) in sets {
            exits.entry(set).or_insert_with(|| {
                let mut candidates = added.iter().rev().take(considered).filter(|(len, ..)| *len >= FEWEST_SHARED);
                let exit = match candidates.find(|(len, part, _)| part.shared_len(set) == *len) {
                    Some(&(_, part, parent)) => self.add(Action::Zero(set.without(part)), 0, parent),
                    None => self.add(Action::Zero(set.clone()), 0, save),
                };
                added.push((len, set, exit));
                exit
            });
        }
        exits
    }
}

impl Emitter<'_, '_, '_> {
    pub fn plan_exits(&mut self) {
        let (outline, layout) = (self.outline, self.layout);
        let segment = self.segment(&layout.scopes[0].common, true);
        let tag_size = |_| self.owner_segment().size + self.context.abi.buffer.size_of([ValType::I32].into_iter());
        let frame_size = segment.size + self.tagged.map_or(0, tag_size);
        self.exits.all.push(Exit::new(Action::Save(segment), 0, frame_size, 0));
        self.exits.of_site = vec![0; outline.sites.len()];

        let mut of_scope = vec![0; outline.scopes.len()];
        for (index, (scope, layout)) in outline.scopes.iter().zip(&layout.scopes).enumerate() {
            if let Some(vast) = &scope.vast {
                of_scope[index] = self.exits.add(Action::Decoy(vast.label), 0, of_scope[index]);
                self.exits.all[of_scope[index]].home = index;
            }
            let common = if index == 0 { 0 } else { self.add_save(&layout.common, of_scope[index]) };
            for group in &layout.groups {
                let save = self.add_save(&group.locals, common);
                let zeroings =
                    self.exits.add_zeroings(group.targets.iter().map(|&target| &layout.zeroed[target]), save);
                for &target in &group.targets {
                    let exit = zeroings.get(&layout.zeroed[target]).copied().unwrap_or(save);
                    match scope.targets[target].goal {
                        Goal::Site(site) => {
                            self.exits.of_site[site] = exit;
                            self.exits.all[exit].users += 1;
                        }
                        Goal::Scope(inner) => of_scope[inner] = exit,
                    }
                }
            }
        }
        outline.echoes.iter().for_each(|echo| self.exits.all[self.exits.of_site[echo.site]].users += 1);
    }

    fn add_save(&mut self, locals: &LocalSet, parent: usize) -> usize {
        let segment = self.segment(locals, false);
        if segment.is_empty() {
            return parent;
        }
        let size = segment.size;
        self.exits.add(Action::Save(segment), size, parent)
    }
}

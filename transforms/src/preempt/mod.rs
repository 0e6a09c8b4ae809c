//! Lets a program be stopped in the middle of a computation: for another thread, or for its host.
//!
//! Whatever can repeat, which is a loop or a cycle of calls, burns fuel. When that runs out it calls `tick`, which
//! refills it and calls imports that block. The later steps see ordinary sites. Fuel counts steps and not time, so
//! the same run stops in the same places.

mod polls;
mod races;
mod walks;

use wasm_encoder::{ConstExpr, ValType};

use crate::analysis::{CallGraph, Components, Selection};
use crate::ir::{Body, FuncId, GlobalSource, Module, PerFunction};

/// The import through which the host can stop a program.
pub const INTERRUPT: (&str, &str) = ("fermata_host", "interrupt");

/// The name of the global.
pub const FUEL: &str = "fermata.fuel";

/// The fuel of one turn. Most steps take some tens of nanoseconds.
const SLICE: i32 = 1 << 15;

pub struct PollSettings {
    /// Whether `tick` calls the host.
    pub interrupts: bool,
    /// What else it calls, to switch threads.
    pub switch: Option<FuncId>,
    /// What to call before a store that may be part of a race.
    pub jostle: Option<FuncId>,
    pub polled: PerFunction<bool>,
}

#[derive(Clone, Copy)]
struct Fuel {
    global: u32,
    tick: FuncId,
}

/// Returns the global that holds the fuel.
pub fn add_polls(module: &mut Module, selection: &mut Selection, settings: &PollSettings) -> u32 {
    selection.forget_exclusions();
    let recursive = cycle_breakers(module);
    let polled = module.functions_where(|id, _| settings.polled[id]);

    let global = module.add_global(FUEL, ValType::I32);
    module.globals[global as usize].source = GlobalSource::Init(ConstExpr::i32_const(SLICE).into());
    let ty = module.types.intern(&[], &[]);
    let interrupt = settings.interrupts.then(|| module.add_import(INTERRUPT.0, INTERRUPT.1, ty));
    selection.blocking.extend(interrupt);
    let body = Body::generate(&[], |code| {
        code.i32_const(SLICE).global_set(global);
        interrupt.iter().chain(&settings.switch).for_each(|callee| _ = code.call(callee.0));
    });
    let fuel = Fuel { global, tick: module.add_function("fermata.tick", ty, body) };

    module.rewrite(polled.clone(), |code| polls::add(code, fuel, recursive[code.function], settings));
    if let Some(jostle) = settings.jostle {
        races::add(module, polled, jostle);
    }
    global
}

/// Marks some function of each cycle of calls.
fn cycle_breakers(module: &Module) -> PerFunction<bool> {
    let graph = CallGraph::new(module);
    let callees = graph.callees(module);
    let mut position = vec![0; callees.len()];
    let order = Components::new(callees.len(), |node| callees[node].iter().copied()).postorder;
    order.iter().enumerate().for_each(|(place, &node)| position[node] = place);

    let mut breakers = module.functions.map(|_| false);
    for (caller, callees) in callees.iter().enumerate() {
        for &callee in callees.iter().filter(|&&callee| position[callee] >= position[caller]) {
            // One end is a function, since a group leads to no other.
            breakers[FuncId(if callee < module.functions.len() { callee } else { caller } as u32)] = true;
        }
    }
    breakers
}

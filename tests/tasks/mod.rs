//! Programs that use the scheduler, compiled with real toolchains and run on engines that know nothing of it.

#![cfg(unix)]

mod depth;
mod failures;
pub mod guest;
mod hazards;
mod host_exceptions;
mod interrupts;
mod libc;
mod linking;
mod output;
mod overflows;
mod polling;
mod reactors;
mod run_command;
mod scenarios;
mod stack_pointer;
mod toolchains;

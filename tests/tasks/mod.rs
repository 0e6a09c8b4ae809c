//! Programs that use the scheduler, compiled with real toolchains and run on engines that know nothing of it.

#![cfg(unix)]

mod failures;
mod guest;
mod libc;
mod linking;
mod polling;
mod reactors;
mod run_command;
mod tasks;
mod toolchains;

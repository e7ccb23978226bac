//! Answers "when did this happen?" about camera footage.
//!
//! The product's interface is its commands, config keys, topics and routes. The library offers only [`run`].
//!
//! Footage flows from `ingest` through `model` into `store`. A question flows from `cli`, `mqtt` or `http`
//! through `service` to `grounding`. Imports point only that way.

mod api;
mod archive;
mod bundles;
mod cli;
mod config;
mod daemon;
mod describe;
mod digest;
mod evidence;
mod feedback;
mod files;
#[cfg(test)]
mod fuzz;
mod inference;
mod ingest;
mod jpeg;
mod memory;
mod name;
mod search;
mod state;
mod sync;
#[cfg(test)]
mod testing;
mod time;
mod transport;
mod watchdog;
mod watches;
mod words;

pub use cli::run;
use momentd_grounding as grounding;
use momentd_tracking as tracking;

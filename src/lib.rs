//! Answers "when did this happen?" about camera footage.
//!
//! The product's interface is its commands, config keys, topics and routes. The library offers only [`run`].
//!
//! Footage flows from `ingest` through `model` into `store`. A question flows from `cli`, `mqtt` or `http`
//! through `service` to `grounding`. Imports point only that way.

mod bench;
mod caption;
mod cli;
mod config;
mod control;
mod database;
mod digest;
mod doctor;
mod eval;
mod evidence;
mod feedback;
mod files;
mod fleet;
#[cfg(test)]
mod fuzz;
mod http;
mod ingest;
mod jpeg;
mod logfile;
mod memory;
mod model;
mod mqtt;
mod name;
mod question;
mod rollout;
mod service;
mod setup;
mod store;
mod sync;
#[cfg(test)]
mod testing;
mod time;
mod watch;
mod watchdog;
mod words;

pub use cli::run;
use momentd_grounding as grounding;
use momentd_tracking as tracking;

//! Answers "when did this happen?" about camera footage.
//!
//! The product's interface is its commands, config keys and MQTT topics. The library offers only [`run`].
//!
//! Footage flows from `ingest` through `model` into `store`. A question flows from `cli` or `mqtt` through
//! `service` to `grounding`. Imports point only that way.

mod bench;
mod cli;
mod config;
mod control;
mod digest;
mod eval;
mod feedback;
mod files;
mod fleet;
mod grounding;
mod ingest;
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
mod words;

pub use cli::run;

//! Small state that must outlast a crash.

pub mod database;
pub mod logfile;

pub use database::{Database, json, texts};

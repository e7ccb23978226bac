//! The ways in which requests reach the daemon.

pub mod control;
pub mod documents;
pub mod http;
pub mod mqtt;

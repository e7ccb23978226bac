//! Writes the reference under `docs/` from the types and the commands' help. `make docs` runs it.

mod api;
mod commands;
mod configuration;
mod markdown;

use std::fs;

use crate::transport::documents::{asyncapi, openapi};

#[test]
fn the_committed_reference_is_current() {
    let files = [
        ("docs/openapi.json", format!("{:#}\n", openapi())),
        ("docs/asyncapi.json", format!("{:#}\n", asyncapi())),
        ("docs/reference/api.md", api::page()),
        ("docs/reference/commands.md", commands::page()),
        ("docs/reference/configuration.md", configuration::page()),
    ];
    for (path, text) in files {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(path, &text).unwrap();
        }
        assert!(
            fs::read_to_string(path).is_ok_and(|committed| committed == text),
            "{path} is stale: run `make docs`"
        );
    }
}

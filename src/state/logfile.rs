//! Lines of JSON that each carry a checksum, so that a torn or damaged one costs only itself.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files;

pub fn line(entry: &impl Serialize) -> String {
    let json = serde_json::to_string(entry).expect("plain data");
    // The line break comes first, so that a torn line cannot spoil the next one.
    format!("\n{:08x} {json}", crc32fast::hash(json.as_bytes()))
}

/// A file that is not there has no lines.
pub fn read<T: DeserializeOwned>(path: &Path, known: u32) -> Result<Vec<T>> {
    let read = || parse(&fs::read(path)?, known);
    if files::exists(path)? {
        read().with_context(|| format!("cannot read {}", path.display()))
    } else {
        Ok(Vec::new())
    }
}

/// The intact lines. Each must have the `format` that is `known`.
pub fn parse<T: DeserializeOwned>(log: &[u8], known: u32) -> Result<Vec<T>> {
    let mut entries = Vec::new();
    for (checksum, json) in String::from_utf8_lossy(log).lines().filter_map(|line| line.split_once(' ')) {
        if u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(json.as_bytes())) {
            let line: serde_json::Value = serde_json::from_str(json)?;
            ensure!(line["format"] == known, "it has format {}, from a newer momentd", line["format"]);
            entries.push(serde_json::from_value(line)?);
        }
    }
    Ok(entries)
}

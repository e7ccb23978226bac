//! `momentd init`

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::print;
use crate::config::EXAMPLE;

pub fn run(path: &Path, json: bool) -> Result<ExitCode> {
    ensure!(!path.exists(), "{} exists already, and is left as it is", path.display());
    path.parent().into_iter().try_for_each(crate::files::create_dir)?;
    File::create_new(path)
        .and_then(|mut file| file.write_all(EXAMPLE.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))?;
    let said = format!(
        "Wrote {0}. Add cameras to it, or later in the console, and run: momentd serve --config {0}",
        path.display()
    );
    print::either(json, &serde_json::json!({ "file": path.to_string_lossy() }), [said]);
    Ok(ExitCode::SUCCESS)
}

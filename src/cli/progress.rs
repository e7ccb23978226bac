//! Progress bars. They draw on stderr, and only on a terminal.

use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ingest::Progress;
use crate::time::SECOND;

/// A bar that clears itself when dropped. `counts` is the template for how far it has come.
pub fn bar(counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{msg:.40!}} {{wide_bar}} {counts}, {{eta}} left"))
        .expect("a valid template");
    ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Runs `work` under a bar for the file at `path`.
pub fn indexing<T>(path: &Path, work: impl FnOnce(Progress) -> T) -> T {
    let bar = bar("{pos}/{len} s")
        .with_message(format!("Indexing {}", path.file_name().unwrap_or_default().display()));
    work(&|done, length| {
        bar.set_length((length.unwrap_or(done) / SECOND).unsigned_abs());
        bar.set_position((done / SECOND).unsigned_abs());
    })
}

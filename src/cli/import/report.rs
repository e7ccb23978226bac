//! Tells what has become of each file: in words as it happens, or as one JSON document afterwards.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Error;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::cli::print;
use crate::ingest::Outcome;
use crate::name::Name;
use crate::time::{Span, Time, Wall};

/// Of the files that are skipped for one reason, so many are named.
const EXAMPLES: usize = 3;

#[derive(Default)]
pub struct Report {
    /// That of the times in words; `None` for JSON.
    zone: Option<TimeZone>,
    imported: Vec<Value>,
    failed: Vec<Value>,
    skipped: BTreeMap<&'static str, Vec<String>>,
    kept: usize,
}

fn files(count: usize) -> String {
    format!("{count} file{}", if count == 1 { "" } else { "s" })
}

impl Report {
    pub fn new(zone: &TimeZone, json: bool) -> Self {
        Self { zone: (!json).then(|| zone.clone()), ..Self::default() }
    }

    pub fn has_failures(&self) -> bool {
        !self.failed.is_empty()
    }

    pub fn fail(&mut self, file: &Path, error: &Error) {
        let message = format!("{error:#}");
        // The files of a series fail together.
        if self.failed.last().is_none_or(|last| last["message"] != message) {
            eprintln!("error: {}", message.replace(char::is_control, " "));
        }
        self.failed.push(json!({"file": file.to_string_lossy(), "message": message}));
    }

    pub fn skip(&mut self, file: &Path, why: &'static str) {
        self.skipped.entry(why).or_default().push(file.to_string_lossy().into());
    }

    fn list(&mut self, camera: &Name, parts: &[(&Path, Span<Wall>)]) {
        for (file, span) in parts {
            let [start, end] = [span.start, span.end].map(|time| format!("{:.3}", time.timestamp()));
            self.imported
                .push(json!({"file": file.to_string_lossy(), "camera": camera, "start": start, "end": end}));
        }
    }

    pub fn take(&mut self, camera: &Name, outcome: Outcome) {
        match outcome {
            Outcome::Imported(parts) => {
                self.list(camera, &parts);
                let (Some(zone), Some((file, first)), Some((_, last))) =
                    (&self.zone, parts.first(), parts.last())
                else {
                    return;
                };
                let [start, end] = [first.start, last.end].map(Time::timestamp);
                let more =
                    if parts.len() > 1 { format!(" and {} more", parts.len() - 1) } else { String::new() };
                let when = print::local_span(start, end, zone);
                print::lines([format!("Imported {}{more} as {camera}  {when}", file.display())]);
            }
            Outcome::Kept(parts) => {
                self.kept += parts.len();
                self.list(camera, &parts);
            }
            Outcome::Skipped(file, why) => self.skip(file, why),
            Outcome::Failed(file, error) => self.fail(file, error),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.imported.is_empty() && self.failed.is_empty() && self.skipped.is_empty()
    }

    /// Prints what is left to say, and starts afresh. `camera` is the one that was asked for.
    pub fn flush(&mut self, camera: Option<&Name>) {
        let empty = Self { zone: self.zone.clone(), ..Self::default() };
        let Self { zone, imported, failed, skipped, kept } = std::mem::replace(self, empty);
        let each = skipped
            .iter()
            .flat_map(|(why, files)| files.iter().map(move |file| json!({"file": file, "reason": why})));
        let document = json!({
            "status": if failed.is_empty() { "ok" } else { "error" },
            "camera": camera,
            "imported": imported,
            "failed": failed,
            "skipped": Vec::from_iter(each),
        });
        let words = skipped.iter().map(|(why, all)| {
            let more = all.len().saturating_sub(EXAMPLES);
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            format!("Skipped {}{more}: {why}.", all[..all.len().min(EXAMPLES)].join(", "))
        });
        let kept = (kept > 0).then(|| format!("{} had been imported already.", files(kept)));
        print::either(zone.is_none(), &document, words.chain(kept));
    }
}

//! Reads label and prediction files: one JSON object a line.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::metrics::Prediction;
use crate::files;
use crate::grounding::Interval;

const VIDEO_EXTENSIONS: [&str; 10] = ["mp4", "m4v", "mkv", "mov", "avi", "webm", "ts", "mpg", "mpeg", "flv"];

/// 7, 7.0 and "7" are one id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct Id(pub String);

impl TryFrom<Value> for Id {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(text) => Ok(Self(text)),
            Value::Number(number) => Ok(Self(number.to_string().trim_end_matches(".0").into())),
            _ => Err("expected a number or a string"),
        }
    }
}

fn interval(start: f64, end: f64) -> Result<Interval, String> {
    if start <= end {
        Ok(Interval { start, end })
    } else {
        Err(format!("the window [{start}, {end}] ends before it starts"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "[f64; 2]")]
struct TrueWindow(Interval);

impl TryFrom<[f64; 2]> for TrueWindow {
    type Error = String;

    fn try_from([start, end]: [f64; 2]) -> Result<Self, String> {
        interval(start, end).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(try_from = "[f64; 3]")]
struct ScoredWindow(Prediction);

impl TryFrom<[f64; 3]> for ScoredWindow {
    type Error = String;

    fn try_from([start, end, confidence]: [f64; 3]) -> Result<Self, String> {
        interval(start, end).map(|interval| Self(Prediction { interval, confidence }))
    }
}

#[derive(Deserialize)]
pub struct Label {
    pub qid: Id,
    pub query: String,
    pub vid: Id,
    relevant_windows: Vec<TrueWindow>,
}

impl Label {
    /// In seconds. None means that the event does not occur.
    pub fn windows(&self) -> Vec<Interval> {
        self.relevant_windows.iter().map(|window| window.0).collect()
    }
}

#[derive(Deserialize)]
struct PredictionLine {
    qid: Id,
    pred_relevant_windows: Vec<ScoredWindow>,
}

fn read_lines<T: DeserializeOwned>(path: &Path, id: impl Fn(&T) -> &Id) -> Result<Vec<T>> {
    let (mut rows, mut lines_of) = (Vec::new(), BTreeMap::new());
    for (number, line) in (1..).zip(files::read_text(path)?.lines()) {
        // Files that were joined have a byte-order mark at each seam.
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let place = || format!("{}, line {number}", path.display());
        let value: Value =
            serde_json::from_str(line).with_context(|| format!("{}: malformed JSON", place()))?;
        ensure!(value.is_object(), "{}: each line must be one JSON object", place());
        let row: T = serde_path_to_error::deserialize(value).with_context(place)?;
        if let Some(first) = lines_of.insert(id(&row).clone(), number) {
            bail!("{}: qid {} is on line {first} too", place(), id(&row).0);
        }
        rows.push(row);
    }
    ensure!(!rows.is_empty(), "{} is empty", path.display());
    Ok(rows)
}

pub fn read_labels(path: &Path) -> Result<Vec<Label>> {
    read_lines(path, |label: &Label| &label.qid)
}

/// The predictions for each label, in the labels' order. A label with no line has none.
pub fn read_predictions(path: &Path, labels: &[Label]) -> Result<Vec<Vec<Prediction>>> {
    let lines = read_lines(path, |line: &PredictionLine| &line.qid)?;
    let mut by_id: BTreeMap<_, _> =
        lines.into_iter().map(|line| (line.qid, line.pred_relevant_windows)).collect();
    let found: Vec<_> = labels.iter().map(|label| by_id.remove(&label.qid)).collect();
    let missing = found.iter().filter(|windows| windows.is_none()).count();
    ensure!(missing < labels.len(), "no qid in {} is in the labels", path.display());
    if missing > 0 || !by_id.is_empty() {
        tracing::warn!(
            "{missing} labels have no prediction and count as unanswered; {} predictions have no label",
            by_id.len()
        );
    }
    Ok(found
        .into_iter()
        .map(|windows| windows.into_iter().flatten().map(|window| window.0).collect())
        .collect())
}

/// The file under `folder` that a label's `vid` names, with or without its extension.
pub fn find_video(folder: &Path, vid: &str) -> Result<PathBuf> {
    let inside =
        Path::new(vid).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(inside && !vid.is_empty(), "vid {vid:?} is not a name inside the videos folder");
    let named = folder.join(vid);
    let siblings = fs::read_dir(named.parent().unwrap_or(folder))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let is_video = |path: &Path| {
        VIDEO_EXTENSIONS.iter().any(|known| path.extension().is_some_and(|e| e.eq_ignore_ascii_case(known)))
    };
    let with_extension =
        || siblings.filter(|path| path.file_stem() == named.file_name() && is_video(path)).min();
    let found = Some(named.clone()).filter(|path| path.is_file()).or_else(with_extension);
    found.with_context(|| format!("there is no video named {vid:?} in {}; see --videos", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str =
        r#"{"qid": 1, "query": "a car", "vid": "a", "duration": 9, "relevant_windows": [[1, 2.5]]}"#;

    fn read(text: &str) -> Result<Vec<Label>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        read_labels(file.path()).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let labels =
            read(&format!("\u{feff}{LINE}\r\n\r\n{}\r\n \r\n", LINE.replace(": 1,", ": 20.0,"))).unwrap();
        assert_eq!((labels.len(), labels[1].qid.0.as_str()), (2, "20"));
        assert_eq!(labels[1].windows(), [Interval { start: 1.0, end: 2.5 }]);
    }

    #[test]
    fn a_bad_line_is_named() {
        for (second, words) in [
            (LINE.to_owned(), "qid 1 is on line 1 too"),
            (LINE.replace("2.5", "0.5"), "ends before it starts"),
            (LINE.replace("relevant_windows", "windows"), "missing field `relevant_windows`"),
            (LINE[..30].to_owned(), "malformed JSON"),
        ] {
            let error = read(&format!("{LINE}\n{second}")).err().unwrap();
            assert!(error.contains("line 2") && error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_video_is_found_by_stem_and_only_inside_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["v.1.MP4", "v.1.json"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        assert_eq!(find_video(folder.path(), "v.1").unwrap(), folder.path().join("v.1.MP4"));
        assert!(find_video(folder.path(), "v").is_err());
        assert!(
            find_video(&folder.path().join("inner"), "../v.1").unwrap_err().to_string().contains("inside")
        );
    }
}

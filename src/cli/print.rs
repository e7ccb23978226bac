//! Prints answers for people or for programs.

use std::io::Write;
use std::process::ExitCode;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::{NO_MATCH, TROUBLE};
use crate::service::{Answer, AnswerStatus, Stretch};

/// Prints a line on stdout. A reader that has gone away, as `head` does, is no error.
pub fn line(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data")
}

fn place(stretch: &Stretch) -> String {
    if let Some((start, end)) = stretch.start_s.zip(stretch.end_s) {
        return format!("{}  {start:.1} s to {end:.1} s", stretch.camera);
    }
    let [start, end] = [stretch.start, stretch.end].map(|time| time.to_zoned_datetime(TimeZone::system()));
    let date = if start.date() == end.date() { String::new() } else { end.strftime("%F ").to_string() };
    format!("{}  {} to {date}{}", stretch.camera, start.strftime("%F %T%.1f"), end.strftime("%T%.1f %Z"))
}

fn describe(answer: &Answer) -> Vec<String> {
    let mut lines = Vec::new();
    for moment in &answer.moments {
        let note = match (moment.open_start, moment.open_end) {
            (false, false) => "",
            (true, false) => "  (from the start of the footage)",
            (false, true) => "  (to the end of the footage)",
            (true, true) => "  (throughout the footage)",
        };
        lines.push(format!("{}  confidence {:.2}{note}", place(&moment.stretch), moment.confidence));
    }
    match answer.status {
        AnswerStatus::NoMatch => lines.push(format!("No match for {:?}.", answer.text)),
        AnswerStatus::NoFootage => lines.push("No footage in that range.".into()),
        AnswerStatus::Ok | AnswerStatus::Error => {}
    }
    if answer.truncated {
        lines.push("There may be more: raise --limit, or narrow the range.".into());
    }
    let reason = |reason| to_json(reason).trim_matches('"').replace('_', " ");
    lines.extend(
        answer
            .gaps
            .iter()
            .map(|gap| format!("Not searched: {}  ({})", place(&gap.stretch), reason(&gap.reason))),
    );
    lines
}

pub fn answer(answer: &Answer, json: bool) -> ExitCode {
    answer_as(answer, json.then(|| to_json(answer)).as_deref())
}

/// Prints `json` if given, or else the answer in words. An error goes to stderr either way.
pub fn answer_as(answer: &Answer, json: Option<&str>) -> ExitCode {
    match json {
        Some(json) => line(json),
        None => describe(answer).iter().for_each(|text| line(text)),
    }
    if let Some(problem) = &answer.error {
        eprintln!("error: {problem}");
    }
    match answer.status {
        AnswerStatus::Ok => ExitCode::SUCCESS,
        AnswerStatus::NoMatch => NO_MATCH.into(),
        AnswerStatus::NoFootage | AnswerStatus::Error => TROUBLE.into(),
    }
}

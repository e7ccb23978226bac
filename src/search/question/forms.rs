//! The forms of question that ask for more than when something was seen.

use super::vocabulary::{find_phrase, phrase_at};

/// Each form, and what an answer cannot say of it. One with no such sentence keeps a shorter one from being read.
const FORMS: [(&str, Option<&str>); 9] = [
    ("what time/happened|how many", None),
    ("why|how come|warum|wieso|pourquoi|por qué", Some("no reason is given, only when it was seen")),
    ("who|who's|whose|wer|qui|quién", Some("nobody is identified, so look at the moments")),
    (
        "what|what's|which|how|welche/welcher/welches|quel/quelle|qué|cuál",
        Some("nothing is named or described, so look at the moments"),
    ),
    ("where|where's|wo|où|dónde", Some("no place is named but each moment's camera and box")),
    (
        "how long|how much time|wie lange|combien de temps|cuánto tiempo",
        Some("no length is worked out, but each moment has its start and end"),
    ),
    (
        "how often|how many times|wie oft|combien de fois|cuántas veces",
        Some("times are not counted, but each is a moment"),
    ),
    ("wie viele|combien|cuántos|cuántas", Some("counts are understood only in English")),
    ("the last time", Some(BEST_FIRST)),
];

pub const BEST_FIRST: &str = "the moments come best first, and not in order of time";

/// What cannot be answered of a question whose first `opening` words only ask. Further on, "who" starts a clause.
pub fn unanswered(keys: &[&str], opening: usize) -> Vec<String> {
    let (mut at, mut notes) = (0, Vec::new());
    while at <= opening && at < keys.len() {
        let forms = FORMS.iter().filter_map(|(phrases, why)| Some((phrase_at(&keys[at..], phrases)?, *why)));
        let (length, why) = forms.max_by_key(|(length, _)| *length).unwrap_or((1, None));
        notes.extend(why.map(|why| format!("\"{}\": {why}", keys[at..at + length].join(" "))));
        at += length;
    }
    notes
}

/// Whether it asks for the number of subjects.
pub fn counts(keys: &[&str]) -> bool {
    let says = |phrases: &str| find_phrase(keys, phrases).is_some();
    says("how many|the number of") && !says("many/of times")
        || keys.starts_with(&["count"])
        || keys.starts_with(&["number", "of"])
}

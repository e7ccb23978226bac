//! What an entry says of its request: enough to tell what was done, in bounded room, and nothing secret.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::Stamp;
use crate::time::{Time, Wall};

const LONGEST_TEXT: usize = 600;
const MOST_BYTES: usize = 2048;

/// A password that was not percent-encoded may hold anything, so a login reaches to the text's last `@`.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)([A-Za-z][A-Za-z0-9+.-]*://)(.*@)?([^\s/?#]*)(\S*)").expect("it is valid")
});
/// As in `admin:secret@10.0.0.7`.
static BARE_LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\S*:\S*@").expect("it is valid"));
static SECRET_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i)(password|secret|token|pipeline)$").expect("it is valid"));

/// The `fields` of a request or a reply. A time such as `15m` is given as what it meant when it was `received`.
pub fn telling(message: &impl Serialize, fields: &[&str], received: Time<Wall>) -> Value {
    let Ok(Value::Object(mut all)) = serde_json::to_value(message) else {
        // Only a request that removes something has no fields at all.
        return json!({ "removed": true });
    };
    all.retain(|key, _| fields.contains(&key.as_str()));
    for (_, value) in all.iter_mut().filter(|(key, _)| ["start", "end"].contains(&key.as_str())) {
        if let Some(time) = value.as_str().and_then(|text| Time::parse(text, received).ok()) {
            *value = json!(Stamp::from(time));
        }
    }
    all.into()
}

/// The text with only the host and port of each address, as a path or a query may hold a token too.
pub fn plain(text: &str) -> String {
    let text = ADDRESS.replace_all(text, |found: &Captures| {
        let has_doubtful_login =
            found.get(2).is_some_and(|login| login.as_str().contains(['/', '?', '#', ' ']));
        match (&found[1], &found[3], &found[4]) {
            (scheme, ..) if has_doubtful_login => format!("{scheme}…"),
            (scheme, host, "" | "/") => format!("{scheme}{host}"),
            (scheme, host, _) => format!("{scheme}{host}/…"),
        }
    });
    let text = BARE_LOGIN.replace_all(&text, "…@");
    match text.char_indices().nth(LONGEST_TEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

fn clean(value: &mut Value) {
    match value {
        Value::String(text) => *text = plain(text),
        Value::Array(items) => items.iter_mut().for_each(clean),
        Value::Object(fields) => {
            let is_blank = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            fields.retain(|key, value| !is_blank(value) && !SECRET_KEY.is_match(key));
            fields.values_mut().for_each(clean);
        }
        _ => {}
    }
}

pub fn cleaned(mut details: Value) -> Map<String, Value> {
    clean(&mut details);
    match details {
        Value::Object(fields) => within_limit(fields),
        _ => Map::new(),
    }
}

/// The longest fields give way, so that no padding can push out the short ones, such as times.
pub fn within_limit(mut fields: Map<String, Value>) -> Map<String, Value> {
    let size = |value: &Value| value.to_string().len();
    for _ in 0..fields.len() {
        if fields.values().map(size).sum::<usize>() <= MOST_BYTES {
            break;
        }
        let longest = fields.values_mut().max_by_key(|value| size(value)).expect("there is a field");
        *longest = match &*longest {
            Value::Array(items) => format!("({} of them)", items.len()).into(),
            _ => "(too long to keep)".into(),
        };
    }
    fields
}

//! A user's own pattern for recordings' names.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;
use regex::Regex;

use super::names::{self, Stated, field};
use super::zones;

#[derive(Clone)]
pub struct Pattern(Regex);

/// The field that a directive fills, and what it matches. Beside another number, a number has all its digits.
fn directive(letter: char, packed: bool) -> Result<(char, &'static str)> {
    let two = if packed { "[0-9]{2}" } else { "[0-9]{1,2}" };
    Ok(match letter {
        'Y' => ('Y', "[0-9]{4}"),
        'y' => ('y', "[0-9]{2}"),
        'm' | 'd' | 'H' | 'M' | 'S' => (letter, two),
        'I' => ('H', two),
        'b' => ('B', "[A-Za-z]{3}"),
        'p' => ('p', "[AaPp][Mm]"),
        'f' => ('f', "[0-9]{1,9}"),
        's' => ('s', "[0-9]{10}"),
        'z' => ('z', "[-+][0-9]{1,2}(?:[-:_.]?[0-9]{2})?"),
        'Z' => ('Z', "[A-Za-z]{1,5}"),
        _ => bail!("%{letter} is not one of %Y %y %m %b %d %H %I %p %M %S %f %s %z %Z %%"),
    })
}

impl FromStr for Pattern {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_number = |letter: Option<char>| letter.is_some_and(|letter| "YymdHIMSfs".contains(letter));
        let (mut pattern, mut fields, mut rest, mut last) =
            ("/".to_owned(), String::new(), text.chars(), None);
        while let Some(character) = rest.next() {
            let letter =
                if character == '%' { Some(rest.next().context("a % ends the pattern")?) } else { None };
            let before_number =
                is_number(rest.as_str().strip_prefix('%').and_then(|rest| rest.chars().next()));
            match (character, letter.filter(|letter| *letter != '%')) {
                (_, Some(letter)) => {
                    let (name, matches) = directive(letter, before_number || is_number(last))?;
                    ensure!(!fields.contains(name), "%{letter} comes twice: write * for the time of the end");
                    fields.push(name);
                    pattern += &format!("(?<{name}>{matches})");
                }
                // It does not end within a number.
                ('*', _) if before_number => pattern += "(?:[^/]*?[^/0-9])??",
                ('*', _) => pattern += "[^/]*?",
                _ => pattern += &regex::escape(character.encode_utf8(&mut [0; 4])),
            }
            last = letter;
        }
        let has = |names: &str| fields.contains(|name| names.contains(name));
        ensure!(
            has("s") || ["Yy", "mB", "d", "H", "M"].into_iter().all(has),
            "it needs a year, month, day, hour and minute, as in '*_%d-%m-%Y_%H%M%S', or %s"
        );
        ensure!(has("p") || !text.contains("%I"), "%I needs %p, to tell the morning from the afternoon");
        Ok(Self(Regex::new(&format!(r"{pattern}(?:\.[A-Za-z0-9]+)?$"))?))
    }
}

impl Pattern {
    pub fn read(&self, path: &Path, zone: &TimeZone) -> Result<Stated> {
        let path = std::path::absolute(path)?.to_string_lossy().into_owned();
        let found = self.0.captures(&path).context("the whole name does not match --name-pattern")?;
        let mut time = match names::fields(&found)? {
            Stated::Local(time) => time,
            exact => return Ok(exact),
        };
        if let Some(half) = field(&found, "p") {
            time = names::in_half(time, half.eq_ignore_ascii_case("pm"))?;
        }
        let offset = match (field(&found, "z"), field(&found, "Z")) {
            (Some(text), _) => {
                zones::offset(text).with_context(|| format!("{text} is no time zone's offset"))?
            }
            (_, Some(word)) => {
                zones::abbreviation(word, time, zone)?.with_context(|| format!("{word} is no time zone"))?
            }
            _ => return Ok(Stated::Local(time)),
        };
        Ok(Stated::Exact(offset.to_timestamp(time)?))
    }
}

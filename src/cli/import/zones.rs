//! The time zone in a recording's name.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::DateTime;
use jiff::tz::{self, AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

/// Zones' names that are also what a camera may be called.
const ORDINARY: [&str; 6] = ["WEST", "WET", "CAT", "EAT", "WAT", "MET"];
/// In common use, though tzdata has no such names.
const INFORMAL: [&str; 26] = [
    "ET", "CT", "MT", "PT", "MEZ", "MESZ", "BRT", "BRST", "ART", "CLT", "CLST", "COT", "VET", "SGT", "MYT",
    "ICT", "PHT", "GST", "NPT", "TRT", "IRST", "AET", "UYT", "MMT", "UZT", "AZT",
];

const OFFSET: &str =
    r"(?<sign>[-+−])(?<hours>[0-9]{1,2}?)(?:(?<colon>[-:_.])?(?<minutes>[0-9]{2}))?(?:$|[^0-9])";
static UNIVERSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        r"(?i)(?:^|\PL)(?:utc|gmt|zulu)(?: ?{OFFSET}|(?<unsigned>[0-9]{{1,4}})(?:$|[^0-9])|$|\PL)"
    ))
    .expect("it is valid")
});
static BESIDE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"^(?<gap>[\s_(\[]*){OFFSET}")).expect("it is valid"));
static ZULU: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:Z|z(?:$|\PL)|[\s_.-]Z(?:$|[^\pL0-9]))").expect("it is valid"));
static REGION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Pacific)[-_ .]\p{Lu}\pL+")
        .expect("it is valid")
});

/// The text of a name about its dates and times.
pub struct Around<'a> {
    pub before: &'a str,
    /// What follows each of them.
    pub after: &'a [&'a str],
    /// A `T` joins the date to the time, as in ISO 8601.
    pub iso: bool,
}

fn offset_of(found: &regex::Captures) -> Option<Offset> {
    let number = |name| found.name(name).map_or(Some(0), |digits| digits.as_str().parse::<i32>().ok());
    let (hours, minutes, east) = (number("hours")?, number("minutes")?, &found["sign"] == "+");
    let in_use = match east {
        true => hours <= 14 && [0, 30, 45].contains(&minutes),
        false => (hours <= 12 && minutes == 0) || ([2, 3, 9].contains(&hours) && minutes == 30),
    };
    Offset::from_seconds((hours * 3600 + minutes * 60) * if east { 1 } else { -1 }).ok().filter(|_| in_use)
}

/// An offset alone, such as `+01:00`.
pub fn offset(text: &str) -> Option<Offset> {
    let found = BESIDE.captures(text)?;
    offset_of(&found).filter(|_| found[0].len() == text.len() && text.ends_with(|c: char| c.is_ascii_digit()))
}

/// The offsets that `zone` may have had when its clocks read `time`.
fn offsets_at(zone: &TimeZone, time: DateTime) -> Vec<Offset> {
    match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset],
        AmbiguousOffset::Fold { before, after } | AmbiguousOffset::Gap { before, after } => {
            vec![before, after]
        }
    }
}

/// The offsets that go by this name in `zone`, in the year about `time`.
fn meanings(word: &str, zone: &TimeZone, time: DateTime) -> BTreeSet<Offset> {
    let middle = Offset::UTC.to_timestamp(time).unwrap_or(Timestamp::UNIX_EPOCH);
    let seasons = (-2..=2).filter_map(|n| middle.checked_add(SignedDuration::from_hours(n * 91 * 24)).ok());
    let named = seasons.map(|season| zone.to_offset_info(season));
    named.filter(|info| info.abbreviation().eq_ignore_ascii_case(word)).map(|info| info.offset()).collect()
}

/// Whether a word has the shape of a zone's name.
pub fn may_be_one(word: &str) -> bool {
    let short = (2..=4).contains(&word.len()) && word.chars().all(|c| c.is_ascii_uppercase());
    (short && word.ends_with('T'))
        || ["Z", "UTC", "MSK", "WIB", "WITA", "MEZ", "MESZ", "CHAST", "CHADT"].contains(&word)
}

/// What a word such as `CEST` stands for. `None` if it is no zone's name.
pub fn abbreviation(word: &str, time: DateTime, zone: &TimeZone) -> Result<Option<Offset>> {
    if ["Z", "UTC", "GMT"].iter().any(|name| name.eq_ignore_ascii_case(word)) {
        return Ok(Some(Offset::UTC));
    }
    if let Some(offset) = meanings(word, zone, time).first() {
        // People write EST all the year round.
        ensure!(offsets_at(zone, time).contains(offset), "{word} was not in force on {}", time.date());
        return Ok(Some(*offset));
    }
    let zones = tz::db().available().filter_map(|name| TimeZone::get(name.as_str()).ok());
    let known: BTreeSet<Offset> = zones.flat_map(|zone| meanings(word, &zone, time)).collect();
    let capitals = word.to_uppercase();
    let plain = capitals == word && !ORDINARY.contains(&word);
    match known.first() {
        None if !INFORMAL.contains(&word) => Ok(None),
        Some(offset) if known.len() == 1 && plain => Ok(Some(*offset)),
        Some(_) if known.len() > 1 => bail!("{word} is the name of several time zones"),
        _ => bail!("{word} may or may not be a time zone"),
    }
}

/// An offset right after a time. A dash there may as well begin a counter or the time of the end.
fn beside(text: &str, iso: bool, time: DateTime, zone: &TimeZone) -> Result<Option<Offset>> {
    if ZULU.is_match(text) {
        return Ok(Some(Offset::UTC));
    }
    let Some(found) = BESIDE.captures(text) else { return Ok(None) };
    let end = found.name("minutes").or(found.name("hours")).map_or(0, |digits| digits.end());
    let (written, offset) = (&text[found["gap"].len()..end], offset_of(&found));
    if &found["sign"] == "+" {
        return offset.map(Some).with_context(|| format!("{written} is no time zone's offset"));
    }
    let (colon, has_minutes) =
        (found.name("colon").map(|colon| colon.as_str()), found.name("minutes").is_some());
    let goes_on = colon.is_some_and(|colon| {
        text[end..].strip_prefix(colon).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    });
    let counter = !iso && (!has_minutes || offset == Some(Offset::UTC));
    let Some(offset) = offset.filter(|_| !goes_on && !counter) else { return Ok(None) };
    let certain = (iso && has_minutes) || offsets_at(zone, time).contains(&offset);
    ensure!(certain, "{written} may or may not be a time zone's offset");
    Ok(Some(offset))
}

/// The offset of a name's first time, if the name says it anywhere.
pub fn stated(around: &Around, time: DateTime, zone: &TimeZone) -> Result<Option<Offset>> {
    let in_words = |text: &str, leading: bool| -> Result<Vec<Offset>> {
        if let Some(region) = REGION.find(text) {
            bail!("{} may be a time zone", region.as_str());
        }
        let mut offsets = Vec::new();
        for found in UNIVERSAL.captures_iter(text) {
            let offset = if found.name("sign").is_some() { offset_of(&found) } else { Some(Offset::UTC) };
            // "UTC2" has lost its sign.
            let unsigned =
                found.name("unsigned").is_some_and(|digits| digits.as_str().contains(|c| c != '0'));
            let offset = offset.filter(|_| !unsigned);
            offsets.push(offset.with_context(|| format!("{:?} is no time zone's offset", &found[0]))?);
        }
        for word in text.split(|c: char| !c.is_alphabetic()) {
            let capitals = word.to_uppercase();
            // What comes before the date is as a rule the camera's name.
            let ordinary = ORDINARY.contains(&capitals.as_str()) || INFORMAL.contains(&capitals.as_str());
            let a_name = if leading { ordinary || capitals != word } else { ordinary && capitals != word };
            if may_be_one(&capitals) && !a_name && !["Z", "UTC", "GMT"].contains(&capitals.as_str()) {
                offsets.extend(abbreviation(word, time, zone)?);
            }
        }
        Ok(offsets)
    };
    let mut offsets = in_words(around.before, true)?;
    // The end's zone counts only if the start has none, as the clocks may have changed between them.
    for text in around.after {
        offsets.extend(beside(text, around.iso, time, zone)?.into_iter().chain(in_words(text, false)?));
        if !offsets.is_empty() {
            break;
        }
    }
    ensure!(offsets.iter().all(|offset| *offset == offsets[0]), "it names two time zones");
    Ok(offsets.first().copied())
}

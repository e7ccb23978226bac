//! The time in a recording's name. A name is read in a known way or refused, and never guessed at.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use super::zones;

/// When a recording starts, as its name or its frames say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stated {
    /// On the recorder's clock, whose zone is not said.
    Local(DateTime),
    Exact(Timestamp),
}

/// Year first, with anything but a digit between the fields. One digit will do where something stands either side.
const DATE: &str = r"(?<Y>(?:19|20)\d\d)(?:\D?(?<m>\d\d)(?<d>\d\d)|\D{1,2}(?<m_>\d\d?)\D{1,2}(?<d_>\d\d?))";
const TIME: &str =
    r"(?:(?<H>\d\d)(?<M>\d\d)(?<S>\d\d)|(?<H_>\d\d?)(?<a>\D{1,2})(?<M_>\d\d?)(?<b>\D{1,2})(?<S_>\d\d?))";
/// What may stand between a date and its time, beside punctuation and the half of the day.
const JOINS: [&str; 14] = ["t", "d", "at", "um", "à", "a", "las", "la", "às", "alle", "om", "kl", "日", "일"];
const MORNING: [&str; 4] = ["am", "上午", "午前", "오전"];
const AFTERNOON: [&str; 4] = ["pm", "下午", "午後", "오후"];

fn regex(pattern: &str) -> Regex {
    Regex::new(&pattern.replace(r"\d", "[0-9]")).expect("the pattern is valid")
}

static YEAR_FIRST: LazyLock<Regex> = LazyLock::new(|| regex(&format!(r"^{DATE}(?<join>\D{{0,12}}){TIME}")));
/// UniFi Protect's exports, whose month comes first.
static UNIFI: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?<m>\d\d?)-(?<d>\d\d?)-(?<Y>20\d\d), (?<H>\d\d?)\.(?<M>\d\d)\.(?<S>\d\d)"));
static YEAR_LAST: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"^\d\d?(?<c>\D)\d\d?(?<e>\D)20\d\d\D{{1,5}}{TIME}")));
/// Whole paths, less their extension, of recorders that name in UTC and do not say so.
static IN_UTC: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        // Frigate's recordings and its clips.
        r"/(?<Y>20\d\d)-(?<m>\d\d)-(?<d>\d\d)/(?<H>\d\d)/[^/]+/(?<M>\d\d)\.(?<S>\d\d)$",
        r"/[^/]+-(?<s>1[5-9]\d{8})\.(?<f>\d{1,9})-[a-z0-9]{6}$",
        // Pixel phones.
        r"/PXL_(?<Y>20\d\d)(?<m>\d\d)(?<d>\d\d)_(?<H>\d\d)(?<M>\d\d)(?<S>\d\d)(?<f>\d{3})(?:[^/0-9][^/]*)?$",
        // Synology's, which give local time and then Unix time.
        r"/[^/]*20\d{6}-\d{6}-(?<s>1[5-9]\d{8})(?<f>\d{3})?(?:-\d{1,2})?$",
        // Unix time alone, in seconds or milliseconds. Within a longer name it could be any number.
        r"/(?<s>1[5-9]\d{8})(?:\.(?<f>\d{1,9}))?$",
        r"/(?<s>1[5-9]\d{8})(?<f>\d{3})$",
    ]
    .map(regex)
});
/// What may follow the seconds: their unit, a fraction, and the half of the day.
static SEQUEL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^(?:[.,](?<f>\d{1,7}|\d{9})|[-_](?<f_>\d{3})z|(?<g>\d{3}|\d{6}))?(?<more>\d*)(?:[s秒초](?:\b|_))?(?:[\s_.-]?(?<p>[ap])\.?\s?m\.?(?<glued>\pL*))?",
    )
});

/// A field's digits. A name that ends in `_` is the same field, as the other branch of a pattern has it.
pub fn field<'a>(found: &Captures<'a>, name: &str) -> Option<&'a str> {
    found.name(name).or_else(|| found.name(&format!("{name}_"))).map(|field| field.as_str())
}

fn fraction(digits: Option<&str>) -> SignedDuration {
    SignedDuration::from_nanos(format!("{:0<9.9}", digits.unwrap_or("")).parse().unwrap_or(0))
}

fn civil(found: &Captures) -> Result<DateTime> {
    let number = |name| field(found, name).and_then(|digits| digits.parse::<i8>().ok());
    let year = field(found, "Y").and_then(|year| year.parse().ok());
    let year = year.or(number("y").map(|year| 2000 + i16::from(year))).unwrap_or(0);
    let named = field(found, "B").and_then(|month| jiff::fmt::strtime::parse("%b", month).ok()?.month());
    let [month, day, hour, minute, second] = ["m", "d", "H", "M", "S"].map(|name| number(name).unwrap_or(0));
    let time = DateTime::new(year, named.unwrap_or(month), day, hour, minute, second, 0);
    Ok(time.ok().with_context(|| format!("{:?} is no date and time", &found[0]))?
        + fraction(field(found, "f")))
}

pub fn in_half(time: DateTime, afternoon: bool) -> Result<DateTime> {
    let hour = time.hour();
    let mark = if afternoon { "PM" } else { "AM" };
    ensure!(if afternoon { hour > 0 } else { hour <= 12 }, "the hour {hour} cannot be {mark}");
    Ok(time.with().hour(hour % 12 + if afternoon { 12 } else { 0 }).build()?)
}

/// The fields of a pattern, with no zone applied.
pub fn fields(found: &Captures) -> Result<Stated> {
    match field(found, "s") {
        Some(seconds) => {
            Ok(Stated::Exact(Timestamp::from_second(seconds.parse()?)? + fraction(field(found, "f"))))
        }
        None => civil(found).map(Stated::Local),
    }
}

/// `09-15_01` is a time and a counter, where `09-15-01` and `09h15m01` are times.
fn is_one_time(found: &Captures) -> bool {
    match (field(found, "a"), field(found, "b")) {
        (Some(a), Some(b)) => a == b || [a, b].iter().all(|unit| unit.starts_with(char::is_alphabetic)),
        _ => true,
    }
}

/// A date and time within a name, and the bytes that it takes up.
struct Stamp {
    time: DateTime,
    place: std::ops::Range<usize>,
    join: String,
}

fn stamps(name: &str) -> Result<Vec<Stamp>> {
    let mut stamps: Vec<Stamp> = Vec::new();
    for (at, _) in name.match_indices(|c: char| c.is_ascii_digit()) {
        let taken = stamps.last().is_some_and(|stamp| at < stamp.place.end);
        if taken || name[..at].ends_with(|c: char| c.is_ascii_digit()) {
            continue;
        }
        let (rest, unifi) = (&name[at..], UNIFI.captures(&name[at..]));
        let year_last =
            YEAR_LAST.captures(rest).filter(|found| found["c"] == found["e"] && is_one_time(found));
        if let Some(found) = year_last.filter(|_| unifi.is_none() && stamps.is_empty()) {
            bail!("in {:?} the year is last, so the day or the month may be first", &found[0]);
        }
        let whole = |found: &Captures| {
            // Where fields stand apart, the day does not run into the hour.
            let apart = found.name("m_").is_some() && found["join"].is_empty();
            is_one_time(found) && !apart
        };
        let Some(found) = unifi.or(YEAR_FIRST.captures(rest).filter(whole)) else { continue };
        if let Ok(time) = civil(&found) {
            let join = field(&found, "join").unwrap_or("").into();
            stamps.push(Stamp { time, place: at..at + found[0].len(), join });
        }
    }
    Ok(stamps)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

fn half(word: &str) -> Option<bool> {
    let word = word.to_lowercase();
    let word = word.trim_start_matches(['日', '일']);
    if AFTERNOON.contains(&word) { Some(true) } else { MORNING.contains(&word).then_some(false) }
}

/// A stamp's time with its fraction and half of the day, whether it has that half, and the text after those.
fn complete<'a>(stamp: &Stamp, after: &'a str) -> Result<(DateTime, bool, &'a str)> {
    let found = SEQUEL.captures(after).expect("all of it is optional");
    let digits = field(&found, "f").or(field(&found, "g")).filter(|_| found["more"].is_empty());
    // There is an AM in "amEST", but none in "_Amsterdam".
    let mark = found.name("p").filter(|_| found["glued"].is_empty() || zones::may_be_one(&found["glued"]));
    let end = match (mark, found.name("f_"), found.name("p")) {
        (Some(_), ..) => found[0].len() - found["glued"].len(),
        (None, None, None) => found[0].len(),
        (None, Some(digits), _) => digits.end(),
        (None, None, Some(_)) => found.name("more").map_or(0, |more| more.end()),
    };
    let afternoon =
        mark.map(|mark| mark.as_str().eq_ignore_ascii_case("p")).or(words(&stamp.join).find_map(half));
    let time = stamp.time + fraction(digits);
    Ok((
        afternoon.map_or(Ok(time), |afternoon| in_half(time, afternoon))?,
        afternoon.is_some(),
        &after[end..],
    ))
}

/// `None` if the name holds no time. `zone` is the one that the recorder is taken to be in.
pub fn read(path: &Path, zone: &TimeZone) -> Result<Option<Stated>> {
    let path = std::path::absolute(path)?.with_extension("");
    let (whole, name) = (path.to_string_lossy(), path.file_name().unwrap_or_default().to_string_lossy());
    if let Some(found) = IN_UTC.iter().find_map(|pattern| pattern.captures(&whole)) {
        return Ok(Some(match fields(&found)? {
            Stated::Local(time) => Stated::Exact(Offset::UTC.to_timestamp(time)?),
            exact => exact,
        }));
    }
    let stamps = stamps(&name)?;
    let Some(first) = stamps.first() else { return Ok(None) };
    let unknown = |word: &&str| !JOINS.contains(&word.to_lowercase().as_str()) && half(word).is_none();
    if let Some(word) = words(&first.join).find(unknown) {
        bail!("it is not known what {word:?} means between the date and the time");
    }
    // The text that follows each stamp, up to the next.
    let ends = stamps.iter().skip(1).map(|next| next.place.start).chain([name.len()]);
    let each = stamps.iter().zip(ends).map(|(stamp, end)| complete(stamp, &name[stamp.place.end..end]));
    let each = each.collect::<Result<Vec<_>>>()?;
    let (time, has_half, _) = each[0];

    let stray =
        words(&name[..first.place.start]).last().filter(|word| matches!(*word, "AM" | "PM")).into_iter();
    let mut halves = stray.chain(words(&name[first.place.end..])).filter_map(half);
    let changes = |afternoon| time.hour() <= 12 && in_half(time, afternoon).is_ok_and(|other| other != time);
    ensure!(has_half || !halves.any(changes), "its AM or PM does not stand beside its first time");

    let after = Vec::from_iter(each.iter().map(|(.., after)| *after));
    let context = zones::Around { before: &name[..first.place.start], after: &after, iso: first.join == "T" };
    let offset = zones::stated(&context, time, zone)?;
    // The second is the end, which on the night that the clocks go back may read up to an hour earlier.
    let earlier = each.iter().find(|(other, ..)| time.duration_since(*other) > SignedDuration::from_hours(1));
    if let Some((other, ..)) = earlier {
        bail!("it holds both {time} and the earlier {other}");
    }
    Ok(Some(offset.map_or(Ok(Stated::Local(time)), |offset| offset.to_timestamp(time).map(Stated::Exact))?))
}

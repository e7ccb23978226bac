//! When in the week a watch is armed.

use jiff::civil::DateTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::name::excerpt;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY: i32 = 24 * 60;
const MOST_PERIODS: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a period such as \"mon-fri 22:00-06:00\", or a list of them")]
#[schemars(inline)]
enum Written {
    One(String),
    Many(#[schemars(length(min = 1, max = MOST_PERIODS))] Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
#[schemars(inline)]
pub struct Schedule {
    written: Written,
    /// Each one's start in minutes from Monday's, and its length.
    periods: Vec<(i32, i32)>,
}

fn day(word: &str) -> Option<i32> {
    (0..)
        .zip(DAYS)
        .find(|(_, name)| word.trim().len() >= 3 && name.starts_with(word.trim()))
        .map(|(day, _)| day)
}

fn minute(clock: &str) -> Option<i32> {
    let (hour, minute) = clock.trim().split_once(':')?;
    let (hour, minute) = (i32::from(hour.parse::<u8>().ok()?), i32::from(minute.parse::<u8>().ok()?));
    (minute < 60 && hour * 60 + minute <= DAY).then_some(hour * 60 + minute)
}

fn periods(text: &str) -> Option<Vec<(i32, i32)>> {
    let text = text.trim().to_lowercase().replace('–', "-");
    let (days, hours) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
    let (from, to) = match hours {
        "" if days.is_empty() => return None,
        "" => (0, DAY),
        hours => hours
            .split_once('-')
            .and_then(|(from, to)| minute(from).zip(minute(to)))
            .filter(|(from, to)| from != to && *from < DAY)?,
    };
    let (length, mut periods) = ((to - from - 1).rem_euclid(DAY) + 1, Vec::new());
    for range in if days.is_empty() { "mon-sun" } else { days }.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        periods.extend(
            (0..=(last - first).rem_euclid(7)).map(|later| ((first + later) % 7 * DAY + from, length)),
        );
    }
    Some(periods)
}

impl TryFrom<Written> for Schedule {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let texts = match &written {
            Written::One(text) => std::slice::from_ref(text),
            Written::Many(texts) if (1..=MOST_PERIODS).contains(&texts.len()) => texts,
            Written::Many(_) => {
                return Err(format!("a schedule has 1 to {MOST_PERIODS} periods; leave it out for always"));
            }
        };
        let read = |text: &String| {
            periods(text).ok_or(format!(
                "{:?} is not a period such as \"sat,sun\" or \"mon-fri 22:00-06:00\"",
                excerpt(text)
            ))
        };
        Ok(Self { periods: texts.iter().map(read).collect::<Result<Vec<_>, _>>()?.concat(), written })
    }
}

impl From<Schedule> for Written {
    fn from(schedule: Schedule) -> Self {
        schedule.written
    }
}

impl Schedule {
    pub fn new(periods: Vec<String>) -> Result<Self, String> {
        Written::Many(periods).try_into()
    }

    pub fn covers(&self, local: DateTime) -> bool {
        let now = i32::from(local.weekday().to_monday_zero_offset()) * DAY
            + i32::from(local.hour()) * 60
            + i32::from(local.minute());
        self.periods.iter().any(|(start, length)| (now - start).rem_euclid(7 * DAY) < *length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn covers(text: &str, day: i8, hour: i8, minute: i8) -> Result<bool, String> {
        // The first of June 2026 is a Monday.
        Ok(Schedule::try_from(Written::One(text.into()))?
            .covers(jiff::civil::date(2026, 6, 1 + day).at(hour, minute, 0, 0)))
    }

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_starts() {
        for (text, day, hour, armed) in [
            ("Mon-Fri 22:00-06:00", 0, 3, false),
            ("Mon-Fri 22:00-06:00", 5, 5, true),
            ("Mon-Fri 22:00-06:00", 5, 6, false),
            ("sunday 22:00 – 6:00", 0, 3, true),
            ("sat, sun", 6, 23, true),
            ("fri-mon", 1, 0, false),
            ("00:00-24:00", 3, 23, true),
        ] {
            assert_eq!(covers(text, day, hour, 0), Ok(armed), "{text} at {day} {hour}");
        }
        for text in ["", "nights", "s", "mon 8-18", "08:00-08:00", "08:00-25:00", "mon,"] {
            assert!(covers(text, 0, 0, 0).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn hours_and_their_reverse_share_out_the_week(from in 0..DAY, length in 1..DAY, day in 0_i8..7, hour in 0_i8..24, minute in 0_i8..60) {
            let [a, b] = [from, (from + length) % DAY].map(|at| format!("{}:{:02}", at / 60, at % 60));
            let [inside, outside] = [format!("{a}-{b}"), format!("{b}-{a}")].map(|text| covers(&text, day, hour, minute).unwrap());
            prop_assert_ne!(inside, outside);
        }

        #[test]
        fn no_text_makes_it_panic(text in "[a-z0-9é:, –-]{0,24}") {
            prop_assert!(covers(&text, 0, 0, 0).is_err() || text.trim().len() >= 3);
        }
    }
}

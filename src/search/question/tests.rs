use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;

fn berlin() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn time(text: &str) -> Time<Wall> {
    Time::from_timestamp(text.parse().unwrap())
}

/// The subject and the local range, as asked at 15:20 on Wednesday 4 March 2026.
fn asked(text: &str) -> Result<(String, String), String> {
    let Reading { subject, range, .. } = read(text, time("2026-03-04T15:20:00+01:00"), &berlin())?;
    let local = |time: Time<Wall>| match time {
        Time::MIN | Time::MAX => "open".into(),
        _ => berlin().to_datetime(time.timestamp()).strftime("%m-%d %H:%M").to_string(),
    };
    Ok((subject, format!("{} to {}", local(range.start), local(range.end))))
}

#[test]
fn time_phrases_give_their_range_before_or_after_the_subject() {
    for (phrase, range) in [
        ("in the last hour", "03-04 14:20 to 03-04 15:20"),
        ("IN THE PAST 90 MINUTES", "03-04 13:50 to 03-04 15:20"),
        ("last 24h", "03-03 15:20 to 03-04 15:20"),
        ("in the last half hour", "03-04 14:50 to 03-04 15:20"),
        ("over the last two days", "03-02 15:20 to 03-04 15:20"),
        ("in the last week", "02-25 15:20 to 03-04 15:20"),
        ("last week", "02-23 00:00 to 03-05 00:00"),
        ("this month", "03-01 00:00 to 03-05 00:00"),
        ("10 minutes ago", "03-04 15:05 to 03-04 15:15"),
        ("about an hour ago", "03-04 13:50 to 03-04 14:50"),
        ("since 2 hours ago", "03-04 13:20 to open"),
        ("3 days ago", "03-01 00:00 to 03-02 00:00"),
        ("today", "03-04 00:00 to 03-05 00:00"),
        ("from yesterday", "03-03 00:00 to 03-04 00:00"),
        ("since yesterday", "03-03 00:00 to open"),
        ("yesterday or today", "03-03 00:00 to 03-05 00:00"),
        ("the day before yesterday", "03-02 00:00 to 03-03 00:00"),
        ("yesterday between 2 and 4pm", "03-03 14:00 to 03-03 16:00"),
        ("between 2 p.m. and 4 p.m. yesterday", "03-03 14:00 to 03-03 16:00"),
        ("yesterday 2-4pm", "03-03 14:00 to 03-03 16:00"),
        ("yesterday from 14:00 to 16:30", "03-03 14:00 to 03-03 16:30"),
        ("yesterday between 9 and 5", "03-03 09:00 to 03-03 17:00"),
        ("yesterday afternoon between 2 and 4", "03-03 14:00 to 03-03 16:00"),
        ("between 11 and 2pm", "03-04 11:00 to 03-04 14:00"),
        ("between 10pm and 2am", "03-03 22:00 to 03-04 02:00"),
        ("between 11 and 1am", "03-03 23:00 to 03-04 01:00"),
        ("from 10pm on Monday to 6am today", "03-02 22:00 to 03-04 06:00"),
        ("from 9am until now", "03-04 09:00 to 03-04 15:20"),
        ("this morning", "03-04 00:00 to 03-04 12:00"),
        ("last night", "03-03 18:00 to 03-04 07:00"),
        ("overnight", "03-03 18:00 to 03-04 07:00"),
        ("last night at 2am", "03-04 01:30 to 03-04 02:30"),
        ("around 2.30pm", "03-04 14:00 to 03-04 15:00"),
        ("at 6pm", "03-03 17:30 to 03-03 18:30"),
        ("at 3 in the morning", "03-04 02:30 to 03-04 03:30"),
        ("yesterday after 6pm", "03-03 18:00 to 03-04 00:00"),
        ("since 6pm yesterday", "03-03 18:00 to open"),
        ("yesterday before noon", "03-03 00:00 to 03-03 12:00"),
        ("yesterday before midnight", "03-03 00:00 to 03-04 00:00"),
        ("before Monday", "open to 03-02 00:00"),
        ("on Friday evening", "02-27 17:00 to 02-28 00:00"),
        ("last Wednesday", "02-25 00:00 to 02-26 00:00"),
        ("over the weekend", "02-28 00:00 to 03-02 00:00"),
        ("on the 1st of March", "03-01 00:00 to 03-02 00:00"),
        ("on Monday, March 2", "03-02 00:00 to 03-03 00:00"),
        ("on 2026-02-27 at 09:15", "02-27 08:45 to 02-27 09:45"),
    ] {
        for text in [format!("a red car {phrase}?"), format!("{phrase}, a red car")] {
            assert_eq!(asked(&text), Ok(("a red car".into(), range.into())), "{text}");
        }
    }
}

#[test]
fn a_question_is_cut_down_to_its_subject() {
    for (text, subject, range) in [
        ("When did the red car come by?", "a red car", "open to open"),
        ("anyone at the till in the last hour", "someone at the till", "03-04 14:20 to 03-04 15:20"),
        ("Was there a dog in the yard today?", "a dog in the yard", "03-04 00:00 to 03-05 00:00"),
        ("show me two men yesterday", "two men", "03-03 00:00 to 03-04 00:00"),
        ("a man at the till yesterday", "a man at the till", "03-03 00:00 to 03-04 00:00"),
        ("a van drove past 2 hours ago", "a van drove past", "03-04 12:20 to 03-04 14:20"),
        ("yesterday 3 dogs", "3 dogs", "03-03 00:00 to 03-04 00:00"),
        ("what happened yesterday?", "", "03-03 00:00 to 03-04 00:00"),
        (
            "Wann kam gestern zwischen 14 und 16 Uhr ein Auto vorbei?",
            "ein Auto",
            "03-03 14:00 to 03-03 16:00",
        ),
        ("ein Hund vor 2 Stunden", "ein Hund", "03-04 12:20 to 03-04 14:20"),
        ("War ein Hund hier?", "ein Hund", "open to open"),
        ("une voiture rouge hier de 14h à 16h30", "une voiture rouge", "03-03 14:00 to 03-03 16:30"),
        ("un chien dans les 2 dernières heures", "un chien", "03-04 13:20 to 03-04 15:20"),
        ("¿Cuándo pasó un coche rojo ayer por la tarde?", "un coche rojo", "03-03 12:00 to 03-03 18:00"),
        ("un perro ayer a las 15:00", "un perro", "03-03 14:30 to 03-03 15:30"),
        ("赤い車？", "赤い車", "open to open"),
    ] {
        assert_eq!(asked(text), Ok((subject.into(), range.into())), "{text}");
    }
}

#[test]
fn descriptions_that_only_look_like_times_are_left_alone() {
    for text in [
        "a street at night",
        "a man between two cars",
        "between 2 and 4 people",
        "a man between 20 and 30 years old",
        "the last bottle on the shelf",
        "a man walks past a second car",
        "a woman in an evening dress",
        "a sign that says \"closed on Monday\"",
        "a clock showing 10:15",
        "someone looks at 2 dogs",
        "a 4x4 at gate 3",
        "people march to a square",
        "a man waits for 5 minutes",
        "ein Mann vor einem Auto",
    ] {
        assert_eq!(asked(text), Ok((text.into(), "open to open".into())));
    }
}

#[test]
fn an_impossible_time_is_refused() {
    for (text, words) in [
        ("a car on 30 February", "does not exist"),
        ("a car at 25:00", "not a time of day"),
        ("a car yesterday, a van on Monday", "more than one time"),
        ("a car from 9am today to 8am yesterday", "ends before it starts"),
    ] {
        assert!(asked(text).unwrap_err().contains(words), "{text}");
    }
}

#[test]
fn days_follow_the_clock_through_its_changes() {
    let hours = |text, now| read(text, time(now), &berlin()).unwrap().range.length() / 3_600_000_000_000;
    assert_eq!(hours("a car yesterday", "2026-03-30T12:00:00Z"), 23);
    assert_eq!(hours("a car yesterday", "2026-10-26T12:00:00Z"), 25);
    assert_eq!(hours("a car yesterday from 02:00 to 02:30", "2026-10-26T12:00:00Z"), 1);
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn any_jumble_gives_a_forward_range_or_an_error(
        text in "((last|this|at|between|and|to|since|before|ago|yesterday|night|may|monday|hours|pm|h|the|car|é|\"|-|[0-9]{1,5}|[0-9]{1,2}[:.][0-9]{2}|9999-12-31) ?){0,9}",
    ) {
        if let Ok(reading) = read(&text, time("2026-03-04T15:20:00Z"), &berlin()) {
            prop_assert!(reading.range.start < reading.range.end);
            prop_assert!(reading.subject.split(' ').all(|word| word == "a" || word == "an" || text.contains(word)));
        }
    }

    #[test]
    fn two_clock_times_give_exactly_their_range(start in 0..23, length in 1..20, minute in 0..60) {
        let end = (start + length) % 24;
        let text = format!("a car yesterday between {start:02}:{minute:02} and {end:02}:{minute:02}");
        let range = read(&text, time("2026-03-04T15:20:00Z"), &TimeZone::UTC).unwrap().range;
        prop_assert_eq!(range.start, time(&format!("2026-03-03T{start:02}:{minute:02}:00Z")));
        prop_assert_eq!(range.length(), i64::from(length) * 3_600_000_000_000);
    }
}

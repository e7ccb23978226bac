//! Tries a watch on stored footage.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::matcher::{Matcher, Scope, moment};
use super::occurrences::{Gate, Passage, Phase};
use super::texts;
use crate::api::{Problem, from_object};
use crate::archive::cameras::Survey;
use crate::config::Watch;
use crate::daemon::Daemon;
use crate::name::Name;
use crate::search::request::{MOST_MOMENTS, Request};
use crate::time::{Nanos, SECOND, Span, TICK, Time, Wall, seconds};

const DEFAULT_LENGTH: Nanos = 6 * 3600 * SECOND;
const LONGEST_PERIOD: Nanos = 24 * 3600 * SECOND;
const MINUTE: Nanos = 60 * SECOND;
const PATIENCE: Duration = Duration::from_secs(20);

/// Where the latest hours of footage within the schedule start, given where each tick `ends`. It goes back to the
/// start of the period that they begin in, so that a night is tried whole.
fn default_start(
    ends: impl DoubleEndedIterator<Item = Time<Wall>>,
    is_armed: impl Fn(Time<Wall>) -> bool,
) -> Time<Wall> {
    let Some(start) = ends.filter(|end| is_armed(*end)).nth_back((DEFAULT_LENGTH / TICK) as usize) else {
        return Time::MIN;
    };
    let mut earlier = (0..LONGEST_PERIOD / MINUTE).map(|minutes| start - minutes * MINUTE);
    earlier.find(|time| !is_armed(*time)).unwrap_or(start)
}

impl Daemon {
    pub fn try_watch(&self, mut fields: Map<String, Value>, received: Time<Wall>) -> Result<Value, Problem> {
        let [since, until] = ["since", "until"].map(|key| fields.remove(key));
        let (engine, mapping, began) =
            (self.device.models.engine.get(), &self.device.clock_log.mapping(), Instant::now());
        let watch: Watch = from_object(fields.into())?;
        let matcher = Matcher::new(&engine, &watch)?;
        let places = self.device.cameras.places(&texts(&watch.cameras), mapping);
        let Scope { watch, unchecked } = Scope::among(&watch, &places, &engine.time_zone);
        let request: Request = from_object(
            json!({ "text": "", "since": since, "until": until, "cameras": texts(&watch.cameras), "zones": texts(&watch.zones) }),
        )?;
        let (range, is_armed) = (request.range(received)?, |time| watch.is_armed(time, &engine.time_zone));
        let (mut changes, mut coverage, mut gaps, mut truncated) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        let mut watched = BTreeMap::<Name, Nanos>::new();
        let survey =
            Survey { request: &request, range, space: &engine.space, mapping, started: self.started };
        let lost = self.device.cameras.survey(&survey, |footage| {
            let frames = || footage.runs.iter().flatten();
            let ends = frames().map(|frame| frame.span.end);
            let start = if request.since.is_none() { default_start(ends, is_armed) } else { Time::MIN };
            let (found, stopped) =
                matcher.rehearse(&engine, footage, start, &|| began.elapsed() < PATIENCE)?;
            let done = Span { start, end: stopped.unwrap_or(Time::MAX) };
            let armed =
                frames().filter(|frame| frame.span.within(done).is_some() && is_armed(frame.span.end));
            let longest = watched.entry(footage.camera.clone()).or_default();
            *longest = armed.map(|frame| frame.span.length()).sum::<Nanos>().max(*longest);
            for change in found {
                let file_start = footage.file_start_at(change.occurrence.span.start);
                changes.push((moment(footage.camera, footage.zone, &change.occurrence, file_start), change));
            }
            footage.account_only_for(done);
            let (own_coverage, own_gaps) = footage.account();
            coverage.extend(own_coverage);
            gaps.extend(own_gaps);
            truncated |= stopped.is_some();
            Ok(())
        })?;
        gaps.extend(lost);

        changes.sort_by_key(|(_, change)| change.at);
        let (mut gates, mut fired, mut moments) =
            (BTreeMap::<Name, Gate>::new(), BTreeMap::new(), Vec::new());
        for (mut moment, change) in changes {
            let gate = gates.entry(moment.stretch.camera.clone()).or_default();
            match (gate.pass(&change, moment.stretch.zone.is_some(), watch.cooldown()), change.phase) {
                (Passage::Report, Phase::Start) => drop(fired.insert(change.occurrence.id, change.at)),
                (Passage::Report, Phase::End) => {
                    self.link(&mut moment, 0);
                    moments.push((fired[&change.occurrence.id], json!(moment)));
                }
                _ => {}
            }
        }
        moments.sort_by_key(|(at, _)| *at);
        let (count, hours) = (moments.len(), seconds(watched.values().sum()) / 3600.0);
        let dated = |(at, mut moment): (Time<Wall>, Value)| {
            moment["fired_at"] = format!("{:.3}", at.timestamp()).into();
            moment
        };
        let moments = Vec::from_iter(moments.into_iter().take(MOST_MOMENTS).map(dated));
        Ok(
            json!({ "count": count, "moments": moments, "hours": hours, "truncated": truncated, "unchecked": unchecked, "coverage": coverage, "gaps": gaps }),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Nanos = 60 * MINUTE;

    /// The hour at which a trial starts, with footage from hour 0 to noon on the third day.
    fn starts_at(is_armed: impl Fn(Nanos) -> bool) -> Nanos {
        let ends = (1..=60 * HOUR / TICK).map(|tick| Time::at(tick * TICK));
        (default_start(ends, |time| is_armed(time.nanos() / HOUR % 24)) + MINUTE).nanos().div_euclid(HOUR)
    }

    #[test]
    fn a_trial_takes_the_latest_hours_of_its_schedule_in_whole_periods() {
        assert_eq!(starts_at(|_| true), 54);
        assert_eq!(starts_at(|hour| !(6..22).contains(&hour)), 46);
        assert_eq!(starts_at(|hour| (1..5).contains(&hour)), 25);
        assert!(starts_at(|hour| hour == 3) < 0);
    }
}

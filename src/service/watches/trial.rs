//! Tries a watch on stored footage.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use super::sight::{Sight, moment};
use super::texts;
use crate::config::Watch;
use crate::name::Name;
use crate::service::answer::Problem;
use crate::service::cameras::Survey;
use crate::service::daemon::Daemon;
use crate::service::request::{MOST_MOMENTS, Request, from_object};
use crate::time::{Nanos, SECOND, Span, TICK, Time, Wall, seconds};
use crate::watch::{Gate, Passage, Phase};

const DEFAULT_LENGTH: Nanos = 6 * 3600 * SECOND;
const PATIENCE: Duration = Duration::from_secs(20);

impl Daemon {
    pub(in crate::service) fn try_watch(
        &self,
        mut fields: Map<String, Value>,
        received: Time<Wall>,
    ) -> Result<Value, Problem> {
        let [since, until] = ["since", "until"].map(|key| fields.remove(key));
        let watch: Watch = from_object(fields.into())?;
        let request: Request = from_object(
            json!({ "text": "", "since": since, "until": until, "cameras": texts(&watch.cameras), "zones": texts(&watch.zones) }),
        )?;
        let (engine, mapping, began) =
            (self.device.models.engine.get(), &self.device.timeline.mapping(), Instant::now());
        let (sight, range) = (Sight::new(&engine, &watch)?, request.range(received)?);
        let (mut changes, mut coverage, mut gaps, mut truncated) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        let mut watched = BTreeMap::<Name, Nanos>::new();
        let survey =
            Survey { request: &request, range, space: &engine.space, mapping, started: self.started };
        let lost = self.device.cameras.survey(&survey, |footage| {
            let frames = || footage.runs.iter().flatten();
            let left_out =
                frames().nth_back((DEFAULT_LENGTH / TICK) as usize).filter(|_| request.since.is_none());
            let start = left_out.map_or(Time::MIN, |frame| frame.span.end);
            let (found, stopped) = sight.rehearse(&engine, footage, start, &|| began.elapsed() < PATIENCE)?;
            let done = Span { start, end: stopped.unwrap_or(Time::MAX) };
            let armed = frames().filter(|frame| {
                frame.span.within(done).is_some() && watch.is_armed(frame.span.end, &engine.time_zone)
            });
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
            json!({ "count": count, "moments": moments, "hours": hours, "truncated": truncated, "coverage": coverage, "gaps": gaps }),
        )
    }
}

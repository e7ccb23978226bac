//! The requests that show footage: its pictures, its timeline, and how the head reads a moment.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{Code, Problem, range};
use crate::archive::cameras::Survey;
use crate::archive::coverage::{Place, Stretch};
use crate::daemon::Daemon;
use crate::evidence::{LONGEST_CLIP, Mark, Medium};
use crate::feedback::sampling::recall;
use crate::grounding::{GRID, curve, extent};
use crate::name::Name;
use crate::search::engine::Method;
use crate::search::request::Request;
use crate::time::{Nanos, SECOND, Span, Time, Wall, nanos, seconds};

const MOST_INLINE_BYTES: usize = 6_000_000;
const DEFAULT_POINTS: usize = 300;
const MOST_POINTS: usize = 2000;
/// The least footage that is read on either side of a moment.
const SURROUNDINGS: Nanos = 15 * SECOND;
const LEAST_PROBABILITY: f64 = 1e-5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    answer_id: Option<String>,
    event_id: Option<String>,
    moment: Option<usize>,
    camera: Option<Name>,
    zone: Option<Name>,
    start: Option<String>,
    end: Option<String>,
    /// Seconds to add on either side.
    context: Option<f64>,
    kind: Option<Medium>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timeline {
    text: Option<String>,
    verbatim: Option<bool>,
    cameras: Option<Vec<String>>,
    zones: Option<Vec<String>>,
    since: Option<String>,
    until: Option<String>,
    points: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    answer_id: Option<String>,
    event_id: Option<String>,
    moment: Option<usize>,
}

fn describe(Place { camera, zone, span }: &Place) -> Value {
    json!(Stretch::new(camera, zone.as_ref(), *span, None))
}

impl Daemon {
    /// A moment that was given, with the text that the model had, and where its subjects are.
    fn given_place(
        &self,
        answer_id: &Option<String>,
        event_id: &Option<String>,
        moment: Option<usize>,
    ) -> Result<(Place, String, Option<Mark>), Problem> {
        let given = recall(self, answer_id, event_id)?;
        given.check_clock(&self.device.clock_log.mapping())?;
        let mark = given.marks.get(moment.unwrap_or(0)).cloned().flatten();
        Ok((given.moment(moment)?.place(), given.text, mark))
    }

    pub fn evidence(&self, wanted: Evidence, received: Time<Wall>) -> Result<Value, Problem> {
        let Evidence { answer_id, event_id, moment, camera, zone, start, end, context, kind } = wanted;
        let most = seconds(LONGEST_CLIP / 2);
        let context =
            Some(context.unwrap_or(0.0)).filter(|context| (0.0..=most).contains(context)).map(nanos);
        let context = context.ok_or(Problem::invalid(format!("context must be from 0 to {most} seconds")))?;
        let (mut place, mark) = match (answer_id.is_some() || event_id.is_some(), camera, start, end) {
            (false, Some(camera), Some(start), Some(end)) => {
                (Place { camera, zone, span: range(&start, &end, received)? }, None)
            }
            (true, None, None, None) => {
                let (place, _, mark) = self.given_place(&answer_id, &event_id, moment)?;
                (place, mark)
            }
            _ => return Err(Problem::invalid("give answer_id or event_id, or else camera, start and end")),
        };
        place.span = Span { start: place.span.start - context, end: place.span.end + context };
        // With no kind, the thumbnail shows that the links lead somewhere.
        let (mut reply, place) = (describe(&place), place.showing(mark.as_ref()));
        let bytes = self.medium(kind.unwrap_or(Medium::Thumbnail), &place, mark.as_ref())?;
        if let Some(end) = self.clip_end(&place)? {
            reply["clip_end"] = format!("{:.3}", end.timestamp()).into();
        }
        for medium in [Medium::Thumbnail, Medium::Clip] {
            self.url(medium, &place, mark.as_ref())
                .into_iter()
                .for_each(|url| reply[format!("{medium}_url")] = url.into());
        }
        if let Some(kind) = kind {
            if bytes.len() > MOST_INLINE_BYTES {
                return Err(Problem::new(
                    Code::PayloadTooLarge,
                    "the clip has over 6 MB: ask for a shorter range, or use its link",
                ));
            }
            (reply["content_type"], reply["data"]) =
                (kind.content_type().into(), BASE64_STANDARD.encode(bytes).into());
        }
        Ok(reply)
    }

    pub fn timeline(&self, wanted: Timeline, received: Time<Wall>) -> Result<Value, Problem> {
        let Timeline { text, verbatim, cameras, zones, since, until, points } = wanted;
        let points =
            Some(points.unwrap_or(DEFAULT_POINTS)).filter(|points| (1..=MOST_POINTS).contains(points));
        let points = points.ok_or(Problem::invalid(format!("points must be from 1 to {MOST_POINTS}")))?;
        let request = &Request {
            text: text.clone().unwrap_or_default(),
            verbatim,
            cameras,
            zones,
            since,
            until,
            ..Request::default()
        };
        let (engine, mapping) = (self.device.models.engine.get(), &self.device.clock_log.mapping());
        let reading = text.map(|_| request.read(Some(received), &engine.time_zone)).transpose()?;
        let range = reading.as_ref().map_or_else(|| request.range(received), |reading| Ok(reading.range))?;
        let survey = Survey { request, range, space: &engine.space, mapping, started: self.started };

        let (mut views, mut times) = (Vec::new(), Vec::new());
        self.device.cameras.survey(&survey, |footage| {
            let (coverage, gaps) = footage.account();
            times.extend(coverage.iter().chain(gaps.iter().map(|gap| &gap.stretch)).map(Stretch::span));
            views.push(
                json!({ "camera": footage.camera, "zone": footage.zone, "coverage": coverage, "gaps": gaps }),
            );
            Ok(())
        })?;
        let start = times.iter().map(|span| span.start).min().unwrap_or(received.min(range.end));
        let whole = Span { start, end: times.iter().map(|span| span.end).max().unwrap_or(start) };

        if let Some(query) =
            reading.map(|reading| engine.query(&reading.subject, Method::Head)).transpose()?
        {
            // A range may be longer than the 292 years that fit in a length.
            let since_start = |time: Time<Wall>| i128::from(time.nanos()) - i128::from(whole.start.nanos());
            let step =
                |time: Time<Wall>| (since_start(time) * points as i128 / since_start(whole.end)) as usize;
            self.device.cameras.survey(&survey, |footage| {
                let mut highest = vec![None::<f64>; points];
                for (frame, similarity) in
                    footage.runs.iter().flat_map(|run| run.iter().zip(curve(run, &query.look)))
                {
                    let (Some(shown), similarity) =
                        (frame.span.within(whole), (f64::from(similarity) * 1e4).round() / 1e4)
                    else {
                        continue;
                    };
                    for value in highest.iter_mut().take(step(shown.end - 1) + 1).skip(step(shown.start)) {
                        *value = Some(value.map_or(similarity, |value| value.max(similarity)));
                    }
                }
                let own = views.iter_mut().find(|view| {
                    view["camera"] == json!(footage.camera) && view["zone"] == json!(footage.zone)
                });
                own.into_iter().for_each(|view| view["curve"] = json!(highest));
                Ok(())
            })?;
        }
        let [start, end] = [whole.start, whole.end].map(|time| format!("{:.3}", time.timestamp()));
        Ok(json!({ "start": start, "end": end, "views": views }))
    }

    pub fn distribution(
        &self,
        Distribution { answer_id, event_id, moment }: Distribution,
    ) -> Result<Value, Problem> {
        let (engine, (place, text, _)) =
            (self.device.models.engine.get(), self.given_place(&answer_id, &event_id, moment)?);
        let (query, margin) = (engine.query(&text, Method::Head)?, place.span.length().max(SURROUNDINGS));
        let (view, around) = (
            (&place.camera, place.zone.as_ref()),
            Span { start: place.span.start - margin, end: place.span.end + margin },
        );
        self.device.cameras.with_footage(
            view,
            around,
            &engine.space,
            &self.device.clock_log.mapping(),
            |footage, _| {
                let run = footage
                    .runs
                    .iter()
                    .filter_map(|run| Some((extent(run).within(place.span)?.length(), run)))
                    .max_by_key(|(shared, _)| *shared);
                let (_, run) = run.ok_or(Problem::new(Code::NoFootage, "that moment's footage is gone"))?;
                let mut reply = describe(&Place { span: extent(run), ..place.clone() });
                let cells = engine.head.read(run, &query)?.cells(LEAST_PROBABILITY).into_iter();
                let rounded = |(position, duration, mass): (usize, usize, f64)| {
                    (position, duration, (mass * 1e6).round() / 1e6)
                };
                (reply["grid"], reply["cells"]) = (GRID.into(), json!(Vec::from_iter(cells.map(rounded))));
                Ok(reply)
            },
        )
    }
}

//! The `timeline` operation: the console's bar of coverage, gaps and similarity.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Request, Search};
use crate::api::{Call, Lane, Operation, Problem, Stamp, When};
use crate::archive::{Footage, Gap, Stretch};
use crate::grounding::curve;
use crate::name::Name;
use crate::time::{Span, Time, Wall};

const DEFAULT_POINTS: usize = 300;
const MOST_POINTS: usize = 2000;

/// Get each view's coverage and gaps, and how like a text it is over time.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetTimeline {
    /// What to look for. Without it there is no curve.
    #[schemars(length(max = 512))]
    text: Option<String>,
    /// Take `text` as it is, with no time or question words read from it. The default is false.
    verbatim: Option<bool>,
    /// All, if absent or empty.
    #[schemars(with = "Option<Vec<Name>>")]
    cameras: Option<Vec<String>>,
    /// The whole picture and every zone, if absent or empty.
    #[schemars(with = "Option<Vec<Name>>")]
    zones: Option<Vec<String>>,
    #[schemars(with = "Option<When>")]
    since: Option<String>,
    #[schemars(with = "Option<When>")]
    until: Option<String>,
    /// How many steps a curve has. The default is 300.
    #[schemars(range(min = 1, max = MOST_POINTS))]
    points: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Timeline {
    start: Stamp,
    end: Stamp,
    views: Vec<View>,
}

/// A camera's whole picture, or one of its zones.
#[derive(Serialize, Deserialize, JsonSchema)]
struct View {
    camera: Name,
    zone: Option<Name>,
    coverage: Vec<Stretch>,
    gaps: Vec<Gap>,
    /// The highest similarity in each step, or null with no footage. It is not a confidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    curve: Option<Vec<Option<f64>>>,
}

/// The highest similarity to `look` in each of `points` equal steps of `whole`.
fn peaks(footage: &Footage, look: &[f32], whole: Span<Wall>, points: usize) -> Vec<Option<f64>> {
    // A range may be longer than the 292 years that fit in a length.
    let since_start = |time: Time<Wall>| i128::from(time.nanos()) - i128::from(whole.start.nanos());
    let step = |time: Time<Wall>| (since_start(time) * points as i128 / since_start(whole.end)) as usize;
    let mut highest = vec![None::<f64>; points];
    for (frame, similarity) in footage.runs.iter().flat_map(|run| run.iter().zip(curve(run, look))) {
        let Some(shown) = frame.span.within(whole) else { continue };
        let similarity = (f64::from(similarity) * 1e4).round() / 1e4;
        for value in highest.iter_mut().take(step(shown.end - 1) + 1).skip(step(shown.start)) {
            *value = Some(value.map_or(similarity, |value| value.max(similarity)));
        }
    }
    highest
}

impl Operation for GetTimeline {
    type Owner = Search;
    type Reply = Timeline;
    const TOPIC: &str = "timeline";
    const LANE: Lane = Lane::Search;

    fn serve(&self, search: &Search, call: &Call) -> Result<Timeline, Problem> {
        let points = self.points.unwrap_or(DEFAULT_POINTS);
        if !(1..=MOST_POINTS).contains(&points) {
            return Err(Problem::invalid(format!("points must be from 1 to {MOST_POINTS}")));
        }
        let request = Request {
            text: self.text.clone().unwrap_or_default(),
            verbatim: self.verbatim,
            cameras: self.cameras.clone(),
            zones: self.zones.clone(),
            since: self.since.clone(),
            until: self.until.clone(),
            ..Request::default()
        };
        let (engine, mapping) = (search.models.engine.get(), search.archive.mapping());
        let read = || request.reading(Some(call.received), &engine.time_zone);
        let reading = self.text.is_some().then(read).transpose()?;
        let range =
            reading.as_ref().map_or_else(|| request.range(call.received), |reading| Ok(reading.range))?;
        let selection = request.selection(range, &engine.space, &mapping);

        let (mut views, mut times) = (Vec::new(), Vec::new());
        search.archive.scan(&selection, |footage| {
            let (coverage, gaps) = footage.account();
            times.extend(coverage.iter().chain(gaps.iter().map(|gap| &gap.stretch)).map(Stretch::span));
            let (camera, zone) = (footage.camera.clone(), footage.zone.cloned());
            views.push(View { camera, zone, coverage, gaps, curve: None });
            Ok(())
        })?;
        let start = times.iter().map(|span| span.start).min().unwrap_or(call.received.min(range.end));
        let whole = Span { start, end: times.iter().map(|span| span.end).max().unwrap_or(start) };

        // A second pass, as the steps depend on all the views.
        if let Some(reading) = reading {
            let query = engine.query(&reading.subject)?;
            search.archive.scan(&selection, |footage| {
                let is_own =
                    |view: &&mut View| view.camera == *footage.camera && view.zone.as_ref() == footage.zone;
                if let Some(view) = views.iter_mut().find(is_own) {
                    view.curve = Some(peaks(footage, &query.look, whole, points));
                }
                Ok(())
            })?;
        }
        Ok(Timeline { start: whole.start.into(), end: whole.end.into(), views })
    }
}

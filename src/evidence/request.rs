//! The `evidence` operation.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, LONGEST_CLIP, Mark, Medium, Urls, showing};
use crate::api::{Call, Code, Lane, Operation, Problem, Stamp, When, range};
use crate::archive::{Place, Stretch};
use crate::name::Name;
use crate::time::{Span, nanos, seconds};

const MOST_INLINE_BYTES: usize = 6_000_000;

/// Get a picture or a clip, of a moment that was given or of any range of a camera.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("anyOf" = [{"required": ["answer_id"]}, {"required": ["event_id"]}, {"required": ["camera", "start", "end"]}]))]
pub struct GetEvidence {
    /// That of the answer which is meant.
    answer_id: Option<String>,
    /// In place of `answer_id`.
    event_id: Option<String>,
    /// An index into the answer's `moments`. The default is 0.
    moment: Option<usize>,
    /// With `start` and `end`, in place of a moment.
    camera: Option<Name>,
    zone: Option<Name>,
    #[schemars(with = "Option<When>")]
    start: Option<String>,
    #[schemars(with = "Option<When>")]
    end: Option<String>,
    /// Seconds to add on either side. The default is 0.
    #[schemars(range(min = 0, max = 300))]
    context: Option<f64>,
    /// Send the file itself, if it has at most 6 MB.
    kind: Option<Medium>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Evidence")]
pub struct Shown {
    #[serde(flatten)]
    stretch: Stretch,
    #[serde(flatten)]
    urls: Urls,
    /// Where the clip ends: `end` to the nearest half second, or earlier if the pictures stop or 10 minutes are up.
    #[serde(skip_serializing_if = "Option::is_none")]
    clip_end: Option<Stamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["image/jpeg", "video/mp4"]))]
    content_type: Option<String>,
    /// The file that `kind` asked for, in Base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("contentEncoding" = "base64"))]
    data: Option<String>,
}

impl GetEvidence {
    /// With where its subjects are, if it is a moment that has any.
    fn place(&self, evidence: &Evidence, call: &Call) -> Result<(Place, Option<Mark>), Problem> {
        let names_a_moment = self.answer_id.is_some() || self.event_id.is_some();
        match (names_a_moment, &self.camera, &self.start, &self.end) {
            (false, Some(camera), Some(start), Some(end)) => {
                let span = range(start, end, call.received)?;
                Ok((Place { camera: camera.clone(), zone: self.zone.clone(), span }, None))
            }
            (true, None, None, None) => {
                let given = evidence.recall(&self.answer_id, &self.event_id)?;
                given.check_clock(&evidence.archive.mapping())?;
                let mark = given.marks.get(self.moment.unwrap_or(0)).cloned().flatten();
                Ok((given.moment(self.moment)?.place(), mark))
            }
            _ => Err(Problem::invalid("give answer_id or event_id, or else camera, start and end")),
        }
    }
}

impl Operation for GetEvidence {
    type Owner = Evidence;
    type Reply = Shown;
    const TOPIC: &str = "evidence";
    const LANE: Lane = Lane::Slow;

    fn serve(&self, evidence: &Evidence, call: &Call) -> Result<Shown, Problem> {
        let most = seconds(LONGEST_CLIP / 2);
        let context = Some(self.context.unwrap_or(0.0)).filter(|context| (0.0..=most).contains(context));
        let context =
            nanos(context.ok_or(Problem::invalid(format!("context must be from 0 to {most} seconds")))?);
        let (mut place, mark) = self.place(evidence, call)?;
        place.span = Span { start: place.span.start - context, end: place.span.end + context };
        let stretch = Stretch::new(&place.camera, place.zone.as_ref(), place.span, None);
        let place = showing(place, mark.as_ref());
        // With no kind, the thumbnail shows that the links lead somewhere.
        let bytes = evidence.medium(self.kind.unwrap_or(Medium::Thumbnail), &place, mark.as_ref())?;
        if self.kind.is_some() && bytes.len() > MOST_INLINE_BYTES {
            let message = "the clip has over 6 MB: ask for a shorter range, or use its link";
            return Err(Problem::new(Code::PayloadTooLarge, message));
        }
        Ok(Shown {
            stretch,
            clip_end: evidence.clip_end(&place)?.map(Stamp::from),
            urls: evidence.urls(place, mark.as_ref(), 0),
            content_type: self.kind.map(|kind| kind.content_type().into()),
            data: self.kind.map(|_| BASE64_STANDARD.encode(bytes)),
        })
    }
}

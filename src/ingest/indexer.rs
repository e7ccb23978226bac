//! Encodes and stores the frames of one view of a camera.

use std::sync::Arc;

use anyhow::Result;

use super::frame::{Frame, Scaler, View};
use super::subjects::{Followed, Origin, Studio};
use crate::archive::{Entry, Reason, SharedStatus, Timebase, Writer, Zone};
use crate::config::{Camera, Crop, Retention};
use crate::inference::Vision;
use crate::sync::Current;
use crate::time::{Span, Stream};

/// One of the indexes that a camera gets.
pub struct Indexing {
    pub zone: Option<Zone>,
    pub view: View,
}

impl Indexing {
    /// The whole picture's, then each zone's. A camera that is not in the settings has the defaults.
    pub fn of(camera: Option<&Camera>, retention: Retention) -> Vec<Self> {
        let (gate, pictures) = (camera.is_none_or(|camera| camera.gate), retention.pictures > 0);
        let subjects = camera.is_none_or(|camera| camera.subjects);
        let zones = camera.into_iter().flat_map(|camera| &camera.zones).map(|(name, &crop)| Self {
            zone: Some(Zone { name: name.clone(), crop: crop.millionths() }),
            view: View { crop, gate, pictures, subjects: false },
        });
        [Self { zone: None, view: View { crop: Crop::WHOLE, gate, pictures, subjects } }]
            .into_iter()
            .chain(zones)
            .collect()
    }
}

pub struct Indexer {
    pub(super) writer: Writer,
    pub(super) status: SharedStatus,
    vision: Current<Vision>,
    view: View,
    /// The frame whose embedding and picture repeated ticks share.
    encoded: Option<Arc<Frame>>,
    /// That embedding is another encoder's.
    stale: bool,
    /// Why the last frame was not examined, if it was not. A frame that stays on screen is no better known.
    unexamined: Option<Reason>,
    studio: Studio,
}

/// What one tick has to go on.
pub enum Input {
    Frame(Arc<Frame>),
    /// A frame that has waited so long that there is no time to encode it.
    LateFrame(Arc<Frame>),
    /// No new frame: the last one is still showing.
    SameFrame,
    Nothing(Reason),
}

impl Indexer {
    pub fn new(writer: Writer, vision: Current<Vision>, status: SharedStatus, view: View) -> Self {
        let (writer, studio) = (writer.following_subjects(view.subjects), Studio::default());
        Self { writer, status, vision, view, encoded: None, stale: false, unexamined: None, studio }
    }

    /// What makes the frames for `indexers`, in their order.
    pub(super) fn scaler(indexers: &[Self]) -> Scaler {
        let vision = indexers[0].vision.clone();
        Scaler::new(move || vision.get().size(), indexers.iter().map(|indexer| indexer.view))
    }

    /// Gives the encoder, once the writer is in step with it.
    pub(super) fn follow_encoder(&mut self) -> Arc<Vision> {
        let vision = self.vision.get();
        if vision.space != *self.writer.space() {
            self.stale = true;
            if let Err(error) = self.writer.change_space(vision.space.clone()) {
                tracing::warn!("cannot close a segment: {error:#}");
            }
        }
        vision
    }

    /// Stores what is known of subjects in the ticks stored so far. There is time to encode `portraits` of them.
    pub(super) fn note(&mut self, origin: &Origin, followed: Followed, portraits: usize) -> Result<()> {
        let (vision, noted) = (self.follow_encoder(), self.studio.take(&mut self.writer, origin, followed));
        self.studio.develop(&mut self.writer, &vision, self.view.pictures, portraits).and(noted)
    }

    /// Stores one tick. If the encoder fails, the tick is stored as unexamined and the error returned.
    pub(super) fn add(
        &mut self,
        timebase: &Timebase,
        span: Span<Stream>,
        input: Input,
        last_of_file: bool,
    ) -> Result<()> {
        let (vision, embedding) = (self.follow_encoder(), &mut Vec::new());
        let input = match (input, &self.encoded) {
            (Input::SameFrame, Some(frame)) if self.stale && self.unexamined.is_none() => {
                Input::Frame(frame.clone())
            }
            (input, _) => input,
        };
        let shared = self.encoded.as_ref().filter(|_| !self.stale);
        let is_stored = |frame| shared.is_some_and(|shared| Arc::ptr_eq(shared, frame));
        let is_encoded =
            |frame: &Frame| shared.is_some_and(|shared| Arc::ptr_eq(&shared.square, &frame.square));
        let entry = match &input {
            Input::Nothing(reason) => Ok(Entry::Unexamined(*reason)),
            Input::SameFrame => Ok(self.unexamined.map_or(Entry::Repeated, Entry::Unexamined)),
            Input::Frame(frame) | Input::LateFrame(frame) if frame.obscured => {
                Ok(Entry::Unexamined(Reason::Obscured))
            }
            Input::Frame(frame) | Input::LateFrame(frame) if is_stored(frame) => Ok(Entry::Repeated),
            Input::Frame(frame) | Input::LateFrame(frame) if is_encoded(frame) => {
                frame.jpeg().map(|picture| Entry::Redrawn { picture })
            }
            Input::LateFrame(_) => Ok(Entry::Unexamined(Reason::Overload)),
            Input::Frame(frame) => vision.encode(&frame.square).and_then(|encoded| {
                *embedding = encoded;
                Ok(Entry::Encoded { embedding, picture: frame.jpeg()? })
            }),
        };
        let (entry, outcome) = match entry {
            Ok(entry) => (entry, Ok(())),
            Err(error) => {
                (Entry::Unexamined(Reason::EncoderError), Err(error.context("cannot encode a frame")))
            }
        };
        if let (
            Entry::Encoded { .. } | Entry::Redrawn { .. },
            Input::Frame(frame) | Input::LateFrame(frame),
        ) = (&entry, input)
        {
            (self.encoded, self.stale) = (Some(frame), false);
        }
        self.unexamined = if let Entry::Unexamined(reason) = entry { Some(reason) } else { None };
        self.status.update(|status| status.count(self.writer.zone().map(|zone| &zone.name), &entry));
        self.writer.append(timebase, span, entry, last_of_file).and(outcome)
    }
}

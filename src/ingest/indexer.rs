//! Gates, encodes and stores one camera's frames.

use std::sync::Arc;

use anyhow::Result;

use super::frame::{Frame, Scaler};
use super::gate::{Blocks, Gate};
use super::status::Status;
use crate::model::Vision;
use crate::store::{Entry, Reason, Timebase, Writer};
use crate::time::{Span, Stream};

pub struct Indexer {
    pub(super) writer: Writer,
    pub(super) status: Status,
    vision: Arc<Vision>,
    /// `None` to encode every frame.
    gate: Option<Gate>,
    pictures: bool,
    /// Why the last frame was not examined, if it was not. A frame that stays on screen is no better known.
    unexamined: Option<Reason>,
}

/// What one tick has to go on.
pub enum Input {
    Frame(Frame),
    /// A frame that has waited so long that there is no time to encode it.
    LateFrame(Frame),
    /// No new frame: the last one is still showing.
    SameFrame,
    Nothing(Reason),
}

impl Indexer {
    pub fn new(writer: Writer, vision: Arc<Vision>, status: Status, gate: bool, pictures: bool) -> Self {
        Self { writer, status, vision, gate: gate.then(Gate::default), pictures, unexamined: None }
    }

    pub(super) fn scaler(&self) -> Scaler {
        Scaler::new(self.vision.size(), self.pictures)
    }

    /// Stores one tick. If the encoder fails, the tick is stored as unexamined and the error returned.
    pub(super) fn add(
        &mut self,
        timebase: &Timebase,
        span: Span<Stream>,
        input: Input,
        last_of_file: bool,
    ) -> Result<()> {
        let embedding;
        let mut outcome = Ok(());
        let entry = match &input {
            Input::Nothing(reason) => Entry::Unexamined(*reason),
            Input::SameFrame => self.unexamined.map_or(Entry::Held, Entry::Unexamined),
            Input::Frame(frame) | Input::LateFrame(frame) => {
                let blocks = Blocks::of(&frame.square);
                if self.gate.as_mut().is_some_and(|gate| !gate.changed(&blocks)) {
                    Entry::Held
                } else if matches!(input, Input::LateFrame(_)) {
                    Entry::Unexamined(Reason::Overload)
                } else {
                    match self
                        .vision
                        .encode(&frame.square)
                        .and_then(|embedding| Ok((embedding, frame.jpeg()?)))
                    {
                        Ok((encoded, picture)) => {
                            embedding = encoded;
                            if let Some(gate) = &mut self.gate {
                                gate.encoded(blocks);
                            }
                            Entry::Encoded { embedding: &embedding, picture }
                        }
                        Err(error) => {
                            outcome = Err(error.context("cannot encode a frame"));
                            Entry::Unexamined(Reason::EncoderError)
                        }
                    }
                }
            }
        };
        self.unexamined = if let Entry::Unexamined(reason) = entry { Some(reason) } else { None };
        self.status.update(|status| {
            status.count(self.unexamined.is_none());
            *match entry {
                Entry::Encoded { .. } => &mut status.encoded,
                Entry::Held => &mut status.held,
                Entry::Unexamined(_) => &mut status.unexamined,
            } += 1;
        });
        self.writer.append(timebase, span, entry, last_of_file).and(outcome)
    }
}

//! The moments that a device has given out, so that later requests can name them.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::mark::Mark;
use crate::api::{Code, Problem};
use crate::archive::Stretch;
use crate::time::{BootTime, Mapping, Span, TICK, Time, Wall};

/// Remembers answers, or events.
pub trait Recall: Send + Sync {
    fn recall(&self, id: &str) -> Result<Option<Given>>;
}

/// What is remembered of an answer.
#[derive(Serialize, Deserialize)]
pub struct Given {
    pub text: String,
    /// One that has been erased keeps its place, by which verdicts name the others, but has no length.
    pub moments: Vec<Stretch>,
    /// For each moment, where its subjects are.
    #[serde(default)]
    pub marks: Vec<Option<Mark>>,
    /// The last stretch searched of each view.
    pub searched: Vec<Stretch>,
    /// When it was given, on both clocks.
    pub at: BootTime,
    pub wall_ns: Time<Wall>,
}

impl Given {
    pub fn moment(&self, index: Option<usize>) -> Result<&Stretch, Problem> {
        let (index, count) = (index.unwrap_or(0), self.moments.len());
        match self.moments.get(index) {
            Some(moment) if moment.start == moment.end => {
                Err(Problem::new(Code::NoFootage, "that moment's footage has been erased"))
            }
            Some(moment) => Ok(moment),
            None => Err(Problem::invalid(format!(
                "the answer has no moment {index}: it has {count}, counted from 0"
            ))),
        }
    }

    /// Forgets when the `touched` moments were, and who was in them. Says whether there were any.
    pub fn erase(&mut self, touched: impl Fn(&Stretch) -> bool) -> bool {
        let mut any = false;
        for (index, moment) in self.moments.iter_mut().enumerate().filter(|(_, moment)| touched(moment)) {
            *moment = Stretch::new(&moment.camera, None, Span { start: Time::ZERO, end: Time::ZERO }, None);
            self.marks.get_mut(index).map(Option::take);
            any = true;
        }
        any
    }

    /// Fails if its times no longer name the same footage.
    pub fn check_clock(&self, mapping: &Mapping) -> Result<(), Problem> {
        let message = "the device's clock has been set since that answer, so its times have moved: ask again";
        let moved = (mapping.wall(self.at) - self.wall_ns).saturating_abs() > TICK;
        if moved { Err(Problem::new(Code::NoFootage, message)) } else { Ok(()) }
    }
}

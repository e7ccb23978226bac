//! Shows who is meant, by drawing boxes on a picture.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::files::jpeg::Rgba;
use crate::time::{SECOND, Time, Wall};

const YELLOW: [u8; 4] = [255, 214, 0, 255];
const THICKNESS: u32 = 2;

/// Where a moment's subjects are in the whole picture, at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub time: Time<Wall>,
    /// Left, top, right and bottom, in thousandths.
    pub boxes: Vec<[u16; 4]>,
}

impl Mark {
    pub fn draw(&self, jpeg: &[u8]) -> Result<Vec<u8>> {
        let mut picture = Rgba::decode(jpeg)?;
        let size = [picture.width, picture.height];
        for sides in &self.boxes {
            // Just outside the subject, so that a small one is not painted over.
            let at = |side: usize| u32::from(sides[side]) * size[side % 2] / 1000;
            let [left, top] = [0, 1].map(|side| at(side).saturating_sub(THICKNESS));
            let [right, bottom] = [2, 3].map(|side| (at(side) + THICKNESS).min(size[side % 2]));
            for (x, y) in (top..bottom).flat_map(|y| (left..right).map(move |x| (x, y))) {
                if (x - left).min(y - top).min(right - 1 - x).min(bottom - 1 - y) < THICKNESS {
                    picture.pixels[(y * size[0] + x) as usize * 4..][..4].copy_from_slice(&YELLOW);
                }
            }
        }
        crate::files::jpeg::encode(&picture.pixels, size, 85)
    }
}

/// As a link has it: milliseconds, and then the sides, all parted by underscores.
impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.time.timestamp().as_millisecond())?;
        self.boxes.as_flattened().iter().try_for_each(|side| write!(f, "_{side}"))
    }
}

impl FromStr for Mark {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (time, sides) = text.split_once('_').context("it has no boxes")?;
        let sides: Vec<u16> = sides.split('_').map(str::parse).collect::<Result<_, _>>()?;
        Ok(Self {
            time: Time::at(time.parse::<i64>()?.saturating_mul(SECOND / 1000)),
            boxes: sides.as_chunks().0.to_vec(),
        })
    }
}

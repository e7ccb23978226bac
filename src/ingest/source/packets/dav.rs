//! Dahua's `.dav` files, which Amcrest, Lorex and others use too.
//!
//! Each frame has a header of 24 bytes that starts with `DHAV`, some extra fields, its data, and a trailer of 8 that
//! starts with `dhav`. The header holds the recorder's clock to the second, and a 16-bit count of milliseconds.

use std::io;
use std::path::Path;

use jiff::civil::DateTime;

use super::{Packet, Window};
use crate::time::{Nanos, SECOND};

const HEADER: usize = 24;
const TRAILER: usize = 8;
const LONGEST_FRAME: usize = 16 << 20;
const KEY_FRAME: u8 = 0xfd;
const OTHER_FRAMES: [u8; 2] = [0xfc, 0xfe];
const MILLISECOND: Nanos = SECOND / 1000;
const HOUR: Nanos = 3600 * SECOND;
/// The clock counts whole seconds, so it may differ this much from the milliseconds with both being right.
const AGREEMENT: Nanos = 3 * SECOND / 2;

struct Frame {
    clock: Option<DateTime>,
    milliseconds: u16,
    /// The length of a frame, which key frames state.
    spacing: Option<Nanos>,
    data: Vec<u8>,
}

fn clock(packed: u32) -> Option<DateTime> {
    let field = |shift: u32, bits: u32| (packed >> shift & ((1 << bits) - 1)) as i8;
    let year = 2000 + i16::from(field(26, 6));
    DateTime::new(year, field(22, 4), field(17, 5), field(12, 5), field(6, 6), field(0, 6), 0).ok()
}

fn spacing(extra: &[u8]) -> Option<Nanos> {
    let format = extra.chunks_exact(4).find(|field| field[0] == 0x81)?;
    SECOND.checked_div(format[3].into())
}

/// The next frame of video. It passes over sound and damage, for up to `reach` bytes.
fn next_frame(window: &mut Window, key: bool, mut reach: usize) -> io::Result<Option<Frame>> {
    while let (Ok(header), true) = (<[u8; HEADER]>::try_from(window.peek(HEADER)?), reach > 0) {
        let word =
            |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        let (kind, length, data_at) = (header[4], word(12) as usize, HEADER + usize::from(header[22]));
        let plausible = header.starts_with(b"DHAV") && (data_at + TRAILER..=LONGEST_FRAME).contains(&length);
        let bytes = if plausible { window.peek(length)? } else { &[] };
        let whole = plausible && bytes.len() == length && bytes[length - TRAILER..].starts_with(b"dhav");
        let wanted = whole && (kind == KEY_FRAME || (!key && OTHER_FRAMES.contains(&kind)));
        let frame = wanted.then(|| Frame {
            clock: clock(word(16)),
            milliseconds: word(20) as u16,
            spacing: spacing(&bytes[HEADER..data_at]),
            data: bytes[data_at..length - TRAILER].to_vec(),
        });
        let passed = if whole { length } else { 1 };
        window.skip(passed);
        reach = reach.saturating_sub(passed);
        if frame.is_some() {
            return Ok(frame);
        }
    }
    Ok(None)
}

/// The recorder's clock at the first frame that can be decoded, if this is such a file.
pub fn recorded_at(path: &Path) -> Option<DateTime> {
    let mut window = Window::open(path).ok()?;
    let marked = window.peek(5).is_ok_and(|start| start.starts_with(b"DHAV") || start == b"DAHUA");
    // A file that was cut from a longer one starts within a frame.
    if !marked && !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dav")) {
        return None;
    }
    next_frame(&mut window, true, if marked { usize::MAX } else { LONGEST_FRAME }).ok()??.clock
}

/// Follows the milliseconds while the clock agrees with them, and the clock across a skip.
#[derive(Default)]
struct Timestamps {
    /// A reading of the clock, and the time of the frame that had it.
    anchor: Option<(DateTime, Nanos)>,
    /// The last frame's time and milliseconds.
    last: Option<(Nanos, u16)>,
    spacing: Nanos,
}

impl Timestamps {
    fn time(&mut self, frame: &Frame) -> Nanos {
        const WRAP: Nanos = (1 << 16) * MILLISECOND;
        self.spacing = frame.spacing.unwrap_or(self.spacing);
        let Some((last, milliseconds)) = self.last else {
            (self.anchor, self.last) = (frame.clock.map(|clock| (clock, 0)), Some((0, frame.milliseconds)));
            return 0;
        };
        let step = match Nanos::from(frame.milliseconds.wrapping_sub(milliseconds)) * MILLISECOND {
            0 => self.spacing,
            step => step,
        };
        let mut time = last + step;
        if let Some((clock, (then, at))) = frame.clock.zip(self.anchor) {
            let by_clock = at + clock.duration_since(then).as_secs() * SECOND;
            let ahead = by_clock - time;
            let wrapped = time + (ahead + WRAP / 2).div_euclid(WRAP) * WRAP;
            let summer_time = step <= AGREEMENT.max(2 * self.spacing) && (ahead - HOUR).abs() <= AGREEMENT;
            if (by_clock - wrapped).abs() <= AGREEMENT && wrapped > last - AGREEMENT {
                time = wrapped;
            } else {
                // A clock that is set back has skipped nothing.
                time = if summer_time || by_clock < last {
                    last + step.min(self.spacing.max(AGREEMENT))
                } else {
                    by_clock
                };
                self.anchor = Some((clock, time));
            }
        }
        self.last = Some((time, frame.milliseconds));
        time
    }
}

pub(super) struct Frames {
    window: Window,
    timestamps: Timestamps,
}

impl Frames {
    pub fn new(window: Window) -> Self {
        Self { window, timestamps: Timestamps::default() }
    }
}

impl Iterator for Frames {
    type Item = io::Result<Packet>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = next_frame(&mut self.window, self.timestamps.last.is_none(), usize::MAX).transpose()?;
        Some(frame.map(|frame| Packet { time: Some(self.timestamps.time(&frame)), data: frame.data }))
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;

    use super::*;

    /// The times of frames at 10 FPS, each with its clock in seconds and its milliseconds.
    fn times(frames: impl IntoIterator<Item = (i64, i64)>) -> Vec<Nanos> {
        let (mut timestamps, start) =
            (Timestamps::default(), jiff::civil::datetime(2026, 3, 1, 23, 59, 0, 0));
        let frame = |(seconds, milliseconds): (i64, i64)| Frame {
            clock: Some(start + seconds.seconds()),
            milliseconds: milliseconds as u16,
            spacing: Some(SECOND / 10),
            data: Vec::new(),
        };
        frames.into_iter().map(|stamps| timestamps.time(&frame(stamps)) / MILLISECOND).collect()
    }

    #[test]
    fn a_skip_of_any_length_is_kept_to_the_millisecond() {
        for skip in [2_000, 60_000, 65_536, 200_300, 3_600_000, 90_000_000] {
            let real = [0, 100, 200 + skip, 300 + skip];
            assert_eq!(times(real.map(|time| ((time + 700) / 1000, time + 65_400))), real);
        }
    }

    #[test]
    fn the_clock_is_followed_where_the_milliseconds_say_nothing() {
        assert_eq!(times([(0, 0), (0, 100), (40, 200), (40, 300)]), [0, 100, 40_000, 40_100]);
        assert_eq!(times([(0, 0), (0, 0), (0, 0), (40, 0)]), [0, 100, 200, 40_000]);
    }

    #[test]
    fn a_change_of_the_clocks_is_no_skip() {
        for change in [3600, -3600, -20] {
            assert_eq!(times([(0, 0), (0, 100), (change, 200), (change, 300)]), [0, 100, 200, 300]);
        }
    }
}

//! The video of MPEG transport and program streams. Hikvision's exports are the latter, whatever they are named.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use super::{Packet, Window};
use crate::time::{Nanos, SECOND};

const CELL: usize = 188;
const SYNC: u8 = 0x47;
const PACK: [u8; 4] = [0, 0, 1, 0xba];
/// Timestamps count this often a second, and wrap after 33 bits.
const HERTZ: i64 = 90_000;
const WRAP: i64 = 1 << 33;
/// A longer step forwards is a break in the recording, and so is one as long backwards.
const LONGEST_STEP: i64 = HERTZ;
/// From decoding a frame to showing it.
const LONGEST_DELAY: i64 = 10 * HERTZ;
const MOST_AHEAD: usize = 64;
const LONGEST_PACKET: usize = 16 << 20;

#[derive(Clone, Copy)]
enum Layout {
    Program,
    /// Cells are this far apart.
    Transport(usize),
}

fn layout(window: &mut Window) -> io::Result<Option<Layout>> {
    let start = window.peek(8 * 204)?;
    // Hikvision puts 40 bytes of its own first.
    if start.starts_with(&PACK) || start.starts_with(b"IMKH") {
        return Ok(Some(Layout::Program));
    }
    let in_step =
        |stride: &usize| (0..*stride).any(|at| (0..7).all(|n| start.get(at + n * stride) == Some(&SYNC)));
    Ok([CELL, 192, 204].into_iter().find(in_step).map(Layout::Transport))
}

fn is_video(packet: &[u8]) -> bool {
    matches!(packet, [0, 0, 1, 0xe0..=0xef, ..])
}

/// A PES packet's times of showing and of decoding, and its data.
fn unpack(packet: &[u8]) -> Option<(Option<[i64; 2]>, &[u8])> {
    let stamp = |at: usize| {
        let [a, b, c, d, e] = <[u8; 5]>::try_from(packet.get(at..at + 5)?).ok()?.map(i64::from);
        Some((a >> 1 & 7) << 30 | b << 22 | c >> 1 << 15 | d << 7 | e >> 1)
    };
    let (stamps, at, data) = if packet.get(6)? >> 6 == 2 {
        (packet.get(7)? >> 6, 9, 9 + usize::from(*packet.get(8)?))
    } else {
        // MPEG-1: stuffing, perhaps a buffer's size, and then the timestamps.
        let at = 6 + packet[6..].iter().take_while(|byte| **byte == 0xff).count();
        let at = if packet.get(at)? >> 6 == 1 { at + 2 } else { at };
        let stamps = packet.get(at)? >> 4 & 3;
        (stamps, at, at + [1, 1, 5, 10][usize::from(stamps)])
    };
    let times = match stamps {
        2 => Some([stamp(at)?; 2]),
        3 => Some([stamp(at)?, stamp(at + 5)?]),
        _ => None,
    };
    Some((times, packet.get(data..)?))
}

/// From one timestamp to another, by the shorter way round.
fn between(from: i64, to: i64) -> i64 {
    (to - from + WRAP / 2).rem_euclid(WRAP) - WRAP / 2
}

/// Keeps the time that timestamps skip, and carries on where they start again.
#[derive(Default)]
struct Timestamps {
    /// The last timestamp of decoding, and its time.
    last: Option<(i64, i64)>,
    /// The latest time of showing.
    shown: i64,
    spacing: i64,
    broken: bool,
}

impl Timestamps {
    /// `None` for timestamps that are damaged: far from those on both sides, which are near each other.
    fn time(&mut self, [shown, decoded]: [i64; 2], next: Option<[i64; 2]>, restarts: bool) -> Option<Nanos> {
        let near = |from, to| between(from, to).abs() <= LONGEST_STEP;
        let delay = between(decoded, shown);
        if let Some(((before, _), [_, next])) = self.last.zip(next)
            && near(before, next)
            && !(near(before, decoded) && delay.abs() <= LONGEST_DELAY)
        {
            return None;
        }
        let time = self.last.map_or(-delay, |(before, time)| {
            let step = between(before, decoded);
            self.broken |= step.abs() > LONGEST_STEP;
            if step < -LONGEST_STEP || (restarts && step.abs() > LONGEST_STEP) {
                return self.shown + self.spacing - delay;
            }
            self.spacing = if (1..=LONGEST_STEP).contains(&step) { step } else { self.spacing };
            time + step
        });
        (self.last, self.shown) = (Some((decoded, time)), self.shown.max(time + delay));
        Some((time + delay).saturating_mul(SECOND / 10_000) / (HERTZ / 10_000))
    }
}

struct Unit {
    stamps: Option<[i64; 2]>,
    /// The stream says that its clock starts afresh here.
    restarts: bool,
    data: Vec<u8>,
}

/// The packets of the first video stream.
pub(super) struct Video {
    window: Window,
    layout: Layout,
    /// Its PID, or in a program stream its number.
    stream: Option<u16>,
    /// A transport stream's packet, so far.
    partial: Vec<u8>,
    /// Whether a cell of that packet, or of the last whole one, marked a new clock.
    marked: bool,
    restarts: bool,
    ahead: VecDeque<Unit>,
    timestamps: Timestamps,
}

impl Video {
    pub fn open(path: &Path) -> io::Result<Self> {
        Self::recognise(path)?.ok_or_else(|| io::Error::other("it is no MPEG stream"))
    }

    fn recognise(path: &Path) -> io::Result<Option<Self>> {
        let (mut window, timestamps) = (Window::open(path)?, Timestamps::default());
        let layout = layout(&mut window)?;
        Ok(layout.map(|layout| Self {
            window,
            layout,
            stream: None,
            partial: Vec::new(),
            marked: false,
            restarts: false,
            ahead: VecDeque::new(),
            timestamps,
        }))
    }

    fn next_of_program(&mut self) -> io::Result<Option<Vec<u8>>> {
        while let Ok(start) = <[u8; 6]>::try_from(self.window.peek(6)?) {
            // Only these have a length. Anything else is a pack's header, or damage.
            let [0, 0, 1, stream @ 0xbb..=0xff, high, low] = start else {
                self.window.skip(1);
                continue;
            };
            let length = 6 + usize::from(u16::from_be_bytes([high, low]));
            let packet = self.window.peek(length)?;
            let wanted = is_video(packet) && *self.stream.get_or_insert(stream.into()) == u16::from(stream);
            let packet = wanted.then(|| packet.to_vec());
            self.window.skip(length);
            if packet.is_some() {
                return Ok(packet);
            }
        }
        Ok(None)
    }

    fn next_of_transport(&mut self, stride: usize) -> io::Result<Option<Vec<u8>>> {
        loop {
            let cell = self.window.peek(stride + 1)?;
            if cell.len() < CELL {
                return Ok(Some(std::mem::take(&mut self.partial)).filter(|packet| !packet.is_empty()));
            }
            if cell[0] != SYNC || cell.get(stride).is_some_and(|next| *next != SYNC) {
                self.window.skip(1);
                continue;
            }
            let (begins, pid) = (cell[1] & 0x40 != 0, u16::from_be_bytes([cell[1] & 0x1f, cell[2]]));
            let adaptation = if cell[3] & 0x20 != 0 { 1 + usize::from(cell[4]) } else { 0 };
            let payload = cell.get(4 + adaptation..CELL).filter(|_| cell[3] & 0x10 != 0).unwrap_or_default();
            let mut finished = Vec::new();
            if begins && is_video(payload) && *self.stream.get_or_insert(pid) == pid {
                finished = std::mem::replace(&mut self.partial, payload.to_vec());
                self.restarts |= std::mem::take(&mut self.marked);
            } else if self.stream == Some(pid) && (1..LONGEST_PACKET).contains(&self.partial.len()) {
                self.partial.extend(payload);
            }
            self.marked |= self.stream == Some(pid) && adaptation > 1 && cell[5] & 0x80 != 0;
            self.window.skip(stride);
            if !finished.is_empty() {
                return Ok(Some(finished));
            }
        }
    }

    /// Reads on until a packet with timestamps follows the first in `ahead`.
    fn look_ahead(&mut self) -> io::Result<()> {
        while !self.ahead.iter().skip(1).any(|unit| unit.stamps.is_some()) && self.ahead.len() < MOST_AHEAD {
            let packet = match self.layout {
                Layout::Program => self.next_of_program()?,
                Layout::Transport(stride) => self.next_of_transport(stride)?,
            };
            let Some(packet) = packet else { break };
            if let Some((stamps, data)) = unpack(&packet).filter(|(_, data)| !data.is_empty()) {
                self.ahead.push_back(Unit {
                    stamps,
                    restarts: std::mem::take(&mut self.restarts),
                    data: data.into(),
                });
            }
        }
        Ok(())
    }

    fn next_packet(&mut self) -> io::Result<Option<Packet>> {
        self.look_ahead()?;
        let Some(Unit { stamps, restarts, data }) = self.ahead.pop_front() else { return Ok(None) };
        let next = self.ahead.iter().find_map(|unit| unit.stamps);
        Ok(Some(Packet {
            time: stamps.and_then(|stamps| self.timestamps.time(stamps, next, restarts)),
            data,
        }))
    }
}

impl Iterator for Video {
    type Item = io::Result<Packet>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_packet().transpose()
    }
}

/// Whether this is an MPEG stream whose timestamps skip or start again.
pub(super) fn is_broken_up(path: &Path) -> io::Result<bool> {
    let Some(mut video) = Video::recognise(path)? else { return Ok(false) };
    while !video.timestamps.broken && video.next_packet()?.is_some() {}
    Ok(video.timestamps.broken)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both are in tenths of a second.
    fn times(stamps: &[i64], marked: Option<usize>) -> Vec<Option<Nanos>> {
        let mut timestamps = Timestamps::default();
        let stamp = |index: usize| stamps.get(index).map(|stamp| [(stamp * HERTZ / 10).rem_euclid(WRAP); 2]);
        let time = |index| timestamps.time(stamp(index).unwrap(), stamp(index + 1), marked == Some(index));
        (0..stamps.len()).map(time).map(|time| time.map(|time| time * 10 / SECOND)).collect()
    }

    #[test]
    fn a_skip_is_kept_but_not_a_wrap_a_restart_or_a_damaged_timestamp() {
        assert_eq!(times(&[50, 51, 651, 652], None), [0, 1, 601, 602].map(Some));
        assert_eq!(times(&[50, 51, 651, 652], Some(2)), [0, 1, 2, 3].map(Some));
        assert_eq!(times(&[-2, -1, 0, 1], None), [0, 1, 2, 3].map(Some));
        assert_eq!(times(&[500, 501, 7, 8], None), [0, 1, 2, 3].map(Some));
        assert_eq!(times(&[50, 51, 9000, 53], None), [Some(0), Some(1), None, Some(3)]);
    }
}

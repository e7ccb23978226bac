//! Decides which frames are kept. Video can start only at a key frame, so it is kept in whole groups from one to the next.

use std::collections::VecDeque;

use crate::archive::Packet;
use crate::config::VideoMode;
use crate::time::{Nanos, SECOND, Stream, TICK, Time};

/// Kept on either side of activity.
const MARGIN: Nanos = 5 * SECOND;
/// News of activity may be this late. With none for longer, nobody is looking, and all is kept.
const LATEST_NEWS: Nanos = 3 * SECOND;
/// Frames that would take more memory than this are kept, in case they are needed.
const MOST_WAITING_BYTES: usize = 32 << 20;

pub enum Verdict {
    Keep(Packet),
    /// Some frames are left out here.
    Skip,
}

pub struct Keeper {
    keeps_all: bool,
    /// Frames that later activity may still call for. While any wait, all that follow do.
    waiting: VecDeque<Packet>,
    waiting_bytes: usize,
    decided: VecDeque<Verdict>,
    keep_until: Time<Stream>,
    last_tick: Option<Time<Stream>>,
}

impl Keeper {
    pub fn new(mode: VideoMode) -> Self {
        Self {
            keeps_all: mode == VideoMode::All,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            decided: VecDeque::new(),
            keep_until: Time::MIN,
            last_tick: None,
        }
    }

    pub fn tick(&mut self, time: Time<Stream>, is_active: bool) {
        self.last_tick = Some(time);
        if is_active {
            self.keep_until = self.keep_until.max(time + MARGIN);
            self.forget_before(time - TICK - MARGIN);
            self.keep_waiting();
        }
    }

    pub fn add(&mut self, packet: Packet) {
        let is_watched = self.last_tick.is_some_and(|last| packet.time - last <= LATEST_NEWS);
        let may_stop = packet.kind.is_key() && packet.time > self.keep_until && !self.keeps_all;
        let (waits, time) = (is_watched && (may_stop || !self.waiting.is_empty()), packet.time);
        self.waiting_bytes += packet.data.len();
        self.waiting.push_back(packet);
        if !waits || self.waiting_bytes > MOST_WAITING_BYTES {
            self.keep_waiting();
        }
        self.forget_before(time - LATEST_NEWS - TICK - MARGIN);
    }

    fn keep_waiting(&mut self) {
        self.decided.extend(self.waiting.drain(..).map(Verdict::Keep));
        self.waiting_bytes = 0;
    }

    /// Drops the groups that end before `time`.
    fn forget_before(&mut self, time: Time<Stream>) {
        let first = self.waiting.iter().rposition(|packet| packet.kind.is_key() && packet.time <= time);
        if let Some(first @ 1..) = first {
            self.waiting_bytes -= self.waiting.drain(..first).map(|packet| packet.data.len()).sum::<usize>();
            self.decided.push_back(Verdict::Skip);
        }
    }

    pub fn end_stream(&mut self) {
        (self.waiting, self.waiting_bytes) = Default::default();
    }

    pub fn next(&mut self) -> Option<Verdict> {
        self.decided.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::archive::Kind;
    use crate::testing::packet;

    const FRAME: Nanos = SECOND / 10;

    /// The numbers of those kept of two minutes of frames. Ticks come `late` frames after their time, until `blind`.
    fn kept(mode: VideoMode, group: i64, active: &BTreeSet<i64>, late: i64, blind: i64) -> Vec<i64> {
        let (mut keeper, mut kept, mut needs_key) = (Keeper::new(mode), Vec::new(), true);
        for frame in 0..1200 {
            keeper.add(packet(frame * FRAME, if frame % group == 0 { Kind::Key } else { Kind::Delta }, &[0]));
            if let seen @ 0.. = frame - late
                && seen % 5 == 0
                && seen < blind
            {
                keeper.tick(Time::at(seen * FRAME), active.contains(&(seen / 5)));
            }
            while let Some(verdict) = keeper.next() {
                let Verdict::Keep(packet) = verdict else {
                    needs_key = true;
                    continue;
                };
                assert!(!std::mem::take(&mut needs_key) || packet.kind.is_key());
                kept.push(packet.time.nanos() / FRAME);
            }
        }
        kept
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn five_seconds_either_side_of_activity_are_kept_and_little_more(
            group in 1..80_i64, late in 0..20_i64, active in prop::collection::btree_set(0..230_i64, 0..6),
        ) {
            let kept = kept(VideoMode::Activity, group, &active, late, i64::MAX);
            prop_assert!(kept.is_sorted_by(|a, b| a < b));
            for frame in 0..1200 {
                let distance = active.iter().map(|tick| (frame - tick * 5).abs()).min().unwrap_or(i64::MAX);
                let is_kept = kept.binary_search(&frame).is_ok();
                prop_assert!(is_kept || distance > 50, "{frame} is missing");
                prop_assert!(!is_kept || distance <= 55 + group || frame <= late + group, "{frame} is kept");
            }
        }
    }

    #[test]
    fn all_is_kept_if_that_is_wanted_or_while_nobody_looks() {
        assert_eq!(kept(VideoMode::All, 20, &BTreeSet::new(), 0, i64::MAX), Vec::from_iter(0..1200));
        assert!(
            kept(VideoMode::Activity, 20, &BTreeSet::new(), 0, 600).ends_with(&Vec::from_iter(560..1200))
        );
    }
}

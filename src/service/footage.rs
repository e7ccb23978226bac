//! One camera's footage in a range: what can be searched, and what is missing and why.

use std::sync::Arc;

use super::answer::{Gap, Stretch};
use crate::grounding::Frame;
use crate::name::Name;
use crate::store::{Content, Reason, Segment, Space};
use crate::time::{Mapping, Nanos, SECOND, Span, TICK, Time, Wall};

/// Unexamined time up to this long does not split a run. The head reads the frame before it in its place, so
/// that an event under overload is still one moment. The answer reports the time as a gap all the same.
const LONGEST_BRIDGE: Nanos = 15 * SECOND;
/// Keeps an answer to a size that brokers carry.
const MOST_GAPS: usize = 50;

/// A part of the range.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Piece {
    span: Span<Wall>,
    file_start: Option<Time<Wall>>,
    /// `None` if it can be searched.
    missing: Option<Reason>,
}

/// What the range should hold beyond the last stored tick.
pub struct Tail {
    pub end: Time<Wall>,
    pub reason: Reason,
    /// Frames this recent are still on their way, and are not missed.
    pub in_flight: Nanos,
}

pub struct Footage<'a> {
    pub camera: &'a Name,
    pub range: Span<Wall>,
    /// Unbroken stretches of frames, and for each the start of the file that it comes from.
    pub runs: Vec<Vec<Frame<'a>>>,
    pub file_starts: Vec<Option<Time<Wall>>>,
    pieces: Vec<Piece>,
}

impl<'a> Footage<'a> {
    /// `damaged` is the sequence numbers of the ring's unreadable segments.
    pub fn gather(
        camera: &'a Name,
        segments: &'a [Arc<Segment>],
        damaged: &[u64],
        space: &Space,
        mapping: &Mapping,
        range: Span<Wall>,
    ) -> Self {
        let mut footage =
            Self { camera, range, runs: Vec::new(), file_starts: Vec::new(), pieces: Vec::new() };
        let mut bridge = Vec::new();
        for segment in segments {
            let timebase = &segment.header.timebase;
            let (zero, file_start) = (timebase.zero(mapping), timebase.file_start(mapping));
            let Some(extent) =
                segment.span().map(|span| span.placed(zero)).filter(|span| span.end > range.start)
            else {
                continue;
            };
            // Of a segment past the range, only the first tick matters: it says why the time before is missing.
            let mut ticks =
                if extent.start < range.end { segment.ticks() } else { Vec::from_iter(segment.first()) };
            if damaged.iter().any(|lost| lost + 1 == segment.sequence) {
                ticks[0].gap_before = Reason::Damaged;
            } else if segment.sequence > 0 && Arc::ptr_eq(segment, &segments[0]) && !ticks[0].damaged() {
                ticks[0].gap_before = Reason::Expired;
            }
            let foreign = (segment.header.space != *space).then_some(Reason::OtherEncoder);
            for tick in ticks {
                let span = tick.span.placed(zero);
                // A file has nothing before its start. A camera's story begins with its oldest tick, unless
                // what came before was lost; how much was is not known, so one tick stands for it.
                let lost = (tick.gap_before == Reason::Damaged).then_some(span.start - TICK);
                let begins = file_start.filter(|_| footage.pieces.is_empty());
                if let Some(start) = begins.or(footage.reached()).or(lost) {
                    footage.miss(Span { start, end: span.start }, tick.gap_before, file_start);
                }
                let Some(inside) = span.within(range) else { continue };
                let missing =
                    if let Content::Unexamined(reason) = tick.content { Some(reason) } else { foreign };
                footage.add(Piece { span: inside, file_start, missing });
                match tick.place().filter(|_| missing.is_none()) {
                    Some(place) => footage.extend(
                        Frame { span, codes: segment.row(place), scale: place.scale },
                        file_start,
                        &mut bridge,
                    ),
                    None => bridge.push(span),
                }
            }
        }
        footage
    }

    /// How far the range is accounted for; `None` while an unbounded one has not begun.
    fn reached(&self) -> Option<Time<Wall>> {
        self.pieces
            .last()
            .map(|piece| piece.span.end)
            .or(Some(self.range.start).filter(|start| *start > Time::MIN))
    }

    fn miss(&mut self, span: Span<Wall>, reason: Reason, file_start: Option<Time<Wall>>) {
        if let Some(span) = span.within(self.range) {
            let file_start = file_start.filter(|start| *start <= span.start);
            self.add(Piece { span, file_start, missing: Some(reason) });
        }
    }

    fn add(&mut self, piece: Piece) {
        match self.pieces.last_mut() {
            Some(last)
                if (last.span.end, last.missing, last.file_start)
                    == (piece.span.start, piece.missing, piece.file_start) =>
            {
                last.span.end = piece.span.end;
            }
            _ => self.pieces.push(piece),
        }
    }

    /// Adds `frame` to the current run if only `bridge`, the unexamined ticks since, lies between them.
    fn extend(&mut self, frame: Frame<'a>, file_start: Option<Time<Wall>>, bridge: &mut Vec<Span<Wall>>) {
        let before = self.runs.last().and_then(|run| run.last()).copied().filter(|before| {
            let reach =
                bridge.iter().try_fold(before.span.end, |end, span| (span.start == end).then_some(span.end));
            reach == Some(frame.span.start)
                && frame.span.start - before.span.end <= LONGEST_BRIDGE
                && self.file_starts.last() == Some(&file_start)
        });
        match (before, self.runs.last_mut()) {
            (Some(before), Some(run)) => {
                run.extend(bridge.iter().map(|&span| Frame { span, ..before }).chain([frame]))
            }
            _ => {
                self.runs.push(vec![frame]);
                self.file_starts.push(file_start);
            }
        }
        bridge.clear();
    }

    /// Accounts for the time after the last stored tick. `watched_from` stands in for a start if there is none.
    pub fn finish(&mut self, tail: &Tail, watched_from: Time<Wall>) {
        let start = self.reached().unwrap_or(watched_from);
        let on_its_way = !self.pieces.is_empty() && tail.end - start <= tail.in_flight;
        if !on_its_way {
            self.miss(Span { start, end: tail.end }, tail.reason, None);
        }
    }

    /// Where the footage searched ends.
    pub fn end(&self) -> Option<Time<Wall>> {
        self.pieces.last().map(|piece| piece.span.end)
    }

    /// What was searched, and what was not.
    pub fn account(&self) -> (Vec<Stretch>, Vec<Gap>) {
        let (mut coverage, mut gaps) = (Vec::new(), Vec::new());
        for piece in coarsened(&self.pieces) {
            let stretch = Stretch::new(self.camera, piece.span, piece.file_start);
            match piece.missing {
                None => coverage.push(stretch),
                Some(reason) => gaps.push(Gap { stretch, reason }),
            }
        }
        (coverage, gaps)
    }
}

/// Joins the gaps that are nearest to each other until few enough are left. Coverage is understated, never
/// overstated, and a joined gap takes the reason of its longest part.
fn coarsened(pieces: &[Piece]) -> Vec<Piece> {
    let gaps: Vec<usize> = (0..pieces.len()).filter(|index| pieces[*index].missing.is_some()).collect();
    let mut pairs: Vec<&[usize]> = gaps.windows(2).collect();
    pairs.sort_by_key(|pair| pieces[pair[1]].span.start - pieces[pair[0]].span.end);
    let mut joins_previous = vec![false; pieces.len()];
    for pair in &pairs[..gaps.len().saturating_sub(MOST_GAPS)] {
        joins_previous[pair[0] + 1..=pair[1]].fill(true);
    }
    let indexed: Vec<(&Piece, bool)> = pieces.iter().zip(joins_previous).collect();
    let join = |group: &[(&Piece, bool)]| {
        let longest = group
            .iter()
            .map(|(piece, _)| *piece)
            .max_by_key(|piece| (piece.missing.is_some(), piece.span.length()));
        let span = Span { start: group[0].0.span.start, end: group[group.len() - 1].0.span.end };
        Piece { span, missing: longest.and_then(|piece| piece.missing), ..*group[0].0 }
    };
    indexed.chunk_by(|_, next| next.1).map(join).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::{Entry, Ring, SegmentLimits, Timebase, Writer};

    fn space(encoder: &str) -> Space {
        Space { encoder: encoder.into(), preprocessing: String::new(), dimensions: 2 }
    }

    fn ticks(start: i64, end: i64) -> Span<Wall> {
        Span { start: Time::at(start * TICK), end: Time::at(end * TICK) }
    }

    /// One tick a letter: encoded, held, unexamined, or a dot for a stalled camera.
    fn ring(story: &str) -> Vec<Arc<Segment>> {
        let folder = tempfile::tempdir().unwrap();
        let ring = Ring::open(folder.path()).unwrap();
        let mut writer = Writer::new(
            ring.clone(),
            "gate",
            space("a"),
            SegmentLimits { length: 50 * SECOND, bytes: 1 << 20 },
        );
        for (tick, letter) in (0..).zip(story.chars()) {
            let entry = match letter {
                'e' => Entry::Encoded { embedding: &[1.0, 0.0], picture: Vec::new() },
                'h' => Entry::Held,
                'u' => Entry::Unexamined(Reason::Overload),
                _ => {
                    writer.interrupt(Reason::Stalled);
                    continue;
                }
            };
            let timebase = Timebase::Boot { boot: 0, file_start_ns: None };
            writer.append(&timebase, ticks(tick, tick + 1).placed(Time::ZERO), entry, false).unwrap();
        }
        ring.segments()
    }

    /// A piece's start and end in ticks, and why it is missing.
    type Row = (i64, i64, Option<Reason>);

    /// The length of each run, and each piece.
    fn read(story: &str, encoder: &str, range: Span<Wall>, now: i64) -> (Vec<usize>, Vec<Row>) {
        let (camera, segments) = (Name::resembling("gate"), ring(story));
        let mut footage =
            Footage::gather(&camera, &segments, &[], &space(encoder), &Mapping::default(), range);
        footage.finish(
            &Tail { end: Time::at(now * TICK), reason: Reason::CameraDown, in_flight: 2 * TICK },
            Time::ZERO,
        );
        let piece =
            |piece: &Piece| (piece.span.start.nanos() / TICK, piece.span.end.nanos() / TICK, piece.missing);
        (footage.runs.iter().map(Vec::len).collect(), coarsened(&footage.pieces).iter().map(piece).collect())
    }

    #[test]
    fn overload_is_a_gap_inside_a_run_and_an_outage_splits_runs() {
        let (runs, pieces) = read("ehuue..eh", "a", Span::ALWAYS, 10);
        assert_eq!(runs, [5, 2]);
        assert_eq!(
            pieces,
            [
                (0, 2, None),
                (2, 4, Some(Reason::Overload)),
                (4, 5, None),
                (5, 7, Some(Reason::Stalled)),
                (7, 9, None)
            ]
        );
    }

    #[test]
    fn time_before_and_after_the_footage_is_a_gap_when_it_was_asked_for() {
        let (_, pieces) = read("eh", "a", ticks(-4, 99), 8);
        assert_eq!(
            pieces,
            [(-4, 0, Some(Reason::NotRecorded)), (0, 2, None), (2, 8, Some(Reason::CameraDown))]
        );
        assert_eq!(read("e......e", "a", ticks(2, 5), 8), (vec![], vec![(2, 5, Some(Reason::Stalled))]));
        assert_eq!(read("", "a", Span::ALWAYS, 1), (vec![], vec![(0, 1, Some(Reason::CameraDown))]));
    }

    #[test]
    fn expired_and_damaged_segments_are_named() {
        let (camera, segments) = (Name::resembling("gate"), ring(&"e".repeat(150)));
        for (damaged, range, span, reason) in [
            (&[][..], ticks(0, 150), ticks(0, 100), Reason::Expired),
            (&[0], ticks(0, 150), ticks(0, 100), Reason::Damaged),
            (&[0], Span::ALWAYS, ticks(99, 100), Reason::Damaged),
        ] {
            let footage =
                Footage::gather(&camera, &segments[1..], damaged, &space("a"), &Mapping::default(), range);
            assert_eq!(footage.pieces[0], Piece { span, file_start: None, missing: Some(reason) });
        }
    }

    #[test]
    fn another_encoders_embeddings_are_never_searched() {
        assert_eq!(read("eh", "b", Span::ALWAYS, 2), (vec![], vec![(0, 2, Some(Reason::OtherEncoder))]));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]

        #[test]
        fn pieces_tile_the_range_and_never_overstate_coverage(story in "e[ehu.]{0,500}", start in -5_i64..200, length in 1_i64..400) {
            let (_, pieces) = read(&story, "a", ticks(start, start + length), 1000);
            prop_assert_eq!((pieces[0].0, pieces[pieces.len() - 1].1), (start, start + length));
            prop_assert!(pieces.windows(2).all(|pair| pair[0].1 == pair[1].0));
            prop_assert!(pieces.iter().filter(|piece| piece.2.is_some()).count() <= MOST_GAPS);
            for (start, end, _) in pieces.into_iter().filter(|piece| piece.2.is_none()) {
                prop_assert!(story[start as usize..end as usize].chars().all(|letter| "eh".contains(letter)));
            }
        }
    }
}

//! Lays a recorder's short files end to end. Such a series becomes one import, with one background for the
//! tracker, one table and one memory map, however many files it has.

use std::path::PathBuf;

use super::seen::Version;
use crate::archive::SourceFile;
use crate::files;
use crate::ingest::source::playlist::{Playlist, Shape};
use crate::time::{Nanos, SECOND, Span, Stream, Time, Wall};

pub const LONGEST_SERIES: Nanos = 3600 * SECOND;
/// A longer file is an import of its own.
const LONGEST_PART: Nanos = 330 * SECOND;
/// Names are exact only to the second, so a file that is named this long after the last one's end still follows it.
const SEAM: Nanos = SECOND * 6 / 5;
/// For that reason too, a file may be named a second before it starts.
const OVERLAP: Nanos = SECOND + SEAM;
/// At a seam the timeline catches up with the names by at most this, which no tick notices.
const SLEW: Nanos = SECOND / 5;

/// A recording that was found in a folder.
#[derive(Clone, Debug)]
pub struct Found {
    pub path: PathBuf,
    /// What an export's manifest calls it.
    pub name: String,
    /// As its name says.
    pub start: Time<Wall>,
    pub version: Version,
}

#[derive(Clone)]
pub struct Part {
    pub found: Found,
    pub sha256: String,
    /// `None` for a file that must be read alone.
    pub shape: Option<Shape>,
}

/// It is never empty.
pub struct Series {
    /// Each with when it starts.
    parts: Vec<(Part, Time<Wall>)>,
}

/// When a file starts that is `named` for a time near the `end` of the one before. `None` if they truly overlap.
fn place(end: Time<Wall>, named: Time<Wall>) -> Option<Time<Wall>> {
    match named - end {
        late if late > SEAM => Some(named),
        late if late >= -OVERLAP => Some(end + late.clamp(0, SLEW)),
        _ => None,
    }
}

impl Series {
    pub fn new(first: Part) -> Self {
        let start = first.found.start;
        Self { parts: vec![(first, start)] }
    }

    /// Gives the part back if it cannot follow.
    pub fn add(&mut self, part: Part) -> Option<Part> {
        let (last, at) = self.parts.last().expect("it is never empty");
        let joins = |(before, shape): &(&Shape, &Shape)| {
            before.format == shape.format && before.length.max(shape.length) <= LONGEST_PART
        };
        let pair = last.shape.as_ref().zip(part.shape.as_ref()).filter(joins);
        let start = pair.and_then(|(before, _)| place(*at + before.length, part.found.start));
        let Some(start) = start.filter(|_| part.found.start - self.start() < LONGEST_SERIES) else {
            return Some(part);
        };
        self.parts.push((part, start));
        None
    }

    pub fn start(&self) -> Time<Wall> {
        self.parts[0].1
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = &Part> {
        self.parts.iter().map(|(part, _)| part)
    }

    /// The files before the one that is shown at `time`, that one, and those after it.
    pub fn split_around(mut self, time: Time<Wall>) -> impl Iterator<Item = Self> {
        let has_ended = |(part, at): &(Part, Time<Wall>)| {
            part.shape.as_ref().is_some_and(|shape| *at + shape.length <= time)
        };
        let shown = self.parts.partition_point(has_ended).min(self.parts.len() - 1);
        let (after, alone) = (self.parts.split_off(shown + 1), self.parts.split_off(shown));
        [self.parts, alone, after].into_iter().filter(|parts| !parts.is_empty()).map(|parts| Self { parts })
    }

    /// It does not depend on the time zone that the names were read in. The names count, as a camera that shows
    /// nothing may give the same bytes every hour.
    pub fn id(&self) -> String {
        let line = |(part, at): &(Part, Time<Wall>)| {
            format!("{} {} {}\n", part.sha256, *at - self.start(), part.found.name)
        };
        files::sha256(String::from_iter(self.parts.iter().map(line)).as_bytes())
    }

    /// The last reaches to the end of the import, however long that turns out to be.
    pub fn sources(&self) -> Vec<SourceFile<Stream>> {
        let source = |(part, at): &(Part, Time<Wall>)| {
            let end = part.shape.as_ref().map_or(Time::MAX, |shape| *at + shape.length);
            let span = Span { start: *at, end }.counted_from(self.start());
            SourceFile { file: part.found.name.clone(), sha256: part.sha256.clone(), span }
        };
        self.parts.iter().map(source).collect()
    }

    /// `None` for a single file.
    pub fn playlist(&self) -> Option<Playlist> {
        let file = |(part, at): &(Part, Time<Wall>)| {
            let shape = part.shape.as_ref()?;
            Some((part.found.path.clone(), *at - self.start() - shape.first, shape.zero))
        };
        let files =
            self.parts.iter().map(file).collect::<Option<Vec<_>>>().filter(|files| files.len() > 1)?;
        Some(Playlist { files, length: self.sources().last()?.span.end.nanos() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MILLISECOND: Nanos = SECOND / 1000;

    fn part(named: Nanos, length: Nanos, format: &str) -> Part {
        let found =
            Found { path: "a".into(), name: "a".into(), start: Time::at(named), version: Version::default() };
        Part {
            found,
            sha256: String::new(),
            shape: Some(Shape { format: format.into(), first: 0, zero: 0, length }),
        }
    }

    #[test]
    fn a_missing_file_stays_a_gap_and_what_cannot_follow_is_given_back() {
        let mut series = Series::new(part(0, 10 * SECOND, "h264"));
        assert!(series.add(part(12 * SECOND, 10 * SECOND, "h264")).is_none());
        assert_eq!(series.sources()[1].span.start.nanos(), 12 * SECOND);
        for (named, length, format) in
            [(17, 10, "h264"), (22, 10, "h265"), (22, 900, "h264"), (3600, 10, "h264")]
        {
            assert!(
                series.add(part(named * SECOND, length * SECOND, format)).is_some(),
                "{named} {length} {format}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn an_hour_named_to_the_second_has_no_gap_and_stays_near_its_true_times(
            first in 0..1000_i64,
            lengths in prop::collection::vec(8000..12_000_i64, 290),
            // How much the camera's clock loses or gains on the recorder's, in millionths.
            drift in -300..300_i64,
        ) {
            let named = |time: Nanos| time / SECOND * SECOND;
            let (mut time, mut series, mut truth) = (first * MILLISECOND, None::<Series>, Vec::new());
            for length in lengths.iter().map(|length| length * MILLISECOND) {
                let part = part(named(time), length, "h264");
                match &mut series {
                    Some(series) => prop_assert!(series.add(part).is_none()),
                    None => series = Some(Series::new(part)),
                }
                truth.push(time);
                time += length + length / 1_000_000 * drift;
            }
            let sources = series.unwrap().sources();
            for (pair, time) in sources.windows(2).zip(truth) {
                prop_assert!((0..=SLEW).contains(&(pair[1].span.start - pair[0].span.end)));
                prop_assert!((pair[0].span.start.nanos() - time).abs() <= SEAM);
            }
        }
    }
}

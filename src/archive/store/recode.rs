//! Encodes a segment again from its pictures, for another encoder.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::format::{Content, Header, Location, Reason, Tick};
use super::ring::Ring;
use super::segment::{INDEX, Segment};
use crate::grounding::quantise;
use crate::inference::Space;

impl Ring {
    /// The closed segments that are not in `space`, and have pictures.
    pub fn to_recode(&self, space: &Space) -> Vec<Arc<Segment>> {
        let mut segments = self.sealed();
        segments.retain(|segment| segment.header.space != *space && segment.has_pictures());
        segments
    }

    /// Replaces the segment's index in one rename. Its pictures stay as they are, and so do its readers' views.
    pub fn recode(
        &self,
        old: &Arc<Segment>,
        space: &Space,
        mut encode: impl FnMut(&[u8]) -> Result<Vec<f32>>,
    ) -> Result<()> {
        let (ticks, pictures) = (old.ticks(), old.pictures().context("its pictures have expired")?);
        let header = Header {
            space: space.clone(),
            capacity: ticks.len(),
            salt: fastrand::u32(..),
            ..old.header.clone()
        };
        let (mut bytes, mut rows) = (header.encode()?, Vec::<u8>::new());
        // The row that the last tick had, and where its frame is now.
        let mut last: Option<(u32, Option<Location>)> = None;
        for (index, tick) in ticks.iter().copied().enumerate() {
            let lost = Content::Unexamined(Reason::OtherEncoder);
            let content = match (tick.location(), last) {
                (None, _) => tick.content,
                (Some(location), Some((row, moved))) if location.row == row => {
                    moved.map_or(lost, |Location { row, scale, row_checksum, .. }| {
                        Content::Repeated(Location { row, scale, row_checksum, ..location })
                    })
                }
                (Some(location), _) => {
                    let embedding = pictures.read(location).map(|jpeg| encode(&jpeg)).transpose()?;
                    let moved = embedding.map(|embedding| {
                        let ((codes, scale), row) =
                            (quantise(&embedding), (rows.len() / space.dimensions) as u32);
                        rows.extend(bytemuck::cast_slice(&codes));
                        Location {
                            row,
                            scale,
                            row_checksum: crc32fast::hash(bytemuck::cast_slice(&codes)),
                            ..location
                        }
                    });
                    last = Some((location.row, moved));
                    moved.map_or(lost, Content::Encoded)
                }
            };
            bytes.extend(Tick { content, ..tick }.encode(header.salt, index));
        }
        ensure!(!rows.is_empty(), "none of its pictures can be read");
        let looks = old.looks_again(space, encode)?;

        let _editing = crate::sync::lock(&self.editing);
        ensure!(old.ticks() == ticks, "some of it was erased meanwhile");
        if !looks.is_empty() {
            // Beside the old ones, which serve until the index is replaced.
            old.append_notes(&looks)?.sync_data()?;
        }
        let (draft, path) = (self.folder().join("recoded"), self.path(old.sequence, INDEX));
        let mut file = File::create(&draft)?;
        file.write_all(&[bytes, rows].concat()).and_then(|()| file.sync_all())?;
        self.replace(old, || {
            fs::rename(&draft, &path)?;
            Segment::open(&path, old.sequence)?.context("a new segment did not read back")
        })?;
        Ok(crate::files::remove_if_there(&draft)?)
    }
}

//! Tells whether a recorder has finished with a file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

/// For a file that cannot show that it is complete, as a stream may end anywhere.
const STREAM: Duration = Duration::from_secs(30);
/// A file that shows that it is incomplete has been given up on after this.
const ABANDONED: Duration = Duration::from_secs(600);
const MOST_BOXES: usize = 64;

/// An MP4 is a series of boxes that each state their length, and its index is one of them (ISO 14496-12, 4.2).
fn of_mp4(path: &Path) -> io::Result<Duration> {
    let file = File::open(path)?;
    let (length, mut at, mut kinds) = (file.metadata()?.len(), 0_u64, Vec::<[u8; 4]>::new());
    while at < length || at == 0 {
        let mut head = [[0; 4]; 4];
        let read = file.read_at(head.as_flattened_mut(), at)?;
        let [short, kind, high, low] = head;
        if read >= 8 && (at == 0 && &kind != b"ftyp" || &kind == b"moof" || kinds.len() > MOST_BOXES) {
            return Ok(STREAM);
        }
        let size = match u32::from_be_bytes(short) {
            1 => u64::from(u32::from_be_bytes(high)) << 32 | u64::from(u32::from_be_bytes(low)),
            size => size.into(),
        };
        // A size of 0 means "to the end", which is what a muxer writes until it knows.
        if size < 8 || read < 8 {
            return Ok(if kinds.contains(b"moov") && read >= 8 { STREAM } else { ABANDONED });
        }
        kinds.push(kind);
        at = at.saturating_add(size);
    }
    let is_complete = at == length && kinds.contains(b"moov") && kinds.contains(b"mdat");
    Ok(if is_complete { Duration::ZERO } else { ABANDONED })
}

/// How long the file must have stayed unchanged to count as whole.
pub fn patience_for(path: &Path) -> Duration {
    of_mp4(path).unwrap_or(STREAM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_mp4_is_whole_only_at_its_last_byte() {
        let boxed = |kind: &[u8]| [&20_u32.to_be_bytes(), kind, &[7; 12]].concat();
        let file = tempfile::NamedTempFile::new().unwrap();
        let patience = |bytes: &[u8]| {
            std::fs::write(&file, bytes).unwrap();
            patience_for(file.path())
        };
        for order in [[b"ftyp", b"moov", b"mdat"], [b"ftyp", b"mdat", b"moov"]] {
            let whole = order.map(|kind| boxed(kind)).concat();
            assert_eq!(patience(&whole), Duration::ZERO);
            assert!((0..whole.len()).all(|cut| patience(&whole[..cut]) == ABANDONED));
        }
        assert_eq!(patience(&[b"ftyp", b"moov", b"moof", b"mdat"].map(|kind| boxed(kind)).concat()), STREAM);
        assert_eq!(patience(&[0x47; 376]), STREAM);
    }
}

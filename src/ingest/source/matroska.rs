//! Tells when Matroska or WebM files have been joined end to end. GStreamer plays only the first, with no error.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

/// The id of the element that every such file starts with (RFC 8794, 11.2.1).
const HEADER: [u8; 4] = [0x1a, 0x45, 0xdf, 0xa3];

/// The bytes of an id or a size. The leading zeroes of the first say how many follow.
fn number(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut first = [0];
    file.read_exact(&mut first)?;
    if first == [0] {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![first[0]; 1 + first[0].leading_zeros() as usize];
    file.read_exact(&mut bytes[1..])?;
    Ok(bytes)
}

/// Goes from element to element, and fails at the end of the file.
fn find_second_header(path: &Path) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    if number(&mut file)? != HEADER {
        return Err(io::ErrorKind::InvalidData.into());
    }
    loop {
        let bytes = number(&mut file)?;
        let all_ones = (1 << (7 * bytes.len())) - 1;
        let size = bytes.iter().fold(0, |size, byte| size << 8 | i64::from(*byte)) & all_ones;
        // A file that was written as a stream leaves sizes unknown. The element's children then follow.
        if size != all_ones {
            file.seek_relative(size)?;
        }
        if number(&mut file)? == HEADER {
            return Ok(());
        }
    }
}

pub fn is_joined(path: &Path) -> bool {
    find_second_header(path).is_ok()
}

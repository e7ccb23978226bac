//! The bytes of a chunk's table. `docs/reference/storage.md` describes them; a change here needs a new format version.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::archive::store::Timebase;
use crate::files;
use crate::time::{Stream, Time};
use crate::words::words;

pub const VERSION: u32 = 1;
pub const RECORD_BYTES: usize = size_of::<Raw>();
/// A header's length and checksum.
pub const PREFIX_BYTES: usize = 8;

words! { Codec { H264 = "h264", H265 = "h265" } }

/// What a decoder must be told before the first frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VideoFormat {
    pub codec: Codec,
    /// The contents of an MP4's `avcC` or `hvcC` box.
    #[serde(with = "hex")]
    pub config: Vec<u8>,
    pub width: u16,
    pub height: u16,
    pub pixel_aspect: [u32; 2],
    /// Clockwise, in degrees.
    pub rotation: u16,
}

impl VideoFormat {
    /// Its name as a browser's `canPlayType` takes it (RFC 6381).
    pub fn codec_name(&self) -> String {
        let byte = |index: usize| self.config.get(index).copied().unwrap_or(0);
        match self.codec {
            Codec::H264 => format!("avc1.{}", hex::encode([1, 2, 3].map(byte))),
            Codec::H265 => {
                let compatible = u32::from_be_bytes([2, 3, 4, 5].map(byte)).reverse_bits();
                let tier = if byte(1) & 0x20 == 0 { 'L' } else { 'H' };
                format!("hvc1.{}.{compatible:X}.{tier}{}.{:X}", byte(1) & 0x1f, byte(12), byte(6))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub timebase: Timebase,
    pub video: VideoFormat,
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("plain data");
        [&(json.len() as u32).to_le_bytes()[..], &crc32fast::hash(&json).to_le_bytes(), &json].concat()
    }

    /// With its length. `None` if it is damaged; an error if it is intact but not of this format.
    pub fn decode(table: &[u8]) -> Result<Option<(Self, usize)>> {
        let Some((prefix, rest)) = table.split_first_chunk::<PREFIX_BYTES>() else { return Ok(None) };
        let [length, checksum]: [u32; 2] = bytemuck::pod_read_unaligned(prefix);
        let json = rest.get(..length as usize).filter(|json| length > 0 && crc32fast::hash(json) == checksum);
        json.map(|json| Ok((files::parse_format(json, VERSION)?, PREFIX_BYTES + json.len()))).transpose()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u32)]
pub enum Kind {
    /// A key frame that does not follow on from the frame stored before it.
    First = 1,
    /// A frame that can be decoded alone.
    Key = 2,
    /// A frame that needs all those since the last key frame.
    Delta = 3,
    /// A frame of AAC-LC, in one channel at [`SOUND_RATE`].
    Sound = 4,
}

pub const SOUND_RATE: u32 = 32_000;

impl Kind {
    pub fn is_key(self) -> bool {
        matches!(self, Self::First | Self::Key)
    }
}

/// Where one frame lies. Records are in the order of decoding, which B-frames make differ from that of their times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub time: Time<Stream>,
    pub kind: Kind,
    pub offset: u32,
    pub bytes: u32,
    pub checksum: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Raw {
    time: i64,
    offset: u32,
    bytes: u32,
    checksum: u32,
    kind: u32,
    unused: u32,
    own_checksum: u32,
}

impl Raw {
    fn sum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..RECORD_BYTES - 4])
    }
}

impl Record {
    pub fn encode(&self) -> [u8; RECORD_BYTES] {
        let Self { time, kind, offset, bytes, checksum } = *self;
        let raw = Raw {
            time: time.nanos(),
            offset,
            bytes,
            checksum,
            kind: kind as u32,
            unused: 0,
            own_checksum: 0,
        };
        bytemuck::cast(Raw { own_checksum: raw.sum(), ..raw })
    }

    /// `None` if it is damaged or erased.
    pub fn decode(record: &[u8; RECORD_BYTES]) -> Option<Self> {
        let raw @ Raw { offset, bytes, checksum, .. } = bytemuck::cast(*record);
        let kind = Kind::from_repr(raw.kind).filter(|_| raw.sum() == raw.own_checksum)?;
        Some(Self { time: Time::at(raw.time), kind, offset, bytes, checksum })
    }

    pub fn range(&self) -> std::ops::Range<u64> {
        self.offset.into()..u64::from(self.offset) + u64::from(self.bytes)
    }
}

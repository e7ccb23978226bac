//! Reads the video packets of files whose times GStreamer would lose.
//!
//! It has no demuxer for Dahua's files, and its MPEG demuxers close up the time that a recorder skipped.

mod dav;
mod mpeg;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::{AppSrc, AppSrcCallbacks};

pub use dav::recorded_at;

use crate::sync::lock;
use crate::time::{Nanos, SECOND};

/// Added to every time, as a frame may be shown before the first that is stored.
const LEAD: Nanos = 10 * SECOND;

struct Packet {
    /// When it is shown, from the first packet. The rest of a long frame has no time of its own.
    time: Option<Nanos>,
    data: Vec<u8>,
}

type Packets = Box<dyn Iterator<Item = io::Result<Packet>> + Send>;

/// A file, read forwards, in which one can look ahead.
struct Window {
    file: File,
    bytes: Vec<u8>,
    at: usize,
}

impl Window {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, bytes: Vec::new(), at: 0 })
    }

    /// Fewer than `length` only at the end of the file.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.bytes.len() - self.at < length {
            self.bytes.drain(..std::mem::take(&mut self.at));
            (&self.file).take(length.max(1 << 16) as u64).read_to_end(&mut self.bytes)?;
        }
        Ok(&self.bytes[self.at..self.bytes.len().min(self.at + length)])
    }

    /// No further than has been peeked at.
    fn skip(&mut self, length: usize) {
        self.at = self.bytes.len().min(self.at + length);
    }
}

/// The caps of the video that this packet is from, if it tells.
fn format_of(data: &[u8]) -> Option<&'static str> {
    let has = |wanted: fn(u8, u8) -> bool| {
        data.windows(5).any(|bytes| matches!(*bytes, [0, 0, 1, code, next] if wanted(code, next)))
    };
    // H.264 and H.265 have no start code above 0x7f, so MPEG's are looked for first.
    if data.starts_with(&[0xff, 0xd8]) {
        Some("image/jpeg")
    } else if has(|code, _| code == 0xb6) {
        Some("video/mpeg,mpegversion=4,systemstream=false")
    } else if has(|code, _| code == 0xb3 || code == 0xb5) {
        Some("video/mpeg,mpegversion=2,systemstream=false")
    } else if has(|code, next| code == 0x40 && next == 1) {
        Some("video/x-h265,stream-format=byte-stream")
    } else if has(|code, _| code & 0x9f == 7) {
        Some("video/x-h264,stream-format=byte-stream")
    } else {
        None
    }
}

pub struct PacketReader {
    packets: Packets,
    format: &'static str,
    length: Nanos,
}

impl PacketReader {
    /// `None` for a file that GStreamer reads rightly.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Self::selection(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn selection(path: &Path) -> io::Result<Option<Self>> {
        // GStreamer says what is wrong with a file that does not open.
        if !path.is_file() {
            return Ok(None);
        }
        let open: fn(&Path) -> io::Result<Packets> = if dav::recorded_at(path).is_some() {
            |path| Ok(Box::new(dav::Frames::new(Window::open(path)?)))
        } else if mpeg::is_broken_up(path)? {
            |path| Ok(Box::new(mpeg::Video::open(path)?))
        } else {
            return Ok(None);
        };
        let (mut format, mut length) = (None, 0);
        for packet in open(path)?.map_while(Result::ok) {
            format = format.or_else(|| format_of(&packet.data));
            length = length.max(packet.time.unwrap_or(0));
        }
        let unknown = || io::Error::other("its video is encrypted, or is not H.264, H.265, MPEG or MJPEG");
        Ok(Some(Self { packets: open(path)?, format: format.ok_or_else(unknown)?, length }))
    }

    pub fn attach(self, source: gst::Element) -> Result<()> {
        let source = source.downcast::<AppSrc>().map_err(|_| anyhow!("the source is not an appsrc"))?;
        let clock_time = |time: Nanos| gst::ClockTime::from_nseconds(time.max(0) as u64);
        source.set_caps(Some(&self.format.parse()?));
        source.set_duration(clock_time(self.length));
        let packets = Mutex::new(self.packets);
        let need_data = move |source: &AppSrc, _| {
            // These fail only while the pipeline shuts down.
            let _ = match lock(&packets).next() {
                Some(Ok(Packet { time, data })) => {
                    let mut buffer = gst::Buffer::from_mut_slice(data);
                    buffer.make_mut().set_pts(time.map(|time| clock_time(time + LEAD)));
                    source.push_buffer(buffer)
                }
                Some(Err(error)) => {
                    gst::element_error!(source, gst::ResourceError::Read, ("{error}"));
                    source.end_of_stream()
                }
                None => source.end_of_stream(),
            };
        };
        source.set_callbacks(AppSrcCallbacks::builder().need_data(need_data).build());
        Ok(())
    }
}

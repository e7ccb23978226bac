//! What a camera sees now.

use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use tokio::time::timeout;

use super::Evidence;
use super::mp4::fragments::Fragmenter;
use crate::api::{Code, Problem};
use crate::archive::{CameraState, Packet, Place, check_known};
use crate::name::Name;
use crate::time::{Nanos, SECOND, Span, Time, Wall};

/// A picture that was last true longer ago than this is not live.
const OLDEST: Nanos = 15 * SECOND;
/// For a key frame, and then for each frame.
const PATIENCE: Duration = Duration::from_secs(20);

/// A camera's own video as a fragmented MP4. It ends when the camera stops, or changes its format.
pub struct LiveVideo {
    frames: Receiver<Packet>,
    fragmenter: Fragmenter,
    head: Option<Vec<u8>>,
}

async fn next_frame(frames: &mut Receiver<Packet>) -> Option<Packet> {
    timeout(PATIENCE, frames.recv()).await.ok()?.ok()
}

impl LiveVideo {
    pub fn content_type(&self) -> String {
        format!("video/mp4; codecs=\"{}\"", self.fragmenter.format.codec_name())
    }

    pub async fn next(&mut self) -> Option<Vec<u8>> {
        if let Some(head) = self.head.take() {
            return Some(head);
        }
        loop {
            let frame =
                next_frame(&mut self.frames).await.filter(|frame| frame.format == self.fragmenter.format)?;
            if let Some(fragment) = self.fragmenter.add(frame) {
                return Some(fragment);
            }
        }
    }
}

impl Evidence {
    /// Fails unless it is streaming and may be seen. Says whether its own video comes in.
    fn check_live(&self, name: &Name) -> Result<bool, Problem> {
        let cameras = self.archive.cameras();
        check_known(&[name.to_string()], cameras.keys(), Code::UnknownCamera)?;
        let status = cameras[name].status.get();
        match status.state {
            _ if cameras.retention(name).pictures == 0 => {
                Err(Problem::new(Code::NoPictures, format!("{name} keeps no pictures, so it is not shown")))
            }
            CameraState::Streaming => Ok(status.video.is_some()),
            _ => Err(Problem::new(Code::NoFootage, format!("{name} is not streaming"))),
        }
    }

    /// Its newest JPEG, with the latest time at which the scene is known to have looked so.
    pub fn live_picture(&self, camera: &Name) -> Result<(Time<Wall>, Vec<u8>), Problem> {
        self.check_live(camera)?;
        let mapping = self.archive.mapping();
        let span = Span { start: mapping.now() - OLDEST, end: mapping.now() };
        let pictures =
            self.archive.pictures(&Place { camera: camera.clone(), zone: None, span }, &mapping)?;
        let newest = pictures.last().and_then(|(shown, picture)| Some((shown.end, picture.read()?)));
        newest.ok_or_else(|| Problem::new(Code::NoPictures, format!("{camera} has no recent picture")))
    }

    /// Waits for the next key frame.
    pub async fn live_video(&self, camera: &Name) -> Result<LiveVideo, Problem> {
        let none = || {
            Problem::new(
                Code::NoPictures,
                format!("no H.264 or H.265 comes from {camera}, or it keeps no video"),
            )
        };
        let has_video = self.check_live(camera)?;
        let watch = self
            .archive
            .cameras()
            .get(camera)
            .filter(|_| has_video)
            .map(|camera| camera.rings[&None].video.watch());
        let mut frames = watch.ok_or_else(none)?;
        let first_key = async {
            loop {
                match next_frame(&mut frames).await {
                    Some(frame) if !frame.kind.is_key() => {}
                    first => break first,
                }
            }
        };
        let (fragmenter, head) =
            Fragmenter::new(timeout(PATIENCE, first_key).await.ok().flatten().ok_or_else(none)?);
        Ok(LiveVideo { frames, fragmenter, head: Some(head) })
    }
}

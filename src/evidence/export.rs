//! A folder with a range's pictures, a clip of them, and their hashes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::clip;
use crate::archive::Place;
use crate::files;
use crate::name::Name;
use crate::time::{self, Nanos, SECOND, Span, Wall};

const FORMAT: u32 = 1;
pub const LONGEST_EXPORT: Nanos = 3600 * SECOND;

/// It is made beside its folder, and takes that name only when it is whole.
pub struct Export {
    draft: tempfile::TempDir,
    folder: PathBuf,
    frames: Vec<(Span<Wall>, String)>,
    /// The hash and name of each file.
    sums: Vec<(String, String)>,
}

fn times(span: Span<Wall>) -> Value {
    json!({ "start": format!("{:.3}", span.start.timestamp()), "end": format!("{:.3}", span.end.timestamp()) })
}

impl Export {
    pub fn begin(folder: &Path) -> Result<Self> {
        let is_free = !folder.exists() || folder.is_dir() && files::entries(folder).next().is_none();
        ensure!(is_free, "{} exists already, and an export overwrites nothing", folder.display());
        let folder = std::path::absolute(folder)?;
        let parent = folder.parent().unwrap_or(&folder);
        files::create_dir(parent)?;
        let draft =
            tempfile::tempdir_in(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
        files::create_dir(&draft.path().join("frames"))?;
        Ok(Self { draft, folder, frames: Vec::new(), sums: Vec::new() })
    }

    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<Value> {
        fs::write(self.draft.path().join(name), bytes)
            .with_context(|| format!("cannot write {name} for {}", self.folder.display()))?;
        self.sums.push((files::sha256(bytes), name.into()));
        Ok(json!({ "file": name, "sha256": files::sha256(bytes) }))
    }

    pub fn add(&mut self, span: Span<Wall>, jpeg: &[u8]) -> Result<()> {
        let name = format!("frames/{:05}.jpg", self.frames.len() + 1);
        self.write(&name, jpeg)?;
        self.frames.push((span, name));
        Ok(())
    }

    /// Gives the manifest.
    pub fn finish(mut self, device: &Name, place: &Place, clock_synced: bool) -> Result<Value> {
        let mp4 = clip(place.span.start, &self.frames, |name| fs::read(self.draft.path().join(name)).ok())?;
        let mp4 = mp4.with_context(|| format!("{} has no pictures of that time", place.camera))?;
        let (mut manifest, mut frames, mut gaps, mut reached) =
            (times(place.span), Vec::new(), Vec::new(), place.span.start);
        // Times are printed in milliseconds, so a range that was copied from an answer overhangs by less than one.
        let gap = |start, end| {
            Span { start, end }.within(place.span).filter(|gap| gap.length() >= SECOND / 1000).map(times)
        };
        for ((span, name), (hash, _)) in self.frames.iter().zip(&self.sums) {
            gaps.extend(gap(reached, span.start));
            let mut frame = times(*span);
            (frame["file"], frame["sha256"], reached) = (json!(name), json!(hash), span.end);
            frames.push(frame);
        }
        gaps.extend(gap(reached, place.span.end));
        for (key, value) in [
            ("format", json!(FORMAT)),
            ("device", json!(device)),
            ("camera", json!(place.camera)),
            ("zone", json!(place.zone)),
            ("exported_at", json!(time::now().timestamp())),
            ("clock_synced", json!(clock_synced)),
            ("clip", self.write("clip.mp4", &mp4)?),
            ("frames", json!(frames)),
            ("gaps", json!(gaps)),
        ] {
            manifest[key] = value;
        }
        self.write("manifest.json", &serde_json::to_vec_pretty(&manifest)?)?;
        let sums: String = self.sums.iter().map(|(hash, name)| format!("{hash}  {name}\n")).collect();
        self.write("SHA256SUMS", sums.as_bytes())?;
        fs::rename(self.draft.path(), &self.folder)
            .with_context(|| format!("cannot make {}", self.folder.display()))?;
        Ok(manifest)
    }
}

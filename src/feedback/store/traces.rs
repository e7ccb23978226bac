//! What samples keep of footage, so that it can go when the footage does.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Store;
use crate::name::Name;
use crate::state::database::texts;
use crate::time::{Span, Wall};

impl Store {
    /// Deletes each of a camera's samples that `goes`, which is given its time and the checksums of its embeddings.
    pub fn delete_traces(&self, camera: &Name, goes: impl Fn(Span<Wall>, &[u32]) -> bool) -> Result<usize> {
        let mut ids = Vec::new();
        for entry in self.list()?.into_iter().filter(|entry| entry.claim.camera == *camera) {
            let Some(sample) = self.sample(&entry.id)? else { continue };
            let codes = BASE64_STANDARD
                .decode(serde_json::json!(sample.rows)["codes"].as_str().unwrap_or_default())?;
            let rows = Vec::from_iter(codes.chunks(sample.space.dimensions.max(1)).map(crc32fast::hash));
            ids.extend(goes(sample.extent(), &rows).then_some(entry.id));
        }
        self.delete(&ids).map(|()| ids.len())
    }

    pub fn cameras_with_pictures(&self) -> Result<Vec<Name>> {
        let query = "SELECT DISTINCT claim ->> 'camera' FROM samples WHERE pictures";
        let names = self.file.read(|tables| texts(tables, query, []))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Each of a camera's samples loses its pictures, unless the checksum of every one is among those `stored`.
    pub fn keep_only_pictures(&self, camera: &Name, stored: impl FnOnce() -> BTreeSet<u32>) -> Result<()> {
        let mut entries = self.list()?;
        entries.retain(|entry| entry.pictures && entry.claim.camera == *camera);
        if entries.is_empty() {
            return Ok(());
        }
        let stored = stored();
        for id in entries.iter().map(|entry| &entry.id) {
            if self.pictures(id)?.iter().any(|jpeg| !stored.contains(&crc32fast::hash(jpeg))) {
                self.file.write(true, |tables| {
                    tables.execute("DELETE FROM pictures WHERE sample = ?", [id.as_str()])?;
                    let update = "UPDATE samples SET pictures = FALSE, bytes = length(CAST(payload AS BLOB)) WHERE id = ?";
                    Ok(tables.execute(update, [id.as_str()]).map(drop)?)
                })?;
            }
        }
        self.file.scrub()
    }
}

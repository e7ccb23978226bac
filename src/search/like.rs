//! What a request for the same-looking subject is to be compared with.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::Search;
use super::request::Request;
use crate::api::{Code, Problem};
use crate::archive::{Archive, Footage, Snapshot, SubjectId};
use crate::grounding::subjects::{Appearance, Asked};
use crate::inference::Space;
use crate::time::{Mapping, Span};

/// `None` for a question in words.
pub fn appearance(
    search: &Search,
    request: &Request,
    space: &Space,
    mapping: &Mapping,
) -> Result<Option<Appearance>, Problem> {
    if let Some(picture) = &request.like_picture {
        let unusable = |error: anyhow::Error| Problem::invalid(format!("like_picture: {error:#}"));
        let jpeg = BASE64_STANDARD.decode(picture).map_err(|error| unusable(error.into()))?;
        let picture = crate::files::jpeg::Rgba::decode(&jpeg).map_err(unusable)?;
        let embedding = search.models.vision.get().encode_picture(&picture)?;
        return Ok(Some(Appearance { embedding, palette: None }));
    }
    let Some(id) = request.like else { return Ok(None) };
    let unknown = format!("this device has no picture of a subject {id}: it may have expired or been erased");
    appearance_of(&search.archive, id, space, mapping).map(Some).ok_or(Problem::new(Code::NotFound, unknown))
}

fn appearance_of(archive: &Archive, id: SubjectId, space: &Space, mapping: &Mapping) -> Option<Appearance> {
    archive.catalog(mapping).rings.iter().find_map(|stored| {
        let segment = stored.ring.segment_portraying(id)?;
        let (snapshot, zero) = (Snapshot::of(&stored.ring), segment.header.timebase.zero(mapping));
        let span: Span<_> = segment.span()?.placed(zero);
        let footage = Footage::gather(&stored.camera, None, &snapshot, space, mapping, span);
        let stays = footage.subjects(space, &Asked::default()).stays;
        let own = stays.into_iter().filter(|stay| stay.id == id && !stay.portraits.is_empty());
        own.max_by_key(|stay| stay.trail.rects.len()).map(|stay| stay.appearance())
    })
}

//! Serves what a signed link leads to, in the ranges that a video player asks for.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use tokio::sync::Semaphore;

use super::Site;
use super::response::respond;
use crate::api::{Code, Problem};

/// How many thumbnails, and how many clips, are made or wait for the encoder at once.
pub fn limits() -> [Arc<Semaphore>; 2] {
    [4, 2].map(|permits| Arc::new(Semaphore::new(permits)))
}

pub async fn serve(site: &Site, request: Parts) -> Result<Response, Problem> {
    let (daemon, failed) = (site.dispatcher.daemon.clone(), || {
        Problem::new(Code::Failed, "internal error; see the daemon's log")
    });
    let link = request
        .uri
        .path_and_query()
        .and_then(|link| link.as_str().strip_prefix("/media/"))
        .unwrap_or_default();
    let (medium, place, mark) = daemon.evidence.read_link(link)?;
    let permit = site.media[medium as usize].clone().acquire_owned().await;
    let made = tokio::task::spawn_blocking(move || {
        (daemon.evidence.medium(medium, &place, mark.as_ref()), permit).0
    });
    let bytes = made.await.map_err(|_| failed())??;

    // The clip of an occurrence that goes on may have grown since the player's last part.
    let (length, tag) = (bytes.len(), format!("\"{:08x}\"", crc32fast::hash(&bytes)));
    let is_current = request.headers.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let asked = request
        .headers
        .get(header::RANGE)
        .filter(|_| is_current)
        .and_then(|range| http_range_header::parse_range_header(range.to_str().ok()?).ok());
    let (status, part, range) = match asked
        .filter(|ranges| ranges.len() == 1)
        .map(|ranges| ranges.validate(length as u64))
    {
        None => (StatusCode::OK, &bytes[..], None),
        Some(Err(_)) => (StatusCode::RANGE_NOT_SATISFIABLE, &bytes[..0], Some(format!("bytes */{length}"))),
        Some(Ok(ranges)) => {
            let (first, last) = (*ranges[0].start() as usize, *ranges[0].end() as usize);
            (
                StatusCode::PARTIAL_CONTENT,
                &bytes[first..=last],
                Some(format!("bytes {first}-{last}/{length}")),
            )
        }
    };
    let mut response = respond(status, medium.content_type(), part.to_vec());
    // Whoever has the link may show it in a page of their own.
    let always = [
        ("etag", tag),
        ("accept-ranges", "bytes".into()),
        ("cross-origin-resource-policy", "cross-origin".into()),
    ];
    for (name, value) in always.into_iter().chain(range.map(|range| ("content-range", range))) {
        response.headers_mut().insert(name, HeaderValue::try_from(value).map_err(|_| failed())?);
    }
    Ok(response)
}

//! Serves what a signed link leads to, in the ranges that a video player asks for.

use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use http_range_header::parse_range_header;
use tokio::sync::Semaphore;

use super::response::internal_error;
use super::routes::Device;
use crate::api::Problem;
use crate::evidence::Medium;

// So many are made, or wait for the encoder, at once.
static THUMBNAILS: Semaphore = Semaphore::const_new(4);
static CLIPS: Semaphore = Semaphore::const_new(2);

/// The one range that is asked for, or else all the bytes.
fn part(bytes: &[u8], range: Option<&str>) -> Response {
    let length = bytes.len();
    let Some(asked) = range.and_then(|range| parse_range_header(range).ok()).filter(|asked| asked.len() == 1)
    else {
        return bytes.to_vec().into_response();
    };
    let Ok(ranges) = asked.validate(length as u64) else {
        let range = [(header::CONTENT_RANGE, format!("bytes */{length}"))];
        return (StatusCode::RANGE_NOT_SATISFIABLE, range).into_response();
    };
    let (first, last) = (*ranges[0].start() as usize, *ranges[0].end() as usize);
    let range = [(header::CONTENT_RANGE, format!("bytes {first}-{last}/{length}"))];
    (StatusCode::PARTIAL_CONTENT, range, bytes[first..=last].to_vec()).into_response()
}

pub async fn serve(device: Device, uri: Uri, headers: HeaderMap) -> Result<Response, Problem> {
    let evidence = device.daemon.evidence.clone();
    let link = uri.path_and_query().and_then(|link| link.as_str().strip_prefix("/media/"));
    let (medium, place, mark) = evidence.read_link(link.unwrap_or_default())?;
    let permit = if medium == Medium::Clip { &CLIPS } else { &THUMBNAILS }.acquire().await;
    let made = tokio::task::spawn_blocking(move || {
        // It goes with the work, which carries on when a client leaves.
        let _permit = permit;
        evidence.medium(medium, &place, mark.as_ref())
    });
    let bytes = made.await.map_err(internal_error)??;

    // The clip of an occurrence that goes on may have grown since the player's last part.
    let tag = format!("\"{:08x}\"", crc32fast::hash(&bytes));
    let is_current = headers.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let range = headers.get(header::RANGE).filter(|_| is_current).and_then(|range| range.to_str().ok());
    let own_headers = [
        ("content-type", medium.content_type()),
        ("etag", &tag),
        ("accept-ranges", "bytes"),
        // Whoever has the link may show it in a page of their own.
        ("cross-origin-resource-policy", "cross-origin"),
    ];
    Ok((own_headers, part(&bytes, range)).into_response())
}

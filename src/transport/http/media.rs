//! Serves what a signed link leads to, in the ranges that a video player asks for.

use std::io::{self, BufWriter};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream::try_unfold;
use http_range_header::parse_range_header;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::response::internal_error;
use super::routes::Device;
use crate::api::{Code, Problem};
use crate::archive::Place;
use crate::evidence::{Clip, Export, Playback, Target, Whole, Wishes};
use crate::time::{SECOND, Time};

// So many are made, or wait for the encoder, at once.
static THUMBNAILS: Semaphore = Semaphore::const_new(4);
static CLIPS: Semaphore = Semaphore::const_new(3);
// So many are sent as they are made, which lasts for as long as someone watches or downloads.
static ENCODED: Semaphore = Semaphore::const_new(3);
static EXPORTS: Semaphore = Semaphore::const_new(2);
/// A player that seeks hangs up on its last stream, whose place is then soon free.
const WAIT_FOR_A_PLACE: Duration = Duration::from_secs(5);
const BLOCK: u64 = 512 << 10;

/// The permit goes with the work, which carries on when a client leaves.
async fn limited<T: Send + 'static>(
    limit: &'static Semaphore,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let permit = limit.acquire().await;
    spawn_blocking(move || (work(), permit).0).await.map_err(internal_error)?
}

fn body(whole: Whole, range: Range<u64>) -> Body {
    let movie = match whole {
        Whole::Bytes(bytes) => return bytes[range.start as usize..range.end as usize].to_vec().into(),
        Whole::Video(movie) => movie,
    };
    Body::from_stream(try_unfold(range.start, move |start| {
        let (movie, end) = (movie.clone(), range.end.min(start + BLOCK));
        async move {
            let mut block = Vec::new();
            let read = move || movie.write(start..end, false, &mut block).map(|()| block);
            anyhow::Ok(if start < end { Some((spawn_blocking(read).await??, end)) } else { None })
        }
    }))
}

/// The one range that is asked for, or else all of it.
fn in_ranges(whole: Whole, headers: &HeaderMap) -> Response {
    let (length, tag) = match &whole {
        Whole::Bytes(bytes) => (bytes.len() as u64, crc32fast::hash(bytes)),
        Whole::Video(movie) => (movie.length, movie.tag()),
    };
    // The clip of an occurrence that goes on may have grown since the player's last part.
    let tag = format!("\"{tag:08x}\"");
    let is_current = headers.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let asked = headers
        .get(header::RANGE)
        .filter(|_| is_current)
        .and_then(|range| parse_range_header(range.to_str().ok()?).ok());
    let (status, range) = match asked.filter(|asked| asked.len() == 1).map(|asked| asked.validate(length)) {
        None => (StatusCode::OK, 0..length),
        Some(Ok(ranges)) => (StatusCode::PARTIAL_CONTENT, *ranges[0].start()..ranges[0].end() + 1),
        Some(Err(_)) => {
            return (
                StatusCode::RANGE_NOT_SATISFIABLE,
                [(header::CONTENT_RANGE, format!("bytes */{length}"))],
            )
                .into_response();
        }
    };
    let part = (status != StatusCode::OK)
        .then(|| [(header::CONTENT_RANGE, format!("bytes {}-{}/{length}", range.start, range.end - 1))]);
    let own = [
        ("etag", tag),
        ("accept-ranges", "bytes".into()),
        ("content-length", (range.end - range.start).to_string()),
    ];
    (status, own, part, body(whole, range)).into_response()
}

/// Sends what `write` writes, as fast as the client takes it. If that fails, the reply breaks off, and is not ended.
async fn streamed(
    limit: &'static Semaphore,
    write: impl FnOnce(UnixStream) -> Result<()> + Send + 'static,
) -> Result<Body, Problem> {
    let busy = |_| {
        Problem::new(Code::Busy, "the device is making as many clips or exports as it can: try again soon")
    };
    let permit = tokio::time::timeout(WAIT_FOR_A_PLACE, limit.acquire()).await.map_err(busy)?;
    let pair = || -> io::Result<_> {
        let (near, far) = UnixStream::pair()?;
        near.set_nonblocking(true)?;
        Ok((tokio::net::UnixStream::from_std(near)?, far))
    };
    let (near, far) = pair().map_err(anyhow::Error::from)?;
    let work = spawn_blocking(move || (write(far), permit).0);
    Ok(Body::from_stream(try_unfold((near, work), async |(mut near, work)| {
        let mut block = Vec::with_capacity(BLOCK as usize);
        if near.read_buf(&mut block).await? > 0 {
            return Ok(Some((block, (near, work))));
        }
        work.await?.inspect_err(|error| tracing::warn!("{error:#}")).map(|()| None)
    })))
}

/// A player may add `as` and `from` after a link's signature.
fn wishes(link: &str, headers: &HeaderMap) -> Wishes {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let field = |name: &str| link.split('&').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
    // Apple's players all take H.265, and take no file that is sent as it is made.
    let is_apples = text(header::USER_AGENT).contains("Mac OS X");
    Wishes {
        playback: field("as").and_then(|word| word.parse().ok()).or(is_apples.then_some(Playback::Original)),
        from: field("from")
            .and_then(|time| time.parse::<i64>().ok())
            .map(|time| Time::at(time.saturating_mul(SECOND / 1000))),
        continues: !text(header::RANGE).is_empty() && !text(header::RANGE).starts_with("bytes=0-"),
    }
}

async fn export(device: Device, place: Place, by: String) -> Result<Response, Problem> {
    let (archive, time) = (device.daemon.archive.clone(), place.span.start.timestamp());
    let time = time.to_zoned_datetime(archive.config().time_zone.clone());
    let name = format!("attachment; filename=\"{}-{}.zip\"", place.camera, time.strftime("%F-%H%M%S"));
    let checked = (archive.clone(), place.clone());
    limited(&CLIPS, move || Export::of(&checked.0, checked.1).map(drop)).await?;
    let zip = streamed(&EXPORTS, move |to| Export::of(&archive, place)?.zip(&by, BufWriter::new(to))).await?;
    Ok(([(header::CONTENT_DISPOSITION, name)], zip).into_response())
}

pub async fn serve(device: Device, uri: Uri, headers: HeaderMap) -> Result<Response, Problem> {
    let evidence = device.daemon.evidence.clone();
    let link =
        uri.path_and_query().and_then(|link| link.as_str().strip_prefix("/media/")).unwrap_or_default();
    let ((target, place), wishes) = (evidence.read_link(link)?, wishes(link, &headers));
    let content_type = target.content_type();
    let response = match target {
        Target::Thumbnail(mark) => {
            let jpeg = limited(&THUMBNAILS, move || evidence.thumbnail(&place, mark.as_ref())).await?;
            in_ranges(Whole::Bytes(jpeg.into()), &headers)
        }
        Target::Clip => match limited(&CLIPS, move || evidence.clip(&place, wishes)).await? {
            Clip::Whole(whole) => in_ranges(whole, &headers),
            Clip::Streamed(write) => streamed(&ENCODED, move |to| write(to.as_fd())).await?.into_response(),
        },
        Target::Export { by } => export(device, place, by).await?,
    };
    // Whoever has the link may show it in a page of their own.
    Ok(([("content-type", content_type), ("cross-origin-resource-policy", "cross-origin")], response)
        .into_response())
}

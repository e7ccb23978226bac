//! Serves what a camera sees now.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use futures_util::stream::unfold;

use super::response::internal_error;
use super::routes::Device;
use crate::api::{Problem, Stamp};
use crate::name::Name;

fn camera(Path(name): Path<String>) -> Result<Name, Problem> {
    name.parse().map_err(Problem::invalid)
}

pub async fn picture(device: Device, name: Path<String>) -> Result<impl IntoResponse, Problem> {
    let (camera, evidence) = (camera(name)?, device.daemon.evidence.clone());
    let (time, jpeg) = tokio::task::spawn_blocking(move || evidence.live_picture(&camera))
        .await
        .map_err(internal_error)??;
    Ok(([("content-type", "image/jpeg".into()), ("momentd-time", Stamp::from(time).to_string())], jpeg))
}

pub async fn video(device: Device, name: Path<String>) -> Result<impl IntoResponse, Problem> {
    let video = device.daemon.evidence.live_video(&camera(name)?).await?;
    // A proxy such as nginx would otherwise hold the frames back.
    let headers = [("content-type", video.content_type()), ("x-accel-buffering", "no".into())];
    let fragments = unfold(video, async |mut video| Some((Ok::<_, Infallible>(video.next().await?), video)));
    Ok((headers, Body::from_stream(fragments)))
}

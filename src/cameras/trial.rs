//! The operation that tests a camera, and gives its picture or says what to do.

use std::time::Duration;

use base64::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CameraSetup, secrets};
use crate::api::{Body, Call, Code, Lane, Operation, Problem};
use crate::archive::{CameraState, check_known};
use crate::config::{Camera, CameraSettings, Source};
use crate::ingest::{NEXT, NoFrame, cause_and_step, glimpse};
use crate::name::Name;
use crate::time;

/// For each way of reading a camera. Someone is waiting, so it is shorter than a recorder's.
const PATIENCE: Duration = Duration::from_secs(15);

/// Connect to a camera and get one picture. Nothing is stored.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("anyOf" = [{"required": ["camera"]}, {"required": ["settings"]}]))]
pub struct TestCamera {
    /// Alone, it is tested as it is set up. With `settings`, its stored password is used as a save would use it.
    camera: Option<Name>,
    settings: Option<CameraSettings>,
}

/// Why a camera could not be used.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraTrouble {
    cause: String,
    next_step: String,
    /// That of its certificate, if that was refused. Send it back to trust that certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    certificate_sha256: Option<String>,
}

impl CameraTrouble {
    /// `usual_step` is for an error that names none.
    pub(super) fn of(error: &anyhow::Error, usual_step: &str) -> Self {
        let explained = format!("{error:#}");
        let (cause, next_step) = explained.rsplit_once(NEXT).unwrap_or((&explained, usual_step));
        let fingerprint = error.downcast_ref::<NoFrame>().and_then(|refused| refused.fingerprint.clone());
        Self {
            cause: cause.into(),
            next_step: next_step.into(),
            certificate_sha256: fingerprint.map(|seen| seen.0),
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CameraTested {
    /// A JPEG from `source`, in Base64, if that works.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("contentEncoding" = "base64"))]
    picture: Option<String>,
    /// What is wrong with `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    trouble: Option<CameraTrouble>,
    /// What is wrong with `video_source`. It is tried only if `source` works.
    #[serde(skip_serializing_if = "Option::is_none")]
    video_trouble: Option<CameraTrouble>,
}

impl TestCamera {
    fn subject(&self, setup: &CameraSetup) -> Result<Camera, Problem> {
        let config = setup.archive.config();
        match (&self.settings, &self.camera) {
            (Some(settings), name) => {
                let stored = name.as_ref().and_then(|name| config.origins.added.cameras.get(name));
                secrets::completed(settings, stored)?.camera().map_err(Problem::invalid)
            }
            (None, Some(name)) => {
                check_known(&[name.to_string()], config.cameras.keys(), Code::UnknownCamera)?;
                Ok(config.cameras[name].clone())
            }
            (None, None) => Err(Problem::invalid("give camera, settings or both")),
        }
    }

    /// A device serves one reader at a time, so one that is being recorded shows its latest stored picture.
    fn recorded_picture(setup: &CameraSetup, source: &Source) -> Option<Vec<u8>> {
        let (cameras, mapping) = (setup.archive.cameras(), setup.archive.mapping());
        let (name, _) = cameras.iter().filter(|_| source.remote().is_none()).find(|(_, camera)| {
            camera.settings.source == *source && camera.status.get().state == CameraState::Streaming
        })?;
        let place = setup.latest_picture(&setup.archive.catalog(&mapping), name, &mapping)?;
        setup.archive.pictures(&place, &mapping).ok()?.pop()?.1.read()
    }
}

impl Operation for TestCamera {
    type Owner = CameraSetup;
    type Reply = CameraTested;
    const TOPIC: &str = "camera/test";
    const LANE: Lane = Lane::Cameras;
    const OVER_MQTT: bool = false;

    fn read(body: Body) -> Result<Self, Problem> {
        secrets::read(body)
    }

    fn serve(&self, setup: &CameraSetup, call: &Call) -> Result<CameraTested, Problem> {
        call.job.check()?;
        let camera = self.subject(setup)?;
        if camera.source == Source::Imports {
            return Err(Problem::invalid("a camera with no source has nothing to test"));
        }
        let is_paused = |name: &&Name| {
            setup
                .archive
                .cameras()
                .get(*name)
                .is_some_and(|own| own.status.get().state == CameraState::Paused)
        };
        if let Some(name) = self.camera.as_ref().filter(is_paused) {
            return Err(Problem::invalid(format!(
                "{name} is paused, so it is not looked at: resume it first"
            )));
        }
        let patience = PATIENCE.min(time::duration(camera.first_frame_timeout));
        let look = |source: &Source| match Self::recorded_picture(setup, source) {
            Some(jpeg) => Ok(jpeg),
            None => glimpse(source, camera.decoder, camera.frame_rate, patience, &call.job.stop)
                .map(|seen| seen.jpeg)
                .map_err(|error| CameraTrouble::of(&error, cause_and_step(source, &error.to_string()).1)),
        };
        // One after the other, as a camera locks an account after a few wrong passwords.
        Ok(match look(&camera.source) {
            Ok(jpeg) => CameraTested {
                picture: Some(BASE64_STANDARD.encode(jpeg)),
                trouble: None,
                video_trouble: camera.video_source.as_ref().and_then(|source| look(source).err()),
            },
            Err(trouble) => CameraTested { picture: None, trouble: Some(trouble), video_trouble: None },
        })
    }
}

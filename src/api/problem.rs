//! Why a request failed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Code {
    /// The payload starts like JSON and is malformed.
    InvalidJson,
    /// A field is unknown, missing or out of range. The message names it.
    InvalidRequest,
    /// The request, or the reply, is over a limit that the message names.
    PayloadTooLarge,
    /// The question does not say what to look for.
    EmptyQuery,
    /// The question has more characters or tokens than the model takes.
    QueryTooLong,
    /// The device has no camera of that name.
    UnknownCamera,
    /// None of the cameras has a zone of that name.
    UnknownZone,
    /// A time cannot be read, or a range is empty.
    InvalidTime,
    /// The MQTT response topic is malformed, or is one of momentd's own.
    BadResponseTopic,
    /// The request waited until after its `expires_at`.
    Expired,
    /// Too many requests wait already, or the footage is being indexed. Try again soon.
    Busy,
    /// The broker or the device cannot be reached. Only commands give this.
    Offline,
    /// The device did not reply in time. Only commands give this.
    Timeout,
    /// The job was cancelled.
    Cancelled,
    /// The device has given no such answer or event, or has forgotten it.
    UnknownAnswer,
    /// There is no footage of that time.
    NoFootage,
    /// The pictures of that time have expired, were erased or were never stored.
    NoPictures,
    /// No captioner is installed or configured.
    NoCaptioner,
    /// A limit on watches, holds or samples has been reached.
    Full,
    /// A hold keeps some of that footage.
    Held,
    /// There is no such route, hold, sample, review or subject.
    NotFound,
    /// The HTTP token is missing or wrong.
    Unauthorized,
    /// The caller's role, the caller, the host name or the link is not allowed.
    Forbidden,
    /// Anything else, and codes from a newer daemon.
    #[serde(other)]
    Failed,
}

/// An error that a client can act on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    pub message: String,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn of(error: &anyhow::Error) -> Self {
        let code = error.downcast_ref::<Self>().map_or(Code::Failed, |problem| problem.code);
        Self::new(code, format!("{error:#}"))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::of(&error)
    }
}

/// Turns a panic into an error, so that one request's fault stays its own.
pub fn guarded<T>(work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Problem> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Problem::new(Code::Failed, "internal error; see the daemon's log")))
}

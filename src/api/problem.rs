//! Why a request failed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidJson,
    InvalidRequest,
    PayloadTooLarge,
    EmptyQuery,
    QueryTooLong,
    UnknownCamera,
    UnknownZone,
    InvalidTime,
    BadResponseTopic,
    Expired,
    Busy,
    Offline,
    Timeout,
    Cancelled,
    UnknownAnswer,
    NoFootage,
    NoPictures,
    NoCaptioner,
    Full,
    Held,
    NotFound,
    Unauthorized,
    Forbidden,
    /// Anything else, and codes from a newer daemon.
    #[serde(other)]
    Failed,
}

/// An error that a client can act on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    pub message: String,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::new(
            error.downcast_ref::<Self>().map_or(Code::Failed, |problem| problem.code),
            format!("{error:#}"),
        )
    }
}

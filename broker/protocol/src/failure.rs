//! A refusal as clients see it.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use serde::{Deserialize, Serialize};

/// A Kafka error code, with a message that names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(from = "(i16, String)", into = "(i16, String)")]
pub struct Failure {
    pub code: ResponseError,
    pub message: String,
}

impl Failure {
    pub fn new(code: ResponseError, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The message, as replies hold it.
    pub fn text(&self) -> StrBytes {
        // Messages quote clients' text, and older versions cannot carry a string of 32 KiB.
        let end = self.message.floor_char_boundary(8192);
        StrBytes::from_string(self.message[..end].to_owned())
    }
}

impl From<ResponseError> for Failure {
    fn from(code: ResponseError) -> Self {
        Self::new(code, code.to_string())
    }
}

impl From<(i16, String)> for Failure {
    fn from((code, message): (i16, String)) -> Self {
        let code = ResponseError::try_from_code(code).unwrap_or(ResponseError::UnknownServerError);
        Self { code, message }
    }
}

impl From<Failure> for (i16, String) {
    fn from(failure: Failure) -> Self {
        (failure.code.code(), failure.message)
    }
}

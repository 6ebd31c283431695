//! Metadata and the requests that manage the cluster, its topics and their settings, at every version.

mod configs;
mod describing;
mod elections;
mod membership;
mod reassignment;
mod topics;

use klamm_protocol::ResponseError;
use klamm_protocol::messages::TopicName;

fn name(text: &str) -> TopicName {
    TopicName(text.to_owned().into())
}

fn error(code: i16) -> Option<ResponseError> {
    ResponseError::try_from_code(code)
}

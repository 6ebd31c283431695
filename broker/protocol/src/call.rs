//! The headers around requests and their replies.

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::frame::write_frame;
use crate::wire::{Cursor, Malformed};

/// A message that cannot be written or read at its version.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct CodecError(String);

fn codec_error(cause: impl std::fmt::Display) -> CodecError {
    CodecError(format!("{cause:#}"))
}

/// A request's header, as a broker reads it.
#[derive(Clone, Debug)]
pub struct Heading {
    pub key: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: StrBytes,
}

impl Heading {
    /// Takes the header off the front of a request's frame.
    pub fn take(frame: &mut BytesMut) -> Result<Self, Malformed> {
        let mut cursor = Cursor { rest: frame };
        let key = ApiKey::try_from(cursor.i16()?).map_err(|_| Malformed("unknown API key"))?;
        let version = cursor.i16()?;
        let correlation_id = cursor.i32()?;
        // A copy, since a group keeps its members' ids long after the frame is done with.
        let client_id = cursor.string(false)?.unwrap_or_default().to_owned().into();
        cursor.skip_tags(key.request_header_version(version) >= 2)?;
        let header_bytes = frame.len() - cursor.rest.len();
        frame.advance(header_bytes);
        Ok(Self { key, version, correlation_id, client_id })
    }
}

/// A whole request frame, length included.
pub fn encode_request<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
    client_id: &str,
) -> Result<Bytes, CodecError> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(client_id.to_owned().into()));
    let mut out = BytesMut::new();
    encode(&mut out, (&header, R::header_version(version)), (request, version))?;
    Ok(out.freeze())
}

/// Appends a whole reply frame to `out`.
pub fn encode_response<R: Encodable + HeaderVersion>(
    out: &mut BytesMut,
    response: &R,
    version: i16,
    correlation_id: i32,
) -> Result<(), CodecError> {
    let header = ResponseHeader::default().with_correlation_id(correlation_id);
    encode(out, (&header, R::header_version(version)), (response, version))
}

fn encode(
    out: &mut BytesMut,
    (header, header_version): (&impl Encodable, i16),
    (body, version): (&impl Encodable, i16),
) -> Result<(), CodecError> {
    write_frame(out, |out| {
        header.encode(out, header_version)?;
        body.encode(out, version)
    })
    .map_err(codec_error)
}

/// The correlation id and the reply in a frame that has no length before it.
pub fn decode_response<R: Request>(
    mut frame: Bytes,
    version: i16,
) -> Result<(i32, R::Response), CodecError> {
    let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
    let correlation_id = header.map_err(codec_error)?.correlation_id;
    Ok((correlation_id, R::Response::decode(&mut frame, version).map_err(codec_error)?))
}

//! Decoding a request with `kafka-protocol`, within limits that the library lacks.
//!
//! One byte on the wire can become a hundred in memory, and an array's room is reserved from its
//! count alone. So the library reads through a buffer that counts what it takes.

use std::ops::Range;

use bytes::{Buf, Bytes};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// The most entries in one array of a request.
pub const MAX_ENTRIES: usize = 100_000;
/// The most numbers, lengths and strings in one request.
pub const MAX_FIELDS: usize = 300_000;
/// About what a field takes once decoded, with what its handler makes of it.
const FIELD_BYTES: usize = 64;

pub struct Decoded<R> {
    pub request: R,
    /// An estimate of the memory that it takes until it is answered.
    pub memory_bytes: usize,
}

/// Decodes a copy of `body`, since the request may be kept, and must not hold a larger buffer.
pub fn decode_request<R: Decodable>(body: &[u8], version: i16) -> Result<Decoded<R>, String> {
    let mut metered = Metered { rest: Bytes::copy_from_slice(body), fields: 0 };
    match R::decode(&mut metered, version) {
        Ok(request) => {
            Ok(Decoded { request, memory_bytes: body.len() + metered.fields * FIELD_BYTES })
        }
        Err(_) if metered.fields >= MAX_FIELDS => Err(format!("it has over {MAX_FIELDS} fields")),
        // Some of the library's messages end in a line break, which would split the log's line.
        Err(cause) => Err(match cause.to_string().trim_end() {
            cause if cause.contains("exceeds the remaining frame size") => {
                format!("an array claims more entries than follow, or over {MAX_ENTRIES}")
            }
            cause => cause.to_owned(),
        }),
    }
}

struct Metered {
    rest: Bytes,
    fields: usize,
}

impl Buf for Metered {
    /// Understated: the library checks counts and numbers against this, and strings against `rest`.
    fn remaining(&self) -> usize {
        if self.fields < MAX_FIELDS { self.rest.len().min(MAX_ENTRIES) } else { 0 }
    }

    fn chunk(&self) -> &[u8] {
        &self.rest[..self.remaining()]
    }

    fn advance(&mut self, bytes: usize) {
        self.fields += 1;
        self.rest.advance(bytes);
    }
}

impl ByteBuf for Metered {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.rest.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.fields += 1;
        self.rest.split_to(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        if size <= self.rest.len() { Ok(self.get_bytes(size)) } else { Err(NotEnoughBytesError) }
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
    use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
    use kafka_protocol::messages::{ElectLeadersRequest, JoinGroupRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    fn round_trip<R: Encodable + Decodable>(request: &R, version: i16) -> Result<R, String> {
        let mut body = BytesMut::new();
        request.encode(&mut body, version).unwrap();
        decode_request(&body, version).map(|decoded| decoded.request)
    }

    fn naming(topics: usize, partitions: usize) -> ElectLeadersRequest {
        let topic = TopicPartitions::default().with_partitions(vec![7; partitions]);
        ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic; topics]))
    }

    #[test]
    fn arrays_and_fields_are_counted_in_both_encodings() {
        for version in [1, 2] {
            let largest = naming(2, MAX_ENTRIES);
            assert!(round_trip(&largest, version).unwrap() == largest);
            let refusal = |request| round_trip(&request, version).map(drop).unwrap_err();
            assert!(refusal(naming(1, MAX_ENTRIES + 1)).contains("or over 100000"));
            assert!(refusal(naming(MAX_FIELDS / 2, 0)).contains("or over 100000"));
            assert!(refusal(naming(MAX_ENTRIES, 1)).contains("over 300000 fields"));
        }
    }

    #[test]
    fn a_long_run_of_bytes_is_one_field() {
        let metadata = Bytes::from(vec![1; 2 * MAX_FIELDS]);
        let protocol = JoinGroupRequestProtocol::default().with_metadata(metadata);
        let request = JoinGroupRequest::default().with_protocols(vec![protocol]);
        assert!(round_trip(&request, 9).unwrap() == request);
    }
}

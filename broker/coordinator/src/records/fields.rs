//! The field encodings that the records use.

use bytes::{Buf, BufMut, Bytes, TryGetError};

use super::RecordError;

/// The longest text that a record, or an old version of a reply, can carry.
pub(crate) const LONGEST_TEXT_BYTES: usize = i16::MAX as usize;

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> Self {
        Self::Malformed
    }
}

pub(super) trait PutFields: BufMut {
    fn put_text(&mut self, text: &str) {
        self.put_i16(i16::try_from(text.len()).expect("requests with longer text are refused"));
        self.put_slice(text.as_bytes());
    }

    fn put_optional_text(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.put_text(text),
            None => self.put_i16(-1),
        }
    }

    fn put_blob(&mut self, blob: &[u8]) {
        self.put_i32(blob.len() as i32);
        self.put_slice(blob);
    }

    fn put_compact_text(&mut self, text: &str) {
        let mut length = text.len() + 1;
        while length >= 0x80 {
            self.put_u8(length as u8 | 0x80);
            length >>= 7;
        }
        self.put_u8(length as u8);
        self.put_slice(text.as_bytes());
    }
}

impl PutFields for Vec<u8> {}

pub(super) fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], RecordError> {
    input.split_off(..bytes).ok_or(RecordError::Malformed)
}

fn utf8<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a str, RecordError> {
    let bytes = Some(bytes).filter(|bytes| *bytes <= LONGEST_TEXT_BYTES);
    str::from_utf8(take(input, bytes.ok_or(RecordError::Malformed)?)?)
        .or(Err(RecordError::Malformed))
}

pub(super) fn optional_text<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, RecordError> {
    usize::try_from(input.try_get_i16()?).ok().map(|bytes| utf8(input, bytes)).transpose()
}

pub(super) fn text<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    optional_text(input)?.ok_or(RecordError::Malformed)
}

pub(super) fn blob(input: &mut &[u8]) -> Result<Bytes, RecordError> {
    let bytes = usize::try_from(input.try_get_i32()?).unwrap_or(0);
    Ok(Bytes::copy_from_slice(take(input, bytes)?))
}

pub(super) fn varint(input: &mut &[u8]) -> Result<usize, RecordError> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = input.try_get_u8()?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(RecordError::Malformed)
}

pub(super) fn compact_text<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    let bytes = varint(input)?.saturating_sub(1);
    utf8(input, bytes)
}

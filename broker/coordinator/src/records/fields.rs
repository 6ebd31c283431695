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

pub(crate) trait PutFields: BufMut {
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

    fn put_varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.put_u8(value as u8);
    }

    fn put_compact_text(&mut self, text: &str) {
        self.put_varint(text.len() + 1);
        self.put_slice(text.as_bytes());
    }

    fn put_optional_compact_text(&mut self, text: Option<&str>) {
        match text {
            Some(text) => self.put_compact_text(text),
            None => self.put_varint(0),
        }
    }

    /// The tagged fields that end a structure: none, or only the one numbered 0.
    fn put_first_tag(&mut self, field: Option<&[u8]>) {
        self.put_varint(field.iter().len());
        if let Some(field) = field {
            self.put_varint(0);
            self.put_varint(field.len());
            self.put_slice(field);
        }
    }
}

impl PutFields for Vec<u8> {}

pub(crate) fn take<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a [u8], RecordError> {
    input.split_off(..bytes).ok_or(RecordError::Malformed)
}

fn utf8<'a>(input: &mut &'a [u8], bytes: usize) -> Result<&'a str, RecordError> {
    let bytes = Some(bytes).filter(|bytes| *bytes <= LONGEST_TEXT_BYTES);
    str::from_utf8(take(input, bytes.ok_or(RecordError::Malformed)?)?)
        .or(Err(RecordError::Malformed))
}

pub(crate) fn optional_text<'a>(input: &mut &'a [u8]) -> Result<Option<&'a str>, RecordError> {
    usize::try_from(input.try_get_i16()?).ok().map(|bytes| utf8(input, bytes)).transpose()
}

pub(crate) fn text<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    optional_text(input)?.ok_or(RecordError::Malformed)
}

pub(crate) fn blob(input: &mut &[u8]) -> Result<Bytes, RecordError> {
    let bytes = usize::try_from(input.try_get_i32()?).unwrap_or(0);
    Ok(Bytes::copy_from_slice(take(input, bytes)?))
}

pub(crate) fn varint(input: &mut &[u8]) -> Result<usize, RecordError> {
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

pub(crate) fn compact_text<'a>(input: &mut &'a [u8]) -> Result<&'a str, RecordError> {
    let bytes = varint(input)?.saturating_sub(1);
    utf8(input, bytes)
}

pub(crate) fn optional_compact_text<'a>(
    input: &mut &'a [u8],
) -> Result<Option<&'a str>, RecordError> {
    varint(input)?.checked_sub(1).map(|bytes| utf8(input, bytes)).transpose()
}

pub(crate) fn compact_list<T, List: FromIterator<T>>(
    input: &mut &[u8],
    mut read: impl FnMut(&mut &[u8]) -> Result<T, RecordError>,
) -> Result<List, RecordError> {
    (1..varint(input)?).map(|_| read(input)).collect()
}

/// Reads all of a structure's tagged fields, and returns the one numbered 0.
pub(crate) fn first_tag<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, RecordError> {
    let mut first = None;
    for _ in 0..varint(input)? {
        let (tag, bytes) = (varint(input)?, varint(input)?);
        first = Some(take(input, bytes)?).filter(|_| tag == 0).or(first);
    }
    Ok(first)
}

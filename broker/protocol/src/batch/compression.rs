//! The four codecs, decompressing within a fixed limit.

use std::cell::RefCell;
use std::io::Read;

use zstd::zstd_safe::{DCtx, ResetDirective};

use super::BatchError;
use crate::wire::{Cursor, Malformed};

/// The most that one batch's records may take once decompressed.
pub const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

/// A larger scratch buffer is given back after use.
const KEPT_SCRATCH_BYTES: usize = 2 << 20;
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\x00";
const XERIAL_VERSION_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

impl Codec {
    pub(super) fn from_attributes(attributes: i16) -> Result<Self, BatchError> {
        let codecs = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
        let codec = codecs.get((attributes & 0x07) as usize);
        codec.copied().ok_or(Malformed("it names an unknown compression codec").into())
    }

    /// Lends `read` the decompressed form of `payload`.
    pub(super) fn with_decompressed<T>(
        self,
        payload: &[u8],
        read: impl FnOnce(&[u8]) -> Result<T, BatchError>,
    ) -> Result<T, BatchError> {
        let decompress = match self {
            Self::None => return read(payload),
            Self::Gzip => gzip,
            Self::Snappy => snappy,
            Self::Lz4 => lz4,
            Self::Zstd => zstd,
        };
        let mut scratch = SCRATCH.take();
        scratch.clear();
        let result = decompress(payload, &mut scratch).and_then(|()| read(&scratch));
        if scratch.capacity() <= KEPT_SCRATCH_BYTES {
            SCRATCH.set(scratch);
        }
        result
    }
}

fn gzip(payload: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
    drain(flate2::bufread::MultiGzDecoder::new(payload), out)
}

fn lz4(payload: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
    drain(lz4_flex::frame::FrameDecoder::new(payload), out)
}

fn zstd(payload: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
    ZSTD.with_borrow_mut(|context| {
        // The last batch may have failed halfway through a frame.
        context
            .reset(ResetDirective::SessionOnly)
            .map_err(|code| failed(zstd::zstd_safe::get_error_name(code)))?;
        drain(zstd::stream::read::Decoder::with_context(payload, context), out)
    })
}

/// Java clients send blocks in xerial's framing, and most others one raw block.
fn snappy(payload: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
    let Some(rest) = payload.strip_prefix(XERIAL_MAGIC) else {
        return snappy_block(payload, out);
    };
    let mut cursor = Cursor { rest };
    cursor.take(XERIAL_VERSION_BYTES)?;
    while !cursor.rest.is_empty() {
        let size = cursor.i32()? as u32;
        snappy_block(cursor.take(size as usize)?, out)?;
    }
    Ok(())
}

fn snappy_block(block: &[u8], out: &mut Vec<u8>) -> Result<(), BatchError> {
    let size = snap::raw::decompress_len(block).map_err(failed)?;
    // No snappy tag yields more than 64 bytes from 3, so a larger claim is false.
    if size / 22 > block.len() {
        return Err(failed("a block claims more bytes than it can hold"));
    }
    let start = out.len();
    if start + size > MAX_DECOMPRESSED_BYTES {
        return Err(BatchError::TooLarge);
    }
    out.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop).map_err(failed)
}

fn drain(decoder: impl Read, out: &mut Vec<u8>) -> Result<(), BatchError> {
    decoder.take(MAX_DECOMPRESSED_BYTES as u64 + 1).read_to_end(out).map_err(failed)?;
    if out.len() > MAX_DECOMPRESSED_BYTES { Err(BatchError::TooLarge) } else { Ok(()) }
}

fn failed(cause: impl ToString) -> BatchError {
    BatchError::Compression(cause.to_string())
}

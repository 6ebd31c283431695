//! The four codecs. Decompression stops at a fixed limit, and only one thread at a time gets near it.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::{BufMut, BytesMut};
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{BatchError, CODEC};
use crate::wire::{Cursor, Malformed};

/// The most that one batch's records may take once decompressed.
pub const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

/// Only one thread at a time may hold more than this, decompressed.
const HUGE_BYTES: usize = 8 << 20;
/// A larger scratch buffer is given back after use.
const KEPT_SCRATCH_BYTES: usize = 2 << 20;
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\x00";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

/// In the order of their numbers in a batch's attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// A codec to write with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    pub codec: Codec,
    /// For gzip and zstd. `None` is the codec's default.
    pub level: Option<i32>,
}

impl From<Codec> for Compression {
    fn from(codec: Codec) -> Self {
        Self { codec, level: None }
    }
}

impl Compression {
    /// Appends `records` to `out`, framed as Java clients frame them.
    pub(super) fn compress(self, records: &[u8], out: &mut BytesMut) -> Result<(), BatchError> {
        self.write(records, out.writer()).map_err(failed)
    }

    fn write(self, records: &[u8], mut out: impl Write) -> io::Result<()> {
        match self.codec {
            Codec::None => out.write_all(records),
            Codec::Gzip => {
                let level = self.level.and_then(|level| u32::try_from(level).ok());
                let level = level.map(flate2::Compression::new).unwrap_or_default();
                let mut encoder = flate2::write::GzEncoder::new(out, level);
                encoder.write_all(records)?;
                encoder.try_finish()
            }
            Codec::Snappy => {
                out.write_all(&[XERIAL_MAGIC, XERIAL_VERSIONS].concat())?;
                let mut encoder = snap::raw::Encoder::new();
                records.chunks(XERIAL_BLOCK_BYTES).try_for_each(|block| {
                    let block = encoder.compress_vec(block)?;
                    out.write_all(&(block.len() as u32).to_be_bytes())?;
                    out.write_all(&block)
                })
            }
            Codec::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(records)?;
                encoder.finish().map(drop).map_err(io::Error::other)
            }
            Codec::Zstd => {
                let level = self.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL);
                out.write_all(&zstd::bulk::compress(records, level)?)
            }
        }
    }
}

thread_local! {
    static DECOMPRESSED_BYTES: Cell<u64> = const { Cell::new(0) };
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

static HUGE_TURN: Mutex<()> = Mutex::new(());

/// Decompressed bytes, and the leave to hold them if they are many.
struct Scratch {
    bytes: Vec<u8>,
    huge_turn: Option<MutexGuard<'static, ()>>,
}

impl Scratch {
    fn allow(&mut self, total_bytes: usize) -> Result<(), BatchError> {
        if total_bytes > MAX_DECOMPRESSED_BYTES {
            return Err(BatchError::TooLarge);
        }
        if total_bytes > HUGE_BYTES && self.huge_turn.is_none() {
            self.huge_turn = Some(HUGE_TURN.lock().unwrap_or_else(PoisonError::into_inner));
            // All at once, since growing would hold the old bytes beside their copy.
            self.bytes.reserve_exact(MAX_DECOMPRESSED_BYTES + 1 - self.bytes.len());
        }
        Ok(())
    }
}

/// What this thread has decompressed so far, failures included. Callers meter their work by it.
pub fn decompressed_bytes() -> u64 {
    DECOMPRESSED_BYTES.get()
}

impl Codec {
    pub(super) fn from_attributes(attributes: i16) -> Result<Self, BatchError> {
        let codecs = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
        let codec = codecs.get((attributes & CODEC) as usize);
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
        let mut scratch = Scratch { bytes: SCRATCH.take(), huge_turn: None };
        scratch.bytes.clear();
        let result = decompress(payload, &mut scratch).and_then(|()| read(&scratch.bytes));
        DECOMPRESSED_BYTES.set(decompressed_bytes() + scratch.bytes.len() as u64);
        if scratch.bytes.capacity() <= KEPT_SCRATCH_BYTES {
            SCRATCH.set(scratch.bytes);
        }
        result
    }
}

fn gzip(payload: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    drain(flate2::bufread::MultiGzDecoder::new(payload), out)
}

fn lz4(payload: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    drain(lz4_flex::frame::FrameDecoder::new(payload), out)
}

fn zstd(payload: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    ZSTD.with_borrow_mut(|context| {
        // The last batch may have failed halfway through a frame.
        context
            .reset(ResetDirective::SessionOnly)
            .map_err(|code| failed(zstd::zstd_safe::get_error_name(code)))?;
        let result = drain(zstd::stream::read::Decoder::with_context(payload, context), out);
        // The context keeps a window of what it wrote, which a frame may make as large as that.
        if out.huge_turn.is_some() {
            *context = DCtx::create();
        }
        result
    })
}

/// Java clients send blocks in xerial's framing, and most others one raw block.
fn snappy(payload: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let Some(rest) = payload.strip_prefix(XERIAL_MAGIC) else {
        return snappy_block(payload, out);
    };
    let mut cursor = Cursor { rest };
    cursor.take(XERIAL_VERSIONS.len())?;
    while !cursor.rest.is_empty() {
        let size = cursor.i32()? as u32;
        snappy_block(cursor.take(size as usize)?, out)?;
    }
    Ok(())
}

fn snappy_block(block: &[u8], out: &mut Scratch) -> Result<(), BatchError> {
    let size = snap::raw::decompress_len(block).map_err(failed)?;
    // No snappy tag yields more than 64 bytes from 3, so a larger claim is false.
    if size / 22 > block.len() {
        return Err(failed("a block claims more bytes than it can hold"));
    }
    let start = out.bytes.len();
    out.allow(start + size)?;
    out.bytes.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut out.bytes[start..]).map(drop).map_err(failed)
}

fn drain(mut decoder: impl Read, out: &mut Scratch) -> Result<(), BatchError> {
    for limit_bytes in [HUGE_BYTES, MAX_DECOMPRESSED_BYTES] {
        let wanted_bytes = (limit_bytes + 1 - out.bytes.len()) as u64;
        decoder.by_ref().take(wanted_bytes).read_to_end(&mut out.bytes).map_err(failed)?;
        if out.bytes.len() <= limit_bytes {
            break;
        }
        out.allow(out.bytes.len())?;
    }
    Ok(())
}

fn failed(cause: impl ToString) -> BatchError {
    BatchError::Compression(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_batch_is_read_while_no_other_thread_can_read_one() {
        for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
            let mut payload = BytesMut::new();
            Compression::from(codec).compress(&vec![0; HUGE_BYTES + 9], &mut payload).unwrap();
            let seen = codec.with_decompressed(&payload, |bytes| {
                Ok((bytes.len(), HUGE_TURN.try_lock().is_ok()))
            });
            assert_eq!(seen, Ok((HUGE_BYTES + 9, false)), "{codec:?}");
        }
    }
}

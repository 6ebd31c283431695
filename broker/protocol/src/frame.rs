//! Frames on a stream: a four-byte length, then that many bytes.

use std::io;

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const LENGTH_BYTES: usize = 4;

/// Small, so that idle connections are cheap.
const LEAST_BUFFER_BYTES: usize = 2 << 10;
/// Frames up to this size share a buffer, so that one read can fetch many.
const MOST_SHARED_BYTES: usize = 128 << 10;

/// What the first bytes of a frame say.
#[derive(Clone, Copy, Debug)]
pub struct Announced {
    pub bytes: usize,
    /// The frame's first two bytes: in a request, its API key. `i16::MIN` if it is shorter.
    pub key: i16,
}

/// Both methods may be cancelled without losing bytes.
pub struct FrameReader<R> {
    stream: R,
    buffer: BytesMut,
    buffer_bytes: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(stream: R) -> Self {
        Self { stream, buffer: BytesMut::new(), buffer_bytes: LEAST_BUFFER_BYTES }
    }

    /// Waits for the start of the next frame. `None` if the stream ended between frames.
    pub async fn peek(&mut self) -> io::Result<Option<Announced>> {
        if !self.fill(LENGTH_BYTES).await? {
            return Ok(None);
        }
        let bytes = (&self.buffer[..]).get_u32() as usize;
        if bytes < size_of::<i16>() {
            return Ok(Some(Announced { bytes, key: i16::MIN }));
        }
        self.fill(LENGTH_BYTES + size_of::<i16>()).await?;
        Ok(Some(Announced { bytes, key: (&self.buffer[LENGTH_BYTES..]).get_i16() }))
    }

    /// The next frame, without its length. `None` if the stream ended between frames.
    pub async fn next(&mut self, max_bytes: usize) -> io::Result<Option<BytesMut>> {
        if !self.fill(LENGTH_BYTES).await? {
            return Ok(None);
        }
        let bytes = (&self.buffer[..]).get_u32() as usize;
        if bytes > max_bytes {
            let message = format!("a frame of {bytes} bytes is over the limit of {max_bytes}");
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        self.fill(LENGTH_BYTES + bytes).await?;
        self.buffer.advance(LENGTH_BYTES);
        let frame = self.buffer.split_to(bytes);
        if bytes > MOST_SHARED_BYTES {
            // Let go of the large buffer, or an idle connection would keep it.
            self.buffer = BytesMut::from(&self.buffer[..]);
            self.buffer_bytes = LEAST_BUFFER_BYTES;
        }
        Ok(Some(frame))
    }

    async fn fill(&mut self, wanted: usize) -> io::Result<bool> {
        while self.buffer.len() < wanted {
            let missing = wanted - self.buffer.len();
            if self.buffer.capacity() < wanted || self.buffer.is_empty() {
                // One spare byte makes the last read short, which tells tokio the socket is dry.
                self.make_room((missing + 1).max(self.buffer_bytes));
            }
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                let between_frames = self.buffer.is_empty();
                return between_frames.then_some(false).ok_or(io::ErrorKind::UnexpectedEof.into());
            }
            if self.buffer.len() == self.buffer.capacity() {
                self.buffer_bytes = (self.buffer_bytes * 2).min(MOST_SHARED_BYTES);
            }
        }
        Ok(true)
    }

    /// Unlike `reserve`, never takes more than is asked.
    fn make_room(&mut self, bytes: usize) {
        if !self.buffer.try_reclaim(bytes) {
            let mut larger = BytesMut::with_capacity(self.buffer.len() + bytes);
            larger.put_slice(&self.buffer);
            self.buffer = larger;
        }
    }
}

/// Appends a frame to `out`, with what `write` puts in it.
pub fn write_frame<E>(
    out: &mut BytesMut,
    write: impl FnOnce(&mut BytesMut) -> Result<(), E>,
) -> Result<(), E> {
    let start = out.len();
    out.put_u32(0);
    write(out).inspect_err(|_| out.truncate(start))?;
    let length = (out.len() - start - LENGTH_BYTES) as u32;
    (&mut out[start..]).put_u32(length);
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test]
    async fn frames_of_every_size_arrive_whole() {
        let sizes = [0, 3, 5000, 300_000, 7, 100_000, 1];
        let (mut near, far) = tokio::io::duplex(999);
        tokio::spawn(async move {
            for size in sizes {
                near.write_u32(size as u32).await.unwrap();
                near.write_all(&vec![size as u8; size]).await.unwrap();
            }
        });
        let mut frames = FrameReader::new(far);
        for size in sizes {
            assert_eq!(frames.next(1 << 20).await.unwrap().unwrap(), vec![size as u8; size]);
        }
        assert!(frames.next(1 << 20).await.unwrap().is_none());
    }

    #[tokio::test]
    async fn oversized_and_cut_frames_are_errors() {
        let error = FrameReader::new(&[0xff; 4][..]).next(100).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        let error = FrameReader::new(&[0, 0, 0, 9, 1][..]).next(100).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}

//! Frames on a stream: a four-byte length, then that many bytes.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const LENGTH_BYTES: usize = 4;

/// Small, so that idle connections are cheap.
const LEAST_BUFFER_BYTES: usize = 2 << 10;
const MOST_IDLE_BYTES: usize = 3 << 10;
/// Frames up to this size share a buffer, so that one read can fetch many.
const MOST_SHARED_BYTES: usize = 128 << 10;

/// What the first bytes of a frame say.
#[derive(Clone, Copy, Debug)]
pub struct Announced {
    pub bytes: usize,
    /// The frame's first two bytes: in a request, its API key. `i16::MIN` if it is shorter.
    pub key: i16,
}

/// Reading may be cancelled without losing bytes.
pub struct FrameReader<R> {
    stream: R,
    buffer: BytesMut,
    /// The size of the next buffer.
    buffer_bytes: usize,
    /// The size of this one, with the part that frames have been taken from.
    allocated_bytes: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(stream: R) -> Self {
        let buffer = BytesMut::new();
        Self { stream, buffer, buffer_bytes: LEAST_BUFFER_BYTES, allocated_bytes: 0 }
    }

    /// Waits for the start of the next frame. `None` if the stream ended between frames.
    pub async fn peek(&mut self) -> io::Result<Option<Announced>> {
        poll_fn(|context| self.poll_peek(context)).await
    }

    /// The next frame, without its length. `None` if the stream ended between frames.
    pub async fn next(&mut self, max_bytes: usize) -> io::Result<Option<BytesMut>> {
        poll_fn(|context| self.poll_next(context, max_bytes)).await
    }

    /// What has been read from the stream, and not yet taken as a frame.
    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.allocated_bytes
    }

    pub fn poll_peek(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Announced>>> {
        if !ready!(self.poll_fill(context, LENGTH_BYTES))? {
            return Poll::Ready(Ok(None));
        }
        let (bytes, mut key) = ((&self.buffer[..]).get_u32() as usize, i16::MIN);
        if bytes >= size_of::<i16>() {
            ready!(self.poll_fill(context, LENGTH_BYTES + size_of::<i16>()))?;
            key = (&self.buffer[LENGTH_BYTES..]).get_i16();
        }
        Poll::Ready(Ok(Some(Announced { bytes, key })))
    }

    pub fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        max_bytes: usize,
    ) -> Poll<io::Result<Option<BytesMut>>> {
        if !ready!(self.poll_fill(context, LENGTH_BYTES))? {
            return Poll::Ready(Ok(None));
        }
        let bytes = (&self.buffer[..]).get_u32() as usize;
        if bytes > max_bytes {
            let message = format!("a frame of {bytes} bytes is over the limit of {max_bytes}");
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, message)));
        }
        ready!(self.poll_fill(context, LENGTH_BYTES + bytes))?;
        self.buffer.advance(LENGTH_BYTES);
        let frame = self.buffer.split_to(bytes);
        if bytes > MOST_SHARED_BYTES {
            self.let_go_of_buffer();
            self.buffer_bytes = LEAST_BUFFER_BYTES;
        }
        Poll::Ready(Ok(Some(frame)))
    }

    fn poll_fill(&mut self, context: &mut Context<'_>, wanted: usize) -> Poll<io::Result<bool>> {
        while self.buffer.len() < wanted {
            let missing = wanted - self.buffer.len();
            if self.buffer.capacity() < wanted || self.buffer.is_empty() {
                // One spare byte makes the last read short, which tells tokio the socket is dry.
                self.make_room((missing + 1).max(self.buffer_bytes));
            }
            let read = pin!(self.stream.read_buf(&mut self.buffer)).poll(context);
            // Or a connection that was once busy would keep its buffer while it is idle.
            if read.is_pending() && self.buffer.is_empty() && self.allocated_bytes > MOST_IDLE_BYTES
            {
                self.let_go_of_buffer();
            }
            if ready!(read)? == 0 {
                let between_frames = self.buffer.is_empty().then_some(false);
                return Poll::Ready(between_frames.ok_or(io::ErrorKind::UnexpectedEof.into()));
            }
            if self.buffer.len() == self.buffer.capacity() {
                self.buffer_bytes = (self.buffer_bytes * 2).min(MOST_SHARED_BYTES);
            }
        }
        Poll::Ready(Ok(true))
    }

    /// Unlike `reserve`, never takes more than is asked.
    fn make_room(&mut self, bytes: usize) {
        if !self.buffer.try_reclaim(bytes) {
            self.move_to_buffer_of(self.buffer.len() + bytes);
        }
    }

    fn let_go_of_buffer(&mut self) {
        self.move_to_buffer_of(self.buffer.len());
    }

    fn move_to_buffer_of(&mut self, bytes: usize) {
        let mut other = BytesMut::with_capacity(bytes);
        other.put_slice(&self.buffer);
        (self.buffer, self.allocated_bytes) = (other, bytes);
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
    async fn an_idle_reader_keeps_no_large_buffer() {
        let (mut near, far) = tokio::io::duplex(1 << 20);
        near.write_u32(100_000).await.unwrap();
        near.write_all(&[7; 100_000]).await.unwrap();
        let mut frames = FrameReader::new(far);
        frames.next(1 << 20).await.unwrap();
        assert!(frames.memory_bytes() > 100_000);
        let mut context = Context::from_waker(std::task::Waker::noop());
        assert!(frames.poll_peek(&mut context).is_pending());
        assert_eq!(frames.memory_bytes(), 0);
    }

    #[tokio::test]
    async fn oversized_and_cut_frames_are_errors() {
        let error = FrameReader::new(&[0xff; 4][..]).next(100).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
        let error = FrameReader::new(&[0, 0, 0, 9, 1][..]).next(100).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
    }
}

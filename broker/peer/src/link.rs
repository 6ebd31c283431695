//! Messages on an upgraded connection. Each frame is one message, then any bytes attached to it.

use bytes::{Buf, BufMut, Bytes};
use klamm_host::{Outgoing, Payload, Reader, Writer};
use klamm_protocol::frame::{FrameReader, LENGTH_BYTES};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Peer};

/// Room for the largest batch that a broker can be set to accept, and for a metadata snapshot.
const MAX_FRAME_BYTES: usize = i32::MAX as usize;

pub struct Link {
    pub peer: Peer,
    pub(crate) sender: Sender,
    pub(crate) receiver: Receiver,
}

impl Link {
    pub async fn send<T: Serialize + Sync>(&mut self, message: &T) -> Result<(), Error> {
        self.sender.send(message).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        self.receiver.receive().await
    }

    pub fn split(self) -> (Sender, Receiver) {
        (self.sender, self.receiver)
    }
}

/// If a send fails or is cancelled, the link must be dropped.
pub struct Sender {
    writer: Writer,
    outgoing: Outgoing,
}

impl Sender {
    pub(crate) fn new(writer: Writer) -> Self {
        Self { writer, outgoing: Outgoing::default() }
    }

    pub async fn send<T: Serialize + Sync>(&mut self, message: &T) -> Result<(), Error> {
        self.queue(message, None);
        self.flush().await
    }

    /// Adds a message to what the next `flush` sends.
    pub fn queue<T: Serialize>(&mut self, message: &T, attached: Option<Payload>) {
        let buffer = self.outgoing.buffer();
        let start = buffer.len();
        buffer.put_u32(0);
        postcard::to_io(message, buffer.writer()).expect("our messages always serialise");
        let attached_bytes = attached.as_ref().map_or(0, Payload::size_bytes);
        let length = buffer.len() - start - LENGTH_BYTES + attached_bytes;
        (&mut buffer[start..]).put_u32(length as u32);
        if let Some(attached) = attached {
            self.outgoing.push(attached);
        }
    }

    pub fn queued_bytes(&self) -> usize {
        self.outgoing.size_bytes()
    }

    pub async fn flush(&mut self) -> Result<(), Error> {
        Ok(self.outgoing.flush(&mut *self.writer).await?)
    }
}

/// Receiving may be cancelled without losing a message.
pub struct Receiver {
    frames: FrameReader<Reader>,
    max_frame_bytes: usize,
}

impl Receiver {
    pub(crate) fn new(frames: FrameReader<Reader>) -> Self {
        Self { frames, max_frame_bytes: MAX_FRAME_BYTES }
    }

    /// For a direction in which only small messages travel.
    pub fn limited_to(self, max_frame_bytes: usize) -> Self {
        Self { max_frame_bytes, ..self }
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        Ok(self.receive_with_attached().await?.0)
    }

    pub async fn receive_with_attached<T: DeserializeOwned>(
        &mut self,
    ) -> Result<(T, Bytes), Error> {
        let mut frame = self.frames.next(self.max_frame_bytes).await?.ok_or(Error::Closed)?;
        let (message, attached) = postcard::take_from_bytes(&frame)?;
        let message_bytes = frame.len() - attached.len();
        frame.advance(message_bytes);
        Ok((message, frame.freeze()))
    }
}

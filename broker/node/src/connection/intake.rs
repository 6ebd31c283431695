//! Reading a client's requests, within the limits on their size and on the memory they take.

use std::io::ErrorKind;
use std::time::Duration;

use klamm_config::BrokerConfig;
use klamm_host::Reader;
use klamm_protocol::frame::FrameReader;
use klamm_protocol::messages::ApiKey;
use klamm_storage::{Class, Full};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::api::{Close, Received};
use crate::broker::Broker;

/// The limit on every request but Produce. Decoding may take many times a frame's size.
const MAX_CONTROL_REQUEST_BYTES: usize = 8 << 20;
/// Smaller frames need no room of their own, so they never wait behind large ones.
const LARGE_FRAME_BYTES: usize = 128 << 10;
/// How long a large frame may hold its room. It is also the time that clients allow by default.
const LARGE_FRAME_PATIENCE: Duration = Duration::from_secs(30);

/// The memory for large frames that are still arriving, shared by all connections.
pub struct FrameRoom(Semaphore);

impl FrameRoom {
    pub fn new(config: &BrokerConfig) -> Self {
        let share_bytes = config.klamm_memory_bytes.unwrap_or(0) as usize / 2;
        Self(Semaphore::new(share_bytes.max(config.socket_request_max_bytes)))
    }
}

pub struct Intake<'a> {
    broker: &'a Broker,
    frames: FrameReader<Reader>,
    /// Whether the disk has room for the frame being read, once that has been asked.
    admitted: Option<Result<(), Full>>,
    room: Option<(SemaphorePermit<'a>, Instant)>,
}

impl<'a> Intake<'a> {
    pub fn new(broker: &'a Broker, frames: FrameReader<Reader>) -> Self {
        Self { broker, frames, admitted: None, room: None }
    }

    /// `None` once the client has gone. May be cancelled without losing a request.
    pub async fn next(&mut self) -> Result<Option<Received>, Close> {
        let broker = self.broker;
        let Some(announced) = self.frames.peek().await? else { return Ok(None) };
        let (bytes, is_produce) = (announced.bytes, announced.key == ApiKey::Produce as i16);
        let mut limit_bytes = broker.config.socket_request_max_bytes;
        if !is_produce {
            limit_bytes = limit_bytes.min(MAX_CONTROL_REQUEST_BYTES);
        }
        if bytes > limit_bytes {
            return Err(Close::TooLarge { bytes, limit_bytes });
        }
        // Leaving the request in the socket is what slows a producer that outruns the disk.
        if is_produce && self.admitted.is_none() {
            self.admitted = Some(broker.replicas.store().admit(Class::Client).await);
        }
        if bytes >= LARGE_FRAME_BYTES && self.room.is_none() {
            let room = broker.frame_room.0.acquire_many(bytes as u32).await;
            let deadline = Instant::now() + LARGE_FRAME_PATIENCE;
            self.room = Some((room.expect("the semaphore is never closed"), deadline));
        }
        let frame = match &self.room {
            Some((_, deadline)) => timeout_at(*deadline, self.frames.next(limit_bytes))
                .await
                .map_err(|_| Close::Unfinished { bytes })?,
            None => self.frames.next(limit_bytes).await,
        };
        self.room = None;
        let admitted = self.admitted.take().unwrap_or(Ok(()));
        match frame {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            frame => Ok(frame?.map(|frame| Received { frame, admitted })),
        }
    }

    /// When the client must have taken a reply, if waiting for that holds up a large frame.
    pub fn deadline(&self) -> Option<Instant> {
        self.room.as_ref().map(|(_, deadline)| *deadline)
    }
}

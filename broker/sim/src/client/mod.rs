//! A Kafka client inside the simulation. It knows only what the protocol tells it.

mod connection;
mod consumer;
mod cursor;
mod producer;
mod requests;
mod seeker;
mod writer;

use std::io;
use std::sync::Arc;
use std::time::Duration;

pub use connection::Connection;
pub use consumer::{Consumed, Consumer, Isolation};
pub use cursor::Cursor;
use kafka_protocol::protocol::Request;
use klamm_host::memory::SeededEntropy;
use klamm_host::{Net, SocketOptions};
use klamm_protocol::{NodeId, ResponseError};
pub use producer::Producer;
pub use requests::*;
pub use seeker::{Seeker, insist};
use tokio::time::{sleep, timeout};
pub use writer::{BOTH, FIRST, Protocol, SECOND, Writer};

use crate::Topic;
use crate::builder::CLIENT_PORT;
use crate::network::{Interface, host_name};
use crate::trace::Trace;

/// How long a retrying client waits for one attempt.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The pauses between attempts, which grow.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    async fn wait(&mut self) {
        sleep(Duration::from_millis(25 << self.0)).await;
        self.0 = (self.0 + 1).min(4);
    }
}

/// Why an attempt did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Answered(ResponseError),
    Unanswered(io::ErrorKind),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unanswered(error.kind())
    }
}

impl Refusal {
    pub fn check(error_code: i16) -> Result<(), Self> {
        ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(Self::Answered(error)))
    }

    pub fn is_retriable(self) -> bool {
        !matches!(self, Self::Answered(error) if !error.is_retriable())
    }
}

/// Gives up on one attempt, as a real client does.
pub(crate) async fn patiently<T>(
    attempt: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    timeout(PATIENCE, attempt).await.unwrap_or(Err(Refusal::Unanswered(io::ErrorKind::TimedOut)))
}

#[derive(Clone)]
pub struct Client {
    interface: Interface,
    brokers: Vec<NodeId>,
    pub(crate) trace: Arc<Trace>,
    pub(crate) entropy: Arc<SeededEntropy>,
}

impl Client {
    pub(crate) fn new(
        interface: Interface,
        brokers: Vec<NodeId>,
        trace: Arc<Trace>,
        seed: u64,
    ) -> Self {
        Self { interface, brokers, trace, entropy: SeededEntropy::new(seed) }
    }

    pub async fn connect(&self, node: NodeId) -> io::Result<Connection> {
        self.connect_to_port(node, CLIENT_PORT).await
    }

    pub async fn connect_to_port(&self, node: NodeId, port: u16) -> io::Result<Connection> {
        let (host, options) = (host_name(node), SocketOptions::default());
        self.interface.connect(&host, port, options).await.map(Connection::new)
    }

    /// One request on a connection of its own.
    pub async fn call<R: Request>(
        &self,
        node: NodeId,
        version: i16,
        request: &R,
    ) -> io::Result<R::Response> {
        self.connect(node).await?.call(version, request).await
    }

    /// The records from the start of a partition to its latest offset.
    pub async fn read_all(&self, topic: Topic) -> Vec<(i64, String)> {
        let mut cursor = Cursor::new(self.clone(), topic);
        let (mut offset, end) = (cursor.offset_at(EARLIEST).await, cursor.offset_at(LATEST).await);
        let mut records = Vec::new();
        while offset < end {
            records.extend(cursor.records_from(&mut offset).await);
        }
        records
    }

    pub(crate) fn any_broker(&self) -> NodeId {
        self.pick(&self.brokers)
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        crate::pick(&self.entropy, choices)
    }

    /// Sleeps for up to `bound_ms`.
    pub(crate) async fn idle(&self, bound_ms: u64) {
        sleep(Duration::from_millis(self.entropy.below(bound_ms))).await;
    }
}

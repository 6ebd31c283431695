//! Clients that misbehave. Each goes on until it is dropped, and counts what it has done.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use klamm_protocol::ResponseError;
use klamm_protocol::call::decode_response;
use klamm_protocol::frame::FrameReader;
use klamm_protocol::messages::ProduceRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

use super::requests::{self, PRODUCE_VERSION};

const PAUSE: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Debug)]
pub enum Load {
    MalformedFrames,
    UnfinishedFrames,
    CompressionBombs,
    IdleConnections,
    ConsumersThatNeverRead,
    ProducersFasterThanTheDisk,
}

impl Load {
    pub const ALL: [Self; 6] = [
        Self::MalformedFrames,
        Self::UnfinishedFrames,
        Self::CompressionBombs,
        Self::IdleConnections,
        Self::ConsumersThatNeverRead,
        Self::ProducersFasterThanTheDisk,
    ];

    /// How many clients there are, and how often each must have misbehaved.
    fn size(self) -> (usize, usize) {
        match self {
            Self::MalformedFrames => (16, 4),
            Self::UnfinishedFrames => (4, 200),
            Self::CompressionBombs => (8, 2),
            Self::IdleConnections => (10, 500),
            Self::ConsumersThatNeverRead => (1, 300),
            Self::ProducersFasterThanTheDisk => (60, 2),
        }
    }
}

/// The broker, and what it is sent.
pub struct Victim {
    address: SocketAddr,
    malformed: Vec<Bytes>,
    unfinished: Vec<Bytes>,
    bombs: Vec<Bytes>,
    large_write: Bytes,
    last_offset: AtomicI64,
}

/// Dropping this closes every connection of its loads.
pub struct Running {
    _runtime: Runtime,
    tallies: Vec<(Load, Arc<Tally>)>,
}

#[derive(Default)]
struct Tally {
    done: AtomicUsize,
    failure: std::sync::OnceLock<String>,
}

impl Running {
    /// The outer error means not yet, and the inner one that a load has failed.
    pub fn have_done_enough(&self) -> Result<Result<()>> {
        if let Some(failure) = self.tallies.iter().find_map(|(_, tally)| tally.failure.get()) {
            return Ok(Err(anyhow!("{failure}")));
        }
        for (load, tally) in &self.tallies {
            let (done, wanted) = (tally.done.load(Relaxed), load.size().0 * load.size().1);
            ensure!(done >= wanted, "{load:?} has done {done} of {wanted}");
        }
        Ok(Ok(()))
    }
}

impl Victim {
    pub fn new(address: SocketAddr) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            address,
            malformed: requests::malformed(),
            unfinished: requests::unfinished(),
            bombs: requests::bombs()?,
            large_write: requests::large_write()?,
            last_offset: AtomicI64::new(0),
        }))
    }

    pub fn start(self: &Arc<Self>, loads: &[Load]) -> Result<Running> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let tallies: Vec<_> = loads.iter().map(|&load| (load, Arc::<Tally>::default())).collect();
        for &(load, ref tally) in &tallies {
            for client in 0..load.size().0 {
                let (victim, tally) = (self.clone(), tally.clone());
                runtime.spawn(async move {
                    if let Err(error) = victim.misbehave(load, client, &tally.done).await {
                        tally.failure.get_or_init(|| format!("{load:?} failed: {error:#}"));
                    }
                });
            }
        }
        Ok(Running { _runtime: runtime, tallies })
    }

    async fn misbehave(&self, load: Load, client: usize, done: &AtomicUsize) -> Result<()> {
        let (mut kept, mut own) = (Vec::new(), self.connect().await?);
        for round in 0.. {
            let pick = |frames: &[Bytes]| frames[(client + round) % frames.len()].clone();
            let has_done_enough = round >= load.size().1;
            match load {
                Load::MalformedFrames => self.expect_closed(&pick(&self.malformed)).await?,
                Load::CompressionBombs => {
                    let (code, _) = self.produce(&mut own, &pick(&self.bombs)).await?;
                    ensure!(
                        code == ResponseError::MessageTooLarge.code(),
                        "a bomb got error {code}"
                    );
                }
                Load::ProducersFasterThanTheDisk => self.write(&mut own).await?,
                // The rest only have to keep their connections.
                _ if has_done_enough => std::future::pending().await,
                Load::IdleConnections => kept.push(self.connect().await?),
                Load::UnfinishedFrames => {
                    let (mut stream, start) = (self.connect().await?, pick(&self.unfinished));
                    tokio::spawn(async move {
                        // The broker may never read it, and may close it.
                        let _ = stream.write_all(&start).await;
                        std::future::pending::<()>().await;
                    });
                    sleep(PAUSE).await;
                }
                Load::ConsumersThatNeverRead => {
                    // The newest records are in memory, and move on, so each pins others.
                    if round % 100 == 0 || self.last_offset.load(Relaxed) < 8 {
                        self.write(&mut own).await?;
                    }
                    let fetch =
                        requests::greedy_fetch((self.last_offset.load(Relaxed) - 8).max(0))?;
                    let mut stream = self.connect().await?;
                    stream.write_all(&fetch.repeat(8)).await?;
                    kept.push(stream);
                    sleep(PAUSE).await;
                }
            }
            done.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    async fn connect(&self) -> Result<TcpStream> {
        TcpStream::connect(self.address).await.context("cannot connect")
    }

    async fn expect_closed(&self, frame: &[u8]) -> Result<()> {
        let mut stream = self.connect().await?;
        let _closed_early = stream.write_all(frame).await;
        ensure!(stream.read_u8().await.is_err(), "{:?} was answered", &frame[..8]);
        sleep(PAUSE).await;
        Ok(())
    }

    async fn write(&self, stream: &mut TcpStream) -> Result<()> {
        let (code, offset) = self.produce(stream, &self.large_write).await?;
        ensure!(code == 0, "a write got error {code}");
        self.last_offset.fetch_max(offset, Relaxed);
        Ok(())
    }

    /// Gives the error code and the offset. Like a real client, it tries again if it is cut off.
    async fn produce(&self, stream: &mut TcpStream, frame: &[u8]) -> Result<(i16, i64)> {
        loop {
            if stream.write_all(frame).await.is_ok()
                && let Ok(Some(reply)) = FrameReader::new(&mut *stream).next(usize::MAX).await
            {
                let (_, reply) =
                    decode_response::<ProduceRequest>(reply.freeze(), PRODUCE_VERSION)?;
                let partition = &reply.responses[0].partition_responses[0];
                return Ok((partition.error_code, partition.base_offset));
            }
            *stream = self.connect().await?;
        }
    }
}

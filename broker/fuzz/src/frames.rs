//! A connection's bytes, up to the point where a broker acts on them: frames, request headers and
//! the Produce reader, or the peers' handshake and replication messages.
//!
//! The first byte is how many bytes arrive at a time. The parts after it are frames, whose lengths
//! are supplied if that byte is odd.

use std::io::{self, Cursor};
use std::pin::Pin;
use std::task::{Context, Poll};

use klamm_host::{Reader, Sink};
use klamm_peer::{Channel, Identity, UPGRADE_KEY};
use klamm_protocol::PartitionId;
use klamm_protocol::call::Heading;
use klamm_protocol::decode::decode_request;
use klamm_protocol::frame::FrameReader;
use klamm_protocol::messages::{ApiKey, ProduceRequest};
use klamm_protocol::produce::Produce;
use klamm_replication::Divergence;
use klamm_replication::messages::{Term, ToFollower, ToLeader};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use uuid::Uuid;

use crate::{SEPARATOR, framed, parts, requests};

const MAX_FRAME_BYTES: usize = 1 << 20;
const US: Identity = Identity { node_id: 1, cluster_id: Some(Uuid::from_u128(7)) };

pub fn run(input: &[u8]) {
    let [step, rest @ ..] = input else { return };
    let stream = if step % 2 == 1 { parts(rest).flat_map(framed).collect() } else { rest.to_vec() };
    let reader = Trickle { bytes: Cursor::new(stream), step_bytes: usize::from(*step) + 1 };
    let mut frames = FrameReader::new(Box::new(reader) as Reader);
    crate::block_on(async {
        if frames.peek().await.is_ok_and(|first| first.is_some_and(|it| it.key == UPGRADE_KEY)) {
            return peer(frames).await;
        }
        while let Ok(Some(mut frame)) = frames.next(MAX_FRAME_BYTES).await {
            if let Ok(Heading { key: ApiKey::Produce, version, .. }) = Heading::take(&mut frame) {
                produce(&frame, version);
            }
        }
    });
}

/// Whatever the library reads too must have the same batches.
fn produce(body: &[u8], version: i16) {
    let ours = Produce::read(body.into(), version);
    let (Ok(ours), Ok(theirs)) = (ours, decode_request::<ProduceRequest>(body, version)) else {
        return;
    };
    let ours = ours.topics.iter().flat_map(|topic| &topic.partitions);
    let theirs = theirs.request.topic_data.iter().flat_map(|topic| &topic.partition_data);
    let theirs = theirs.map(|it| (it.index, it.records.as_deref().unwrap_or_default()));
    assert!(ours.map(|(index, batch)| (*index, &batch[..])).eq(theirs));
}

async fn peer(frames: FrameReader<Reader>) {
    let accepted = klamm_peer::accept(frames, Box::new(Discard), US, &[Channel::Replication]);
    let Ok(link) = accepted.await else { return };
    let mut receiver = link.split().1.limited_to(MAX_FRAME_BYTES);
    // A message that cannot be read ends a real link. Here the next is tried.
    let is_over = |error| !matches!(error, Some(klamm_peer::Error::Malformed(_)) | None);
    while !is_over(receiver.receive::<ToLeader>().await.err())
        && !is_over(receiver.receive_with_attached::<ToFollower>().await.err())
    {}
}

/// What a peer of `cluster` says first on a replication link, and a message in each direction.
pub fn peer_frames(cluster: Uuid, partition: PartitionId) -> Vec<Vec<u8>> {
    let from = Identity { node_id: 2, cluster_id: Some(cluster) };
    let term = Term { partition, leader_epoch: 0 };
    let divergence = Divergence::After { epoch: 1, end: 5 };
    let messages = [
        postcard::to_stdvec(&(b"KLAMM", 1..=1_u16, from, Some(1), Channel::Replication)),
        postcard::to_stdvec(&ToLeader::Ack { term, synced_start: 0, synced_end: 9 }),
        postcard::to_stdvec(&ToFollower::Records { term, log_start: 0, high_watermark: 9 }),
        postcard::to_stdvec(&ToLeader::Ping { has_room: true }),
        postcard::to_stdvec(&ToFollower::Diverged { term, divergence }),
    ];
    messages.map(|message| message.expect("it is plain data")).into()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let partition = PartitionId { topic: Uuid::max(), index: 0 };
    let peer = peer_frames(US.cluster_id.expect("we have one"), partition);
    let streams =
        requests::produces(Uuid::max()).into_iter().map(|frame| vec![frame]).chain([peer]);
    let both_ways = |frames: Vec<Vec<u8>>| {
        let whole: Vec<_> = frames.iter().flat_map(|frame| framed(frame)).collect();
        [[&[255], &frames.join(SEPARATOR)[..]].concat(), [&[2], &whole[..]].concat()]
    };
    streams.flat_map(both_ways).collect()
}

struct Trickle {
    bytes: Cursor<Vec<u8>>,
    step_bytes: usize,
}

impl AsyncRead for Trickle {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = out.initialize_unfilled_to(self.step_bytes.min(out.remaining()));
        Poll::Ready(io::Read::read(&mut self.bytes, room).map(|bytes| out.advance(bytes)))
    }
}

struct Discard;

impl Sink for Discard {}

impl AsyncWrite for Discard {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

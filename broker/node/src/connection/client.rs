//! One client's connection. Produces are pipelined, any other request runs alone, and every reply
//! goes out in the order of the requests.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use klamm_config::BrokerConfig;
use klamm_host::{Outgoing, Reader, Writer};
use klamm_protocol::batch::decompressed_bytes;
use klamm_protocol::frame::FrameReader;
use klamm_protocol::messages::ApiKey;
use tokio::time::{Instant, sleep, sleep_until};

use super::intake::Intake;
use crate::api::{Client, Close, Pending, Received};
use crate::broker::Broker;

/// After decompressing this much for one request, a connection lets the others have a turn.
const LONG_TURN_BYTES: u64 = 1 << 20;

pub fn idle_limit(config: &BrokerConfig) -> Duration {
    let never = Duration::from_secs(u32::MAX.into());
    config.connections_max_idle_ms.map_or(never, Duration::from_millis).min(never)
}

pub async fn serve(
    broker: Arc<Broker>,
    listener: Arc<str>,
    remote: SocketAddr,
    frames: FrameReader<Reader>,
    writer: Writer,
) {
    let client = Client::new(broker.clone(), listener, remote.ip());
    match exchange(&broker, client, frames, writer).await {
        Ok(()) => {}
        Err(Close::Io(error)) => tracing::debug!(%remote, %error, "a connection failed"),
        Err(Close::Unacknowledged(cause)) => {
            tracing::info!(%remote, "closing a connection whose acks=0 produce failed: {cause}");
        }
        Err(cause) => {
            broker.metrics.bad_requests.inc();
            tracing::warn!(%remote, "closing a connection: {cause}");
        }
    }
}

async fn exchange(
    broker: &Broker,
    mut client: Client,
    frames: FrameReader<Reader>,
    mut writer: Writer,
) -> Result<(), Close> {
    let idle_limit = idle_limit(&broker.config);
    let (mut idle, mut active_at) = (pin!(sleep(idle_limit)), Instant::now());
    let mut pending: VecDeque<Pending> = VecDeque::new();
    // Reading one request ahead is how a client that leaves during a long wait is noticed.
    let mut held: Option<Received> = None;
    let mut intake = Intake::new(broker, frames);
    let mut outgoing = Outgoing::default();
    loop {
        let has_room = pending.len() < broker.config.queued_max_requests
            && !client.is_verifying()
            && pending.back().is_none_or(|last| last.key == ApiKey::Produce);
        if let Some(received) = held.take_if(|_| has_room) {
            active_at = Instant::now();
            pending.extend(in_turn(|| client.dispatch(received, active_at)).await?);
        }
        tokio::select! {
            biased;
            () = first_is_ready(&mut pending) => {
                active_at = Instant::now();
                while first_is_ready(&mut pending).now_or_never().is_some() {
                    let done = pending.pop_front().expect("it was just ready");
                    done.finish(broker, active_at, &mut outgoing)?;
                }
                tokio::select! {
                    biased;
                    sent = outgoing.flush(&mut *writer) => sent?,
                    () = sleep_until(intake.deadline().unwrap_or(active_at + idle_limit)) => return Ok(()),
                }
            }
            verified = client.verified(), if client.is_verifying() => {
                pending.extend(in_turn(|| client.resume(verified)).await?);
            }
            received = intake.next(), if held.is_none() => match received? {
                Some(received) => held = Some(received),
                None => return Ok(()),
            },
            () = &mut idle => {
                if !pending.is_empty() || client.is_verifying() {
                    active_at = Instant::now();
                } else if active_at.elapsed() >= idle_limit {
                    return Ok(());
                }
                idle.as_mut().reset(active_at + idle_limit);
            }
        }
    }
}

async fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    let before_bytes = decompressed_bytes();
    let outcome = work();
    if decompressed_bytes() - before_bytes >= LONG_TURN_BYTES {
        tokio::task::yield_now().await;
    }
    outcome
}

fn first_is_ready(pending: &mut VecDeque<Pending>) -> impl Future<Output = ()> {
    std::future::poll_fn(|context| match pending.front_mut() {
        Some(first) => first.reply.poll_unpin(context),
        None => Poll::Pending,
    })
}

//! A tool's connection to a controller's listener: small requests, one at a time.

use std::net::SocketAddr;
use std::time::Duration;

use klamm_host::{Outgoing, Reader, Writer};
use klamm_protocol::frame::FrameReader;
use tokio::time::timeout;

use super::idle_limit;
use crate::api::{AdminCall, Close};

/// These connections are outside the broker's memory budget, so they are few and small.
pub const MAX_ADMINISTRATORS: usize = 32;
const MAX_REQUEST_BYTES: usize = 64 << 10;

/// Tools read their replies at once.
const WRITE_PATIENCE: Duration = Duration::from_secs(10);

pub async fn serve(
    call: AdminCall,
    remote: SocketAddr,
    frames: FrameReader<Reader>,
    writer: Writer,
) {
    match exchange(&call, frames, writer).await {
        Ok(()) => {}
        Err(Close::Io(error)) => tracing::debug!(%remote, %error, "a connection failed"),
        Err(cause) => tracing::warn!(%remote, "closing a connection: {cause}"),
    }
}

async fn exchange(
    call: &AdminCall,
    mut frames: FrameReader<Reader>,
    mut writer: Writer,
) -> Result<(), Close> {
    while let Ok(frame) = timeout(idle_limit(&call.config), frames.next(MAX_REQUEST_BYTES)).await {
        let Some(frame) = frame? else { break };
        let mut outgoing = Outgoing::default();
        outgoing.buffer().extend_from_slice(&call.answer(frame).await?);
        let sent = timeout(WRITE_PATIENCE, outgoing.flush(&mut *writer)).await;
        sent.map_err(std::io::Error::from)??;
    }
    Ok(())
}

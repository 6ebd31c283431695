//! Reading an HTTP request. `klamm-fuzz` compiles this file too, so it uses nothing else of ours.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

pub const MOST_REQUEST_BYTES: u64 = 16 << 10;

/// The method, and the path without its query.
pub async fn read(stream: impl AsyncRead + Unpin) -> io::Result<(String, String)> {
    let mut lines = BufReader::new(stream.take(MOST_REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection, and could lose the reply.
    while !lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.is_empty() {}

    let mut words = request.split([' ', '?']).map(str::to_owned);
    Ok((words.next().unwrap_or_default(), words.next().unwrap_or_default()))
}

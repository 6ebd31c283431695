//! Asking pods why they are not ready. Kubernetes keeps only the status code of a probe.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// The answer only improves a message, and every pass waits for it.
const TIMEOUT: Duration = Duration::from_millis(500);
const MAX_REPLY_BYTES: u64 = 2048;

/// Takes each pod's name, address and port. A pod that does not answer is left out.
pub async fn ask(pods: Vec<(String, String, u16)>) -> BTreeMap<String, String> {
    let answers = pods.into_iter().map(|(name, host, port)| async move {
        let reply = timeout(TIMEOUT, get_readyz(&host, port)).await.ok()?.ok()?;
        let reply = String::from_utf8_lossy(&reply);
        let (head, body) = reply.split_once("\r\n\r\n")?;
        (head.split(' ').nth(1)? == "503").then(|| (name, body.trim().to_owned()))
    });
    join_all(answers).await.into_iter().flatten().collect()
}

async fn get_readyz(host: &str, port: u16) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect((host, port)).await?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut reply = vec![];
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await?;
    Ok(reply)
}

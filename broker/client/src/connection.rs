//! One connection to one broker, with one request in flight.

use std::io;
use std::time::Duration;

use kafka_protocol::protocol::{Request, VersionRange};
use klamm_protocol::call::{decode_response, encode_request};
use klamm_protocol::frame::FrameReader;
use klamm_protocol::messages::ApiVersionsRequest;
use klamm_protocol::messages::api_versions_response::ApiVersion;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::Error;

const CLIENT_ID: &str = "klamm";
const MAX_REPLY_BYTES: usize = 128 << 20;

/// Drop it after any error, or after cancelling a call: a late reply may still arrive.
pub struct Connection {
    address: String,
    stream: TcpStream,
    timeout: Duration,
    served: Vec<ApiVersion>,
    correlation_id: i32,
}

impl Connection {
    /// Connects to `host:port` and learns its versions. `timeout` bounds each step and later call.
    pub async fn open(address: &str, timeout: Duration) -> Result<Self, Error> {
        let stream = within(timeout, address, async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(stream)
        })
        .await?;
        let address = address.to_owned();
        let mut connection = Self { address, stream, timeout, served: vec![], correlation_id: 0 };
        // Every broker serves version 0, and later ones add nothing that is needed here.
        let reply = connection.send_version(&ApiVersionsRequest::default(), 0).await?;
        Error::check(reply.error_code, None)?;
        connection.served = reply.api_keys;
        Ok(connection)
    }

    /// The versions of `R` that both sides know.
    pub fn versions<R: Request>(&self) -> Result<VersionRange, Error> {
        let served = self.served.iter().find(|api| api.api_key == R::KEY);
        served
            .map(|api| VersionRange { min: api.min_version, max: api.max_version })
            .map(|served| served.intersect(&R::VERSIONS))
            .filter(|shared| !shared.is_empty())
            .ok_or_else(|| Error::Unsupported { address: self.address.clone(), key: R::KEY })
    }

    /// Sends `request` at the newest shared version. Error codes in the reply are left to the caller.
    pub async fn send<R: Request>(&mut self, request: &R) -> Result<R::Response, Error> {
        self.send_version(request, self.versions::<R>()?.max).await
    }

    /// Sends `request` at `version`, whether or not the broker advertises it.
    pub async fn send_version<R: Request>(
        &mut self,
        request: &R,
        version: i16,
    ) -> Result<R::Response, Error> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = encode_request(request, version, self.correlation_id, CLIENT_ID)?;
        let reply = within(self.timeout, &self.address, async {
            self.stream.write_all(&frame).await?;
            let reply = FrameReader::new(&mut self.stream).next(MAX_REPLY_BYTES).await?;
            reply.ok_or_else(|| io::Error::other("it closed the connection"))
        })
        .await?;
        let (correlation_id, response) = decode_response::<R>(reply.freeze(), version)?;
        (correlation_id == self.correlation_id).then_some(response).ok_or(Error::Mismatched)
    }

    pub(crate) fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// False once the broker has closed this idle connection.
    pub(crate) fn is_open(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

async fn within<T>(
    timeout: Duration,
    address: &str,
    work: impl Future<Output = io::Result<T>>,
) -> Result<T, Error> {
    let outcome = tokio::time::timeout(timeout, work).await;
    outcome
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .map_err(|cause| Error::Unreachable { address: address.to_owned(), cause })
}

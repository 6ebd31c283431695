//! From a request's frame to its handler, and from the handler's reply to bytes.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;

use bytes::BytesMut;
use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use klamm_host::{Outgoing, Payload};
use klamm_protocol::call::{CodecError, Heading, encode_response};
use klamm_protocol::fetch::Skeleton;
use klamm_protocol::messages::ApiKey;
use klamm_protocol::{Failure, Malformed, StrBytes};
use klamm_storage::Full;
use tokio::time::Instant;

use super::produce::{self, Checked, Producing};
use super::{TABLE, api_versions};
use crate::broker::Broker;

/// Who every client is on a listener without authentication.
const ANONYMOUS: &str = "User:ANONYMOUS";

/// One request's circumstances.
pub struct Call {
    pub broker: Arc<Broker>,
    pub principal: StrBytes,
    /// The name of the listener that the request came in on.
    pub listener: Arc<str>,
    pub client_host: IpAddr,
    pub client_id: StrBytes,
    pub version: i16,
    key: ApiKey,
    pub(super) correlation_id: i32,
}

/// Why a connection must close. Kafka's protocol has no reply for these.
#[derive(Debug, thiserror::Error)]
pub enum Close {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "a request of {bytes} bytes is over the limit of {limit_bytes}; check that the client \
         speaks Kafka's protocol without TLS, or send less at a time"
    )]
    TooLarge { bytes: usize, limit_bytes: usize },
    #[error("a request of {bytes} bytes did not arrive whole in time; send less at a time")]
    Unfinished { bytes: usize },
    #[error("malformed request header ({0}); check that the client speaks Kafka's protocol")]
    Header(#[from] Malformed),
    #[error("malformed {key:?} v{version} request ({cause}); the client has a bug")]
    Body { key: ApiKey, version: i16, cause: String },
    #[error("{key:?} v{version} is not supported; have the client ask ApiVersions first")]
    Unsupported { key: ApiKey, version: i16 },
    #[error("the reply cannot be written in the client's version ({0}); upgrade the client")]
    Reply(#[from] CodecError),
    /// A producer that asked for no reply can be told of a failure in no other way.
    #[error(transparent)]
    Unacknowledged(Failure),
}

pub struct Received {
    pub frame: BytesMut,
    /// Whether the disk had room, if this is a Produce.
    pub admitted: Result<(), Full>,
}

pub(super) type Reply = BoxFuture<'static, Result<Skeleton<Payload>, Close>>;

/// Acts on a request's body. Gives `None` if the client wants no reply.
pub(super) type Handler = fn(Call, BytesMut, &mut Producing) -> Result<Option<Reply>, Close>;

/// A request that is yet to be answered.
pub struct Pending {
    pub key: ApiKey,
    pub reply: MaybeDone<Reply>,
    received_at: Instant,
}

/// What lasts from one request of a connection to the next.
pub struct Client {
    broker: Arc<Broker>,
    listener: Arc<str>,
    host: IpAddr,
    producing: Producing,
}

impl Client {
    pub fn new(broker: Arc<Broker>, listener: Arc<str>, host: IpAddr) -> Self {
        Self { broker, listener, host, producing: Producing::default() }
    }

    /// Whether a transactional produce has yet to be appended. Nothing may be dispatched meanwhile.
    pub fn is_verifying(&self) -> bool {
        self.producing.verifying.is_some()
    }

    /// Waits until that produce is ready for `resume`. May be cancelled.
    pub async fn verified(&mut self) -> Checked {
        self.producing.verifying.as_mut().expect("a produce is being verified").await
    }

    pub fn resume(&mut self, checked: Checked) -> Result<Option<Pending>, Close> {
        self.producing.verifying = None;
        let (key, received_at) = (ApiKey::Produce, checked.received_at);
        let reply = produce::resume(checked, &mut self.producing)?;
        Ok(reply.map(|reply| Pending { key, reply: maybe_done(reply), received_at }))
    }

    /// A produce is appended before this returns, unless it is transactional. Other requests start
    /// when first polled.
    pub fn dispatch(&mut self, received: Received, now: Instant) -> Result<Option<Pending>, Close> {
        let Received { mut frame, admitted } = received;
        let Heading { key, version, correlation_id, client_id } = Heading::take(&mut frame)?;
        let call = Call {
            broker: self.broker.clone(),
            principal: StrBytes::from_static_str(ANONYMOUS),
            listener: self.listener.clone(),
            client_host: self.host,
            client_id,
            version,
            key,
            correlation_id,
        };
        let api = TABLE.iter().find(|api| api.key == key);
        let reply = match api.filter(|api| (api.versions.min..=api.versions.max).contains(&version))
        {
            Some(api) => {
                let (client, principal, needs) = (&call.client_id, &call.principal, api.access);
                let host = call.client_host;
                tracing::trace!(?key, version, ?client, %host, %principal, %needs, "request");
                self.producing.refusal = admitted.err();
                (api.handler)(call, frame, &mut self.producing)?
            }
            None if key == ApiKey::ApiVersions => {
                let reply = Call { version: 0, ..call }.encode(&api_versions::unsupported());
                Some(std::future::ready(reply).boxed())
            }
            None => return Err(Close::Unsupported { key, version }),
        };
        Ok(reply.map(|reply| Pending { key, reply: maybe_done(reply), received_at: now }))
    }
}

impl Pending {
    /// Queues the reply, which must be ready.
    pub fn finish(
        mut self,
        broker: &Broker,
        now: Instant,
        out: &mut Outgoing,
    ) -> Result<(), Close> {
        let reply = Pin::new(&mut self.reply).take_output().expect("the reply is ready")?;
        broker.metrics.request_seconds(self.key).observe((now - self.received_at).as_secs_f64());
        let mut written = 0;
        for (position, records) in reply.records {
            out.buffer().extend_from_slice(&reply.fields[written..position]);
            out.push(records);
            written = position;
        }
        out.buffer().extend_from_slice(&reply.fields[written..]);
        Ok(())
    }
}

impl Call {
    pub(super) fn decode<R: Decodable>(&self, body: BytesMut) -> Result<R, Close> {
        R::decode(&mut body.freeze(), self.version).map_err(|cause| self.malformed(cause))
    }

    pub(super) fn malformed(&self, cause: impl ToString) -> Close {
        // Some of the library's messages end in a line break, which would split the log's line.
        let cause = cause.to_string().trim_end().to_owned();
        Close::Body { key: self.key, version: self.version, cause }
    }

    pub(super) fn encode(
        &self,
        response: &(impl Encodable + HeaderVersion),
    ) -> Result<Skeleton<Payload>, Close> {
        encode(response, self.version, self.correlation_id)
    }
}

fn encode(
    response: &(impl Encodable + HeaderVersion),
    version: i16,
    correlation_id: i32,
) -> Result<Skeleton<Payload>, Close> {
    let mut fields = BytesMut::with_capacity(256);
    encode_response(&mut fields, response, version, correlation_id)?;
    Ok(Skeleton { fields, records: Vec::new() })
}

/// The `Handler` of a request that the library reads and writes.
pub(super) fn decoded<R, F>(
    call: Call,
    body: BytesMut,
    handle: impl FnOnce(Call, R) -> F,
) -> Result<Option<Reply>, Close>
where
    R: Request,
    F: Future<Output = R::Response> + Send + 'static,
{
    // A copy, since what is decoded may be kept, and must not hold the connection's buffer.
    let request = call.decode(body[..].into())?;
    let (version, correlation_id) = (call.version, call.correlation_id);
    let response = handle(call, request);
    Ok(Some(response.map(move |response| encode(&response, version, correlation_id)).boxed()))
}

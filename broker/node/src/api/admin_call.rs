//! The requests that need no replicas, and so are served on a controller's listener as well.

use std::sync::Arc;

use bytes::BytesMut;
use futures::FutureExt;
use futures::future::BoxFuture;
use kafka_protocol::protocol::Request;
use klamm_config::BrokerConfig;
use klamm_control::Session;
use klamm_host::Clock;
use klamm_protocol::StrBytes;
use klamm_protocol::call::{Heading, encode_response};
use klamm_protocol::decode::decode_request;
use klamm_protocol::messages::ApiKey;

use super::{Call, Close, TABLE, api_versions};

/// The circumstances of such a request, on a node of either role.
#[derive(Clone)]
pub struct AdminCall {
    pub config: Arc<BrokerConfig>,
    pub cluster: Session,
    pub clock: Arc<dyn Clock>,
    pub principal: StrBytes,
    /// The name of the listener that the request came in on.
    pub listener: Arc<str>,
    pub version: i16,
}

/// Gives the reply's whole frame.
pub(super) type AdminHandler =
    fn(AdminCall, Heading, BytesMut) -> BoxFuture<'static, Result<BytesMut, Close>>;

impl Call {
    pub(super) fn admin(&self) -> AdminCall {
        AdminCall {
            config: self.broker.config.clone(),
            cluster: self.broker.cluster.clone(),
            clock: self.broker.host.clock.clone(),
            principal: self.principal.clone(),
            listener: self.listener.clone(),
            version: self.version,
        }
    }
}

impl AdminCall {
    pub(super) fn is_at_controller(&self) -> bool {
        !self.config.serves_clients_on(&self.listener)
    }

    /// Answers one request that came in on a controller's listener, in whatever version it has.
    pub async fn answer(&self, mut frame: BytesMut) -> Result<BytesMut, Close> {
        let heading = Heading::take(&mut frame)?;
        let Heading { key, version, correlation_id, .. } = heading;
        let api = TABLE.iter().find(|api| api.key == key && api.serves(version));
        match api.and_then(|api| api.at_controller) {
            Some(handler) => {
                let (client, principal) = (&heading.client_id, &self.principal);
                tracing::trace!(?key, version, ?client, %principal, "request to a controller");
                handler(Self { version, ..self.clone() }, heading, frame).await
            }
            None if key == ApiKey::ApiVersions => {
                let mut reply = BytesMut::new();
                encode_response(&mut reply, &api_versions::unsupported(), 0, correlation_id)?;
                Ok(reply)
            }
            None => Err(Close::NotForControllers { key, version }),
        }
    }
}

/// The `AdminHandler` around a request's `handle`.
pub(super) fn administered<R, F>(
    call: AdminCall,
    Heading { key, version, correlation_id, .. }: Heading,
    body: BytesMut,
    handle: impl FnOnce(AdminCall, R) -> F,
) -> BoxFuture<'static, Result<BytesMut, Close>>
where
    R: Request,
    F: Future<Output = R::Response> + Send + 'static,
{
    let response = match decode_request(&body, version) {
        Ok(decoded) => handle(call, decoded.request),
        Err(cause) => {
            let malformed = Close::Body { key, version, cause: cause.to_string() };
            return std::future::ready(Err(malformed)).boxed();
        }
    };
    let encode = move |response| {
        let mut reply = BytesMut::new();
        encode_response(&mut reply, &response, version, correlation_id)?;
        Ok(reply)
    };
    response.map(encode).boxed()
}

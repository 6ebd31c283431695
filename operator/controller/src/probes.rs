//! `/metrics`, `/livez` and `/readyz`. They share the controllers' thread, so an operator that is
//! stuck fails its liveness probe.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::Operator;

const MOST_CONNECTIONS: usize = 256;
const DEADLINE: Duration = Duration::from_secs(5);
/// The least that hyper accepts.
const BUFFER_BYTES: usize = 8192;

/// On both families where the kernel has IPv6.
pub async fn listen(port: u16) -> io::Result<TcpListener> {
    let any = [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    TcpListener::bind(&any.map(|address| SocketAddr::new(address, port))[..]).await
}

pub async fn serve(listener: TcpListener, operator: Operator) {
    let mut exchanges = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of descriptors.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while exchanges.try_join_next().is_some() {}
        if exchanges.len() >= MOST_CONNECTIONS {
            // So that idle connections cannot keep a probe out.
            exchanges.shutdown().await;
        }
        let operator = operator.clone();
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &operator)))
        });
        let exchange = (http1::Builder::new().keep_alive(false).max_buf_size(BUFFER_BYTES))
            .serve_connection(TokioIo::new(stream), service);
        exchanges.spawn(timeout(DEADLINE, exchange));
    }
}

fn answer(path: &str, operator: &Operator) -> Response<Full<Bytes>> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, operator.metrics.text()),
        "/livez" => (StatusCode::OK, "alive\n".into()),
        // A standby is ready too, or a rolling update could never replace the leader.
        "/readyz" if operator.leadership.has_joined() => (StatusCode::OK, "ready\n".into()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "the Lease cannot be read yet\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /livez or /readyz\n".into()),
    };
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, text);
    response
}

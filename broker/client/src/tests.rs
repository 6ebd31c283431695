use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::protocol::Decodable;
use klamm_protocol::call::{Heading, encode_response};
use klamm_protocol::frame::FrameReader;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

use crate::messages::api_versions_response::ApiVersion;
use crate::messages::metadata_response::MetadataResponseTopic;
use crate::messages::{ApiKey, ApiVersionsResponse, MetadataRequest, MetadataResponse};
use crate::{Client, Error, ResponseError};

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Serves one connection, and only Metadata up to version 9. It has no topics, and its cluster id
/// tells the version that it was asked in.
async fn old_broker() -> String {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
        let mut frames = FrameReader::new(reader);
        while let Some(mut frame) = frames.next(1 << 20).await.unwrap() {
            let Heading { key, version, correlation_id, .. } = Heading::take(&mut frame).unwrap();
            let mut out = BytesMut::new();
            if key == ApiKey::ApiVersions {
                let api = ApiVersion::default().with_api_key(3).with_max_version(9);
                let reply = ApiVersionsResponse::default().with_api_keys(vec![api]);
                encode_response(&mut out, &reply, version, correlation_id).unwrap();
            } else {
                let request = MetadataRequest::decode(&mut frame, version).unwrap();
                assert!(!request.allow_auto_topic_creation);
                let unknown = request.topics.into_iter().flatten().map(|topic| {
                    MetadataResponseTopic::default()
                        .with_name(topic.name)
                        .with_error_code(ResponseError::UnknownTopicOrPartition.code())
                });
                let reply = MetadataResponse::default()
                    .with_cluster_id(Some(format!("v{version}").into()))
                    .with_topics(unknown.collect());
                encode_response(&mut out, &reply, version, correlation_id).unwrap();
            }
            writer.write_all(&out).await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn calls_share_a_connection_and_use_the_newest_shared_version() {
    let client = Client::new(&old_broker().await);
    assert_eq!(client.metadata().await.unwrap().cluster_id.as_deref(), Some("v9"));
    assert_eq!(client.topic("absent").await.unwrap(), None);
    let refused = client.grow_topic("absent", 2).await;
    assert!(matches!(refused, Err(Error::Unsupported { key: 37, .. })), "{refused:?}");
}

#[tokio::test]
async fn a_broker_that_hangs_up_is_skipped() {
    let (rude, address) = listen().await;
    tokio::spawn(async move { drop(rude.accept().await) });
    let client = Client::new(&format!("{address}, {}", old_broker().await));
    assert!(client.metadata().await.is_ok());
}

#[tokio::test]
async fn a_silent_broker_is_given_up_on_and_named() {
    let (_silent, address) = listen().await;
    let client = Client::new(&address).with_timeout(Duration::from_millis(20));
    let error = client.metadata().await.unwrap_err();
    assert_eq!(error.to_string(), format!("no answer from {address}: timed out"));
}

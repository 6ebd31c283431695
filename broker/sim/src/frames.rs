//! ApiVersions, and frames that no client should send.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use klamm_host::Entropy;
use klamm_protocol::ResponseError::{InvalidRequest, UnsupportedVersion};
use klamm_protocol::call::{decode_response, encode_request};
use klamm_protocol::messages::{ApiKey, ApiVersionsRequest};
use klamm_sim::client::{self, FETCH_VERSION, PRODUCE_VERSION};
use klamm_sim::{A, Acks, CLIENT_PORT, CONTROLLER_PORT, Cluster};
use tokio::time::timeout;

use crate::common::{lone, three, versions};

fn greeting() -> ApiVersionsRequest {
    let request = ApiVersionsRequest::default().with_client_software_name("sim".into());
    request.with_client_software_version("1.0".into())
}

fn framed(contents: &[u8]) -> Bytes {
    [&(contents.len() as u32).to_be_bytes(), contents].concat().into()
}

/// A request with no client id.
fn raw_request(key: i16, version: i16, body: &[u8]) -> Bytes {
    let mut contents = Vec::new();
    contents.put_i16(key);
    contents.put_i16(version);
    contents.put_i32(0);
    contents.put_i16(-1);
    if ApiKey::try_from(key).is_ok_and(|key| key.request_header_version(version) >= 2) {
        contents.put_u8(0);
    }
    contents.put_slice(body);
    framed(&contents)
}

/// Sends each frame on a connection of its own. `None` if it stays open with no reply.
fn is_answered(cluster: &mut Cluster, port: u16, frames: &[Bytes]) -> Vec<Option<bool>> {
    let attempt = |frame: &Bytes| {
        let (client, frame) = (cluster.client(), frame.clone());
        cluster.spawn(async move {
            let mut connection = client.connect_to_port(A, port).await.unwrap();
            connection.send_bytes(&frame).await.unwrap();
            let reply = timeout(Duration::from_secs(1), connection.receive_frame()).await;
            reply.ok().map(|reply| reply.is_ok())
        })
    };
    let attempts: Vec<_> = frames.iter().map(attempt).collect();
    attempts.into_iter().map(|attempt| cluster.wait(attempt)).collect()
}

#[test]
fn every_version_of_api_versions_lists_the_same_requests() {
    let (mut cluster, _) = lone();
    let listed = cluster.request(A, 0, greeting()).api_keys;
    let range = |key: ApiKey| {
        let row = listed.iter().find(|row| row.api_key == key as i16).unwrap();
        (row.min_version, row.max_version)
    };
    assert_eq!([ApiKey::Produce, ApiKey::Fetch].map(range), [(0, 13), (4, 18)]);
    for version in versions::<ApiVersionsRequest>() {
        let response = cluster.request(A, version, greeting());
        assert_eq!((response.error_code, &response.api_keys), (0, &listed));
        assert!(response.finalized_features.iter().all(|it| &*it.name != "transaction.version"));
    }
    let badly_named = greeting().with_client_software_name("two words".into());
    assert_eq!(cluster.request(A, 3, badly_named).error_code, InvalidRequest.code());
}

#[test]
fn a_future_api_versions_is_answered_in_version_0_and_may_be_retried() {
    let (mut cluster, _) = lone();
    let (mut connection, key) = (cluster.connect(A), ApiKey::ApiVersions as i16);
    cluster.block_on(async {
        connection.send_bytes(&raw_request(key, 99, b"who knows")).await.unwrap();
        let reply = connection.receive_frame().await.unwrap();
        let (_, response) = decode_response::<ApiVersionsRequest>(reply, 0).unwrap();
        assert_eq!(response.error_code, UnsupportedVersion.code());
        let row = response.api_keys.iter().find(|row| row.api_key == key).unwrap();
        assert_eq!(connection.call(row.max_version, &greeting()).await.unwrap().error_code, 0);
    });
}

#[test]
fn a_frame_that_is_not_a_request_closes_its_connection_only() {
    let (mut cluster, orders) = three();
    let mut bystander = cluster.connect(A);
    let frames = [
        Bytes::from_static(b"GET / HTTP/1.1\r\n\r\n"),
        Bytes::from_static(b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03"),
        Bytes::from_static(&[0xff; 12]),
        framed(&[0, 3]),
        framed(&[0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0xff]),
        framed(&[klamm_peer::UPGRADE_KEY.to_be_bytes(); 6].concat()),
        raw_request(9999, 0, b""),
        raw_request(ApiKey::Produce as i16, 2, b""),
        raw_request(ApiKey::Fetch as i16, 99, b""),
        raw_request(ApiKey::Metadata as i16, 1, &i32::MAX.to_be_bytes()),
    ];
    for port in [CLIENT_PORT, CONTROLLER_PORT] {
        assert_eq!(is_answered(&mut cluster, port, &frames), [Some(false); 10], "port {port}");
    }
    assert_eq!(cluster.block_on(bystander.call(3, &greeting())).unwrap().error_code, 0);
    cluster.produce(orders, "served", Acks::All).expect_acked();
}

#[test]
fn no_body_of_any_request_stops_a_broker() {
    let (mut cluster, orders) = lone();
    let mut frames = Vec::new();
    for api in cluster.request(A, 0, greeting()).api_keys {
        for version in api.min_version..=api.max_version {
            // Mostly small numbers, which get further into a message than random ones do.
            let byte = |_| [0, 0, 0, 0, 1, 1, 2, 0xff][cluster.entropy().below(8) as usize];
            let huge_counts = [0x7f, 0xff, 0xff, 0xff, 0xff, 0x07].repeat(8);
            let bodies = [vec![], vec![0; 80], vec![1; 80], huge_counts, (0..80).map(byte).collect()];
            frames.extend(bodies.map(|body| raw_request(api.api_key, version, &body)));
        }
    }
    let produce = client::produce(orders, client::batch(cluster.now_ms(), ["a"]), Acks::All);
    for sound in [
        encode_request(&produce, PRODUCE_VERSION, 0, "sim").unwrap(),
        encode_request(&client::fetch(orders, 0), FETCH_VERSION, 0, "sim").unwrap(),
        encode_request(&client::list_offsets(orders, 0), 7, 0, "sim").unwrap(),
    ] {
        for position in 4..sound.len() {
            frames.push(framed(&sound[4..position]));
            for byte in [0x7f, 0x80, 0xff, cluster.entropy().next_u64() as u8] {
                frames.push([&sound[..position], &[byte], &sound[position + 1..]].concat().into());
            }
        }
    }
    let outcomes = is_answered(&mut cluster, CLIENT_PORT, &frames);
    assert!(outcomes.contains(&Some(true)) && outcomes.contains(&Some(false)));
    let fresh = cluster.topic("fresh").create();
    cluster.produce(fresh, "served", Acks::All).expect_acked();
    assert_eq!(cluster.consume(fresh), ["served"]);
}

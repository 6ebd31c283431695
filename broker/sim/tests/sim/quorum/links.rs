//! Peers that misbehave on their links.

use klamm_peer::Channel;
use klamm_sim::{A, Acks};

use super::*;
use crate::common::lone;

fn frame(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

#[test]
fn a_peer_that_pings_and_never_reads_loses_its_link() {
    let (mut cluster, orders) = lone();
    // The messages are in postcard, and come from node 9.
    let id = [&[16], &cluster.image().cluster_id().as_bytes()[..]].concat();
    let upgrade = |channel: Channel| frame(&[b"KLAMM", &[1, 1, 18, 1], &id, &[0, channel as u8]]);
    let hello = frame(&[&id, &id, &[1, 0, 0]]);
    for (port, opening, ping) in [
        (CONTROLLER_PORT, [upgrade(Channel::Controller), hello].concat(), frame(&[&[0, 0]])),
        (CLIENT_PORT, upgrade(Channel::Replication), frame(&[&[4, 1]])),
    ] {
        let client = cluster.client();
        let is_closed = cluster.block_on(async {
            let mut link = client.connect_to_port(A, port).await.unwrap();
            link.send_bytes(&opening).await.unwrap();
            for _ in 0..10 {
                link.send_bytes(&ping).await.unwrap();
                link.receive_frame().await.expect("a peer that reads is answered");
            }
            let pings = ping.repeat(500);
            for _ in 0..2000 {
                if link.send_bytes(&pings).await.is_err() {
                    return true;
                }
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
            false
        });
        assert!(is_closed, "port {port}");
    }
    cluster.produce(orders, "served", Acks::All).expect_acked();
}

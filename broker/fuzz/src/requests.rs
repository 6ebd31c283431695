//! Any request, of any version, to a whole broker in the simulator.
//!
//! The parts of an input are the frames of one connection. Starting a broker takes as long as
//! hundreds of requests do, so inputs share one, and a failure may depend on those before it.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::time::Duration;

use kafka_protocol::protocol::Request;
use klamm_protocol::StrBytes;
use klamm_protocol::batch::Builder;
use klamm_protocol::call::encode_request;
use klamm_protocol::messages::*;
use klamm_sim::{A, Acks, Cluster, Sim, Topic, client};
use tokio::time::timeout;
use uuid::Uuid;

use crate::batches::{repair_checksums, sample};
use crate::{SEPARATOR, framed, frames, parts};

const INPUTS_PER_BROKER: usize = 2000;
/// A broker that has been given more is slow, and is replaced.
const MOST_PARTITIONS: usize = 50;
const PATIENCE: Duration = Duration::from_millis(8);

struct Rig {
    cluster: Cluster,
    orders: Topic,
    inputs: usize,
}

thread_local! {
    /// Never dropped with its thread, by when tokio's own thread-locals may be gone.
    static RIG: Cell<Option<ManuallyDrop<Rig>>> = const { Cell::new(None) };
}

impl Rig {
    fn start() -> Self {
        let sim = Sim::seeded(1).set("group.initial.rebalance.delay.ms", 0);
        let sim = sim.set("transaction.state.log.num.partitions", 1);
        let mut cluster = sim.set("auto.create.topics.enable", false).start();
        let orders = cluster.topic("orders").create();
        cluster.produce(orders, "first", Acks::All).expect_acked();
        for key_type in [0, 1] {
            cluster.request(A, 3, FindCoordinatorRequest::default().with_key_type(key_type));
        }
        cluster.run_for(Duration::from_millis(50));
        Self { cluster, orders, inputs: 0 }
    }

    fn is_worn(&self) -> bool {
        let image = self.cluster.image();
        self.inputs >= INPUTS_PER_BROKER
            || image.topic_by_id(self.orders.id).is_none()
            || image.topics().map(|topic| topic.partitions.len()).sum::<usize>() > MOST_PARTITIONS
    }
}

pub fn run(input: &[u8]) {
    let rig = RIG.take().map(ManuallyDrop::into_inner).filter(|rig| !rig.is_worn());
    let mut rig = rig.unwrap_or_else(Rig::start);
    // A broker that is unregistered exits, as it should.
    let unregisters = (ApiKey::UnregisterBroker as i16).to_be_bytes();
    let frames = parts(input).filter(|frame| !frame.starts_with(&unregisters));
    let mut stream: Vec<_> = frames.flat_map(framed).collect();
    repair_checksums(&mut stream);

    let client = rig.cluster.client();
    rig.cluster.block_on(async {
        let mut connection = client.connect(A).await.expect("the broker is listening");
        let _closed = timeout(PATIENCE, connection.send_bytes(&stream)).await;
        for _ in parts(input) {
            let Ok(Ok(_)) = timeout(PATIENCE, connection.receive_frame()).await else { break };
        }
    });
    rig.inputs += 1;
    RIG.set(Some(ManuallyDrop::new(rig)));
}

/// The request's frame in each version that can hold it.
fn versions<R: Request>(request: R) -> Vec<Vec<u8>> {
    let frame = |version| Some(encode_request(&request, version, 1, "f").ok()?[4..].to_vec());
    (R::VERSIONS.min..=R::VERSIONS.max).filter_map(frame).collect()
}

fn text<T: From<StrBytes>>(text: &'static str) -> T {
    StrBytes::from_static_str(text).into()
}

pub fn produces(topic_id: Uuid) -> Vec<Vec<u8>> {
    let records = Some(sample(Builder::new().producer(0, 0, 0)).freeze());
    let partition = produce_request::PartitionProduceData::default().with_records(records);
    let topic = produce_request::TopicProduceData::default().with_name(text("orders"));
    let topic = topic.with_topic_id(topic_id).with_partition_data(vec![partition]);
    versions(ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic]))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let Rig { mut cluster, orders, .. } = Rig::start();
    let peer = frames::peer_frames(cluster.image().cluster_id(), orders.partition_id());
    let mut seeds = vec![peer.join(SEPARATOR)];
    for api in cluster.request(A, 0, ApiVersionsRequest::default()).api_keys {
        for version in [api.min_version, api.max_version] {
            let key = ApiKey::try_from(api.api_key).expect("it is advertised");
            let heading = [api.api_key, version, 0, 1, 0].map(i16::to_be_bytes).concat();
            // Empty strings and arrays, in the version's encoding.
            let body = match key.request_header_version(version) {
                ..2 => vec![0; 40],
                _ => [0, 1].repeat(20),
            };
            seeds.push([heading, body].concat());
        }
    }
    seeds.extend(produces(orders.id));
    seeds.extend(versions(client::fetch(orders, 0)));
    seeds.extend(versions(client::list_offsets(orders, 0)));
    seeds.extend([of_groups(), of_transactions(), of_topics()].concat().concat());
    seeds
}

fn of_groups() -> Vec<Vec<Vec<u8>>> {
    let protocol = join_group_request::JoinGroupRequestProtocol::default().with_name(text("range"));
    let join = JoinGroupRequest::default().with_group_id(text("g")).with_session_timeout_ms(10_000);
    let partition = offset_commit_request::OffsetCommitRequestPartition::default();
    let topic = offset_commit_request::OffsetCommitRequestTopic::default();
    let topic = topic.with_name(text("orders")).with_partitions(vec![partition]);
    let beat = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("c"))
        .with_member_id(text("m"))
        .with_rebalance_timeout_ms(10_000)
        .with_subscribed_topic_names(Some(vec![text("orders")]))
        .with_topic_partitions(Some(Vec::new()));
    vec![
        versions(join.with_protocol_type(text("consumer")).with_protocols(vec![protocol])),
        versions(SyncGroupRequest::default().with_group_id(text("g"))),
        versions(OffsetCommitRequest::default().with_group_id(text("o")).with_topics(vec![topic])),
        versions(OffsetFetchRequest::default().with_group_id(text("o")).with_topics(None)),
        versions(DescribeGroupsRequest::default().with_groups(vec![text("g")])),
        versions(beat.clone().with_subscribed_topic_regex(Some(text("ord.*")))),
        versions(beat),
    ]
}

fn of_transactions() -> Vec<Vec<Vec<u8>>> {
    let init = InitProducerIdRequest::default().with_transactional_id(Some(text("t")));
    let topic = add_partitions_to_txn_request::AddPartitionsToTxnTopic::default();
    let topic = topic.with_name(text("orders")).with_partitions(vec![0]);
    let add = AddPartitionsToTxnRequest::default().with_v3_and_below_transactional_id(text("t"));
    let marked = write_txn_markers_request::WritableTxnMarkerTopic::default();
    let marked = marked.with_name(text("orders")).with_partition_indexes(vec![0]);
    let marker = write_txn_markers_request::WritableTxnMarker::default().with_topics(vec![marked]);
    vec![
        versions(init.with_transaction_timeout_ms(1000)),
        versions(add.with_v3_and_below_topics(vec![topic])),
        versions(EndTxnRequest::default().with_transactional_id(text("t"))),
        versions(WriteTxnMarkersRequest::default().with_markers(vec![marker])),
    ]
}

fn of_topics() -> Vec<Vec<Vec<u8>>> {
    const TOPIC: i8 = 2;
    let new = create_topics_request::CreatableTopic::default().with_name(text("new"));
    let new = new.with_num_partitions(1).with_replication_factor(1);
    let grown = create_partitions_request::CreatePartitionsTopic::default().with_count(2);
    let grown = grown.with_name(text("orders")).with_assignments(None);
    let described = describe_configs_request::DescribeConfigsResource::default();
    let described = described.with_resource_type(TOPIC).with_resource_name(text("orders"));
    let setting = incremental_alter_configs_request::AlterableConfig::default();
    let setting = setting.with_name(text("retention.ms")).with_value(Some(text("1000")));
    let altered = incremental_alter_configs_request::AlterConfigsResource::default()
        .with_resource_type(TOPIC)
        .with_resource_name(text("orders"))
        .with_configs(vec![setting]);
    let cut = delete_records_request::DeleteRecordsTopic::default().with_name(text("orders"));
    let cut = cut.with_partitions(vec![Default::default()]);
    vec![
        versions(CreateTopicsRequest::default().with_topics(vec![new])),
        versions(CreatePartitionsRequest::default().with_topics(vec![grown])),
        versions(DescribeConfigsRequest::default().with_resources(vec![described])),
        versions(IncrementalAlterConfigsRequest::default().with_resources(vec![altered])),
        versions(DeleteRecordsRequest::default().with_topics(vec![cut])),
    ]
}

use super::*;

const MIN_ISR: &str = "min.insync.replicas";

fn orders() -> ConfigResource {
    ConfigResource::Topic("orders".into())
}

#[test]
fn changing_min_isr_clears_the_elr_while_there_is_a_leader() {
    let mut cluster = Cluster::with_topic();
    cluster.alter_isr(&cluster.isr_change(&[1])).unwrap();
    cluster.set_on_orders(MIN_ISR, "1");
    cluster.fence(&[1]);
    assert_eq!(cluster.roles(), (None, vec![], vec![1]));
}

#[test]
fn changing_min_isr_leaves_an_offline_partition_its_way_back() {
    let mut cluster = Cluster::with_topic();
    cluster.fence(&[1, 2, 3]);
    cluster.set_on_orders(MIN_ISR, "1");
    cluster.unfence(2);
    assert_eq!(cluster.roles(), (Some(2), vec![2], vec![]));
}

#[test]
fn min_isr_comes_from_the_topic_then_dynamic_settings_then_the_brokers_files() {
    let mut cluster = Cluster::with_topic();
    let settings = Configs::from([(MIN_ISR.into(), "3".into())]);
    let strict = Process { settings, ..cluster.process(3, 0) };
    cluster.start(&strict);
    assert_eq!(cluster.orders().min_isr, 3);
    cluster.alter(ConfigResource::AllBrokers, &[(MIN_ISR, set("1"))]).unwrap();
    assert_eq!(cluster.orders().min_isr, 1);
    cluster.alter(ConfigResource::Broker(2), &[(MIN_ISR, set("2"))]).unwrap();
    assert_eq!(cluster.orders().min_isr, 2);
    cluster.set_on_orders(MIN_ISR, "9");
    assert_eq!(cluster.orders().min_isr, 3, "never more than the replicas");
}

#[test]
fn a_refused_change_leaves_the_whole_resource_as_it_was() {
    let mut cluster = Cluster::with_topic();
    let before = cluster.image.clone();
    let good = ("retention.ms", set("5"));
    for (resource, second, expected) in [
        (orders(), ("segment.bytes", set("large")), ResponseError::InvalidConfig),
        (orders(), ("retention.ms", set("6")), ResponseError::InvalidRequest),
        (
            ConfigResource::Topic("none".into()),
            (MIN_ISR, set("1")),
            ResponseError::UnknownTopicOrPartition,
        ),
        (ConfigResource::Broker(9), (MIN_ISR, set("1")), ResponseError::BrokerIdNotRegistered),
        (ConfigResource::AllBrokers, (MIN_ISR, set("1")), ResponseError::InvalidRequest),
    ] {
        assert_eq!(cluster.alter(resource, &[good.clone(), second]), Err(expected));
    }
    assert_eq!(cluster.image, before);
}

#[test]
fn an_incremental_change_keeps_other_keys_and_a_full_one_drops_them() {
    let mut cluster = Cluster::with_topic();
    let configs = |cluster: &Cluster| cluster.image.topic("orders").unwrap().configs.clone();
    cluster.set_on_orders("retention.ms", "5");
    cluster.set_on_orders("retention.bytes", "6");
    assert_eq!(configs(&cluster).len(), 2);

    let edits = vec![("retention.ms".into(), set("7"))];
    let full = [ConfigChange { resource: orders(), replace_all: true, edits }];
    assert_eq!(cluster.decide(|draft| draft.alter_configs(&full, true)), [Ok(())]);
    assert_eq!(configs(&cluster).len(), 2);
    cluster.decide(|draft| draft.alter_configs(&full, false));
    assert_eq!(configs(&cluster), Configs::from([("retention.ms".into(), "7".into())]));
}

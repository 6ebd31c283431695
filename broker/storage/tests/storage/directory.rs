//! Whose directory it is, and whose each folder in it.

use klamm_storage::{DataDirectory, Error, LogOptions};
use uuid::Uuid;

use crate::rig::{FIRST_SEGMENT, Machine, ORDERS, ROOT, commit, partition, read_all, settle};

#[tokio::test(start_paused = true)]
async fn a_directory_keeps_its_node_disk_and_cluster() {
    let machine = Machine::new(1);
    let open = |node_id| DataDirectory::open(&machine.host, ROOT, node_id);
    let (first, cluster) = (open(1).await.unwrap(), Uuid::from_u128(7));
    assert!(matches!(open(1).await, Err(Error::Locked(_))));
    assert_eq!(first.cluster_id(), None);
    first.join(cluster).await.unwrap();
    machine.disk.power_cut();

    assert!(matches!(open(2).await, Err(Error::OtherNode { found: 1, expected: 2, .. })));
    let second = open(1).await.unwrap();
    assert_eq!((second.disk_id(), second.cluster_id()), (first.disk_id(), Some(cluster)));
    assert!(matches!(second.join(Uuid::from_u128(8)).await, Err(Error::OtherCluster { .. })));
}

#[tokio::test(start_paused = true)]
async fn kafkas_directory_is_refused_untouched() {
    let machine = Machine::new(1);
    machine.write("meta.properties", 0, b"version=1\nnode.id=1\n");
    let operations = machine.disk.operations();
    assert!(matches!(machine.refusal().await, Error::KafkaDirectory(_)));
    assert_eq!(machine.disk.operations(), operations);
}

#[tokio::test(start_paused = true)]
async fn newer_formats_are_refused_by_name() {
    for (name, position, version) in
        [("klamm.properties", 8, b'2'), ("checkpoint", 11, 2), ("journal", 11, 2)]
    {
        let machine = Machine::new(1);
        machine.start().await.stop().await;
        machine.write(name, position, &[version]);
        let refusal = machine.refusal().await.to_string();
        assert!(refusal.contains(&format!("{name} has format version 2")), "{refusal}");
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_partition_folders_are_set_aside_and_other_names_ignored() {
    let machine = Machine::new(1);
    machine.write(FIRST_SEGMENT, 0, b"somebody's");
    machine.write("lost+found/17", 0, b"?");
    machine.write("do-not-delete/notes", 0, b"!");
    machine.start().await.stop().await;
    machine.start().await.stop().await;
    let [stray] = &machine.strays()[..] else { panic!("one folder is set aside, once") };
    assert_eq!(machine.read(&format!("{stray}/00000000000000000000.log")), b"somebody's");
    assert_eq!(machine.read("lost+found/17"), b"?");
    assert_eq!(machine.read("do-not-delete/notes"), b"!");
}

#[tokio::test(start_paused = true)]
async fn a_recreated_topic_takes_the_folder_name_and_none_of_the_records() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    commit(&running.orders(), &[1; 50_000]).await;
    running.store.delete(ORDERS);
    let second = running.store.create(partition(2, 0), "orders", LogOptions::default());
    let batch = commit(&second, b"new").await;
    running.store.delete(ORDERS);
    machine.power_cut(running).await;

    let running = machine.start().await;
    let [log] = &running.store.logs()[..] else { panic!("one log is left") };
    assert_eq!((log.id(), read_all(log).await), (second.id(), vec![batch]));
    let metadata = machine.read("orders-0/partition.metadata");
    assert_eq!(metadata, b"version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAg");
    assert_eq!(machine.strays(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_log_whose_name_is_taken_is_set_aside_with_all_its_records() {
    let machine = Machine::new(1);
    let running = machine.start().await;
    let batch = commit(&running.orders(), b"only in the journal").await;
    running.store.create(partition(2, 0), "orders", LogOptions::default());
    settle().await;
    machine.power_cut(running).await;
    assert_eq!(machine.read(&format!("{}/00000000000000000000.log", machine.strays()[0])), batch);
}

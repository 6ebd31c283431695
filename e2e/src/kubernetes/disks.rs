//! Disks fill, grow, get wiped, get mixed up and get replaced.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use serde_json::{Value, json};

use super::kafka::{CLUSTER, cluster_manifest, create_topic, found};
use super::namespace::{Namespace, hold, text};
use super::platform::{self, fault, need_local, with_fault};
use super::pods::{broker_pod, is_ready};
use crate::process::Run;

fn claim_uid(namespace: &Namespace, pod: &str) -> Result<String> {
    Ok(text(&namespace.get(&format!("pvc/data-{pod}"))?["metadata"]["uid"]))
}

/// Takes up room until the volume is `percent` full.
fn fill_volume(volume: &Path, percent: u64) -> Result<()> {
    let space = statvfs(volume)?;
    let blocks = space.f_bavail.saturating_sub(space.f_blocks * (100 - percent) / 100);
    // There, a broker pays it no attention.
    let ballast = File::create(volume.join(format!("lost+found/{percent}")))?;
    Ok(fallocate(ballast, FallocateFlags::empty(), 0, blocks * space.f_frsize)?)
}

pub fn full_disks_are_warned_of_and_grow(namespace: &Namespace) -> Result<()> {
    need_local("fill and grow a volume")?;
    let orders = found(namespace, json!({}))?;
    let volumes = (0..3).map(|id| namespace.volume(&broker_pod(id))).collect::<Result<Vec<_>>>()?;
    let fill = |percent| volumes.iter().try_for_each(|volume| fill_volume(volume, percent));
    let warnings = |cluster: &Value| cluster["status"]["warnings"].to_string();
    orders.safely(|| {
        namespace.without_restarts(|| {
            fill(82)?;
            namespace
                .await_that(CLUSTER, "warns of its disks", |it| warnings(it).contains("80%"))?;
            fill(99)?;
            namespace.edit(CLUSTER, json!({"brokers": {"storage": {"size": "2Gi"}}}))?;
            namespace.await_ready(CLUSTER)?;
            namespace.await_that(CLUSTER, "warns no more", |it| !warnings(it).contains('%'))?;
            let set = namespace.get("statefulset/demo-broker")?;
            let claim = &set["spec"]["volumeClaimTemplates"][0]["spec"];
            ensure!(claim["resources"]["requests"]["storage"] == "2Gi", "new claims are {claim}");

            // The size is a minimum, so going back shrinks nothing and blocks nothing.
            namespace.edit(CLUSTER, json!({"brokers": {"storage": {"size": "1Gi"}}}))?;
            namespace.await_ready(CLUSTER)?;
            for (name, claim) in namespace.list("pvc")? {
                ensure!(claim["status"]["capacity"]["storage"] == "2Gi", "{name} is {claim}");
            }
            Ok(())
        })
    })
}

pub fn a_class_that_cannot_grow_is_named(namespace: &Namespace) -> Result<()> {
    need_local("offer a storage class that cannot grow")?;
    let brokers = json!({"replicas": 1, "storage": {"className": "local-fixed"}});
    let orders = found(namespace, json!({"brokers": brokers}))?;
    orders.safely(|| {
        namespace.without_restarts(|| {
            namespace.edit(CLUSTER, json!({"brokers": {"storage": {"size": "2Gi"}}}))?;
            namespace.await_stalled(CLUSTER, &["local-fixed"])?;
            namespace.edit(CLUSTER, json!({"brokers": {"storage": {"size": "1Gi"}}}))?;
            namespace.await_ready(CLUSTER).map(drop)
        })
    })
}

pub fn a_broker_is_replaced_unless_it_holds_the_only_copy(namespace: &Namespace) -> Result<()> {
    let orders = found(namespace, json!({"brokers": {"replicas": 4}}))?;
    let lonely = create_topic(namespace, "lonely", json!({"partitions": 4, "replicas": 1}))?;
    lonely.fill(1 << 20)?;
    let (records, old_claim) = (lonely.records()?, claim_uid(namespace, "demo-broker-1")?);
    orders.safely(|| {
        let order = namespace.one_at_a_time(|disruptions| {
            namespace.request("replace", "1")?;
            namespace.await_stalled(CLUSTER, &["lonely"])?;
            ensure!(disruptions.so_far()?.is_empty(), "the only copy was given up");

            namespace.edit("kafkatopic/lonely", json!({"replicas": 2}))?;
            namespace.await_taken_up("replace", "1")?;
            namespace.await_reason(CLUSTER, "Reconciled").map(drop)
        })?;
        ensure!(order.iter().all(|pod| pod == "demo-broker-1"), "{order:?} were restarted");
        Ok(())
    })?;
    ensure!(claim_uid(namespace, "demo-broker-1")? != old_claim, "the claim is the old one");
    let survey = orders.await_survey(|survey| survey.ensure_settled())?;
    ensure!(survey.voters == (0..3).collect(), "the voters are {:?}", survey.voters);
    ensure!(lonely.records()? == records, "the topic that had one replica has changed");
    Ok(())
}

/// Swaps what the pods' volumes hold for what `refill` puts there, and starts them again.
fn swap_disks(
    namespace: &Namespace,
    pods: &[&str],
    refill: impl Fn(&Path) -> Result<()>,
) -> Result<()> {
    fault("freeze", &[&[namespace.name.as_str()], pods].concat())?;
    for pod in pods {
        let volume = namespace.volume(pod)?;
        for entry in fs::read_dir(&volume)? {
            let path = entry?.path();
            if path.is_file() {
                fs::remove_file(path)?;
            } else if !path.ends_with("lost+found") {
                fs::remove_dir_all(path)?;
            }
        }
        refill(&volume)?;
    }
    namespace.strike(pods)
}

fn await_restart(namespace: &Namespace, pod: &str) -> Result<Value> {
    namespace.await_that(&format!("pod/{pod}"), "has started again", |pod| {
        pod["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0) && !is_ready(pod)
    })
}

pub fn a_wiped_first_pod_that_is_cut_off_founds_nothing(namespace: &Namespace) -> Result<()> {
    need_local("wipe a volume and cut a pod off")?;
    let orders = found(namespace, json!({}))?;
    let id = orders.await_in_sync()?.cluster_id;
    orders.safely(|| {
        with_fault(["cut-off", "reconnect"], &[&namespace.name, "demo-broker-0"], || {
            swap_disks(namespace, &["demo-broker-0"], |_| Ok(()))?;
            await_restart(namespace, "demo-broker-0")?;
            namespace.await_blocker(CLUSTER, &["demo-broker-0"])?;
            hold("it waits for its peers", || {
                ensure!(!is_ready(&namespace.get("pod/demo-broker-0")?), "it is Ready by itself");
                Ok(())
            })
        })?;
        let status = namespace.await_ready(CLUSTER)?;
        ensure!(status["clusterId"] == id, "the id was {id}, and the status is {status}");
        orders.await_in_sync()?;
        // The quorum outlives this only if the wiped node votes again.
        namespace.kill(&["demo-broker-1"])
    })
}

pub fn two_wiped_voters_stop_and_ask_for_recovery(namespace: &Namespace) -> Result<()> {
    need_local("wipe a volume")?;
    let orders = found(namespace, json!({}))?;
    let before = orders.await_in_sync()?;
    orders.under_load(|| {
        swap_disks(namespace, &["demo-broker-0", "demo-broker-1"], |_| Ok(()))?;
        const REMEDY: &str = "klamm.dev/recover-quorum=";
        let message = namespace.await_blocker(CLUSTER, &[REMEDY])?;
        hold("the empty voters wait", || {
            let ready = namespace.pods()?.values().filter(|pod| is_ready(pod)).count();
            ensure!(ready < 2, "{ready} pods are Ready");
            Ok(())
        })?;
        let value = message.split(REMEDY).nth(1).and_then(|rest| rest.split([' ', '`']).next());
        let value = value.context("no value is named")?.trim_end_matches([',', '.', ';']);
        namespace.request("recover-quorum", value)?;
        let status = namespace.await_ready(CLUSTER)?;
        ensure!(status["voters"] == json!([0, 1, 2]), "the status is {status}");
        Ok(())
    })?;
    let after = orders.await_in_sync()?;
    let is_the_same = after.cluster_id == before.cluster_id && after.topic_id == before.topic_id;
    ensure!(is_the_same, "the topic went from {before:?} to {after:?}");
    Ok(())
}

pub fn a_disk_from_another_cluster_is_refused_and_left_untouched(
    namespace: &Namespace,
) -> Result<()> {
    need_local("move a disk's files")?;
    namespace.apply(&cluster_manifest("other", json!({"brokers": {"replicas": 1}})))?;
    let orders = found(namespace, json!({}))?;
    let foreign_id = text(&namespace.await_ready("kafkacluster/other")?["clusterId"]);
    namespace.edit("kafkacluster/other", json!({"stopped": true}))?;
    namespace.await_reason("kafkacluster/other", "Stopped")?;
    let foreign = namespace.volume("other-broker-0")?;

    orders.safely(|| {
        swap_disks(namespace, &["demo-broker-0"], |volume| {
            Command::new("cp").arg("--archive").arg(foreign.join(".")).arg(volume).text().map(drop)
        })?;
        namespace.await_stalled(CLUSTER, &["demo-broker-0", &foreign_id])?;
        let volume = namespace.volume("demo-broker-0")?;
        let compared =
            Command::new("diff").args(["--recursive", "--brief"]).args([&foreign, &volume]).text();
        compared.context("the foreign disk was changed")?;

        namespace.request("replace", "0")?;
        namespace.await_ready(CLUSTER).map(drop)
    })
}

pub fn a_destroyed_voter_is_replaced_only_when_asked(namespace: &Namespace) -> Result<()> {
    need_local("destroy a node")?;
    let orders = found(namespace, json!({}))?;
    create_topic(namespace, "lonely", json!({"partitions": 3, "replicas": 1}))?.fill(1 << 20)?;
    let node_of = |pod: &Value| text(&pod["spec"]["nodeName"]);
    let operator =
        platform::kubectl(platform::OPERATOR_NAMESPACE, "get pods --output wide").text()?;
    let client = node_of(&namespace.get("pod/client")?);
    let pods = namespace.pods()?;
    let mut nodes = (0..3).map(|id| (id, node_of(&pods[&broker_pod(id)])));
    let spare = nodes.find(|(_, node)| *node != client && !operator.contains(node.as_str()));
    let (id, node) = spare.context("the brokers are not spread over the nodes")?;
    let (pod, request) = (broker_pod(id), id.to_string());
    let old_claim = claim_uid(namespace, &pod)?;
    let is_untouched = || {
        let claim = namespace.get(&format!("pvc/data-{pod}"))?["metadata"].take();
        ensure!(claim["uid"] == old_claim && claim["deletionTimestamp"].is_null(), "it is {claim}");
        Ok(())
    };

    orders.safely(|| {
        with_fault(["destroy-node", "restore-node"], &[&node], || {
            namespace.await_blocker(CLUSTER, &[&pod, &node, "klamm.dev/replace"])?;
            is_untouched()?;
            namespace.request("replace", &request)?;
            namespace.await_stalled(CLUSTER, &["lonely", "klamm.dev/accept-data-loss"])?;
            hold("the claim stays without consent", is_untouched)?;

            namespace.request("accept-data-loss", &request)?;
            namespace.await_ready(CLUSTER)?;
            ensure!(claim_uid(namespace, &pod)? != old_claim, "the claim is the old one");
            orders.await_survey(|survey| survey.ensure_settled())?;
            // The quorum outlives this only if the replacement votes.
            namespace.kill(&[&broker_pod((id + 1) % 3)])
        })
    })
}

//! One bit flips anywhere in the files. The store refuses to open, or reports the log, or gives
//! exactly what it gave before.

use std::collections::BTreeMap;

use bytes::Bytes;
use klamm_host::memory::SeededEntropy;
use klamm_storage::{Log, LogOptions, Stamped};

use crate::keyed::{self, EAGER, Entry, commit_all};
use crate::rig::{self, Machine, ORDERS, header, partition};

const FLIPS_PER_SEED: usize = 10;
const TRANSACTIONS: i32 = 24;

/// All that readers can learn.
#[derive(PartialEq)]
struct View {
    batches: Vec<Bytes>,
    committed: Vec<Entry>,
    by_time: Vec<Option<Stamped>>,
}

async fn view(log: &Log) -> std::io::Result<View> {
    commit_all(log);
    let mut by_time = vec![log.find_max_timestamp(log.offsets().end - 3).await?];
    for timestamp in 0..i64::from(TRANSACTIONS) {
        by_time.push(log.find_timestamp(timestamp, i64::MAX).await?);
    }
    let committed = keyed::read_committed(log).await?;
    Ok(View { batches: rig::read_all(log).await, committed, by_time })
}

/// A log with compacted, closed and open segments, of which the journal alone may hold the end.
async fn written(seed: u64, random: &SeededEntropy) -> (Machine, View) {
    let machine = Machine::new(seed);
    let running = machine.start().await;
    let options =
        LogOptions { segment_bytes: 900, index_interval_bytes: 150, ..LogOptions::default() };
    let log = running.store.create(ORDERS, "orders", options);
    for number in 0..TRANSACTIONS {
        let (mut builder, epoch) = (keyed::transactional(7, number), number / 5);
        builder.push(number.into(), Some(&[b'a' + random.below(9) as u8]), Some(b"value"));
        rig::append_built(&log, builder, epoch);
        let marker =
            klamm_protocol::batch::Marker { commit: random.chance(60), coordinator_epoch: 0 };
        rig::append_batch(&log, marker.batch(7, 0, number.into()), epoch);
        if number == TRANSACTIONS / 2 {
            commit_all(&log);
            log.compact(&EAGER).await.unwrap().unwrap();
        }
    }
    rig::settle().await;
    let before = view(&log).await.unwrap();
    if random.chance(50) {
        running.stop().await;
    } else {
        // Damage to the very last commit cannot be told from a write that the crash tore.
        running.store.create(partition(2, 0), "spare", options);
        rig::settle().await;
        machine.power_cut(running).await;
    }
    (machine, before)
}

/// Picks a kind of file first, so that the rare kinds get their share.
fn flip_any(machine: &Machine, random: &SeededEntropy) -> String {
    let in_folder = machine.list("orders-0").into_iter().map(|name| format!("orders-0/{name}"));
    let mut kinds: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for name in in_folder.chain(["journal", "checkpoint", "klamm.properties"].map(String::from)) {
        if !machine.read(&name).is_empty() {
            kinds.entry(name.rsplit('.').next().unwrap().into()).or_default().push(name);
        }
    }
    let pick = |count: usize| random.below(count as u64) as usize;
    let any = kinds.values().nth(pick(kinds.len())).unwrap();
    let kind = kinds.get("log").filter(|_| random.chance(40)).unwrap_or(any);
    let name = &kind[pick(kind.len())];
    let bytes = machine.read(name);
    // Most of the journal is padding.
    let is_used =
        |position: &usize| name != "journal" || bytes[position / 16 * 16..][..16] != [0; 16];
    let position = std::iter::repeat_with(|| pick(bytes.len())).find(is_used).unwrap();
    machine.flip(name, position, random.below(8));
    format!("byte {position} of {name}")
}

async fn judge(machine: &Machine, before: &View) -> &'static str {
    let Ok(running) = machine.try_start().await else { return "refused" };
    if !running.store.damaged().is_empty() {
        return "damaged";
    }
    let log = running.orders();
    let offsets = || before.batches.iter().map(|batch| header(batch).base_offset);
    // Until the scrub has come by, a consumer has only the checksums. Nothing may panic, though.
    for offset in offsets() {
        drop(rig::read(&log, offset, i64::MAX, 200, true).await);
        drop(log.aborted(offset, offset + 1).await);
        drop(log.find_timestamp(offset / 2, i64::MAX).await);
    }
    if rig::scrub(&log).await.is_none() {
        assert!(view(&log).await.unwrap() == *before, "the log has silently changed");
        return "intact";
    }
    for (offset, batch) in offsets().zip(&before.batches) {
        if let Ok((bytes, _)) = rig::read(&log, offset, i64::MAX, 1, true).await {
            assert!(bytes == *batch, "a flawed log serves another batch at {offset}");
        }
    }
    commit_all(&log);
    if let Ok(committed) = keyed::read_committed(&log).await {
        assert_eq!(committed, before.committed);
    }
    "flawed"
}

#[test]
fn a_flipped_bit_is_harmless_or_reported() {
    let mut outcomes: BTreeMap<_, usize> = BTreeMap::new();
    rig::for_each_seed(20, async |seed| {
        let random = SeededEntropy::new(seed);
        for _ in 0..FLIPS_PER_SEED {
            let (machine, before) = written(seed, &random).await;
            println!("{}", flip_any(&machine, &random));
            *outcomes.entry(judge(&machine, &before).await).or_default() += 1;
        }
    });
    println!("{outcomes:?}");
    assert!(["refused", "flawed", "intact"].iter().all(|outcome| outcomes.contains_key(outcome)));
}

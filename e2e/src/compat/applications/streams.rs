//! A Kafka Streams word count with `exactly_once_v2`.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Signal;

use super::jvm::{Program, Running};
use super::{exact_counts, read_committed};
use crate::clients::{Client, Target};
use crate::cluster::{Cluster, Site};
use crate::suite::ensure_same;

const WORDS: [&str; 8] = ["all", "streams", "lead", "to", "the", "gorge", "and", "back"];
const PAUSE: Duration = Duration::from_millis(250);

/// Every broker dies once, so the kills reach both coordinators and every leader. The application
/// then dies too, and its successor has only the changelog to restore the counts from.
pub fn counts_exactly_through_kills(site: &Site) -> Result<()> {
    let program = Program::build(site, "streams")?;
    let mut cluster = Cluster::start(site, 3)?;
    let sentences = cluster.create_topic("sentences", 3, &[])?;
    let counts = cluster.create_topic("counts", 3, &[])?;
    let start = |label: &str| {
        let state = site.directory.join(label);
        program.start(label, "WordCount", &[&counts.brokers, &state.to_string_lossy()])
    };
    let (mut application, wanted) = thread::scope(|scope| {
        let (keep_writing, until_dropped) = mpsc::channel();
        let writer = scope.spawn(|| write(&sentences, until_dropped));
        let mut application = start("first")?;
        await_progress(&mut application, &counts)?;
        for victim in 0..cluster.nodes.len() {
            cluster.nodes[victim].end(Signal::KILL)?;
            await_progress(&mut application, &counts)?;
            cluster.revive()?;
            cluster.await_all_whole()?;
        }
        drop(application);
        let application = start("second")?;
        drop(keep_writing);
        anyhow::Ok((application, writer.join().expect("the writer does not panic")?))
    })?;

    let total: usize = wanted.values().sum();
    let steps = application.wait_until("every word is counted", |_| {
        let steps = read_committed(&counts)?;
        ensure!(steps.len() >= total, "it has counted {} of {total}", steps.len());
        Ok(steps)
    })?;
    let found = exact_counts(&steps)?.into_iter().collect();
    ensure_same("the counts", found, wanted.into_iter().collect())?;
    drop(application);
    cluster.stop()
}

/// Writes sentences until the channel closes, at least once after that, and gives the true counts.
fn write(target: &Target, until_dropped: Receiver<()>) -> Result<BTreeMap<String, usize>> {
    let sentences: Vec<_> = (0..WORDS.len()).map(|first| WORDS[first..].join(" ")).collect();
    let mut counts = BTreeMap::new();
    loop {
        let is_last = until_dropped.recv_timeout(PAUSE) != Err(RecvTimeoutError::Timeout);
        Client::FranzGo.produce(target, &sentences, None)?;
        for word in sentences.iter().flat_map(|sentence| sentence.split(' ')) {
            *counts.entry(word.to_owned()).or_default() += 1;
        }
        if is_last {
            return Ok(counts);
        }
    }
}

fn await_progress(application: &mut Running, counts: &Target) -> Result<()> {
    let before = application.wait_until("the counts can be read", |_| read_committed(counts))?;
    application.wait_until("more counts are committed", |_| {
        ensure!(read_committed(counts)?.len() > before.len(), "there are {}", before.len());
        Ok(())
    })
}

//! The franz-go and Java programs that write and read one topic while the faults strike.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result};

use super::judge::{Duty, Judge};
use crate::clients::franz::Franz;
use crate::clients::{Target, kafka};
use crate::cluster::{Cluster, Site};
use crate::process::Process;
use crate::wait::{self, PATIENCE};

pub const PARTITIONS: i32 = 3;
const CLIENTS: [&str; 2] = ["franz", "java"];

pub struct Witnesses {
    pub judge: Judge,
    processes: Vec<Process>,
    events: BufReader<File>,
    /// The part of the next line that has been written so far.
    line: String,
}

impl Witnesses {
    /// Their files replace those of the previous round.
    pub fn start(site: &Site, target: &Target) -> Result<Self> {
        let path = site.directory.join("events.txt");
        File::create(&path)?;
        let partitions = PARTITIONS.to_string();
        let mut franz = Franz::local()?.command("witness", target);
        franz.args(["-partitions", &partitions]);
        let mut java = kafka::java_program("JavaWitness")?;
        java.args([&target.brokers, &target.topic, &partitions]);
        let mut processes = Vec::new();
        for (name, mut command) in CLIENTS.into_iter().zip([franz, java]) {
            command.stdin(Stdio::piped()).stdout(File::options().append(true).open(&path)?);
            command.stderr(File::create(site.directory.join(format!("client-{name}.log")))?);
            processes.push(Process::spawn(&mut command)?);
        }
        let events = BufReader::new(File::open(path)?);
        Ok(Self { judge: Judge::default(), processes, events, line: String::new() })
    }

    /// Waits until each client has a new write acknowledged on each partition.
    pub fn await_writes(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.await_duties(cluster, "writes are acknowledged", &writes())
    }

    /// Waits until the clients do everything that they are there for.
    pub fn await_service(&mut self, cluster: &mut Cluster) -> Result<()> {
        let others = [Duty::CommitTransaction, Duty::Consume, Duty::CommitOffset].map(of_each);
        let duties = [writes(), others.concat(), looks()].concat();
        self.await_duties(cluster, "every client is served", &duties)
    }

    /// Waits until all offsets have been asked for anew, and given.
    pub fn await_offsets(&mut self, cluster: &mut Cluster) -> Result<()> {
        // The first answers may be to older questions.
        (0..2).try_for_each(|_| self.await_duties(cluster, "offsets are given", &looks()))
    }

    pub fn stop_writing(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.processes.iter_mut().for_each(|process| drop(process.child.stdin.take()));
        let duties = of_each(Duty::Finish);
        self.await_verdict(cluster, "the producers end", |it| it.ensure_done_since(0, &duties))
    }

    /// Waits until both groups have read all that is known to be committed.
    pub fn await_consumers(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.await_verdict(cluster, "every consumer reaches the end", |judge| {
            let mut clients = CLIENTS.into_iter();
            clients.try_for_each(|client| judge.ensure_consumed_all(client).context(client))
        })
    }

    fn await_duties(&mut self, cluster: &mut Cluster, what: &str, duties: &[Duty]) -> Result<()> {
        self.catch_up()?;
        let since = self.judge.now();
        self.await_verdict(cluster, what, |judge| judge.ensure_done_since(since, duties))
    }

    /// Gives up at once on a violation, or when a broker or a client has died.
    fn await_verdict(
        &mut self,
        cluster: &mut Cluster,
        what: &str,
        probe: impl Fn(&mut Judge) -> Result<()>,
    ) -> Result<()> {
        wait::until(what, PATIENCE, || {
            match self.catch_up().and_then(|()| cluster.ensure_none_died()) {
                Ok(()) => probe(&mut self.judge).map(Ok),
                Err(failure) => Ok(Err(failure)),
            }
        })?
    }

    /// Judges the events that are new.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.events.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            self.judge.hear(self.line.trim_end())?;
            self.line.clear();
        }
        self.processes.iter_mut().try_for_each(Process::ensure_running)
    }
}

fn of_each(duty: fn(String) -> Duty) -> Vec<Duty> {
    CLIENTS.map(|client| duty(client.to_owned())).into()
}

fn writes() -> Vec<Duty> {
    let on = |partition| CLIENTS.map(|client| Duty::Write(client.to_owned(), partition));
    (0..PARTITIONS).flat_map(on).collect()
}

fn looks() -> Vec<Duty> {
    (0..PARTITIONS).map(Duty::ReadLatestOffset).chain(of_each(Duty::ReadGroupOffset)).collect()
}

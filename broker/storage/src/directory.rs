//! The data directory's lock and identity: which node, disk and cluster it belongs to.

use std::any::Any;
use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use klamm_host::{Disk, Host, Lane};
use klamm_protocol::{NodeId, id_text, parse_id_text};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::error::IoResult;
use crate::files::{create_durable_dir, field, read_whole, release_if_short, replace_whole};
use crate::{Error, FORMAT_VERSION, checkpoint};

const IDENTITY_FILE: &str = "klamm.properties";
const LOCK_FILE: &str = ".lock";
const QUORUM_FOLDER: &str = "quorum";
const KAFKA_NAMES: [&str; 3] =
    ["meta.properties", "recovery-point-offset-checkpoint", "__cluster_metadata-0"];

/// A data directory, locked until the last clone and the store on it are dropped.
#[derive(Clone)]
pub struct DataDirectory(Arc<Inner>);

struct Inner {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    identity: Mutex<Identity>,
    holds_quorum: bool,
    holds_logs: bool,
    /// Lets one change to the identity be written at a time.
    changing: tokio::sync::Mutex<()>,
    _lock: Box<dyn Any + Send + Sync>,
}

#[derive(Clone, PartialEq)]
struct Identity {
    node_id: NodeId,
    disk_id: Uuid,
    cluster_id: Option<Uuid>,
    roster: Roster,
}

/// The directories that one broker uses together.
#[derive(Clone, PartialEq)]
pub(crate) struct Roster {
    /// That of the first directory that the broker had.
    pub broker_disk_id: Uuid,
    /// Their disk ids, this one's included.
    pub members: BTreeSet<Uuid>,
}

impl Roster {
    fn of_one(disk_id: Uuid) -> Self {
        Self { broker_disk_id: disk_id, members: [disk_id].into() }
    }
}

impl DataDirectory {
    /// Creates the directory if need be. One that is not this node's is refused untouched.
    pub async fn open(
        host: &Host,
        path: impl Into<PathBuf>,
        node_id: NodeId,
    ) -> Result<Self, Error> {
        let (disk, path) = (host.disk.clone(), path.into());
        let disk_id = host.entropy.uuid();
        let fresh =
            Identity { node_id, disk_id, cluster_id: None, roster: Roster::of_one(disk_id) };
        host.disk.run(Lane::Background, move || Self::claim(disk, path, fresh)).await
    }

    fn claim(disk: Arc<dyn Disk>, path: PathBuf, fresh: Identity) -> Result<Self, Error> {
        // Once before the lock, which makes a file, and again under it.
        if Identity::read(&*disk, &path, fresh.node_id)?.is_none() {
            create_durable_dir(&*disk, &path)?;
        }
        let lock = match disk.lock(&path.join(LOCK_FILE)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(Error::Locked(path)),
            other => other.at(&path)?,
        };
        let found = Identity::read(&*disk, &path, fresh.node_id)?;
        release_if_short(&*disk, &path);
        if found.is_none() {
            fresh.write(&*disk, &path)?;
        }
        disk.create_dir_all(&path.join(QUORUM_FOLDER)).at(&path)?;
        // This also makes durable whatever a killed process renamed but did not sync.
        disk.sync_dir(&path).at(&path)?;
        let identity = Mutex::new(found.unwrap_or(fresh));
        let holds_quorum = !disk.list(&path.join(QUORUM_FOLDER)).at(&path)?.is_empty();
        let holds_logs = disk.list(&path).at(&path)?.iter().any(|name| name == checkpoint::FILE);
        let changing = Default::default();
        Ok(Self(Arc::new(Inner {
            disk,
            path,
            identity,
            holds_quorum,
            holds_logs,
            changing,
            _lock: lock,
        })))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Drawn when the directory was first used, so an emptied disk has a new one.
    pub fn disk_id(&self) -> Uuid {
        self.0.identity.lock().disk_id
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        self.0.identity.lock().cluster_id
    }

    /// An existing folder that belongs to the quorum.
    pub fn quorum_path(&self) -> PathBuf {
        self.0.path.join(QUORUM_FOLDER)
    }

    /// Records, durably and for good, the cluster that this directory belongs to.
    pub async fn join(&self, cluster_id: Uuid) -> Result<(), Error> {
        self.change(|identity| match identity.cluster_id.replace(cluster_id) {
            Some(found) if found != cluster_id => {
                Err(Error::OtherCluster { path: self.0.path.clone(), found, expected: cluster_id })
            }
            _ => Ok(()),
        })
        .await
    }

    /// Whether the quorum had files here when the directory was opened.
    pub(crate) fn holds_quorum(&self) -> bool {
        self.0.holds_quorum
    }

    /// Whether it has joined a cluster, or an earlier process had a store here.
    pub(crate) fn is_used(&self) -> bool {
        self.0.holds_logs || self.cluster_id().is_some()
    }

    pub(crate) fn roster(&self) -> Roster {
        self.0.identity.lock().roster.clone()
    }

    pub(crate) async fn set_roster(&self, roster: Roster) -> Result<(), Error> {
        self.change(|identity| {
            identity.roster = roster;
            Ok(())
        })
        .await
    }

    async fn change(
        &self,
        change: impl FnOnce(&mut Identity) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let _changing = self.0.changing.lock().await;
        let mut changed = self.0.identity.lock().clone();
        change(&mut changed)?;
        if changed == *self.0.identity.lock() {
            return Ok(());
        }
        let inner = self.0.clone();
        let write = move || {
            changed.write(&*inner.disk, &inner.path)?;
            *inner.identity.lock() = changed;
            Ok(())
        };
        self.0.disk.run(Lane::Background, write).await
    }
}

impl Identity {
    /// `None` for a directory that is free to take.
    fn read(disk: &dyn Disk, directory: &Path, node_id: NodeId) -> Result<Option<Self>, Error> {
        let names = disk.list(directory).if_found().at(directory)?.unwrap_or_default();
        let holds = |wanted: &str| names.iter().any(|name| name == wanted);
        if KAFKA_NAMES.into_iter().any(holds) {
            return Err(Error::KafkaDirectory(directory.to_owned()));
        }
        let path = directory.join(IDENTITY_FILE);
        let Some(bytes) = read_whole(disk, &path).at(&path)? else {
            if holds(checkpoint::FILE) || holds(QUORUM_FOLDER) {
                return Err(Error::damaged(&path, "it is missing from a directory in use"));
            }
            return Ok(None);
        };
        let text = String::from_utf8_lossy(&bytes);
        let value = |key| field(&text, key, '=');
        let unreadable = || Error::damaged(&path, "a line is missing or cannot be read");
        let version = value("version").and_then(|version| version.parse().ok());
        Error::check_version(&path, version.ok_or_else(unreadable)?)?;
        let found = value("node.id").and_then(|id| id.parse().ok()).ok_or_else(unreadable)?;
        let id = |text| parse_id_text(text).ok_or_else(unreadable);
        let cluster_id = value("cluster.id").map(id).transpose()?;
        if found != node_id {
            let path = directory.to_owned();
            return Err(Error::OtherNode { path, found, cluster_id, expected: node_id });
        }
        let disk_id = id(value("disk.id").unwrap_or_default())?;
        let mut roster = Roster::of_one(disk_id);
        if let Some(members) = value("broker.disks") {
            roster.broker_disk_id = id(value("broker.disk.id").unwrap_or_default())?;
            roster.members.extend(members.split(',').map(id).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Some(Self { node_id, disk_id, cluster_id, roster }))
    }

    fn write(&self, disk: &dyn Disk, directory: &Path) -> Result<(), Error> {
        let (node_id, disk_id) = (self.node_id, id_text(self.disk_id));
        let mut text = format!("version={FORMAT_VERSION}\nnode.id={node_id}\ndisk.id={disk_id}\n");
        if let Some(cluster_id) = self.cluster_id {
            text += &format!("cluster.id={}\n", id_text(cluster_id));
        }
        if self.roster != Roster::of_one(self.disk_id) {
            let members: Vec<_> = self.roster.members.iter().map(|&id| id_text(id)).collect();
            let (broker, members) = (id_text(self.roster.broker_disk_id), members.join(","));
            text += &format!("broker.disk.id={broker}\nbroker.disks={members}\n");
        }
        replace_whole(disk, directory, IDENTITY_FILE, text.as_bytes())
    }
}

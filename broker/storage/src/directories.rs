//! A node's data directories. Each lists the others, so that a missing one is noticed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use klamm_host::Host;
use klamm_protocol::NodeId;
use uuid::Uuid;

use crate::directory::Roster;
use crate::{DataDirectory, Error};

pub struct Directories {
    /// In the order given. There is at least one.
    all: Vec<DataDirectory>,
    disk_id: Uuid,
    has_lost_one: bool,
}

impl Directories {
    /// Opens or creates each of `paths`, of which there must be at least one. A directory of
    /// another cluster than `expected` is refused before anything in it is written.
    pub async fn open(
        host: &Host,
        paths: &[PathBuf],
        node_id: NodeId,
        expected: Option<Uuid>,
    ) -> Result<Self, Error> {
        let mut all: Vec<DataDirectory> = Vec::new();
        for path in paths {
            let directory = DataDirectory::open(host, path, node_id).await?;
            if let Some(twin) = all.iter().find(|other| other.disk_id() == directory.disk_id()) {
                return Err(Error::Copy { path: path.clone(), of: twin.path().to_owned() });
            }
            all.push(directory);
        }
        let eldest = all.iter().find(|one| one.roster().members.len() > 1);
        let eldest = eldest.or(all.iter().find(|one| one.is_used()));
        let disk_id = eldest.unwrap_or(&all[0]).roster().broker_disk_id;
        let members: BTreeSet<_> = all.iter().flat_map(|one| one.roster().members).collect();
        let has_lost_one = members.len() > all.len();
        if has_lost_one {
            tracing::error!(
                "a data directory that this broker used is missing from log.dirs, or has been \
                 emptied; its replicas count as lost, and will be copied again from their leaders"
            );
        }
        let directories = Self { all, disk_id, has_lost_one };
        let cluster_id = directories.cluster_id();
        for used in directories.all.iter().filter(|one| one.cluster_id().is_some()) {
            // This writes nothing, and refuses a directory of another cluster.
            used.join(expected.or(cluster_id).unwrap_or_default()).await?;
        }
        // Before a new directory takes a log. A lost one stays listed until the controller knows.
        directories.enrol(members).await?;
        if let Some(cluster_id) = cluster_id {
            directories.join(cluster_id).await?;
        }
        Ok(directories)
    }

    pub fn all(&self) -> &[DataDirectory] {
        &self.all
    }

    /// The one that holds the quorum's files, or else the first.
    pub fn for_quorum(&self) -> &DataDirectory {
        self.all.iter().find(|one| one.holds_quorum()).unwrap_or(&self.all[0])
    }

    /// The broker's, which lasts as long as any of its directories does.
    pub fn disk_id(&self) -> Uuid {
        self.disk_id
    }

    pub fn cluster_id(&self) -> Option<Uuid> {
        self.all.iter().find_map(DataDirectory::cluster_id)
    }

    /// If so, any log that is not here may have held records.
    pub fn has_lost_one(&self) -> bool {
        self.has_lost_one
    }

    pub async fn join(&self, cluster_id: Uuid) -> Result<(), Error> {
        for directory in &self.all {
            directory.join(cluster_id).await?;
        }
        Ok(())
    }

    /// Call once the controller has recorded the loss.
    pub async fn forget_lost(&self) -> Result<(), Error> {
        self.enrol(self.all.iter().map(DataDirectory::disk_id).collect()).await
    }

    async fn enrol(&self, members: BTreeSet<Uuid>) -> Result<(), Error> {
        let roster = Roster { broker_disk_id: self.disk_id, members };
        for directory in &self.all {
            directory.set_roster(roster.clone()).await?;
        }
        Ok(())
    }
}

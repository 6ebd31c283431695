//! What a node remembers of the controllers, so that it finds them after a restart even if they
//! have all moved since its file was written. Losing it costs no more than that.

use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};

use klamm_host::{Disk, FileRange, Lane, OpenMode};
use klamm_protocol::id_text;
use klamm_quorum::{Quorum, Roster};
use serde::{Deserialize, Serialize};

use super::shared::Shared;

const FILE_NAME: &str = "controllers";

/// Where `kafka-metadata-quorum.sh add-controller` looks for a controller's directory id.
const KAFKA_FILE_NAME: &str = "meta.properties";

/// Stored by position: a later format is a new variant.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Memory {
    First { roster: Roster, recovered_at: u64 },
}

pub async fn recall(shared: &Shared, folder: &Path) {
    let (disk, path) = (shared.host.disk.clone(), folder.join(FILE_NAME));
    let read = move || {
        let file = disk.open(&path, OpenMode::Existing).ok()?;
        let bytes = file.size().ok()? as usize;
        postcard::from_bytes(&FileRange { file, position: 0, bytes }.read().ok()?).ok()
    };
    let Some(Memory::First { roster, recovered_at }) =
        shared.host.disk.run(Lane::Background, read).await
    else {
        return;
    };
    // A node that never joined that cluster may have been sent there by mistake.
    if shared.cluster_id() == Some(roster.cluster_id) {
        shared.learn(&roster);
        shared.route.send_modify(|route| route.recovered_at = recovered_at);
    }
}

pub async fn keep(shared: &Shared, folder: PathBuf) {
    let (mut rosters, mut routes) = (shared.roster.subscribe(), shared.route.subscribe());
    let mut written = None;
    loop {
        let roster = rosters.borrow_and_update().clone();
        let recovered_at = routes.borrow_and_update().recovered_at;
        let identity = shared.controller_disk_id.map(|disk_id| {
            let (cluster, node) = (id_text(roster.cluster_id), shared.config.node_id);
            let directory = id_text(disk_id);
            format!("version=1\ncluster.id={cluster}\nnode.id={node}\ndirectory.id={directory}\n")
        });
        let is_known = !roster.voters.is_empty();
        let memory = Memory::First { roster, recovered_at };
        if is_known && written.as_ref() != Some(&memory) {
            written = Some(memory.clone());
            let (disk, folder) = (shared.host.disk.clone(), folder.clone());
            let write = move || {
                let bytes = postcard::to_stdvec(&memory).map_err(io::Error::other)?;
                disk.create_dir_all(&folder)?;
                replace(&*disk, &folder, FILE_NAME, &bytes)?;
                if let Some(identity) = identity {
                    replace(&*disk, &folder, KAFKA_FILE_NAME, identity.as_bytes())?;
                }
                disk.sync_dir(&folder)
            };
            if let Err(error) = shared.host.disk.run(Lane::Background, write).await {
                tracing::warn!(%error, "cannot store the voters' addresses; check the disk");
            }
        }
        tokio::select! {
            biased;
            _ = rosters.changed() => {}
            _ = routes.changed() => {}
        }
    }
}

fn replace(disk: &dyn Disk, folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let draft = folder.join(format!("{name}.new"));
    let file = disk.open(&draft, OpenMode::Create)?;
    file.write_at(&[IoSlice::new(bytes)], 0)?;
    file.set_size(bytes.len() as u64)?;
    file.sync()?;
    disk.rename(&draft, &folder.join(name))
}

/// Has the session and the node's own part in the quorum tell each other what they learn.
pub async fn share(shared: &Shared, quorum: Option<Quorum>) {
    let Some(quorum) = quorum else { return };
    let (mut ours, mut theirs) = (shared.roster.subscribe(), quorum.roster());
    loop {
        let from_quorum = theirs.borrow_and_update().clone();
        shared.learn(&from_quorum);
        let from_session = ours.borrow_and_update().clone();
        quorum.learn(&from_session);
        tokio::select! {
            biased;
            _ = ours.changed() => {}
            _ = theirs.changed() => {}
        }
    }
}

//! What can be done to a node's files from outside: copying them, putting a copy back, and damage.

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use klamm_host::memory::MemoryDisk;
use klamm_host::{Disk, FileRange, OpenMode};
use klamm_protocol::NodeId;

use crate::Cluster;

const WORKS: &str = "the disk is working";

/// A whole disk at one moment: each path with its bytes, or with none if it is a folder.
pub struct Snapshot(Vec<(PathBuf, Option<Vec<u8>>)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    Remove,
    /// Cuts the file at a place that the seed chooses.
    Truncate,
    /// Inverts a byte that the seed chooses.
    Flip,
}

/// Every path under `folder`, after its parent, and whether it is a folder.
fn walk(disk: &MemoryDisk, folder: &Path) -> Vec<(PathBuf, bool)> {
    let mut found = Vec::new();
    for name in disk.list(folder).unwrap_or_default() {
        let path = folder.join(name);
        found.push((path.clone(), disk.list(&path).is_ok()));
        found.extend(walk(disk, &path));
    }
    found
}

impl Cluster {
    /// The paths of all the files on a node's disk.
    pub fn files(&self, node: NodeId) -> Vec<PathBuf> {
        let paths = walk(self.disk(node), Path::new("/")).into_iter();
        paths.filter_map(|(path, is_folder)| (!is_folder).then_some(path)).collect()
    }

    pub fn snapshot_disk(&self, node: NodeId) -> Snapshot {
        let disk = self.disk(node);
        let read = |path: &Path| {
            let file = disk.open(path, OpenMode::Existing).expect(WORKS);
            let bytes = file.size().expect(WORKS) as usize;
            FileRange { file, position: 0, bytes }.read().expect(WORKS)
        };
        let copy = |(path, is_folder): (PathBuf, bool)| {
            let bytes = (!is_folder).then(|| read(&path));
            (path, bytes)
        };
        Snapshot(walk(disk, Path::new("/")).into_iter().map(copy).collect())
    }

    /// Kills the node, and puts its disk back as it was.
    pub fn restore_disk(&mut self, node: NodeId, snapshot: &Snapshot) {
        let node = self.afflict(node, "restored from a snapshot");
        node.kill();
        let disk = &node.disk;
        disk.wipe();
        for (path, bytes) in &snapshot.0 {
            match bytes {
                Some(bytes) => (disk.open(path, OpenMode::Create))
                    .and_then(|file| file.write_synced_at(bytes, 0)),
                None => disk.create_dir_all(path),
            }
            .and_then(|()| disk.sync_dir(path.parent().expect("it is under the root")))
            .expect("the snapshot fits the disk");
        }
    }

    /// Kills the node, and damages one of its files for good.
    pub fn damage_file(&mut self, node: NodeId, path: &Path, damage: Damage) {
        self.afflict(node, &format!("damaged: {damage:?} {}", path.display())).kill();
        let disk = self.disk(node);
        let file = disk.open(path, OpenMode::Existing).expect("the file exists");
        let size = file.size().expect(WORKS);
        let (position, mut byte) = (self.entropy.below(size.max(1)), [0]);
        match damage {
            Damage::Remove => disk.remove_file(path),
            Damage::Truncate => file.set_size(position),
            Damage::Flip if size == 0 => Ok(()),
            Damage::Flip => (file.read_at(&mut byte, position))
                .and_then(|()| file.write_at(&[IoSlice::new(&[!byte[0]])], position)),
        }
        .and_then(|()| file.sync())
        .and_then(|()| disk.sync_dir(path.parent().expect("it is under the root")))
        .expect(WORKS);
    }
}

//! The folder tree, as programs see it and as the platter holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::Arc;

use parking_lot::Mutex;

use super::SeededEntropy;
use super::contents::Contents;

pub(super) type SharedContents = Arc<Mutex<Contents>>;
type FolderId = u64;
/// One name in one folder.
type Slot = (FolderId, String);
type Tree = BTreeMap<Slot, Node>;

const ROOT: FolderId = 0;

#[derive(Clone)]
enum Node {
    File(SharedContents),
    Folder(FolderId),
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(one), Self::File(other)) => Arc::ptr_eq(one, other),
            (Self::Folder(one), Self::Folder(other)) => one == other,
            _ => false,
        }
    }
}

struct Edit {
    slot: Slot,
    before: Option<Node>,
    after: Option<Node>,
}

#[derive(Default)]
pub(super) struct Names {
    visible: Tree,
    durable: Tree,
    /// Unsynced changes, oldest first. The edits of one change land together or not at all.
    changes: Vec<Vec<Edit>>,
    last_folder: FolderId,
}

impl Names {
    pub fn file(&self, path: &Path) -> io::Result<SharedContents> {
        match self.node(path)? {
            Node::File(contents) => Ok(contents),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<SharedContents> {
        let slot = self.slot(path)?;
        if !self.visible.contains_key(&slot) {
            self.change([(slot, Some(Node::File(SharedContents::default())))]);
        }
        self.file(path)
    }

    pub fn create_folders(&mut self, path: &Path) -> io::Result<()> {
        let mut folder = ROOT;
        for name in parts(path) {
            let slot = (folder, name);
            folder = match self.visible.get(&slot) {
                Some(Node::Folder(existing)) => *existing,
                Some(Node::File(_)) => return Err(ErrorKind::NotADirectory.into()),
                None => {
                    self.last_folder += 1;
                    self.change([(slot, Some(Node::Folder(self.last_folder)))]);
                    self.last_folder
                }
            };
        }
        Ok(())
    }

    pub fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        Ok(children(&self.visible, self.folder(path)?).map(|(slot, _)| slot.1.clone()).collect())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let node = self.node(from)?;
        let (source, target) = (self.slot(from)?, self.slot(to)?);
        if source == target {
            return Ok(());
        }
        match (&node, self.visible.get(&target)) {
            _ if to.starts_with(from) => Err(ErrorKind::InvalidInput.into()),
            (Node::File(_), Some(Node::Folder(_))) => Err(ErrorKind::IsADirectory.into()),
            (Node::Folder(_), Some(Node::File(_))) => Err(ErrorKind::NotADirectory.into()),
            (_, Some(Node::Folder(old))) if children(&self.visible, *old).next().is_some() => {
                Err(ErrorKind::DirectoryNotEmpty.into())
            }
            _ => {
                self.change([(source, None), (target, Some(node))]);
                Ok(())
            }
        }
    }

    pub fn remove_file(&mut self, path: &Path) -> io::Result<()> {
        self.file(path)?;
        self.change([(self.slot(path)?, None)]);
        Ok(())
    }

    /// Removes one name at a time, so that a power cut may leave any part of the folder.
    pub fn remove_folder(&mut self, path: &Path) -> io::Result<()> {
        for name in self.list(path)? {
            let child = path.join(name);
            self.remove_file(&child).or_else(|_| self.remove_folder(&child))?;
        }
        self.change([(self.slot(path)?, None)]);
        Ok(())
    }

    pub fn sync_folder(&mut self, path: &Path) -> io::Result<()> {
        // A move between folders lands whole, after what came before it in either of them.
        let mut folders = BTreeSet::from([self.folder(path)?]);
        let (mut landing, mut waiting) = (Vec::new(), Vec::new());
        for change in self.changes.drain(..).rev() {
            if change.iter().any(|edit| folders.contains(&edit.slot.0)) {
                folders.extend(change.iter().map(|edit| edit.slot.0));
                landing.push(change);
            } else {
                waiting.push(change);
            }
        }
        for edit in landing.into_iter().rev().flatten() {
            set(&mut self.durable, edit.slot, edit.after);
        }
        waiting.reverse();
        self.changes = waiting;
        Ok(())
    }

    /// Syncs a folder and all that is in it. What lies outside may be on another filesystem.
    pub fn sync_under(&mut self, path: &Path) -> io::Result<()> {
        for name in self.list(path)? {
            match self.node(&path.join(&name))? {
                Node::File(contents) => contents.lock().sync(),
                Node::Folder(_) => self.sync_under(&path.join(name))?,
            }
        }
        self.sync_folder(path)
    }

    /// Each unsynced change lands with the given chance, unless one that it built on was lost.
    pub fn power_cut(&mut self, landing_percent: u64, entropy: &SeededEntropy) {
        for change in self.changes.drain(..) {
            let applies = |edit: &Edit| self.durable.get(&edit.slot) == edit.before.as_ref();
            if entropy.chance(landing_percent) && change.iter().all(applies) {
                for edit in change {
                    set(&mut self.durable, edit.slot, edit.after);
                }
            }
        }
        self.visible.clear();
        let mut reachable = vec![ROOT];
        while let Some(folder) = reachable.pop() {
            for (slot, node) in children(&self.durable, folder) {
                match node {
                    Node::File(contents) => contents.lock().power_cut(landing_percent, entropy),
                    Node::Folder(inner) => reachable.push(*inner),
                }
                self.visible.insert(slot.clone(), node.clone());
            }
        }
        self.durable.clone_from(&self.visible);
    }

    pub fn used_bytes(&self) -> u64 {
        let used = |node: &Node| match node {
            Node::File(contents) => contents.lock().used_bytes(),
            Node::Folder(_) => 0,
        };
        self.visible.values().map(used).sum()
    }

    pub fn check_exists(&self, path: &Path) -> io::Result<()> {
        self.node(path).map(drop)
    }

    fn change<const N: usize>(&mut self, edits: [(Slot, Option<Node>); N]) {
        let edits = edits.map(|(slot, after)| Edit {
            before: set(&mut self.visible, slot.clone(), after.clone()),
            slot,
            after,
        });
        self.changes.push(edits.into());
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        if path.as_os_str().is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        self.walk(parts(path))
    }

    fn walk(&self, mut names: impl Iterator<Item = String>) -> io::Result<Node> {
        names.try_fold(Node::Folder(ROOT), |node, name| {
            let found = self.visible.get(&(folder_id(node)?, name));
            found.cloned().ok_or_else(|| ErrorKind::NotFound.into())
        })
    }

    fn folder(&self, path: &Path) -> io::Result<FolderId> {
        folder_id(self.node(path)?)
    }

    fn slot(&self, path: &Path) -> io::Result<Slot> {
        let mut names: Vec<String> = parts(path).collect();
        let name = names.pop().ok_or(ErrorKind::InvalidInput)?;
        Ok((folder_id(self.walk(names.into_iter())?)?, name))
    }
}

fn folder_id(node: Node) -> io::Result<FolderId> {
    match node {
        Node::Folder(folder) => Ok(folder),
        Node::File(_) => Err(ErrorKind::NotADirectory.into()),
    }
}

/// The working directory is the root.
fn parts(path: &Path) -> impl Iterator<Item = String> {
    path.components().filter_map(|part| match part {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    })
}

fn children(tree: &Tree, folder: FolderId) -> impl Iterator<Item = (&Slot, &Node)> {
    tree.range((folder, String::new())..(folder + 1, String::new()))
}

fn set(tree: &mut Tree, slot: Slot, node: Option<Node>) -> Option<Node> {
    match node {
        Some(node) => tree.insert(slot, node),
        None => tree.remove(&slot),
    }
}

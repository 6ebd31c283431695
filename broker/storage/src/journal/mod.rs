//! The journal: one file, a header block and then a ring of commits. This file writes commits, and
//! `reader.rs` reads them back.

mod format;
mod reader;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use format::Cursor;
use format::{COMMIT_HEADER_BYTES, CommitHeader, FileHeader, RING_START};
use klamm_host::{BLOCK_BYTES, File, OpenMode};
pub(crate) use reader::Reader;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::aligned::Aligned;
use crate::checkpoint::{self, Checkpoint};
use crate::error::IoResult;
use crate::files::{Files, create_durable_dir, overwrite};
use crate::ledger::Entry;
use crate::options::Limits;
use crate::{Error, StoreOptions};

const FILE: &str = "journal";
/// The file grows by this much at a time, while commits go on in the part that exists.
const GROWTH_BYTES: u64 = 1 << 20;

/// What a checkpoint records of the journal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    journal_id: u64,
    file_bytes: u64,
    pub next: Cursor,
}

/// The size to give a journal that is beside the data. It grows by no more than half of the space
/// that records could take, so it never fills the disk itself. This blocks.
pub(crate) fn affordable_bytes(files: &Files, options: &StoreOptions) -> io::Result<u64> {
    let file = files.disk.open(&files.root.join(FILE), OpenMode::Existing).if_found()?;
    let spare_bytes = files.disk.free_bytes(&files.root)?.saturating_sub(options.reserve_bytes);
    Ok(options.journal_bytes.min(file.map_or(Ok(0), |file| file.size())? + spare_bytes / 2))
}

/// The journal's file, checked against the checkpoint.
pub(crate) struct JournalFile {
    file: Arc<dyn File>,
    path: PathBuf,
    id: u64,
    bytes: u64,
    is_beside_data: bool,
}

impl JournalFile {
    /// Makes a new one only if no commit can be lost by that.
    pub fn open(
        files: &Files,
        folder: &Path,
        disk_id: Uuid,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Self, Error> {
        let (disk, path) = (&*files.disk, folder.join(FILE));
        let found = match disk.open(&path, OpenMode::Direct).if_found().at(&path)? {
            Some(file) => FileHeader::read(&*file, &path)?.map(|header| (file, header)),
            None => None,
        };
        let needed = checkpoint.filter(|last| !last.is_final).map(|last| last.journal);
        let (file, header) = match (found, needed) {
            (Some((_, header)), _) if header.disk_id != disk_id => {
                return Err(Error::ForeignJournal(path));
            }
            (Some(found), None) => found,
            (Some(found), Some(needed)) if found.1.journal_id == needed.journal_id => found,
            (_, Some(_)) => return Err(Error::WrongJournal(path)),
            (None, None) => {
                let header = FileHeader { disk_id, journal_id: files.entropy.next_u64() };
                create_durable_dir(disk, folder)?;
                overwrite(disk, &path, &header.encode()).and_then(|file| file.sync()).at(&path)?;
                (disk.open(&path, OpenMode::Direct).at(&path)?, header)
            }
        };
        // A killed process may have left commits that can be read and are not yet durable.
        file.sync().at(&path)?;
        disk.sync_dir(folder).at(folder)?;
        let bytes = file.size().at(&path)? / BLOCK_BYTES as u64 * BLOCK_BYTES as u64;
        if checkpoint.is_none() && bytes > RING_START {
            let cause = "it is missing, though the journal has been used";
            return Err(Error::damaged(&files.root.join(checkpoint::FILE), cause));
        }
        if needed.is_some_and(|needed| bytes < needed.file_bytes) {
            return Err(Error::damaged(&path, "it is shorter than it was"));
        }
        Ok(Self { file, path, id: header.journal_id, bytes, is_beside_data: folder == files.root })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

pub(crate) struct Journal {
    file: JournalFile,
    limits: Limits,
    next: Cursor,
    /// Ring space taken since the start, with what was skipped at each wrap, and how much of it a
    /// checkpoint has given back.
    taken_bytes: u64,
    released_bytes: u64,
    /// Away while its commit is being written.
    buffer: Option<Aligned>,
}

/// A commit that is being gathered, and then written.
pub(crate) struct Commit {
    buffer: Aligned,
    bytes: usize,
    gather_bytes: usize,
    position: u64,
    file: Arc<dyn File>,
}

impl Journal {
    /// Starts an empty ring. The new salt disowns every commit that the file holds, once a
    /// checkpoint has recorded it.
    pub fn new(mut file: JournalFile, salt: u64, limits: Limits) -> Self {
        file.bytes = file.bytes.min(limits.journal_bytes);
        let next = Cursor { salt, sequence: 0, position: RING_START, previous_checksum: 0 };
        let buffer = Some(Aligned::new(limits.commit_bytes));
        Self { file, limits, next, taken_bytes: 0, released_bytes: 0, buffer }
    }

    /// Gives back the space of a journal that used to be larger. This blocks.
    pub fn shrink(&self) -> Result<(), Error> {
        let JournalFile { file, path, bytes, .. } = &self.file;
        if file.size().at(path)? != *bytes {
            file.set_size(*bytes).and_then(|()| file.sync()).at(path)?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { journal_id: self.file.id, file_bytes: self.file.bytes, next: self.next }
    }

    pub fn taken_bytes(&self) -> u64 {
        self.taken_bytes
    }

    /// Lets the ring be overwritten up to what `taken_bytes` was at a checkpoint.
    pub fn release(&mut self, taken_bytes: u64) {
        self.released_bytes = taken_bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.taken_bytes - self.released_bytes
    }

    pub fn is_half_full(&self) -> bool {
        self.used_bytes() >= self.ring_bytes() / 2
    }

    pub fn is_committing(&self) -> bool {
        self.buffer.is_none()
    }

    /// Whether a commit of the largest size could start now.
    pub fn can_commit(&self) -> bool {
        let (position, skipped_bytes) = self.place();
        let commit_bytes = self.limits.commit_bytes as u64;
        !self.is_committing()
            && position + commit_bytes <= self.file.bytes
            && self.used_bytes() + skipped_bytes + commit_bytes <= self.ring_bytes()
    }

    pub fn begin(&mut self) -> Option<Commit> {
        let buffer = self.can_commit().then(|| self.buffer.take())??;
        let (gather_bytes, file) = (self.limits.gather_bytes, self.file.file.clone());
        Some(Commit {
            buffer,
            bytes: COMMIT_HEADER_BYTES,
            gather_bytes,
            position: self.place().0,
            file,
        })
    }

    /// Chains a gathered commit to the one before, and takes its space.
    pub fn seal(&mut self, commit: &mut Commit) {
        let (position, skipped_bytes) = self.place();
        let (header, body) = commit.buffer[..commit.bytes].split_at_mut(COMMIT_HEADER_BYTES);
        let sealed = CommitHeader::new(&self.next, body);
        sealed.encode(header);
        self.next = sealed.cursor_after(position);
        self.taken_bytes += skipped_bytes + sealed.padded_bytes();
    }

    pub fn finish(&mut self, commit: Commit) {
        self.buffer = Some(commit.buffer);
    }

    /// The job that writes the next part of the file, if it is not yet whole. Space that has been
    /// written once needs no change to the filesystem's own records, so a commit is one write.
    pub fn growth(&self) -> Option<impl FnOnce() -> io::Result<u64> + Send + use<>> {
        let (file, position) = (self.file.file.clone(), self.file.bytes);
        let bytes = (self.limits.journal_bytes - position).min(GROWTH_BYTES);
        let grow = move || file.write_synced_at(&Aligned::new(bytes as usize), position);
        (bytes > 0).then_some(move || grow().map(|()| position + bytes))
    }

    pub fn on_grown(&mut self, file_bytes: u64) {
        self.file.bytes = file_bytes;
    }

    /// What the journal has yet to take from the data directory's disk.
    pub fn growth_beside_data_bytes(&self) -> u64 {
        if self.file.is_beside_data { self.limits.journal_bytes - self.file.bytes } else { 0 }
    }

    /// Where the next commit goes, and the space that it skips at the end of the ring.
    fn place(&self) -> (u64, u64) {
        let left_bytes = self.limits.journal_bytes - self.next.position;
        if left_bytes < self.limits.commit_bytes as u64 {
            (RING_START, left_bytes)
        } else {
            (self.next.position, 0)
        }
    }

    fn ring_bytes(&self) -> u64 {
        self.limits.journal_bytes - RING_START
    }
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.bytes == COMMIT_HEADER_BYTES
    }

    pub fn has_room(&self) -> bool {
        self.bytes < self.gather_bytes
    }

    pub fn push(&mut self, entry: &Entry) {
        let encoded = postcard::to_slice(entry, &mut self.buffer[self.bytes..]);
        self.bytes += encoded.expect("a commit with room holds any batch short of a bypass").len();
    }

    /// One system call, which blocks. Returns the bytes written.
    pub fn write(&mut self) -> io::Result<u64> {
        let padded = self.buffer.padded(self.bytes);
        self.file.write_synced_at(padded, self.position).map(|()| padded.len() as u64)
    }
}

//! Reads the commits that follow a checkpoint.

use std::ops::Range;

use crc_fast::crc32_iscsi;
use klamm_host::BLOCK_BYTES;

use super::JournalFile;
use super::format::{COMMIT_HEADER_BYTES, CommitHeader, Cursor, RING_START};
use crate::Error;
use crate::aligned::Aligned;
use crate::error::IoResult;
use crate::ledger::Entry;

/// Larger than any commit.
const WINDOW_BYTES: u64 = 4 << 20;

pub(crate) struct Reader<'a> {
    journal: &'a JournalFile,
    window: Aligned,
    loaded: Range<u64>,
}

impl<'a> Reader<'a> {
    pub fn new(journal: &'a JournalFile) -> Self {
        let window = Aligned::new(journal.bytes.min(WINDOW_BYTES) as usize);
        Self { journal, window, loaded: 0..0 }
    }

    /// Visits each entry from `next` on, and returns the cursor after the last whole commit.
    pub fn replay(
        &mut self,
        mut next: Cursor,
        mut visit: impl FnMut(Entry) -> Result<(), Error>,
    ) -> Result<Cursor, Error> {
        let path = self.journal.path();
        while let Some((header, position)) = self.find(&next)? {
            let mut body = self.body(&header, position)?;
            while !body.is_empty() {
                let entry;
                (entry, body) =
                    postcard::take_from_bytes(body).map_err(|error| Error::damaged(path, error))?;
                visit(entry)?;
            }
            next = header.cursor_after(position);
        }
        Ok(next)
    }

    /// A commit starts only when the one before is synced, so the one at `end` may be torn only if
    /// there is no trace of a later one. That could be anywhere but among the commits from `start` on.
    pub fn check_nothing_follows(&mut self, start: &Cursor, end: &Cursor) -> Result<(), Error> {
        let unread = if start.sequence == end.sequence || start.position < end.position {
            [end.position..self.journal.bytes, RING_START..start.position]
        } else {
            [end.position..start.position, 0..0]
        };
        let unread = unread.map(|part| part.start..part.end.min(self.journal.bytes));
        for position in unread.into_iter().flat_map(|part| part.step_by(BLOCK_BYTES)) {
            if self.header(position, end.salt)?.is_some_and(|later| later.sequence > end.sequence) {
                let cause = format!(
                    "the commit at byte {} cannot be read, though it was synced and others follow",
                    end.position
                );
                return Err(Error::damaged(self.journal.path(), cause));
            }
        }
        Ok(())
    }

    fn find(&mut self, next: &Cursor) -> Result<Option<(CommitHeader, u64)>, Error> {
        for position in [next.position, RING_START] {
            if let Some(header) = self.header(position, next.salt)?
                && (header.sequence, header.previous_checksum)
                    == (next.sequence, next.previous_checksum)
                && header.padded_bytes() <= (self.journal.bytes - position).min(WINDOW_BYTES)
                && crc32_iscsi(self.body(&header, position)?) == header.body_checksum
            {
                return Ok(Some((header, position)));
            }
        }
        Ok(None)
    }

    fn header(&mut self, position: u64, salt: u64) -> Result<Option<CommitHeader>, Error> {
        if position >= self.journal.bytes {
            return Ok(None);
        }
        Ok(CommitHeader::decode(self.read(position, BLOCK_BYTES as u64)?, salt))
    }

    fn body(&mut self, header: &CommitHeader, position: u64) -> Result<&[u8], Error> {
        let commit = self.read(position, header.padded_bytes())?;
        Ok(&commit[COMMIT_HEADER_BYTES..][..header.body_bytes as usize])
    }

    fn read(&mut self, position: u64, bytes: u64) -> Result<&[u8], Error> {
        if position < self.loaded.start || position + bytes > self.loaded.end {
            let JournalFile { file, path, bytes: file_bytes, .. } = self.journal;
            let loaded_bytes = (file_bytes - position).min(WINDOW_BYTES);
            file.read_at(&mut self.window[..loaded_bytes as usize], position).at(path)?;
            self.loaded = position..position + loaded_bytes;
        }
        Ok(&self.window[(position - self.loaded.start) as usize..][..bytes as usize])
    }
}

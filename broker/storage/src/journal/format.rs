//! The headers of the journal's file and of its commits. Numbers are big-endian.

use std::path::Path;

use bytes::{Buf, BufMut};
use crc_fast::crc32_iscsi;
use klamm_host::{BLOCK_BYTES, File};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::aligned::Aligned;
use crate::error::IoResult;
use crate::{Error, FORMAT_VERSION};

const MAGIC: &[u8; 8] = b"KLAMMJNL";
pub(super) const RING_START: u64 = BLOCK_BYTES as u64;
pub(super) const COMMIT_HEADER_BYTES: usize = 32;

pub(super) struct FileHeader {
    pub disk_id: Uuid,
    /// Tells this file from others that the same directory has used.
    pub journal_id: u64,
}

impl FileHeader {
    pub fn encode(&self) -> Vec<u8> {
        let mut block = MAGIC.to_vec();
        block.put_u32(FORMAT_VERSION);
        block.put_u128(self.disk_id.as_u128());
        block.put_u64(self.journal_id);
        block.resize(BLOCK_BYTES, 0);
        block
    }

    /// `None` for a file whose creation was cut short.
    pub fn read(file: &dyn File, path: &Path) -> Result<Option<Self>, Error> {
        let file_bytes = file.size().at(path)?;
        if file_bytes < RING_START {
            return Ok(None);
        }
        let mut block = Aligned::new(BLOCK_BYTES);
        file.read_at(&mut block, 0).at(path)?;
        match block.strip_prefix(MAGIC) {
            Some(mut rest) => {
                Error::check_version(path, rest.get_u32())?;
                Ok(Some(Self {
                    disk_id: Uuid::from_u128(rest.get_u128()),
                    journal_id: rest.get_u64(),
                }))
            }
            None if file_bytes == RING_START => Ok(None),
            None => Err(Error::damaged(path, "it does not start as a journal does")),
        }
    }
}

/// What the next commit has to say of itself, and where it starts unless the ring wraps first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// Drawn at each start and never shown, so neither an old commit nor a record that imitates
    /// one can pass for a new commit.
    pub(super) salt: u64,
    pub(super) sequence: u64,
    pub(super) position: u64,
    pub(super) previous_checksum: u32,
}

/// Followed by a checksum of itself, so that it can be trusted when its body cannot.
#[derive(Clone, Copy)]
pub(super) struct CommitHeader {
    salt: u64,
    pub sequence: u64,
    pub previous_checksum: u32,
    pub body_bytes: u32,
    pub body_checksum: u32,
}

impl CommitHeader {
    pub fn new(cursor: &Cursor, body: &[u8]) -> Self {
        let Cursor { salt, sequence, previous_checksum, .. } = *cursor;
        let (body_bytes, body_checksum) = (body.len() as u32, crc32_iscsi(body));
        Self { salt, sequence, previous_checksum, body_bytes, body_checksum }
    }

    pub fn encode(&self, mut out: &mut [u8]) {
        out.put_slice(&self.fields());
        out.put_u32(self.checksum());
    }

    pub fn decode(mut block: &[u8], salt: u64) -> Option<Self> {
        let header = Self {
            salt: Some(block.get_u64()).filter(|&found| found == salt)?,
            sequence: block.get_u64(),
            previous_checksum: block.get_u32(),
            body_bytes: block.get_u32(),
            body_checksum: block.get_u32(),
        };
        (block.get_u32() == header.checksum()).then_some(header)
    }

    pub fn padded_bytes(&self) -> u64 {
        (COMMIT_HEADER_BYTES as u64 + u64::from(self.body_bytes))
            .next_multiple_of(BLOCK_BYTES as u64)
    }

    pub fn cursor_after(&self, position: u64) -> Cursor {
        Cursor {
            salt: self.salt,
            sequence: self.sequence + 1,
            position: position + self.padded_bytes(),
            previous_checksum: self.checksum(),
        }
    }

    fn checksum(&self) -> u32 {
        crc32_iscsi(&self.fields())
    }

    fn fields(&self) -> [u8; COMMIT_HEADER_BYTES - size_of::<u32>()] {
        let mut fields = [0; _];
        let mut out = &mut fields[..];
        out.put_u64(self.salt);
        out.put_u64(self.sequence);
        out.put_u32(self.previous_checksum);
        out.put_u32(self.body_bytes);
        out.put_u32(self.body_checksum);
        fields
    }
}

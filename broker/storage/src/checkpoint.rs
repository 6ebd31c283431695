//! The checkpoint file: every log's ledger, and the place in the journal where replay starts.

use std::collections::BTreeMap;

use bytes::Buf;
use crc_fast::crc32_iscsi;
use serde::{Deserialize, Serialize};

use crate::error::IoResult;
use crate::files::{Files, read_whole};
use crate::journal::Bookmark;
use crate::ledger::Ledger;
use crate::{Error, FORMAT_VERSION};

pub(crate) const FILE: &str = "checkpoint";
const MAGIC: &[u8; 8] = b"KLAMMCKP";
/// The magic, the version, and the checksum of the rest.
const HEADER_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Checkpoint<L = Ledger> {
    pub journal: Bookmark,
    /// No commit follows, so the journal is not needed.
    pub is_final: bool,
    /// By serial.
    pub ledgers: BTreeMap<u64, L>,
}

impl Checkpoint<&Ledger> {
    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(self).expect("a checkpoint is plain data");
        [MAGIC, &FORMAT_VERSION.to_be_bytes()[..], &crc32_iscsi(&body).to_be_bytes(), &body]
            .concat()
    }
}

pub(crate) fn write(files: &Files, encoded: &[u8]) -> Result<(), Error> {
    files.replace(FILE, encoded)
}

pub(crate) fn read(files: &Files) -> Result<Option<Checkpoint>, Error> {
    let path = files.root.join(FILE);
    let Some(bytes) = read_whole(&*files.disk, &path).at(&path)? else { return Ok(None) };
    let rest = bytes.strip_prefix(MAGIC).filter(|_| bytes.len() >= HEADER_BYTES);
    let mut rest = rest.ok_or_else(|| Error::damaged(&path, "it is not a checkpoint"))?;
    Error::check_version(&path, rest.get_u32())?;
    if rest.get_u32() != crc32_iscsi(rest) {
        return Err(Error::damaged(&path, "it does not match its checksum"));
    }
    postcard::from_bytes(rest).map(Some).map_err(|error| Error::damaged(&path, error))
}

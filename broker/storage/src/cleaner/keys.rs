//! The last committed offset of each key, for as much of the dirty range as fits in memory.

use std::io;
use std::ops::Range;

use klamm_protocol::batch::for_each_record;
use rustc_hash::FxHashMap;
use sha2::{Digest, Sha256};

use super::{Scanned, Visitor, damaged};

/// An entry takes 25 bytes, in a table that may be under half full, beside the one it grew from.
const BYTES_PER_KEY: u64 = 86;

pub(super) struct KeyMap {
    /// By 128 bits of a salted hash, so that no choice of keys makes one erase another.
    offsets: FxHashMap<[u64; 2], i64>,
    salt: u64,
    max_keys: usize,
    start: i64,
    end: i64,
    is_full: bool,
}

impl KeyMap {
    pub fn new(max_bytes: u64, Range { start, end }: Range<i64>, salt: u64) -> Self {
        let max_keys = (max_bytes / BYTES_PER_KEY).max(1) as usize;
        Self { offsets: FxHashMap::default(), salt, max_keys, start, end, is_full: false }
    }

    /// Records from here on have not been mapped, and must stay as they are.
    pub fn end(&self) -> i64 {
        self.end
    }

    pub fn supersedes(&self, key: &[u8], offset: i64) -> bool {
        self.offsets.get(&self.digest(key)).is_some_and(|&last| last > offset)
    }

    fn insert(&mut self, key: &[u8], offset: i64) {
        let digest = self.digest(key);
        if self.offsets.len() < self.max_keys || self.offsets.contains_key(&digest) {
            self.offsets.insert(digest, offset);
        } else {
            (self.end, self.is_full) = (offset, true);
        }
    }

    fn digest(&self, key: &[u8]) -> [u64; 2] {
        let hash = Sha256::new().chain_update(self.salt.to_le_bytes()).chain_update(key).finalize();
        let (words, _) = hash.as_chunks();
        [words[0], words[1]].map(u64::from_le_bytes)
    }
}

impl Visitor for KeyMap {
    fn visit(&mut self, batch: &Scanned<'_>) -> io::Result<()> {
        if self.is_full || batch.header.is_control() || batch.abort.is_some() {
            return Ok(());
        }
        for_each_record(batch.bytes, |record| {
            let is_dirty = record.offset >= self.start && !self.is_full;
            if let Some(key) = record.key.filter(|_| is_dirty) {
                self.insert(key, record.offset);
            }
        })
        .map_err(damaged)
    }

    fn pause(&mut self) -> io::Result<bool> {
        Ok(!self.is_full)
    }
}

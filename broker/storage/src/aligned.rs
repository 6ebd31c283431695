use std::ops::{Deref, DerefMut};

use klamm_host::BLOCK_BYTES;

/// Zeroed memory that starts on a block boundary, for direct reads and writes.
#[derive(Default)]
pub(crate) struct Aligned {
    memory: Vec<u8>,
    start: usize,
}

impl Aligned {
    pub fn new(bytes: usize) -> Self {
        let mut memory = vec![0; bytes + BLOCK_BYTES];
        let start = memory.as_ptr().align_offset(BLOCK_BYTES);
        memory.truncate(start + bytes);
        Self { memory, start }
    }

    /// The first `bytes`, followed by zeros up to a block boundary.
    pub fn padded(&mut self, bytes: usize) -> &[u8] {
        let padded_bytes = bytes.next_multiple_of(BLOCK_BYTES);
        self[bytes..padded_bytes].fill(0);
        &self[..padded_bytes]
    }
}

impl Deref for Aligned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

impl DerefMut for Aligned {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}

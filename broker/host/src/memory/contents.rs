//! The bytes of one file, as programs see them and as the platter holds them.

use super::SeededEntropy;

/// The unit that a disk writes whole or not at all.
pub(super) const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Contents {
    visible: Vec<u8>,
    durable: Vec<u8>,
    /// Applying all of these to `durable`, in order, gives `visible`.
    changes: Vec<Change>,
    reserved_bytes: u64,
}

enum Change {
    /// A synced write waits here only so that older unsynced ones cannot land on top of it.
    Write {
        position: usize,
        bytes: Vec<u8>,
        synced: bool,
    },
    Resize(usize),
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        &self.visible
    }

    pub fn used_bytes(&self) -> u64 {
        self.reserved_bytes.max(self.visible.len() as u64)
    }

    pub fn reserve(&mut self, end: u64) {
        self.reserved_bytes = self.reserved_bytes.max(end);
    }

    pub fn write(&mut self, position: usize, bytes: Vec<u8>, synced: bool) {
        if bytes.is_empty() {
            return;
        }
        put(&mut self.visible, position, &bytes);
        if synced && self.changes.is_empty() {
            put(&mut self.durable, position, &bytes);
        } else {
            self.changes.push(Change::Write { position, bytes, synced });
        }
    }

    pub fn resize(&mut self, size: usize) {
        resize(&mut self.visible, size);
        self.reserved_bytes = 0;
        self.changes.push(Change::Resize(size));
    }

    pub fn sync(&mut self) {
        for change in self.changes.drain(..) {
            match change {
                Change::Write { position, bytes, .. } => put(&mut self.durable, position, &bytes),
                Change::Resize(size) => resize(&mut self.durable, size),
            }
        }
    }

    /// Each unsynced change lands with the given chance, whatever became of those before it.
    pub fn power_cut(&mut self, landing_percent: u64, entropy: &SeededEntropy) {
        for change in self.changes.drain(..) {
            match change {
                Change::Write { position, bytes, synced: true } => {
                    put(&mut self.durable, position, &bytes);
                }
                _ if !entropy.chance(landing_percent) => {}
                Change::Resize(size) => resize(&mut self.durable, size),
                Change::Write { position, bytes, .. } if entropy.chance(50) => {
                    put(&mut self.durable, position, &bytes);
                }
                Change::Write { position, bytes, .. } => {
                    tear(&mut self.durable, position, &bytes, entropy);
                }
            }
        }
        self.visible.clone_from(&self.durable);
    }
}

/// Lands some sectors of a write. The new size may land without them, leaving zeros.
fn tear(file: &mut Vec<u8>, position: usize, bytes: &[u8], entropy: &SeededEntropy) {
    let end = position + bytes.len();
    if entropy.chance(50) {
        resize(file, end.max(file.len()));
    }
    let prefix_end =
        entropy.chance(50).then(|| position + entropy.below(bytes.len() as u64) as usize);
    let mut start = position;
    while start < end {
        let stop = (start + 1).next_multiple_of(SECTOR_BYTES).min(end);
        if prefix_end.map_or_else(|| entropy.chance(50), |prefix_end| stop <= prefix_end) {
            put(file, start, &bytes[start - position..stop - position]);
        }
        start = stop;
    }
}

fn put(file: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    let end = position + bytes.len();
    resize(file, end.max(file.len()));
    file[position..end].copy_from_slice(bytes);
}

/// `Vec::resize` fills byte by byte in an unoptimised build, which would dominate test time.
fn resize(file: &mut Vec<u8>, size: usize) {
    match size.checked_sub(file.len()) {
        Some(growth) => file.extend_from_slice(&vec![0; growth]),
        None => file.truncate(size),
    }
}

//! The files of a compacted segment, under names of their own that no reader knows yet. Recovery
//! removes them unless the journal says that they joined the log, and then they get Kafka's names.

use std::io::{self, IoSlice};
use std::sync::Arc;

use klamm_host::{File, OpenMode};

use super::{Files, Kind};
use crate::ledger::{Abort, IndexEntries, Segment, header_of};

pub(crate) struct Draft {
    files: Arc<Files>,
    folder: String,
    index_interval_bytes: u64,
    segment: Segment,
    /// What the files hold, and what is to follow it.
    written: Segment,
    batches: Vec<u8>,
    entries: IndexEntries,
}

impl Draft {
    /// Starts the segment that is to replace `sources`, of which there is at least one.
    pub fn new(files: &Arc<Files>, folder: &str, sources: &[Segment], interval_bytes: u64) -> Self {
        let revision = (files.entropy.next_u64() as u32).max(1);
        let appended_ms = sources[sources.len() - 1].appended_ms;
        let segment = Segment { revision, appended_ms, ..sources[0].emptied() };
        Self {
            files: files.clone(),
            folder: folder.to_owned(),
            index_interval_bytes: interval_bytes,
            segment,
            written: segment,
            batches: Vec::new(),
            entries: IndexEntries::default(),
        }
    }

    pub fn push(&mut self, batch: &[u8], abort: Option<Abort>) -> io::Result<()> {
        // Batches may grow a little when they are compressed again.
        if u64::from(self.segment.bytes) + batch.len() as u64 > u32::MAX.into() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let indexed = self.segment.wants_index_entry(self.index_interval_bytes);
        self.segment.add_indexing(&header_of(batch), indexed, &mut self.entries);
        self.segment.add_abort(abort, &mut self.entries);
        self.batches.extend(batch);
        Ok(())
    }

    pub fn write(&mut self) -> io::Result<()> {
        let IndexEntries { offsets, times, aborts } = std::mem::take(&mut self.entries);
        for (kind, bytes) in Kind::ALL.into_iter().zip([&self.batches, &offsets, &times, &aborts]) {
            if !bytes.is_empty() {
                self.open(kind)?.write_at(&[IoSlice::new(bytes)], kind.size_in(&self.written))?;
            }
        }
        self.batches.clear();
        self.written = self.segment;
        Ok(())
    }

    /// Makes the files durable. With no batches there are none.
    pub fn finish(mut self) -> io::Result<Option<Segment>> {
        if self.segment.bytes == 0 {
            return Ok(None);
        }
        self.write()?;
        for kind in Kind::of(self.segment) {
            self.open(kind)?.sync()?;
        }
        self.files.disk.sync_dir(&self.files.root.join(&self.folder))?;
        Ok(Some(self.segment))
    }

    /// The job that removes whatever has been written. What it cannot, the next recovery does.
    pub fn discarder(&self) -> impl FnOnce() + Send + use<> {
        let (files, name) = (self.files.clone(), self.segment.name());
        let folder = files.root.join(&self.folder);
        move || {
            for kind in Kind::ALL {
                drop(files.disk.remove_file(&folder.join(kind.draft_name(name))));
            }
        }
    }

    fn open(&self, kind: Kind) -> io::Result<Arc<dyn File>> {
        let name = kind.draft_name(self.segment.name());
        self.files.disk.open(&self.files.root.join(&self.folder).join(name), OpenMode::Create)
    }
}

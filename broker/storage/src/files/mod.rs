//! The files of the data directory. Everything here blocks, and runs on disk threads.
//!
//! Segment files are opened for one job and closed after it. That costs little beside a large
//! write, and means that the number of descriptors does not depend on the number of logs.

mod draft;
mod folder;
mod reader;

use std::io::{self, ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use draft::Draft;
pub(crate) use folder::{Folder, Mode};
use klamm_host::{BLOCK_BYTES, Disk, Entropy, File, FileRange, Host, OpenMode};
use klamm_protocol::{TopicId, id_text, parse_id_text};
use parking_lot::Mutex;
pub(crate) use reader::SegmentReader;

use crate::Error;
use crate::aligned::Aligned;
use crate::error::IoResult;
use crate::ledger::{Fate, Segment, SegmentName};

const METADATA_FILE: &str = "partition.metadata";
pub(crate) const DELETED_SUFFIX: &str = "-delete";
const STRAY_SUFFIX: &str = "-stray";
/// Room for Kafka's largest default batch in one write, whatever its alignment.
const STAGE_BYTES: usize = (1 << 20) + 2 * BLOCK_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Log,
    OffsetIndex,
    TimeIndex,
    /// Only a segment that holds an abort marker has one.
    AbortIndex,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Log, Self::OffsetIndex, Self::TimeIndex, Self::AbortIndex];
    pub const ALWAYS: [Self; 3] = [Self::Log, Self::OffsetIndex, Self::TimeIndex];

    pub fn file_name(self, SegmentName { base, revision }: SegmentName) -> String {
        let extension = match self {
            Self::Log => "log",
            Self::OffsetIndex => "index",
            Self::TimeIndex => "timeindex",
            Self::AbortIndex => "txnindex",
        };
        match revision {
            0 => format!("{base:020}.{extension}"),
            _ => format!("{base:020}.{revision:08x}.{extension}"),
        }
    }

    /// The segment that has a file of this name.
    pub fn segment_of(file: &str) -> Option<SegmentName> {
        let stem = file.rsplit_once('.')?.0;
        let (base, revision) = stem.split_once('.').unwrap_or((stem, "0"));
        let revision = u32::from_str_radix(revision, 16).ok()?;
        let name = SegmentName { base: base.parse().ok()?, revision };
        Self::ALL.iter().any(|kind| kind.file_name(name) == file).then_some(name)
    }

    pub fn size_in(self, segment: &Segment) -> u64 {
        match self {
            Self::Log => segment.bytes.into(),
            Self::OffsetIndex => segment.offset_index_bytes(),
            Self::TimeIndex => segment.time_index_bytes(),
            Self::AbortIndex => segment.abort_index_bytes(),
        }
    }
}

pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    pub entropy: Arc<dyn Entropy>,
    pub root: PathBuf,
    /// Buffers for direct writes: at most one for each disk thread.
    stages: Mutex<Vec<Aligned>>,
}

impl Files {
    pub fn new(host: &Host, root: &Path) -> Self {
        let (disk, entropy) = (host.disk.clone(), host.entropy.clone());
        Self { disk, entropy, root: root.to_owned(), stages: Mutex::default() }
    }

    pub fn open(
        &self,
        folder: &str,
        segment: SegmentName,
        kind: Kind,
        mode: OpenMode,
    ) -> io::Result<Arc<dyn File>> {
        self.disk.open(&self.root.join(folder).join(kind.file_name(segment)), mode)
    }

    fn with_stage<T>(&self, job: impl FnOnce(&mut Aligned) -> T) -> T {
        let spare = self.stages.lock().pop();
        let mut stage = spare.unwrap_or_else(|| Aligned::new(STAGE_BYTES));
        let outcome = job(&mut stage);
        self.stages.lock().push(stage);
        outcome
    }

    /// The topic that a folder says it belongs to.
    pub fn topic_of(&self, folder: &str) -> io::Result<Option<TopicId>> {
        let bytes = read_whole(&*self.disk, &self.root.join(folder).join(METADATA_FILE))?;
        let text = String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default();
        Ok(field(&text, "topic_id", ':').and_then(parse_id_text))
    }

    /// Durably makes a folder, if need be, and marks it as `topic`'s.
    pub fn claim_folder(&self, folder: &str, topic: TopicId) -> io::Result<()> {
        let path = self.root.join(folder);
        self.disk.create_dir_all(&path)?;
        let text = format!("version: 0\ntopic_id: {}", id_text(topic));
        write_whole(&*self.disk, &path.join(METADATA_FILE), text.as_bytes())?;
        self.disk.sync_dir(&path)?;
        self.disk.sync_dir(&self.root)
    }

    /// Durably frees a folder's name, if it is taken. Renaming first means that a crash never
    /// leaves part of a log under the name of a whole one.
    pub fn retire_folder(&self, folder: &str, fate: Fate) -> io::Result<()> {
        let (from, to) = (self.root.join(folder), self.root.join(self.retired_name(folder, fate)));
        if self.disk.rename(&from, &to).if_found()?.is_none() {
            return Ok(());
        }
        self.disk.sync_dir(&self.root)?;
        match fate {
            Fate::Delete => self.disk.remove_dir_all(&to)?,
            Fate::SetAside => tracing::warn!(
                "set {} aside as {}; delete it once you are sure that it is not needed",
                from.display(),
                to.display()
            ),
        }
        Ok(())
    }

    /// Short enough for a filesystem, even for the longest topic name.
    pub fn retired_name(&self, folder: &str, fate: Fate) -> String {
        let suffix = if fate == Fate::Delete { DELETED_SUFFIX } else { STRAY_SUFFIX };
        format!("{folder:.200}.{}{suffix}", self.entropy.uuid().simple())
    }
}

/// The value on the line of `text` that starts with `key` and `separator`.
pub(crate) fn field<'a>(text: &'a str, key: &str, separator: char) -> Option<&'a str> {
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(separator)?.trim()))
}

pub(crate) fn read_whole(disk: &dyn Disk, path: &Path) -> io::Result<Option<Vec<u8>>> {
    let Some(file) = disk.open(path, OpenMode::Existing).if_found()? else { return Ok(None) };
    let bytes = file.size()? as usize;
    FileRange { file, position: 0, bytes }.read().map(Some)
}

/// Writing the same bytes again is safe at any point, since the file is not emptied first.
pub(crate) fn write_whole(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let file = disk.open(path, OpenMode::Create)?;
    file.write_at(&[IoSlice::new(bytes)], 0)?;
    file.set_size(bytes.len() as u64)?;
    file.sync()
}

/// Durably replaces a file, so that a crash leaves the old one or the new one.
pub(crate) fn replace_whole(
    disk: &dyn Disk,
    folder: &Path,
    name: &str,
    bytes: &[u8],
) -> Result<(), Error> {
    let draft = folder.join(format!("{name}.new"));
    write_whole(disk, &draft, bytes).at(&draft)?;
    disk.rename(&draft, &folder.join(name)).at(&draft)?;
    disk.sync_dir(folder).at(folder)
}

/// Makes a folder, and syncs every folder above it, since any of them may be new as well.
pub(crate) fn create_durable_dir(disk: &dyn Disk, path: &Path) -> Result<(), Error> {
    disk.create_dir_all(path).at(path)?;
    for parent in path.ancestors().skip(1) {
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        match disk.sync_dir(parent).map_err(|error| (error.kind(), error)) {
            // A folder that cannot be opened or synced at all is not one that was just made.
            Ok(())
            | Err((
                ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
                | ErrorKind::InvalidInput,
                _,
            )) => {}
            Err((_, error)) => return Err(error).at(parent),
        }
    }
    Ok(())
}

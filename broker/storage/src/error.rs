use std::io;
use std::path::{Path, PathBuf};

use klamm_protocol::{NodeId, id_text};
use uuid::Uuid;

use crate::FORMAT_VERSION;

/// Why a data directory cannot be opened, or cannot be written any longer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {path}: {cause}; check the disk, its free space and its permissions")]
    Io { path: PathBuf, cause: io::Error },

    #[error("{0} is in use by another process; stop it, or choose another directory")]
    Locked(PathBuf),

    #[error(
        "{0} was written by Apache Kafka, and has been left untouched; \
         choose an empty directory, and copy the topics with a client"
    )]
    KafkaDirectory(PathBuf),

    #[error(
        "{path} belongs to node {found}{}, but this is node {expected}; \
         mount this node's own directory, or correct node.id",
        .cluster_id.map(|id| format!(" of cluster {}", id_text(id))).unwrap_or_default()
    )]
    OtherNode { path: PathBuf, found: NodeId, cluster_id: Option<Uuid>, expected: NodeId },

    #[error(
        "{path} belongs to cluster {}, not to cluster {}; \
         mount this cluster's own directory, or correct klamm.cluster.id and the controllers' addresses",
        id_text(*.found), id_text(*.expected)
    )]
    OtherCluster { path: PathBuf, found: Uuid, expected: Uuid },

    #[error(
        "{path} has format version {found}, and this release reads version {FORMAT_VERSION}; \
         run the newer release that wrote it"
    )]
    NewerFormat { path: PathBuf, found: u32 },

    #[error(
        "{0} is missing, or is not the journal that this data directory last used; \
         set klamm.journal.dir to what it was, and change it only after a clean stop"
    )]
    WrongJournal(PathBuf),

    #[error(
        "{0} is the journal of another data directory; \
         give each its own klamm.journal.dir, or remove the file if that directory is gone"
    )]
    ForeignJournal(PathBuf),

    #[error(
        "{path} is damaged: {cause}. Nothing was deleted. If other brokers hold these partitions, \
         move the data directory away and start with an empty one; otherwise restore a backup"
    )]
    Damaged { path: PathBuf, cause: String },

    #[error("{path} is a copy of {of}; list only one of them in log.dirs")]
    Copy { path: PathBuf, of: PathBuf },

    #[error("the store has already been run; open it again")]
    AlreadyRun,
}

impl Error {
    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn check_version(path: &Path, found: u32) -> Result<(), Self> {
        if found > FORMAT_VERSION {
            return Err(Self::NewerFormat { path: path.to_owned(), found });
        }
        Ok(())
    }
}

pub(crate) trait IoResult<T> {
    /// Names the file or folder that failed.
    fn at(self, path: &Path) -> Result<T, Error>;
    /// Turns a missing file or folder into `None`.
    fn if_found(self) -> io::Result<Option<T>>;
}

impl<T> IoResult<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }

    fn if_found(self) -> io::Result<Option<T>> {
        match self {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

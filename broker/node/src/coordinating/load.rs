//! Reads a partition of an internal topic back into a shard.

use std::io;

use bytes::Bytes;
use klamm_coordinator::RecordError;
use klamm_host::Lane;
use klamm_protocol::batch::{BatchError, batches, check_crc, for_each_record};
use klamm_storage::{Log, OutOfRange, Read};

use super::{Rules, Shared};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}; check the disk")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Moved(#[from] OutOfRange),
    #[error("{0}; check the disk, and let another replica lead")]
    Batch(#[from] BatchError),
    #[error("at offset {offset}, {cause}")]
    Record { offset: i64, cause: RecordError },
}

/// Nothing else appends to `log` meanwhile, and all of it must be committed.
pub(super) async fn shard<R: Rules>(shared: &Shared, log: &Log) -> Result<R, Error> {
    let mut shard = R::new(shared.config.clone());
    let offsets = log.offsets();
    let mut offset = offsets.start;
    while offset < offsets.end {
        let max_bytes = R::load_buffer_bytes(&shared.config);
        let (chunks, next_offset) = match log.read(offset, offsets.end, max_bytes, true)? {
            Read::Memory(records) => (records.chunks, records.next_offset),
            Read::Disk(read) => {
                let (range, next_offset) = match read.checked().locate().await {
                    // Compaction has swapped a segment.
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    located => located?,
                };
                let bytes = shared.host.disk.run(Lane::Foreground, move || range.read()).await?;
                (vec![Bytes::from(bytes)], next_offset)
            }
        };
        for chunk in chunks {
            replay(shared, &mut shard, &chunk)?;
        }
        offset = next_offset;
        tokio::task::yield_now().await;
    }
    Ok(shard)
}

fn replay(shared: &Shared, shard: &mut impl Rules, chunk: &[u8]) -> Result<(), Error> {
    let mut step = shared.step();
    for batch in batches(chunk) {
        let (header, batch) = batch?;
        check_crc(batch)?;
        let mut replayed = Ok(());
        for_each_record(batch, |record| {
            if let Err(cause) = shard.replay(&mut step, &header, batch, &record) {
                replayed = Err(Error::Record { offset: record.offset, cause });
            }
        })?;
        replayed?;
    }
    Ok(())
}

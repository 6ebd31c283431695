use std::collections::BTreeSet;
use std::io::{ErrorKind, IoSlice};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::MemoryDisk;
use super::contents::SECTOR_BYTES;
use crate::{BLOCK_BYTES, Disk, File, Lane, OpenMode};

fn path(text: &str) -> &Path {
    Path::new(text)
}

/// A file with synced contents, whose name is not synced.
fn create(disk: &MemoryDisk, name: &str, bytes: &[u8]) -> Arc<dyn File> {
    let file = disk.open(path(name), OpenMode::Create).unwrap();
    file.write_synced_at(bytes, 0).unwrap();
    file
}

fn create_durably(disk: &MemoryDisk, name: &str, bytes: &[u8]) -> Arc<dyn File> {
    let file = create(disk, name, bytes);
    disk.sync_dir(path("/")).unwrap();
    file
}

fn read(disk: &MemoryDisk, name: &str) -> Option<Vec<u8>> {
    let file = disk.open(path(name), OpenMode::Existing).ok()?;
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    Some(bytes)
}

/// Everything that `observe` sees, over many seeds, after `act` and a power cut.
fn outcomes<T: Ord>(act: impl Fn(&MemoryDisk), observe: impl Fn(&MemoryDisk) -> T) -> Vec<T> {
    let run = |seed| {
        let disk = MemoryDisk::new(seed);
        act(&disk);
        disk.power_cut();
        observe(&disk)
    };
    (0..300).map(run).collect::<BTreeSet<_>>().into_iter().collect()
}

fn text(disk: &MemoryDisk, name: &str) -> String {
    read(disk, name).map_or("missing".into(), |bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn unsynced_writes_are_lost_or_reordered() {
    let act = |disk: &MemoryDisk| {
        let file = create_durably(disk, "/a", b"..");
        file.write_at(&[IoSlice::new(b"1")], 0).unwrap();
        file.write_at(&[IoSlice::new(b"2")], 1).unwrap();
    };
    assert_eq!(outcomes(act, |disk| text(disk, "/a")), ["..", ".2", "1.", "12"]);
}

#[test]
fn a_write_that_the_disk_dies_in_tears_between_sectors() {
    let act = |disk: &MemoryDisk| {
        let file = create_durably(disk, "/a", &[1; 2 * SECTOR_BYTES]);
        disk.fail_after(0);
        file.write_synced_at(&[2; 2 * SECTOR_BYTES], 0).unwrap_err();
        file.size().unwrap_err();
    };
    let sectors = |one, other| [[one; SECTOR_BYTES], [other; SECTOR_BYTES]].concat();
    assert_eq!(
        outcomes(act, |disk| read(disk, "/a").unwrap()),
        [sectors(1, 1), sectors(1, 2), sectors(2, 1), sectors(2, 2)]
    );
}

#[test]
fn a_synced_write_covers_older_ones_but_does_not_sync_them() {
    let act = |disk: &MemoryDisk| {
        let file = create_durably(disk, "/a", b"..");
        file.write_at(&[IoSlice::new(b"11")], 0).unwrap();
        file.write_synced_at(b"2", 1).unwrap();
    };
    assert_eq!(outcomes(act, |disk| text(disk, "/a")), [".2", "12"]);
}

#[test]
fn a_size_needs_a_sync() {
    let cut = |disk: &MemoryDisk| {
        let file = create_durably(disk, "/a", b"abc");
        file.set_size(1).unwrap();
        file
    };
    assert_eq!(outcomes(|disk| drop(cut(disk)), |disk| text(disk, "/a")), ["a", "abc"]);
    assert_eq!(outcomes(|disk| cut(disk).sync().unwrap(), |disk| text(disk, "/a")), ["a"]);
}

#[test]
fn a_rename_is_atomic_and_needs_its_folder_synced() {
    let replace = |disk: &MemoryDisk| {
        create_durably(disk, "/a", b"old");
        create(disk, "/a.tmp", b"new");
        disk.rename(path("/a.tmp"), path("/a")).unwrap();
    };
    assert_eq!(outcomes(replace, |disk| text(disk, "/a")), ["new", "old"]);
    let synced = |disk: &MemoryDisk| {
        replace(disk);
        disk.sync_dir(path("/")).unwrap();
    };
    assert_eq!(outcomes(synced, |disk| text(disk, "/a")), ["new"]);
}

#[test]
fn a_synced_folder_is_lost_with_its_own_name() {
    let act = |disk: &MemoryDisk| {
        disk.create_dir_all(path("/data")).unwrap();
        create(disk, "/data/a", b"kept");
        disk.sync_dir(path("/data")).unwrap();
    };
    assert_eq!(outcomes(act, |disk| text(disk, "/data/a")), ["kept", "missing"]);
}

#[test]
fn an_open_file_outlives_its_name_but_not_its_process() {
    let disk = MemoryDisk::new(1);
    let file = create(&disk, "/a", b"abc");
    disk.remove_file(path("/a")).unwrap();
    assert_eq!((read(&disk, "/a"), file.size().unwrap()), (None, 3));
    disk.restart();
    file.size().unwrap_err();
}

#[test]
fn a_restart_keeps_unsynced_writes_and_frees_locks() {
    let disk = MemoryDisk::new(1);
    let _guard = disk.lock(path("/lock")).unwrap();
    assert_eq!(disk.lock(path("/lock")).unwrap_err().kind(), ErrorKind::WouldBlock);
    create(&disk, "/a", b"").write_at(&[IoSlice::new(b"abc")], 0).unwrap();
    disk.restart();
    disk.lock(path("/lock")).unwrap();
    assert_eq!(text(&disk, "/a"), "abc");
    disk.wipe();
    assert!(disk.list(path("/")).unwrap().is_empty());
}

#[test]
fn direct_files_refuse_unaligned_buffers() {
    let disk = MemoryDisk::new(1);
    create(&disk, "/a", b"");
    let file = disk.open(path("/a"), OpenMode::Direct).unwrap();
    let buffer = vec![0; 3 * BLOCK_BYTES];
    let aligned = &buffer[buffer.as_ptr().align_offset(BLOCK_BYTES)..];
    file.write_synced_at(&aligned[..BLOCK_BYTES], 0).unwrap();
    file.write_synced_at(&aligned[..BLOCK_BYTES], 1).unwrap_err();
    file.write_synced_at(&aligned[..1], 0).unwrap_err();
    file.write_synced_at(&aligned[1..=BLOCK_BYTES], 0).unwrap_err();
}

#[test]
fn a_full_disk_takes_only_reserved_writes() {
    let disk = MemoryDisk::new(1);
    disk.set_capacity(Some(10));
    let file = create(&disk, "/a", b"abc");
    file.reserve(3, 7).unwrap();
    assert_eq!(disk.free_bytes(path("/")).unwrap(), 0);
    file.write_synced_at(&[0; 7], 3).unwrap();
    assert_eq!(file.write_synced_at(b"x", 10).unwrap_err().kind(), ErrorKind::StorageFull);
}

#[tokio::test(start_paused = true)]
async fn jobs_wait_out_a_stall_and_only_ordered_lanes_keep_their_order() {
    for (lane, ordered) in [(Lane::Journal, true), (Lane::Quorum, true), (Lane::Background, false)]
    {
        let disk = MemoryDisk::new(1);
        let ran = Arc::new(Mutex::new(Vec::new()));
        disk.set_stalled(true);
        for number in 0..20 {
            let ran = ran.clone();
            disk.submit(lane, Box::new(move || ran.lock().push(number)));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(ran.lock().is_empty());
        disk.set_stalled(false);
        tokio::time::sleep(Duration::from_secs(1)).await;
        let ran = ran.lock();
        assert_eq!((ran.len(), ran.is_sorted()), (20, ordered));
    }
}

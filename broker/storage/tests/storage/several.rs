//! A broker with several data directories.

use std::path::{Path, PathBuf};

use klamm_host::Disk;
use klamm_storage::{Directories, Error, Log, LogOptions, Stores};
use uuid::Uuid;

use crate::rig::{Machine, append_at, partition};

async fn open(machine: &Machine, names: &[&str]) -> Result<Directories, Error> {
    let paths: Vec<_> = names.iter().map(PathBuf::from).collect();
    Directories::open(&machine.host, &paths, 1, None).await
}

/// Starts the stores, lets `act` use them, and stops them cleanly.
async fn live<T>(machine: &Machine, names: &[&str], act: impl FnOnce(&Stores) -> T) -> T {
    let directories = open(machine, names).await.unwrap();
    let stores = Stores::open(&machine.host, &directories, machine.options.clone()).await.unwrap();
    let outcome = act(&stores);
    stores.close();
    stores.run(None, |_| ()).await.unwrap();
    outcome
}

fn orders(stores: &Stores, index: i32) -> Log {
    stores.create(partition(1, index), "orders", LogOptions::default(), |_| ())
}

fn layout(stores: &Stores) -> Vec<Vec<(i32, i64)>> {
    let describe = |log: &Log| (log.id().index, log.offsets().end);
    stores.each().map(|store| store.logs().iter().map(describe).collect()).collect()
}

#[tokio::test(start_paused = true)]
async fn new_logs_even_out_the_directories_and_old_ones_stay_where_they_are() {
    let mut machine = Machine::new(1);
    machine.options.journal_dir = Some("/fast".into());
    let fill = |count| {
        move |stores: &Stores| {
            (0..count).for_each(|index| drop(append_at(&orders(stores, index), 0, b"x")));
            layout(stores)
        }
    };
    live(&machine, &["/a"], fill(2)).await;
    let found = live(&machine, &["/b", "/a"], fill(5)).await;
    assert_eq!(found, [vec![(2, 1), (3, 1), (4, 1)], vec![(0, 2), (1, 2)]]);
    assert_eq!(live(&machine, &["/b", "/a"], layout).await, found);
}

#[tokio::test(start_paused = true)]
async fn an_emptied_or_unlisted_directory_is_lost_until_that_is_acknowledged() {
    let machine = Machine::new(1);
    let disk_id = open(&machine, &["/a"]).await.unwrap().disk_id();
    open(&machine, &["/a"]).await.unwrap().join(Uuid::from_u128(5)).await.unwrap();
    let look = async |names: &[&str]| {
        let directories = open(&machine, names).await.unwrap();
        assert_eq!(directories.disk_id(), disk_id);
        directories.has_lost_one()
    };
    assert!(!look(&["/b", "/a"]).await);
    assert!(look(&["/b"]).await);
    assert!(!look(&["/a", "/b"]).await);

    machine.disk.remove_dir_all(Path::new("/a")).unwrap();
    assert!(look(&["/a", "/b"]).await && look(&["/a", "/b"]).await);
    open(&machine, &["/a", "/b"]).await.unwrap().forget_lost().await.unwrap();
    assert!(!look(&["/a", "/b"]).await);

    open(&machine, &["/c"]).await.unwrap().join(Uuid::from_u128(6)).await.unwrap();
    assert!(matches!(open(&machine, &["/a", "/b", "/c"]).await, Err(Error::OtherCluster { .. })));
    assert!(!look(&["/a", "/b"]).await);
}

#[tokio::test(start_paused = true)]
async fn of_two_copies_of_a_log_the_shorter_is_set_aside() {
    let machine = Machine::new(1);
    let append = |index, count| {
        move |stores: &Stores| {
            (0..count).for_each(|_| drop(append_at(&orders(stores, index), 0, b"x")));
        }
    };
    live(&machine, &["/a", "/b"], append(0, 1)).await;
    live(&machine, &["/b"], append(0, 2)).await;
    assert_eq!(live(&machine, &["/a", "/b"], layout).await, [vec![], vec![(0, 2)]]);
    let names = machine.disk.list(Path::new("/a")).unwrap();
    assert_eq!(names.iter().filter(|name| name.ends_with("-stray")).count(), 1);
}

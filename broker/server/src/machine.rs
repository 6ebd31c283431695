//! What the machine or the container offers: time, randomness, cores, memory and open files.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use klamm_host::{Clock, Entropy};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::rand::{GetRandomFlags, getrandom};

pub const MOST_BUDGET_BYTES: u64 = 256 << 20;
const MOST_NETWORK_THREADS: usize = 8;

pub struct RealClock;

impl Clock for RealClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as i64)
    }
}

pub struct RealEntropy;

impl Entropy for RealEntropy {
    fn next_u64(&self) -> u64 {
        let mut bytes = [0; 8];
        rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
            .expect("Linux has had getrandom since 3.17");
        u64::from_ne_bytes(bytes)
    }
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Half of the cores that the container may use: the rest are for disk threads and the kernel.
pub fn network_threads() -> usize {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores / 2).clamp(1, MOST_NETWORK_THREADS)
}

/// Every connection and segment takes a descriptor. Returns the limit now in force.
pub fn raise_open_file_limit() -> Option<u64> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}; raise it with ulimit -n");
    }
    getrlimit(Resource::Nofile).current
}

/// An eighth of the limit: the rest is for requests, connections and the page cache.
pub fn memory_budget_bytes() -> u64 {
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit_bytes = memory_limit_bytes(Path::new("/sys/fs/cgroup"), &membership);
    (limit_bytes.unwrap_or(u64::MAX) / 8).min(MOST_BUDGET_BYTES)
}

/// The tightest limit on this process's cgroup or one above it, in either version of cgroups.
/// A container often has its own cgroup mounted as the root, which is the last of those.
fn memory_limit_bytes(mount: &Path, membership: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| std::fs::read_to_string(root.join(group).join(file)).ok();
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read(group)?.trim().parse::<u64>().ok()).min()
    };
    membership.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        memory_limit_bytes(mount.path(), membership)
    }

    #[test]
    fn the_tightest_memory_limit_above_the_process_counts() {
        let nested = [("pod/memory.max", "500\n"), ("pod/app/memory.max", "max\n")];
        assert_eq!(limit("0::/pod/app\n", &nested), Some(500));
        assert_eq!(limit("0::/other\n", &nested), None);
        let mounted_as_root = [("memory/memory.limit_in_bytes", "700\n")];
        assert_eq!(limit("5:cpu:/x\n4:memory:/kubepods/pod/app\n", &mounted_as_root), Some(700));
    }
}

//! Version 1 cgroups that cap a broker's memory and slow its disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::cluster::{Server, Site};
use crate::process::Run;
use crate::runner::Unavailable;

pub struct Confinement {
    memory: Group,
    disk: Group,
}

/// Inside the group that this process is in, whose limits therefore still hold.
struct Group(PathBuf);

impl Group {
    fn create(controller: &str) -> Result<Self> {
        let membership = fs::read_to_string("/proc/self/cgroup")?;
        let marker = format!(":{controller}:/");
        let Some((_, own)) = membership.lines().find_map(|line| line.split_once(&marker)) else {
            return Err(
                Unavailable(format!("it needs the {controller} controller of cgroup v1")).into()
            );
        };
        let name = format!("klamm-overload-{}", std::process::id());
        let path = Path::new("/sys/fs/cgroup").join(controller).join(own).join(name);
        match fs::create_dir(&path) {
            Ok(()) => Ok(Self(path)),
            Err(error) => {
                Err(Unavailable(format!("it cannot make {}: {error}", path.display())).into())
            }
        }
    }

    fn set(&self, name: &str, value: impl ToString) -> Result<()> {
        fs::write(self.0.join(name), value.to_string())
            .with_context(|| format!("cannot set {name}"))
    }

    fn members(&self) -> PathBuf {
        self.0.join("cgroup.procs")
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only while a process is inside, and an empty group costs nothing.
        let _ = fs::remove_dir(&self.0);
    }
}

impl Confinement {
    /// The disk is the device that is mounted on `volume`.
    pub fn create(memory_bytes: u64, volume: &Path, bytes_per_second: u64) -> Result<Self> {
        let (memory, disk) = (Group::create("memory")?, Group::create("blkio")?);
        memory.set("memory.limit_in_bytes", memory_bytes)?;
        memory.set("memory.swappiness", 0)?;
        let device = fs::metadata(volume)?.dev();
        let (major, minor) = (rustix::fs::major(device as _), rustix::fs::minor(device as _));
        disk.set("blkio.throttle.write_bps_device", format!("{major}:{minor} {bytes_per_second}"))?;
        Ok(Self { memory, disk })
    }

    /// A site whose broker enters the groups before it starts, and so sizes itself by them.
    pub fn apply_to(&self, site: &Site) -> Result<Site> {
        let Server::Klamm(binary) = &site.server else { bail!("only Klamm can be confined") };
        let (script, memory, disk) =
            (site.directory.join("confined"), self.memory.members(), self.disk.members());
        let text = format!(
            "#!/bin/sh -e\necho $$ >{memory:?}\necho $$ >{disk:?}\nexec {binary:?} \"$@\"\n"
        );
        let draft = script.with_extension("draft");
        fs::write(&draft, text)?;
        // By another process: a file that a fork of this one has open for writing cannot be run.
        Command::new("install").args([&draft, &script]).text()?;
        Ok(Site { server: Server::Klamm(script), ..site.clone() })
    }

    pub fn ensure_holds(&self, pid: u32) -> Result<()> {
        for group in [&self.memory, &self.disk] {
            let members = fs::read_to_string(group.members())?;
            ensure!(members.trim() == pid.to_string(), "{:?} holds {members:?}", group.0);
        }
        Ok(())
    }
}

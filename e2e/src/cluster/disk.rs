//! A filesystem that can fill, and lose power. SIGKILL alone keeps the page cache, so it tests no
//! syncing.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, Setter, ioctl};

use crate::process::Run;

/// The image is sparse.
const IMAGE_BYTES: u64 = 1 << 30;
const BLOCK_BYTES: u64 = 4096;
const EXT4_IOC_SHUTDOWN: Opcode = 0x8004_587D;
/// Flush neither data nor the filesystem's own journal.
const NO_LOG_FLUSH: u32 = 2;

/// An ext4 image of our own making, mounted through a loop device. Needs root.
pub struct Disk {
    image: PathBuf,
    mount_point: PathBuf,
}

impl Disk {
    pub fn create(mount_point: &Path) -> Result<Self> {
        fs::create_dir_all(mount_point)?;
        let disk =
            Self { image: mount_point.with_extension("img"), mount_point: mount_point.into() };
        File::create_new(&disk.image)?.set_len(IMAGE_BYTES)?;
        Command::new("mkfs.ext4")
            // No blocks are kept for root, which the brokers run as.
            .args(["-q", "-m", "0", "-b", &BLOCK_BYTES.to_string()])
            .args(["-E", "lazy_itable_init=1,lazy_journal_init=1"])
            .arg(&disk.image)
            .text()?;
        disk.mount()?;
        Ok(disk)
    }

    /// Takes all that is free now but `spared_bytes`, as another user of the filesystem might.
    pub fn fill(&self, spared_bytes: u64) -> Result<()> {
        let free_bytes = fstatvfs(self.root()?)?.f_bavail * BLOCK_BYTES;
        let ballast = File::create(self.ballast())?;
        match fallocate(&ballast, FallocateFlags::empty(), 0, free_bytes - spared_bytes) {
            // The broker took some meanwhile. The file keeps what it got.
            Ok(()) | Err(Errno::NOSPC) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Undoes [`Self::fill`], if there is anything to undo.
    pub fn free(&self) -> Result<()> {
        if self.ballast().exists() {
            fs::remove_file(self.ballast())?;
        }
        Ok(())
    }

    fn ballast(&self) -> PathBuf {
        self.mount_point.join("ballast")
    }

    /// With nothing mounted on the folder, a fault would strike the machine's own filesystem.
    fn root(&self) -> Result<File> {
        let root = File::open(&self.mount_point)?;
        let device = root.metadata()?.dev();
        let (major, minor) = (rustix::fs::major(device as _), rustix::fs::minor(device as _));
        let backing =
            fs::read_to_string(format!("/sys/dev/block/{major}:{minor}/loop/backing_file"));
        let image = self.image.canonicalize()?;
        ensure!(
            backing.is_ok_and(|file| Path::new(file.trim_end()) == image),
            "{} is not on {}, so it is left alone",
            self.mount_point.display(),
            image.display()
        );
        Ok(root)
    }

    /// Drops whatever has not been synced. Nothing more reaches the image afterwards.
    pub fn cut_power(&self) -> Result<()> {
        let root = self.root()?;
        #[expect(unsafe_code, reason = "rustix has no wrapper for this ioctl")]
        // SAFETY: this request reads one u32 through its argument, and writes nothing.
        unsafe { ioctl(&root, Setter::<EXT4_IOC_SHUTDOWN, u32>::new(NO_LOG_FLUSH)) }?;
        Ok(())
    }

    /// Mounts it afresh, which empties its cache and replays its journal, as a boot would.
    pub fn restore_power(&self) -> Result<()> {
        self.unmount()?;
        self.mount()
    }

    fn mount(&self) -> Result<()> {
        let mut mount = Command::new("mount");
        // The loop device is released with the mount, even if its namespace just ends.
        mount.args(["-t", "ext4", "-o", "loop,noinit_itable"]);
        mount.args([&self.image, &self.mount_point]).text().map(drop)
    }

    fn unmount(&self) -> Result<()> {
        Command::new("umount").arg(&self.mount_point).text().map(drop)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // If this fails, the end of the suite's mount namespace does it.
        let _ = self.unmount();
    }
}

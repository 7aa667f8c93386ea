//! Small file systems of a test's own.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{eventually, os, scratch, skip};

/// The journal commits when it is told to, and not by the clock.
const EXT4_OPTIONS: &CStr = c"commit=600";

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Ext4,
    Tmpfs,
}

pub struct Disk {
    home: TempDir,
    /// Held, so that the disk is the same device after a cut. On another, a log would seem open through another mount.
    device: Option<(PathBuf, File)>,
}

impl Disk {
    /// `None`, having said so, where mounting is not allowed.
    pub fn mount(kind: Kind, size_bytes: u64) -> Option<Self> {
        let mut disk = Self { home: scratch(), device: None };
        fs::create_dir(disk.root()).unwrap();
        let entered = os::enter_mount_namespace().map_err(|error| format!("no mount namespace: {error}"));
        let mounted = entered.and_then(|()| match kind {
            Kind::Tmpfs => run(
                Command::new("mount").args(["-t", "tmpfs", "-o", &format!("size={size_bytes}"), "none"]),
                &disk.root(),
            ),
            Kind::Ext4 => {
                File::create(disk.image()).unwrap().set_len(size_bytes).unwrap();
                run(Command::new("mkfs.ext4").args(["-q", "-b", "4096", "-m", "0", "-N", "4096"]), &disk.image())?;
                disk.mount_image()
            }
        });
        mounted.inspect_err(|reason| skip(reason)).ok().map(|()| disk)
    }

    pub fn root(&self) -> PathBuf {
        self.home.path().join("mounted")
    }

    fn image(&self) -> PathBuf {
        self.home.path().join("image")
    }

    fn mount_image(&mut self) -> Result<(), String> {
        let options = format!("loop,{}", EXT4_OPTIONS.to_str().unwrap());
        run(Command::new("mount").args(["-t", "ext4", "-o", &options]).arg(self.image()), &self.root())?;
        let device = PathBuf::from(format!("/dev/loop{}", loop_number(&self.root())));
        self.device = Some((device.clone(), File::open(device).unwrap()));
        Ok(())
    }

    pub fn cut_power(&self) {
        os::shut_down_ext4(&self.root());
    }

    /// Mounts again, once everything that used the disk has ended.
    pub fn restore_power(&self) {
        self.unmount();
        os::mount_ext4(&self.device.as_ref().unwrap().0, &self.root(), EXT4_OPTIONS).unwrap();
    }

    pub fn unmount(&self) {
        // A process that another test is starting shares this one's descriptors for a moment.
        eventually("the disk is unmounted", || os::unmount(&self.root()).is_ok());
    }

    /// Takes all free space, as another program would. Returns the file that holds it.
    pub fn fill(&self) -> PathBuf {
        let path = self.root().join("ballast");
        let mut file = File::options().create(true).append(true).open(&path).unwrap();
        // ext4 sets aside more than a write needs, and gives it back at the sync.
        for _ in 0..3 {
            while file.write_all(&[1; 4096]).is_ok() {}
            file.sync_all().unwrap();
        }
        path
    }

    pub fn used_bytes(&self) -> u64 {
        let status = rustix::fs::statvfs(self.root()).unwrap();
        (status.f_blocks - status.f_bfree) * status.f_frsize
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = run(Command::new("umount").arg("--lazy"), &self.root());
    }
}

/// An overlay whose layers are on a disk of its own.
pub struct Overlay(Disk);

impl Overlay {
    /// `fill` is given the lower layer. `None`, having said so, where mounting is not allowed.
    pub fn mount(fill: impl FnOnce(&Path)) -> Option<Self> {
        let overlay = Self(Disk::mount(Kind::Ext4, 16 << 20)?);
        let [lower, upper, work, merged] = ["lower", "upper", "work", "merged"].map(|name| overlay.0.root().join(name));
        [&lower, &upper, &work, &merged].into_iter().for_each(|path| fs::create_dir(path).unwrap());
        fill(&lower);
        let layers = format!("lowerdir={},upperdir={},workdir={}", lower.display(), upper.display(), work.display());
        let mounted = run(Command::new("mount").args(["-t", "overlay", "-o", &layers, "none"]), &merged);
        mounted.inspect_err(|reason| skip(reason)).ok().map(|()| overlay)
    }

    pub fn merged(&self) -> PathBuf {
        self.0.root().join("merged")
    }

    pub fn upper(&self) -> PathBuf {
        self.0.root().join("upper")
    }
}

/// Of the device that is mounted there.
fn loop_number(mount_point: &Path) -> u32 {
    let mounted = mount_point.metadata().unwrap().dev();
    let is_it = |number: &u32| fs::metadata(format!("/dev/loop{number}")).is_ok_and(|it| it.rdev() == mounted);
    (0..=rustix::fs::minor(mounted)).rfind(is_it).expect("a loop device is mounted")
}

fn run(command: &mut Command, last_argument: &Path) -> Result<(), String> {
    match command.arg(last_argument).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr).trim())),
        Err(error) => Err(format!("{command:?}: {error}")),
    }
}

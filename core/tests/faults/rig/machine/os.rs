//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

fn checked(result: i32) -> io::Result<i32> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

pub fn is_root() -> bool {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub fn signal(pid: i32, signal: i32) {
    assert!(pid > 0, "{pid} stands for many processes");
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::kill(pid, signal) }).unwrap();
}

/// True in the child.
pub fn fork() -> bool {
    // SAFETY: the child uses the C library's allocator and the engine, which are both made to survive a fork.
    checked(unsafe { libc::fork() }).unwrap() == 0
}

/// Gives this thread, and the threads and processes that it starts, mounts that vanish with them.
pub fn enter_mount_namespace() -> io::Result<()> {
    let none = std::ptr::null();
    // SAFETY: the path is a C string, and a change of propagation ignores the null arguments.
    unsafe {
        checked(libc::unshare(libc::CLONE_NEWNS))?;
        checked(libc::mount(none, c"/".as_ptr(), none, libc::MS_REC | libc::MS_PRIVATE, none.cast())).map(drop)
    }
}

pub fn mount_ext4(device: &Path, mount_point: &Path, options: &CStr) -> io::Result<()> {
    let [device, mount_point] = [device, mount_point].map(|path| CString::new(path.as_os_str().as_bytes()).unwrap());
    // SAFETY: every pointer is to a C string.
    checked(unsafe { libc::mount(device.as_ptr(), mount_point.as_ptr(), c"ext4".as_ptr(), 0, options.as_ptr().cast()) })
        .map(drop)
}

pub fn unmount(mount_point: &Path) -> io::Result<()> {
    let mount_point = CString::new(mount_point.as_os_str().as_bytes()).unwrap();
    // SAFETY: the pointer is to a C string.
    checked(unsafe { libc::umount(mount_point.as_ptr()) }).map(drop)
}

/// So that no wait for a page is one for the program's own code.
pub fn lock_program_in_memory() {
    let program = std::env::current_exe().unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    for line in maps.lines().filter(|line| line.ends_with(program.to_str().unwrap()) || line.contains(".so")) {
        let ends: Vec<_> = line.split(['-', ' ']).take(2).map(|end| usize::from_str_radix(end, 16).unwrap()).collect();
        // SAFETY: it changes no memory. Where the limit forbids it, the pages are merely left as they are.
        unsafe { libc::mlock(ends[0] as *const _, ends[1] - ends[0]) };
    }
}

/// Stops an ext4 file system without writing its journal or its data.
pub fn shut_down_ext4(mount_point: &Path) {
    const SHUTDOWN: u32 = 0x8004_587d;
    const NO_LOG_FLUSH: u32 = 2;
    let directory = File::open(mount_point).unwrap();
    // Were the mount missing, this would stop the file system that the tests run on.
    let around = mount_point.parent().unwrap().metadata().unwrap();
    assert_ne!(directory.metadata().unwrap().dev(), around.dev(), "nothing is mounted at {}", mount_point.display());
    // SAFETY: the request takes a pointer to 32 bits of flags.
    checked(unsafe { libc::ioctl(directory.as_raw_fd(), SHUTDOWN as _, &NO_LOG_FLUSH) }).unwrap();
}

pub fn become_nobody() -> io::Result<()> {
    become_user(65534, 65534)
}

/// With a group of the same number, one other, and a umask that shares nothing.
pub fn become_user(id: u32, other_group: u32) -> io::Result<()> {
    // SAFETY: the list of groups has the length that is given, and the other calls take no pointers.
    unsafe {
        libc::umask(0o077);
        checked(libc::setgroups(1, &other_group))?;
        checked(libc::setgid(id))?;
        checked(libc::setuid(id)).map(drop)
    }
}

/// Makes a system call fail on this thread and those it starts, as container runtimes do.
pub fn forbid(call: libc::c_long) -> io::Result<()> {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, call as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program and its instructions outlive the call, which copies them.
    unsafe {
        checked(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize))?;
        checked(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program)).map(drop)
    }
}

//! One thread of a traced program, stopped on its way into a system call.

use std::ffi::OsString;
use std::io::{IoSlice, IoSliceMut};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

const PAGE: u64 = 4096;

pub(super) struct Tracee {
    pid: Pid,
    registers: user_regs_struct,
}

impl Tracee {
    pub(super) fn stopped(pid: Pid) -> nix::Result<Self> {
        Ok(Self { pid, registers: ptrace::getregs(pid)? })
    }

    /// Which system call this is.
    pub(super) fn number(&self) -> i64 {
        self.registers.orig_rax as i64
    }

    pub(super) fn argument(&self, index: usize) -> u64 {
        let user_regs_struct { rdi, rsi, rdx, r10, r8, r9, .. } = self.registers;
        [rdi, rsi, rdx, r10, r8, r9][index]
    }

    pub(super) fn stack_pointer(&self) -> u64 {
        self.registers.rsp
    }

    /// Has the kernel skip the call, which returns `result`.
    pub(super) fn answer(&self, result: i64) -> nix::Result<()> {
        let skipped = user_regs_struct { orig_rax: u64::MAX, rax: result as u64, ..self.registers };
        ptrace::setregs(self.pid, skipped)
    }

    /// Has an `openat` open another path, which is put in the unused part of the stack.
    pub(super) fn open_instead(&self, path: &Path) -> nix::Result<()> {
        let text = [path.as_os_str().as_bytes(), &[0]].concat();
        const RED_ZONE: u64 = 128;
        let address = self.registers.rsp - RED_ZONE - text.len() as u64;
        self.write(address, &text)?;
        ptrace::setregs(self.pid, user_regs_struct { rsi: address, ..self.registers })
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        process_vm_writev(self.pid, &[IoSlice::new(bytes)], &[remote]).map(drop)
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> nix::Result<()> {
        let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
        process_vm_readv(self.pid, &mut [IoSliceMut::new(bytes)], &[remote]).map(drop)
    }

    pub(super) fn word(&self, address: u64) -> nix::Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }

    /// The path that an argument points at. A null pointer reads as the empty path.
    pub(super) fn path(&self, index: usize) -> nix::Result<PathBuf> {
        let (mut address, mut text) = (self.argument(index), Vec::new());
        while address != 0 {
            // The next page may not be mapped.
            let mut buffer = [0; 256];
            let part = &mut buffer[..(PAGE - address % PAGE).min(256) as usize];
            self.read(address, part)?;
            if let Ok(end) = std::ffi::CStr::from_bytes_until_nul(part) {
                text.extend_from_slice(end.to_bytes());
                break;
            }
            text.extend_from_slice(part);
            address += part.len() as u64;
        }
        Ok(OsString::from_vec(text).into())
    }

    /// What a descriptor has open; the empty path if it is not open.
    pub(super) fn target(&self, descriptor: i32) -> PathBuf {
        let link = if descriptor == libc::AT_FDCWD {
            format!("/proc/{}/cwd", self.pid)
        } else {
            format!("/proc/{}/fd/{descriptor}", self.pid)
        };
        std::fs::read_link(link).unwrap_or_default()
    }

    /// Hides the vDSO from a program that has just been loaded, so that reading the clock and
    /// drawing random bytes are system calls.
    pub(super) fn hide_vdso(&self) -> nix::Result<()> {
        // The stack holds the count of arguments, the arguments, the environment and then the
        // auxiliary vector. Each of the three lists ends with a zero.
        let mut address = self.registers.rsp + 8 * (self.word(self.registers.rsp)? + 2);
        while self.word(address)? != 0 {
            address += 8;
        }
        address += 8;
        loop {
            match self.word(address)? {
                libc::AT_NULL => return Ok(()),
                libc::AT_SYSINFO_EHDR => {
                    return self.write(address, &libc::AT_IGNORE.to_ne_bytes());
                }
                _ => address += 16,
            }
        }
    }
}

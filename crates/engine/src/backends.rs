//! The backends of this machine, and the memory that each may use.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use firesteel_core::{Account, Backend, Error, Ledger, Result, catch_panic};
use firesteel_cpu::Cpu;
use firesteel_gpu::Gpu;
use firesteel_gpu::cuda::cache::KernelCache;
use firesteel_gpu::cuda::{Cuda, nvrtc};
use sysinfo::System;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Cuda,
    OpenCl,
    Cpu,
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cuda" => Ok(Self::Cuda),
            "opencl" => Ok(Self::OpenCl),
            "cpu" => Ok(Self::Cpu),
            _ => Err(Error::Misuse(format!("there is no backend named {name:?}"))),
        }
    }
}

pub struct Backends {
    cpu: Cpu,
    cuda: OnceLock<Result<Gpu>>,
    pub host_memory: Arc<Ledger>,
    pub device_memory: Arc<Ledger>,
}

impl Default for Backends {
    fn default() -> Self {
        Self {
            cpu: Cpu::detect(),
            cuda: OnceLock::new(),
            host_memory: Ledger::new("spark.firesteel.memory.host"),
            device_memory: Ledger::new("spark.firesteel.memory.device"),
        }
    }
}

impl Backends {
    /// Opens a GPU at its first use. One that failed to open, or has faulted since, stays closed.
    pub fn get(&self, kind: BackendKind) -> Result<&dyn Backend> {
        match kind {
            BackendKind::Cpu => Ok(&self.cpu),
            BackendKind::OpenCl => {
                Err(Error::Absent("this version of firesteel has no OpenCL backend".into()))
            }
            BackendKind::Cuda => {
                // cudarc panics where the driver lacks a symbol.
                let opened = self.cuda.get_or_init(|| catch_panic(|| Gpu::new(Box::new(Cuda::open()?))));
                let gpu = opened.as_ref().map_err(Error::clone)?;
                gpu.fault().map_or(Ok(gpu as &dyn Backend), Err)
            }
        }
    }

    /// Without a `budget`, a device is used until it is full. The host is not: it would kill the JVM.
    pub fn account(&self, kind: BackendKind, budget: Option<usize>) -> Arc<Account> {
        let (ledger, budget) = match kind {
            BackendKind::Cpu => {
                let default = || (self.host_memory.held() + available_host_memory()) / 4 * 3;
                (&self.host_memory, budget.unwrap_or_else(default))
            }
            _ => (&self.device_memory, budget.unwrap_or(usize::MAX)),
        };
        Account::new(ledger.clone(), budget)
    }

    /// The kernel compiler, in words.
    pub fn compiler() -> Result<String> {
        nvrtc::version().map(|(major, minor)| format!("{major}.{minor}"))
    }

    /// The folder of compiled kernels, once a file could be written there.
    pub fn kernel_cache() -> Result<String> {
        let cache = KernelCache::of_user();
        let folder = cache.folder.as_ref().map(|folder| folder.display().to_string()).unwrap_or_default();
        match cache.draft() {
            Ok(_) => Ok(folder),
            Err(cause) => Err(Error::Device(format!(
                "cannot write to {folder:?} ({cause}), so every process compiles its kernels again; \
                 set FIRESTEEL_CACHE_DIR to a writable folder"
            ))),
        }
    }
}

/// What the machine, or the container, can still give without swapping.
fn available_host_memory() -> usize {
    let mut system = System::new();
    system.refresh_memory();
    let container = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container.unwrap_or(u64::MAX)) as usize
}

//! The backends of this machine, and the memory that each may use.

use std::path::Path;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use firesteel_core::{Account, Backend, Error, Ledger, Result, catch_panic};
use firesteel_cpu::Cpu;
use firesteel_gpu::Gpu;
use firesteel_gpu::cuda::cache::KernelCache;
use firesteel_gpu::cuda::{Cuda, nvrtc};
use parking_lot::Mutex;
use sysinfo::System;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackendKind {
    Cuda,
    OpenCl,
    Cpu,
}

impl BackendKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Cpu => "cpu",
        }
    }
}

impl FromStr for BackendKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let kind = [Self::Cuda, Self::OpenCl, Self::Cpu].into_iter().find(|kind| kind.name() == name);
        kind.ok_or_else(|| Error::Misuse(format!("there is no backend named {name:?}")))
    }
}

/// How long a GPU that was too full to open is left alone.
const FULL_GPU_PAUSE: Duration = Duration::from_secs(10);

pub struct Backends {
    cpu: Cpu,
    cuda: OnceLock<Gpu>,
    cuda_failure: Mutex<Option<(Error, Instant)>>,
    pub host_memory: Arc<Ledger>,
    pub device_memory: Arc<Ledger>,
}

impl Default for Backends {
    fn default() -> Self {
        Self {
            cpu: Cpu::detect(),
            cuda: OnceLock::new(),
            cuda_failure: Mutex::default(),
            host_memory: Ledger::new("spark.firesteel.memory.host"),
            device_memory: Ledger::new("spark.firesteel.memory.device"),
        }
    }
}

impl Backends {
    /// Opens a GPU at its first use. One that has faulted stays closed.
    pub fn get(&self, kind: BackendKind) -> Result<&dyn Backend> {
        match kind {
            BackendKind::Cpu => Ok(&self.cpu),
            BackendKind::OpenCl => {
                Err(Error::Absent("this version of firesteel has no OpenCL backend".into()))
            }
            BackendKind::Cuda => {
                let gpu = self.open_cuda()?;
                gpu.fault().map_or(Ok(gpu as &dyn Backend), Err)
            }
        }
    }

    fn open_cuda(&self) -> Result<&Gpu> {
        let mut failure = self.cuda_failure.lock();
        match (self.cuda.get(), &*failure) {
            (Some(gpu), _) => Ok(gpu),
            (_, Some((cause, at)))
                if !matches!(cause, Error::OutOfMemory(_)) || at.elapsed() < FULL_GPU_PAUSE =>
            {
                Err(cause.clone())
            }
            // cudarc panics where the driver lacks a symbol.
            _ => catch_panic(|| Gpu::new(Box::new(Cuda::open()?)))
                .map(|gpu| self.cuda.get_or_init(|| gpu))
                .inspect_err(|cause| *failure = Some((cause.clone(), Instant::now()))),
        }
    }

    /// Without a `budget`, a device is used until it is full. The host is not: it would kill the JVM.
    pub fn account(&self, kind: BackendKind, budget: Option<usize>) -> Arc<Account> {
        match (kind, budget) {
            (BackendKind::Cpu, None) => Account::watching(self.host_memory.clone(), spare_host_memory),
            (BackendKind::Cpu, Some(budget)) => Account::new(self.host_memory.clone(), budget),
            _ => Account::new(self.device_memory.clone(), budget.unwrap_or(usize::MAX)),
        }
    }

    /// Names Python's `site-packages`, where NVIDIA's wheels may have put their libraries.
    pub fn search_packages(folder: &Path) {
        nvrtc::search_packages(folder);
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

/// What the machine, or the container, can give and still have an eighth free for heaps to grow into.
fn spare_host_memory() -> usize {
    let mut system = System::new();
    system.refresh_memory();
    let spare = |available: u64, total: u64| available.saturating_sub(total / 8);
    let container = system
        .cgroup_limits()
        .map(|limits| spare(limits.total_memory.saturating_sub(limits.rss), limits.total_memory));
    spare(system.available_memory(), system.total_memory()).min(container.unwrap_or(u64::MAX)) as usize
}

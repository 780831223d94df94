//! This process's engine, as the place where steps run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use firesteel_core::{Error, Result, catch_panic};
use firesteel_engine::{BackendKind, Workspace};

use crate::region::{Shape, in_words};

/// 128 MiB, since OpenCL promises no larger allocation.
const TILE_ENTRIES: usize = 1 << 24;
/// An H200 reads a smaller tile in about the time of two launches.
const CUDA_TILE_ENTRIES: usize = 1 << 26;
/// Of one step's result in one process, and of the zeros that one step fills in.
pub const MOST_BYTES: f64 = (256u64 << 30) as f64;

pub struct Site {
    pub workspace: Arc<Workspace>,
    /// The most that a tile stores.
    pub tile_entries: usize,
    pub(crate) is_stopped: AtomicBool,
}

impl Site {
    pub fn new(workspace: Workspace) -> Self {
        let most =
            if workspace.placement.backend == BackendKind::Cuda { CUDA_TILE_ENTRIES } else { TILE_ENTRIES };
        // Room for the operands of the largest formula, the result, and the copies that a desk keeps.
        Self {
            tile_entries: (workspace.budget() / 8 / 32).clamp(64, most),
            workspace: Arc::new(workspace),
            is_stopped: false.into(),
        }
    }

    /// Runs `work` on another thread, and stops it at its next cell once `may_go_on` fails on this one.
    pub(crate) fn watched<T: Send>(
        &self,
        may_go_on: &dyn Fn() -> Result<()>,
        work: impl FnOnce(&Self) -> Result<T> + Send,
    ) -> Result<T> {
        let own = &Self { workspace: self.workspace.clone(), is_stopped: false.into(), ..*self };
        let (done, outcome) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || done.send(catch_panic(|| work(own))).ok());
            loop {
                if let Ok(outcome) = outcome.recv_timeout(Duration::from_millis(50)) {
                    return outcome;
                }
                may_go_on().inspect_err(|_| own.is_stopped.store(true, Relaxed))?;
            }
        })
    }

    pub fn is_gpu(&self) -> bool {
        self.workspace.placement.backend != BackendKind::Cpu
    }
}

pub fn in_units(bytes: f64) -> String {
    let power = (bytes.max(1.0).log10() / 3.0).floor().min(5.0);
    let unit = ["B", "kB", "MB", "GB", "TB", "PB"][power as usize];
    format!("{:.*} {unit}", usize::from(power > 0.0), bytes / 1000f64.powf(power))
}

pub fn require_room(shape: Shape, bytes: f64) -> Result<()> {
    if bytes <= MOST_BYTES {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "a matrix of shape {} would take {}, and one process computes at most {} in a step: keep it sparse, \
         reduce it first, or spread it over a cluster",
        in_words(shape),
        in_units(bytes),
        in_units(MOST_BYTES)
    )))
}

//! This process's engine, as the place where steps run.

use firesteel_core::{Error, Result};
use firesteel_engine::{BackendKind, Workspace};

use crate::region::{Shape, in_words};

/// 128 MiB, since OpenCL promises no larger allocation.
const TILE_ENTRIES: usize = 1 << 24;
/// An H200 reads a smaller tile in about the time of two launches.
const CUDA_TILE_ENTRIES: usize = 1 << 26;
/// Of one step's result in one process, and of the zeros that one step fills in.
pub const MOST_BYTES: f64 = (256u64 << 30) as f64;

pub struct Site {
    pub workspace: Workspace,
    /// The most that a tile stores.
    pub tile_entries: usize,
}

impl Site {
    pub fn new(workspace: Workspace) -> Self {
        let most =
            if workspace.placement.backend == BackendKind::Cuda { CUDA_TILE_ENTRIES } else { TILE_ENTRIES };
        // Room for the operands of the largest formula, the result, and the copies that a desk keeps.
        Self { tile_entries: (workspace.budget() / 8 / 32).clamp(64, most), workspace }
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

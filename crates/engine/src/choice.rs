//! What `auto` chooses: the GPUs, unless a pass would be sooner done on the CPU.

use firesteel_core::{Error, Layout, Loss, Precision, Result, Statistic};
use firesteel_cpu::SPARSE_PAIR_PRICE;
use firesteel_gpu::Profile;

use crate::station::Fleet;
use crate::{BackendKind, Spec};

/// What a core reaches in our passes, per second.
const CORE: Profile = Profile { bytes: 8e9, float64_flops: 16e9, float32_flops: 16e9 };
/// The share of a device's measured arithmetic that our kernels reach.
const KERNEL_EFFICIENCY: f64 = 0.5;
/// From a device to pageable memory, in bytes a second.
const DOWNLOAD_RATE: f64 = 6e9;
/// An exponential and a logarithm.
const LINK_FLOPS: f64 = 60.0;

/// Where a table's passes run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub backend: BackendKind,
    pub device: String,
    /// Set where `auto` took the CPU.
    pub why_no_gpu: Option<String>,
    /// Whether that reason is a fault.
    pub gpu_is_broken: bool,
}

impl Placement {
    pub(crate) fn on(fleet: &Fleet) -> Self {
        Self { backend: fleet.kind, device: fleet.describe(), why_no_gpu: None, gpu_is_broken: false }
    }

    pub(crate) fn instead_of_gpus(cpu: &Fleet, cause: &Error) -> Self {
        let gpu_is_broken = !matches!(cause, Error::Absent(_));
        Self { why_no_gpu: Some(cause.to_string()), gpu_is_broken, ..Self::on(cpu) }
    }
}

/// The work of one pass.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    bytes: f64,
    float64_flops: f64,
    float32_flops: f64,
    /// Of those, what only a GPU does, since it makes sparse rows dense for a square.
    padding_flops: f64,
    /// On the devices and too many for the host: the CPU would fetch them in every pass.
    stranded_bytes: f64,
}

impl Demand {
    /// The least that a fit asks for each byte. It is all that is known before the rows are read.
    pub fn lightest(precision: Precision) -> Self {
        let cols = 1 << 10;
        let row = Layout { cols, precision, sparse: false, ranked: false, rows: 1, entries: cols };
        Self::of(Statistic::Gradient(Loss::Logistic), [row])
    }

    pub fn of(statistic: Statistic, blocks: impl IntoIterator<Item = Layout>) -> Self {
        blocks.into_iter().fold(Self::default(), |mut demand, layout| {
            let (rows, width) = (layout.rows as f64, statistic.width() as f64);
            let flops = width * (4.0 * layout.entries as f64 + LINK_FLOPS * rows);
            demand.bytes += layout.bytes() as f64;
            match (statistic, statistic.squares(layout.cols)) {
                (Statistic::Mixture(_), _) => {
                    demand.float64_flops += flops + 3.0 * width * rows * (layout.cols as f64).powi(2);
                }
                (_, Some((_, side))) => {
                    let dense = rows * (side as f64).powi(2);
                    let pairs = (layout.entries as f64 * width).powi(2) / rows;
                    demand.float64_flops += flops + dense;
                    demand.padding_flops +=
                        (dense - SPARSE_PAIR_PRICE as f64 * pairs).max(0.0) * f64::from(layout.sparse);
                }
                _ if statistic.metric().is_some() => {
                    demand.float64_flops += 2.0 * width * (layout.entries as f64 + rows);
                }
                (Statistic::Groups(..), _) => demand.float64_flops += 4.0 * layout.entries as f64,
                _ if layout.precision == Precision::Single && !layout.sparse => demand.float32_flops += flops,
                _ => demand.float64_flops += flops,
            }
            demand
        })
    }

    pub fn placed(self, device_bytes: usize, host_budget: usize) -> Self {
        Self { stranded_bytes: (self.bytes - host_budget as f64).clamp(0.0, device_bytes as f64), ..self }
    }

    fn seconds(&self, profile: &Profile, efficiency: f64) -> f64 {
        let arithmetic =
            self.float64_flops / profile.float64_flops + self.float32_flops / profile.float32_flops;
        (self.bytes / profile.bytes).max(arithmetic / efficiency)
    }
}

/// `Error::Absent`, with the figures, if the CPU is the faster. Devices get equal shares of the blocks.
pub fn check_gpus_win(gpus: &Fleet, spec: &Spec, demand: &Demand) -> Result<()> {
    let unpadded = Demand { float64_flops: demand.float64_flops - demand.padding_flops, ..*demand };
    let on_cpu = unpadded.seconds(&CORE, 1.0) / spec.threads as f64 + demand.stranded_bytes / DOWNLOAD_RATE;
    for device in gpus.devices() {
        let profile = spec.profile.map_or_else(|| device.profile(), Ok)?;
        let on_gpu =
            demand.seconds(&profile, KERNEL_EFFICIENCY) * spec.sharers as f64 / gpus.stations.len() as f64;
        if on_gpu > on_cpu {
            let (name, cores) = (gpus.describe(), spec.threads);
            return Err(Error::Absent(format!(
                "{cores} cores are faster at this fit than {name}, with {profile}"
            )));
        }
    }
    Ok(())
}

//! The host side of the kernels: which to run for an operation, on what grid, with which buffers.

mod curvature;
mod dense;
mod lane;
mod launches;
mod link;
mod logistic;
mod pieces;
mod softmax;
mod spans;
mod sparse;
mod transpose;

use firesteel_core::{Loss, Precision, Result, Statistic};

use crate::device::{Command, Device};
use crate::driver::Address;
use crate::program::{Program, program};
pub use lane::{Kind, Lane};
use launches::Launches;
pub use spans::DeviceBlock;
pub use transpose::Columns;

/// Threads in a group, for kernels that are not tuned otherwise.
const THREADS: usize = 256;

/// The product kernels sum 1 or 4 classes at a time, or the 4 moments.
fn product_variant(statistic: Statistic) -> (usize, usize) {
    (if statistic.width() == 1 { 1 } else { 4 }, usize::from(statistic == Statistic::Moments))
}

fn merge_program() -> Program {
    program!("merge.cl", THREADS, Precision::Double)
}

pub fn prepare(device: &Device) -> Result<()> {
    device.driver().kernel(&merge_program(), "merge")?;
    device.driver().kernel(&dense::program(Statistic::Moments, Precision::Double), "dense_columns").map(drop)
}

pub fn programs() -> Vec<Program> {
    let gradients = [Loss::Logistic, Loss::Softmax { classes: 2 }].map(Statistic::Gradient);
    let mut all = vec![merge_program(), link::program()];
    all.extend(curvature::gram_programs());
    for precision in Precision::ALL {
        for statistic in [Statistic::Moments].into_iter().chain(gradients) {
            all.extend([dense::program(statistic, precision), sparse::program(statistic, precision)]);
        }
        all.extend([transpose::program, curvature::program, crate::profile::program].map(|of| of(precision)));
        all.extend(logistic::programs(precision).chain(softmax::programs(precision)));
    }
    all
}

/// The commands that add the sums over `blocks` to the lane's. They can be run in round after round.
/// `columns` is the column-ordered copy of the sparse blocks, with its address.
pub fn plan(
    lane: &mut Lane,
    blocks: &[DeviceBlock],
    columns: Option<(&Columns, Address)>,
) -> Result<Vec<Command>> {
    let mut launches = Launches::new(lane, blocks[0].layout.precision);
    let (statistic, cols) = (launches.statistic, launches.cols);
    if let Statistic::Curvature(loss) = statistic {
        curvature::plan(&mut launches, blocks, loss)?;
        return Ok(launches.commands);
    }
    let (sparse, dense): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block.layout.sparse);
    if !dense.is_empty() {
        let plan = match statistic {
            Statistic::Gradient(Loss::Logistic) if cols <= logistic::MOST_COLS => logistic::plan,
            Statistic::Gradient(Loss::Softmax { .. }) if cols <= softmax::MOST_COLS => softmax::plan,
            _ => dense::plan,
        };
        plan(&mut launches, &dense)?;
    }
    if let Some((columns, address)) = columns {
        sparse::plan(&mut launches, &sparse, columns, address)?;
    }
    Ok(launches.commands)
}

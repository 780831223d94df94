//! Moments of dense rows, and gradients of rows too wide to fuse: dense_products.cl.
#![allow(unsafe_code)]

use firesteel_core::{Result, Statistic};

use super::launches::Launches;
use super::spans::{Shares, affordable, total_rows};
use super::{THREADS, link, product_variant};
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};
use crate::store::DeviceBlock;

pub fn program(statistic: Statistic) -> Program {
    let (width, moments) = product_variant(statistic);
    program!("dense_products.cl", THREADS, FS_WIDTH = width, FS_MOMENTS = moments)
}

pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock]) -> Result<()> {
    let (cols, width, shift) = (launches.cols, launches.width, launches.shift());
    let program = program(launches.statistic);
    let runs = width.div_ceil(product_variant(launches.statistic).0);

    let mut residuals = Pointer(0);
    if let Statistic::Gradient(loss) = launches.statistic {
        residuals = launches.scratch(total_rows(blocks) * width)?;
        let kernel = launches.kernel(&program, "dense_margins")?;
        let shares = Shares::deal(launches, blocks, 1, 4 * kernel.resident_groups)?;
        let args = [
            shares.spans,
            shares.starts,
            Long(cols),
            Long(width),
            launches.coefficients(0),
            shift,
            residuals,
        ];
        // SAFETY: `residuals` has `width` doubles per row.
        unsafe {
            launches.add(kernel, shares.count * runs, &args);
            link::plan(launches, blocks, loss, residuals)?;
        }
    }

    let kernel = launches.kernel(&program, "dense_columns")?;
    let lanes = cols.next_power_of_two().min(THREADS);
    let per_share = cols.div_ceil(lanes) * runs;
    let most = (4 * kernel.resident_groups / per_share).min(affordable(blocks, cols * width));
    let shares = Shares::deal(launches, blocks, THREADS / lanes, most)?;
    launches.merged(shares.count, 0, cols * width, |launches, partials| {
        let args =
            [shares.spans, shares.starts, Long(cols), Long(width), Long(lanes), residuals, shift, partials];
        // SAFETY: each share has one partial of `cols·width` sums. Moments do not read `residuals`.
        unsafe { launches.add(kernel, shares.count * per_share, &args) }
    })
}

//! Moments of dense rows, and gradients of rows too wide to fuse: dense_products.cl.
#![allow(unsafe_code)]

use firesteel_core::{Precision, Result, Statistic};

use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, affordable, total_rows};
use super::{THREADS, link, product_variant};
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};

pub fn program(statistic: Statistic, precision: Precision) -> Program {
    let (width, moments) = product_variant(statistic);
    program!("dense_products.cl", THREADS, precision, FS_WIDTH = width, FS_MOMENTS = moments)
}

pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock]) -> Result<()> {
    let (cols, width, shift) = (launches.cols, launches.width, launches.shift());
    let program = program(launches.statistic, launches.precision);
    let runs = width.div_ceil(product_variant(launches.statistic).0);

    let mut residuals = launches.result();
    if let Statistic::Gradient(loss) = launches.statistic {
        residuals = launches.scratch(total_rows(blocks) * width)?;
        let kernel = launches.kernel(&program, "dense_margins")?;
        let shares = Shares::deal(launches, blocks, 1, 4 * kernel.resident_groups)?;
        let args = [
            shares.spans,
            shares.starts(),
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
        let args = [
            shares.spans,
            shares.starts(),
            Long(cols),
            Long(width),
            Long(lanes),
            residuals,
            shift,
            Pointer(partials),
        ];
        // SAFETY: each share has one partial of `cols·width` sums. Moments do not read `residuals`.
        unsafe { launches.add(kernel, shares.count * per_share, &args) }
    })
}

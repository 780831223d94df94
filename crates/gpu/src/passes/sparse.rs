//! Moments and gradients of sparse rows: sparse_products.cl.
#![allow(unsafe_code)]

use firesteel_core::{Precision, Result, Statistic};

use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, lanes_per_row, total_rows};
use super::transpose::Columns;
use super::{THREADS, link, product_variant};
use crate::driver::Address;
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};

pub fn program(statistic: Statistic, precision: Precision) -> Program {
    let (width, moments) = product_variant(statistic);
    program!("sparse_products.cl", THREADS, precision, FS_WIDTH = width, FS_MOMENTS = moments)
}

pub fn plan(
    launches: &mut Launches<'_>,
    blocks: &[DeviceBlock],
    columns: &Columns,
    copy: Address,
) -> Result<()> {
    let (width, shift, rows) = (launches.width, launches.shift(), total_rows(blocks));
    let program = program(launches.statistic, launches.precision);
    let runs = width.div_ceil(product_variant(launches.statistic).0);

    // What each row's entries are multiplied by: its residuals, or its weight.
    let factors = match launches.statistic {
        Statistic::Gradient(loss) => {
            let margins = launches.scratch(rows * width)?;
            let kernel = launches.kernel(&program, "sparse_margins")?;
            let lanes = lanes_per_row(blocks);
            let shares = Shares::deal(launches, blocks, THREADS / lanes, 8 * kernel.resident_groups)?;
            let coefficients = launches.coefficients(0);
            let args =
                [shares.spans, shares.starts(), Long(width), Long(lanes), coefficients, shift, margins];
            // SAFETY: `margins` has `width` doubles per row, and ingest checked the column indices.
            unsafe {
                launches.add(kernel, shares.count * runs, &args);
                link::plan(launches, blocks, loss, margins)?;
            }
            margins
        }
        _ => {
            let weights = launches.scratch(rows)?;
            let kernel = launches.kernel(&program, "row_weights")?;
            let shares = Shares::deal(launches, blocks, THREADS, kernel.resident_groups)?;
            // SAFETY: `weights` has one double per row.
            unsafe { launches.add(kernel, shares.count, &[shares.spans, shares.starts(), weights]) };
            weights
        }
    };

    let (parts, result) = (launches.scratch(columns.parts * width)?, launches.result());
    let (sum, join) =
        (launches.kernel(&program, "sparse_columns")?, launches.kernel(&program, "join_parts")?);
    let (offsets, at) = (&columns.offsets, |offset: usize| Pointer(copy + offset as u64));
    let arrays = [offsets.bundles, offsets.starts, offsets.piece_cols, offsets.rows, offsets.values].map(at);
    let args = [&arrays[..], &[Long(columns.parts), Long(width), factors, shift, parts, result]].concat();
    // SAFETY: the copy was built from these blocks, so its rows index `factors` and its columns the result.
    unsafe {
        launches.add(sum, columns.bundle_count * runs, &args);
        let args = [at(offsets.first_parts), at(offsets.piece_cols), Long(width), parts, result];
        launches.add(join, columns.split_cols * width, &args);
    }
    Ok(())
}

//! `Statistic::Curvature`, a panel Z of rows at a time: curvature.cl writes Z, and gram.cl or the
//! device's library adds ZᵀZ.
#![allow(unsafe_code)]

use firesteel_core::{Loss, Precision, Result};

use super::THREADS;
use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, total_rows};
use crate::device::Command;
use crate::driver::Arg::{Long, Pointer};
use crate::driver::Product;
use crate::program::{Program, program};

/// A panel of this size is still in an H100's cache when it is multiplied.
const PANEL_BYTES: usize = 32 << 20;
/// A group of 16 × 16 threads sums a square tile, and each thread so many sums along a side.
const REACHES: [usize; 3] = [1, 4, 8];
/// A library does not split the rows between groups, which a smaller result needs.
const LIBRARY_SIDE: usize = 128;

pub fn program(precision: Precision) -> Program {
    program!("curvature.cl", THREADS, precision)
}

fn gram_program(reach: usize) -> Program {
    program!("gram.cl", THREADS, Precision::Double, FS_REACH = reach)
}

pub fn gram_programs() -> impl Iterator<Item = Program> {
    REACHES.into_iter().map(gram_program)
}

pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock], loss: Loss) -> Result<()> {
    let (cols, width, rows) = (launches.cols, launches.width, total_rows(blocks));
    let (side, budget) = ((cols + 1) * width, launches.memory().account.budget);
    let step = |name| launches.kernel(&program(launches.precision), name);
    let (margins, link, write) =
        (step("curvature_margins")?, step("curvature_factors")?, step("curvature_rows")?);
    let entries: usize = blocks.iter().map(|block| block.layout.entries).sum();
    let lanes = (entries / rows).div_ceil(4).next_power_of_two().min(THREADS);

    // Each panel is the work of `groups` consecutive shares.
    let (tile_rows, wanted_rows) = (THREADS / lanes, (PANEL_BYTES.min(budget / 64) / (8 * side)).max(1));
    let groups = wanted_rows.div_ceil(tile_rows).min(write.resident_groups);
    let shares =
        Shares::deal(launches, blocks, tile_rows.min(wanted_rows), rows.div_ceil(wanted_rows) * groups)?;
    let panels = (0..shares.count).step_by(groups).map(|first| first..shares.count.min(first + groups));
    let panel_rows = panels.clone().map(|panel| shares.rows_of(panel).len()).max().unwrap_or(0);
    let (panel, phis) = (launches.scratch_address(panel_rows * side)?, launches.scratch(panel_rows * width)?);

    let uses_library = side >= LIBRARY_SIDE && launches.memory().device.driver().product_library().is_some();
    let reach = REACHES[usize::from(side > 32) + usize::from(side > 320)];
    let gram = (!uses_library).then(|| launches.kernel(&gram_program(reach), "gram")).transpose()?;
    let tiles = side.div_ceil(16 * reach) * (side.div_ceil(16 * reach) + 1) / 2;
    let most_splits = (panel_rows / 64).min(budget / 64 / (8 * side * side));
    let splits = gram.map_or(1, |gram| (gram.resident_groups / tiles).min(most_splits).max(1));

    let has_sparse = blocks.iter().any(|block| block.layout.sparse);
    launches.merged(splits, 0, side * side, |launches, partials| {
        launches.commands.push(Command::Zero(partials, 8 * splits * side * side));
        for own in panels {
            let rows = shares.rows_of(own.clone());
            launches.commands.extend(has_sparse.then_some(Command::Zero(panel, 8 * rows.len() * side)));
            let sizes = [cols, width, usize::from(loss != Loss::Logistic), lanes, rows.start].map(Long);
            let arrays = [launches.coefficients(0), launches.shift(), phis, Pointer(panel)];
            let args = [&[shares.spans, shares.starts_from(own.start)][..], &sizes, &arrays].concat();
            // SAFETY: the panel and `phis` have room for the rows of these shares.
            unsafe {
                launches.add(margins, own.len() * width, &args);
                launches.add(link, own.len(), &args);
                launches.add(write, own.len(), &args);
            }
            launches.commands.push(match gram {
                Some(gram) => {
                    let args =
                        vec![Pointer(panel), Long(rows.len()), Long(side), Long(splits), Pointer(partials)];
                    Command::Launch(gram, tiles * splits, args)
                }
                None => Command::Multiply(Product {
                    a: panel,
                    b: panel,
                    c: partials,
                    rows: rows.len(),
                    m: side,
                    n: side,
                }),
            });
        }
    })
}

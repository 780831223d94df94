//! `Statistic::Groups`: groups.cl.
#![allow(unsafe_code)]

use firesteel_core::{Grouping, Precision, Result, TALLIES};

use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, affordable};
use super::transpose::Columns;
use super::{THREADS, assign};
use crate::driver::Address;
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};

/// The sums that a group of threads keeps in its shared memory, of which OpenCL promises 32 KiB.
const CELLS: usize = 15 * THREADS;

pub fn program(precision: Precision) -> Program {
    program!("groups.cl", THREADS, precision, FS_CELLS = CELLS)
}

/// `blocks` are all dense, or all sparse and have these `columns`.
pub fn plan(
    launches: &mut Launches<'_>,
    blocks: &[DeviceBlock],
    grouping: Grouping,
    columns: Option<(&Columns, Address)>,
) -> Result<()> {
    let rows = assign::plan(launches, blocks, grouping)?;
    let (cols, count, program) = (launches.cols, launches.width, program(launches.precision));
    let (coefficients, shift, width) =
        (launches.coefficients(0), launches.shift(), count * grouping.planes());
    let common =
        [Long(cols), Long(count), assign::code(grouping), coefficients, shift, rows.groups, rows.factors];

    let kernel = launches.kernel(&program, "group_sums")?;
    let sum = |launches: &mut Launches<'_>, is_tally: bool| {
        let (start, planes, wide) =
            if is_tally { (width * cols, 1, TALLIES) } else { (0, grouping.planes(), cols) };
        let (lanes, length) = (wide.next_power_of_two().min(128), count * planes * wide);
        let replicas = (THREADS / lanes / count.next_power_of_two()).max(1);
        let per_share = planes * wide.div_ceil(lanes) * (count * replicas).div_ceil(CELLS / lanes);
        let most = (2 * kernel.resident_groups / per_share).min(affordable(blocks, replicas * length));
        let shares = Shares::deal(launches, blocks, THREADS, most)?;
        launches.merged(shares.count * replicas, start, length, |launches, partials| {
            let own = [
                rows.firsts,
                rows.seconds,
                Long(usize::from(is_tally)),
                Long(lanes),
                Long(replicas),
                Pointer(partials),
            ];
            let args = [&[shares.spans, shares.starts()][..], &common, &own].concat();
            // SAFETY: each replica of each share has a partial of `length` sums.
            unsafe { launches.add(kernel, shares.count * per_share, &args) }
        })
    };
    sum(launches, true)?;
    if width == 0 {
        return Ok(());
    }
    let Some((columns, copy)) = columns else { return sum(launches, false) };

    let (parts, result) = (Pointer(launches.zeroed(columns.parts * width)?), launches.result());
    let (sum, join) =
        (launches.kernel(&program, "group_columns")?, launches.kernel(&program, "group_parts")?);
    let (offsets, at) = (&columns.offsets, |offset: usize| Pointer(copy + offset as u64));
    let arrays = [offsets.starts, offsets.piece_cols, offsets.rows, offsets.values].map(at);
    let args = [&common[..], &arrays, &[Long(columns.pieces), Long(columns.parts), parts, result]].concat();
    // SAFETY: the copy was built from these blocks, so its rows index the groups and its columns the planes.
    unsafe {
        launches.add(sum, columns.pieces.div_ceil(THREADS), &args);
        let sizes = [columns.split_cols, cols, width].map(Long);
        let args =
            [&[at(offsets.first_parts), at(offsets.piece_cols)][..], &sizes, &[parts, result]].concat();
        launches.add(join, (columns.split_cols * width).div_ceil(THREADS), &args);
    }
    Ok(())
}

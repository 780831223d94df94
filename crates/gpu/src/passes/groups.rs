//! `Statistic::Groups`: groups.cl.
#![allow(unsafe_code)]

use firesteel_core::{Grouping, Precision, Result, TALLIES};

use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, affordable, total_rows};
use super::transpose::Columns;
use super::{THREADS, assign};
use crate::driver::Address;
use crate::driver::Arg::{self, Long, Pointer};
use crate::program::{Program, program};

pub fn program(precision: Precision) -> Program {
    program!("groups.cl", THREADS, precision)
}

/// The rows of each group in each share, in their order.
struct Lists {
    shares: Shares,
    ends: Arg,
    order: Arg,
}

impl Lists {
    /// For `width` sums of each of `cols` columns.
    fn order(
        launches: &mut Launches<'_>,
        blocks: &[DeviceBlock],
        groups: Arg,
        cols: usize,
        width: usize,
    ) -> Result<Self> {
        let (count, kernel) = (launches.width, launches.kernel(&program(launches.precision), "order_rows")?);
        // Many waves of threads even out lists of different lengths, and the sort needs every multiprocessor.
        let waves = 8 * THREADS * kernel.resident_groups / (count * cols.max(TALLIES));
        let most = affordable(blocks, width * cols + count * (TALLIES + 1));
        let shares =
            Shares::deal(launches, blocks, THREADS, waves.max(kernel.resident_groups / 4).min(most))?;
        let (ends, order) = (launches.scratch(shares.count * count)?, launches.scratch(total_rows(blocks))?);
        let args = [shares.spans, shares.starts(), Long(count), groups, ends, order];
        // SAFETY: every row is in one list, since its group is below `count`.
        unsafe { launches.add(kernel, shares.count * count.div_ceil(THREADS), &args) };
        Ok(Self { shares, ends, order })
    }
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

    let dense_cols = if columns.is_none() && width > 0 { cols } else { 0 };
    let lists = Lists::order(launches, blocks, rows.groups, dense_cols, width)?;
    let sum = |launches: &mut Launches<'_>, name, threads: usize, start, length, more: &[Arg]| {
        let (kernel, all) = (launches.kernel(&program, name)?, lists.shares.count * count);
        launches.merged(lists.shares.count, start, length, |launches, partials| {
            let own = [lists.shares.spans, Long(all), lists.ends, lists.order, Pointer(partials)];
            // SAFETY: each share has a partial of `length` sums.
            unsafe {
                launches.add(kernel, (all * threads).div_ceil(THREADS), &[&common, &own[..], more].concat())
            }
        })
    };
    sum(launches, "group_tallies", TALLIES, width * cols, count * TALLIES, &[rows.firsts, rows.seconds])?;
    if width == 0 {
        return Ok(());
    }
    let Some((columns, copy)) = columns else {
        return sum(launches, "group_sums", cols, 0, width * cols, &[]);
    };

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

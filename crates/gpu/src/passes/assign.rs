//! Finds each row's group: assign.cl and dense_nearest.cl.
#![allow(unsafe_code)]

use firesteel_core::{Grouping, Metric, Precision, Result, Statistic, TILE_ROWS};

use super::THREADS;
use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, lanes_per_row, total_rows};
use crate::driver::Arg::{self, Long};
use crate::program::{Program, program};

/// A tile has 16 times so many centres.
const REACHES: [usize; 3] = [1, 4, 8];

fn program(precision: Precision) -> Program {
    program!("assign.cl", THREADS, precision)
}

fn nearest_program(precision: Precision, reach: usize) -> Program {
    program!("dense_nearest.cl", THREADS, precision, FS_REACH = reach)
}

pub fn programs(precision: Precision) -> impl Iterator<Item = Program> {
    REACHES.into_iter().map(move |reach| nearest_program(precision, reach)).chain([program(precision)])
}

/// As common.h numbers them.
pub fn code(grouping: Grouping) -> Arg {
    Long(match grouping {
        Grouping::LabelSums => 0,
        Grouping::LabelMoments => 1,
        Grouping::Nearest(metric) | Grouping::Census(metric) => match metric {
            Metric::Euclidean => 2,
            Metric::Cosine => 3,
            Metric::ByLengths => 4,
        },
    })
}

/// Arrays with an item for each row.
pub struct Assigned {
    /// 32 bits each.
    pub groups: Arg,
    pub factors: Arg,
    pub firsts: Arg,
    /// Only by label.
    pub seconds: Arg,
}

/// `blocks` are all dense, or all sparse.
pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock], grouping: Grouping) -> Result<Assigned> {
    let (cols, count, rows, program) =
        (launches.cols, launches.width, total_rows(blocks), program(launches.precision));
    let (groups, factors, firsts) =
        (launches.scratch(rows.div_ceil(2))?, launches.scratch(rows)?, launches.scratch(rows)?);
    let seconds = if launches.statistic.metric().is_some() { firsts } else { launches.scratch(rows)? };
    let (coefficients, shift, lanes) = (launches.coefficients(0), launches.shift(), lanes_per_row(blocks));
    let most = 4 * launches.kernel(&program, "measure_rows")?.resident_groups;
    let shares = Shares::deal(launches, blocks, THREADS / lanes, most)?;
    let step = |launches: &mut Launches<'_>, name: &str, lanes: usize, more: &[Arg]| {
        let sizes = [shares.spans, shares.starts(), Long(cols), Long(count), code(grouping), Long(lanes)];
        let args = [&sizes[..], &[coefficients, shift, groups, factors, firsts, seconds], more].concat();
        let kernel = launches.kernel(&program, name)?;
        // SAFETY: the arrays have an item for each row, and the kernels only find groups below `count`.
        unsafe { launches.add(kernel, shares.count, &args) };
        Ok(())
    };

    let Some(metric) = launches.statistic.metric() else {
        if grouping == Grouping::LabelSums {
            step(launches, "label_rows", lanes, &[])?;
        }
        return step(launches, "find_labels", 1, &[]).map(|()| Assigned { groups, factors, firsts, seconds });
    };
    if blocks[0].layout.sparse {
        let (kernel, transposed) =
            (launches.kernel(&program, "transpose_centres")?, launches.scratch(cols * count)?);
        let args = [coefficients, Long(cols), Long(count), transposed];
        // SAFETY: both sides have `cols·count` numbers.
        unsafe { launches.add(kernel, (cols * count).div_ceil(THREADS), &args) };
        step(launches, "sparse_nearest", count.next_power_of_two().min(32), &[transposed])?;
        step(launches, "measure_rows", lanes, &[])?;
    } else {
        let reach = REACHES[usize::from(count > 32) + usize::from(count > 64)];
        let kernel = launches.kernel(&nearest_program(launches.precision, reach), "dense_nearest")?;
        let tiles = Shares::deal(launches, blocks, TILE_ROWS, 4 * kernel.resident_groups)?;
        let is_cosine = Long(usize::from(metric == Metric::Cosine));
        let sizes = [tiles.spans, tiles.starts(), Long(cols), Long(count), is_cosine];
        let args = [sizes, [coefficients, shift, groups, factors, firsts]].concat();
        // SAFETY: the last three have an item for each row.
        unsafe { launches.add(kernel, tiles.count, &args) };
    }
    let wants_distances = matches!(launches.statistic, Statistic::Distances { .. });
    let distances = if wants_distances { launches.nullable_result() } else { Long(0) };
    step(launches, "settle_rows", 1, &[distances]).map(|()| Assigned { groups, factors, firsts, seconds })
}

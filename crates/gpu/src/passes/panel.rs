//! The statistics that are squares, a panel Z of rows at a time: panel.cl writes Z, and `Squares` adds ZᵀZ.
#![allow(unsafe_code)]

use firesteel_core::{Loss, Precision, Result, Statistic};

use super::THREADS;
use super::launches::Launches;
use super::mixture::Mixture;
use super::spans::{DeviceBlock, Shares, lanes_per_row, total_rows};
use super::squares::Squares;
use crate::device::Command;
use crate::driver::Arg::{Long, Pointer};
use crate::program::{Program, program};

/// A panel is a 64th of the rows, within these sizes. Each one costs several launches, and its own shares.
const PANEL_BYTES: (usize, usize) = (32 << 20, 256 << 20);

pub fn program(precision: Precision) -> Program {
    program!("panel.cl", THREADS, precision)
}

pub fn reweighted_program() -> Program {
    program!("reweighted.cl", THREADS, Precision::Double)
}

/// How a row gets its factors: the `form` in panel.cl.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Logistic,
    Softmax,
    Weighted,
    Labelled,
    Plain,
}

pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock], count: usize, side: usize) -> Result<()> {
    let (statistic, cols, rows) = (launches.statistic, launches.cols, total_rows(blocks));
    let (form, width) = match statistic {
        Statistic::Curvature(Loss::Logistic) => (Form::Logistic, 1),
        Statistic::Curvature(Loss::Softmax { classes, .. }) => (Form::Softmax, classes),
        Statistic::Curvature(_) => (Form::Weighted, 1),
        Statistic::Mixture(_) => (Form::Plain, 1),
        _ => (Form::Labelled, 1),
    };
    let is_reweighted = statistic == Statistic::Reweighted;
    let step = |name| launches.kernel(&program(launches.precision), name);
    let margins =
        (is_reweighted || matches!(form, Form::Logistic | Form::Softmax)).then(|| step("panel_margins"));
    let factors = if is_reweighted { reweighted_program() } else { program(launches.precision) };
    let (margins, write) = (margins.transpose()?, step("panel_rows")?);
    let (link, lanes) = (launches.kernel(&factors, "panel_factors")?, lanes_per_row(blocks));

    // Each panel is the work of `groups` consecutive shares.
    let panel_bytes =
        (8 * rows * side / 64).clamp(PANEL_BYTES.0, PANEL_BYTES.1).min(launches.memory().account.budget / 64);
    let (tile_rows, wanted_rows) = (THREADS / lanes, (panel_bytes / (8 * side.max(count))).max(1));
    let groups = wanted_rows.div_ceil(tile_rows).min(write.resident_groups);
    let shares =
        Shares::deal(launches, blocks, tile_rows.min(wanted_rows), rows.div_ceil(wanted_rows) * groups)?;
    let panels = (0..shares.count).step_by(groups).map(|first| first..shares.count.min(first + groups));
    let panel_rows = panels.clone().map(|panel| shares.rows_of(panel).len()).max().unwrap_or(0);
    let (panel, phis) = (launches.scratch_address(panel_rows * side)?, launches.scratch(panel_rows * width)?);
    let squares = Squares::new(launches, count, side, panel_rows)?;
    let mixture = (form == Form::Plain).then(|| Mixture::new(launches, panel_rows)).transpose()?;

    let has_sparse = blocks.iter().any(|block| block.layout.sparse);
    for own in panels {
        let rows = shares.rows_of(own.clone());
        launches.commands.extend(has_sparse.then_some(Command::Zero(panel, 8 * rows.len() * side)));
        let sizes = [cols, width, side, form as usize, lanes, rows.start].map(Long);
        let arrays = [launches.coefficients(0), launches.shift(), phis, Pointer(panel)];
        let args = [&[shares.spans, shares.starts_from(own.start)][..], &sizes, &arrays].concat();
        // SAFETY: the panel and `phis` have room for the rows of these shares, as have the squares.
        unsafe {
            margins.into_iter().for_each(|margins| launches.add(margins, own.len() * width, &args));
            launches.add(link, own.len(), &args);
            launches.add(write, own.len(), &args);
            match &mixture {
                Some(mixture) => mixture.add(launches, &squares, panel, rows.len()),
                None => squares.add(launches, 0, panel, rows.len()),
            }
        }
    }
    squares.finish(launches)?;
    mixture.map_or(Ok(()), |mixture| mixture.finish(launches))
}

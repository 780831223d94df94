//! Ways to cut a step into tasks.

use std::collections::BTreeMap;

use crate::cluster::{Limits, Part};
use crate::grid::{self, Cuts};
use crate::job::{Task, Unit};
use crate::matrix::Matrix;
use crate::product::Pairing;
use crate::region::{Region, Shape};
use crate::step::Step;
use crate::tile::Tile;

/// The cells of a grid, shared among tasks.
pub struct Layout {
    pub cuts: [Cuts; 2],
    shares: Vec<(String, Vec<[usize; 2]>)>,
}

impl Layout {
    /// A cell goes where most of it is in `leader`, with a task for each partition. It is cut along the axes that it
    /// `follows`, where `leader` has the length of `domain`.
    pub fn following(limits: &Limits, leader: &Matrix, domain: Shape, follows: [bool; 2]) -> Self {
        let own = [0, 1].map(|axis| match follows[axis] {
            true => Cuts::along(
                domain[axis],
                &[(&leader.filtered(|tile| tile.part().is_some()), axis)],
                0,
                |_| true,
            ),
            false => Cuts::even(leader.shape[axis], 1),
        });
        let (cells, mut shares) =
            (grid::cells(leader, own.each_ref()), BTreeMap::<_, (String, Vec<_>)>::new());
        for (count, index) in grid::indices(own.each_ref()).enumerate() {
            let owner = cells.get(&index).and_then(|cell| main_part(cell.tiles.iter()));
            let spare = count % limits.executors.len();
            let executor = owner.map_or(&limits.executors[spare], |part| &part.executor);
            shares
                .entry(owner.map(Part::key).ok_or(spare))
                .or_insert_with(|| (executor.clone(), Vec::new()))
                .1
                .push(index);
        }
        let cuts =
            [0, 1].map(|axis| if follows[axis] { own[axis].clone() } else { Cuts::even(domain[axis], 1) });
        Self { cuts, shares: shares.into_values().collect() }
    }

    /// A task for each cell that it `has`, dealt to the executors in turn.
    pub fn even(
        limits: &Limits,
        domain: Shape,
        parts: [usize; 2],
        has: impl Fn(&[usize; 2]) -> bool,
    ) -> Self {
        let cuts = [0, 1].map(|axis| Cuts::even(domain[axis], parts[axis]));
        let dealt = limits.executors.iter().cycle().zip(grid::indices(cuts.each_ref()).filter(has));
        Self { shares: dealt.map(|(executor, index)| (executor.clone(), vec![index])).collect(), cuts }
    }

    /// Across `axis`, each of about a piece.
    pub fn bands(limits: &Limits, domain: Shape, axis: usize, bytes: f64) -> Self {
        Self::even(
            limits,
            domain,
            [0, 1].map(|own| if own == axis { task_count(limits, bytes) } else { 1 }),
            |_| true,
        )
    }

    pub fn tasks(&self, unit: impl Fn([usize; 2], Region) -> Unit) -> Vec<Task> {
        let unit = |&index: &[usize; 2]| unit(index, grid::cell(self.cuts.each_ref(), index));
        self.shares
            .iter()
            .map(|(executor, cells)| Task {
                executor: executor.clone(),
                units: cells.iter().map(unit).collect(),
            })
            .collect()
    }

    /// Each cell of the result is the product of a band of each factor.
    pub fn products(&self, left: &Matrix, right: &Matrix, pairing: Pairing) -> Vec<Task> {
        let bands = [(left, 0), (right, 1)].map(|(factor, axis)| bands_of(factor, axis, &self.cuts[axis]));
        self.tasks(|index, region| {
            let is_general = pairing == Pairing::Symmetric && region != region.transposed();
            let step = Step::Product(if is_general { Pairing::General } else { pairing });
            Unit {
                step,
                inputs: [0, 1].map(|axis| bands[axis][index[axis]].clone()).into(),
                domain: region.shape,
                region,
            }
        })
    }

    /// For a layout of the inner index, along its first axis: a task for each executor sums all of its terms. The
    /// partial products lie one below the other.
    pub fn partial_products(&self, left: &Matrix, right: &Matrix, pairing: Pairing) -> Vec<Task> {
        let (shape, mut spans) = ([left.shape[0], right.shape[1]], BTreeMap::<_, Vec<_>>::new());
        self.shares.iter().for_each(|(executor, cells)| {
            spans.entry(executor).or_default().extend(cells.iter().map(|index| index[0]))
        });
        let factors =
            [(left, 1), (right, 0)].map(|(factor, axis)| (bands_of(factor, axis, &self.cuts[0]), axis));
        let task = |(layer, (executor, spans)): (usize, (&String, Vec<usize>))| {
            let inputs = factors.iter().map(|(bands, axis)| {
                Matrix::stacked(*axis, &spans.iter().map(|&span| bands[span].clone()).collect::<Vec<_>>())
            });
            let region = Region { origin: [layer * shape[0], 0], shape };
            Task {
                executor: executor.clone(),
                units: vec![Unit {
                    step: Step::Product(pairing),
                    inputs: inputs.collect(),
                    domain: shape,
                    region,
                }],
            }
        };
        spans.into_iter().enumerate().map(task).collect()
    }
}

/// A task for each partition, on the executor that has its largest tile.
pub fn copies(limits: &Limits, matrix: &Matrix, partitions: &[Vec<Region>]) -> Vec<Task> {
    let task = |(regions, spare): (&Vec<Region>, &String)| {
        let copy = |&region: &Region| Unit {
            step: Step::Total,
            inputs: vec![matrix.cut(region)],
            domain: region.shape,
            region,
        };
        let task = Task { executor: spare.clone(), units: regions.iter().map(copy).collect() };
        Task { executor: main_part(task.tiles()).map_or(spare, |part| &part.executor).clone(), ..task }
    };
    partitions.iter().zip(limits.executors.iter().cycle()).map(task).collect()
}

fn main_part<'a>(tiles: impl Iterator<Item = &'a Tile>) -> Option<&'a Part> {
    tiles
        .filter_map(|tile| Some((tile.region.area(), &**tile.part()?)))
        .max_by_key(|own| own.0)
        .map(|own| own.1)
}

pub fn task_count(limits: &Limits, bytes: f64) -> usize {
    ((bytes / limits.piece_bytes).ceil() as usize).max(limits.executors.len())
}

fn bands_of(matrix: &Matrix, axis: usize, cuts: &Cuts) -> Vec<Matrix> {
    let across = Cuts::even(matrix.shape[1 - axis], 1);
    let both = [0, 1].map(|own| if own == axis { cuts } else { &across });
    let mut cells = grid::cells(matrix, both);
    grid::indices(both)
        .map(|index| cells.remove(&index).unwrap_or_else(|| Matrix::zeros(grid::cell(both, index).shape)))
        .collect()
}

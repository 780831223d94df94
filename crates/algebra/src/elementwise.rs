//! Maps and folds of a formula over matrices, cell by cell.

use std::collections::BTreeMap;
use std::sync::Arc;

use firesteel_core::{Fold, Formula, Result, Term};

use crate::bench::{Bench, runs_down};
use crate::grid::{self, Cuts};
use crate::interval::{self, Bounds};
use crate::matrix::Matrix;
use crate::region::{Region, Shape, area};
use crate::site::{Site, require_room};
use crate::tile::{Source, Tile, Values};

/// A cell with fewer entries takes less time than its launch.
const WORTH_A_LAUNCH: usize = 1 << 16;

pub struct Cell {
    pub region: Region,
    pub inputs: Vec<Matrix>,
}

impl Cell {
    /// Whether this input is 0 but for the entries of a sparse tile.
    pub fn is_thin(&self, input: usize) -> bool {
        let input = &self.inputs[input];
        input.shape == self.region.shape && input.tiles.iter().all(Tile::is_sparse)
    }

    fn split(self, most: usize) -> Vec<Self> {
        let part = |region: Region| {
            let inputs =
                self.inputs.iter().map(|input| input.cut(region.within(self.region).in_operand(input.shape)));
            Self { region, inputs: inputs.collect() }
        };
        self.region.split(most).into_iter().map(part).collect()
    }

    fn leader(&self) -> Option<&Matrix> {
        self.inputs.iter().find(|input| input.shape == self.region.shape && input.blobs().next().is_some())
    }

    /// Where its data is.
    fn station(&self, index: usize, stations: usize) -> usize {
        self.leader().and_then(|input| input.blobs().next()).map_or(index, |blob| blob.station()) % stations
    }
}

/// The dense cells, and the sparse ones with the formula's value where they store nothing.
type Sorted = (Vec<Cell>, Vec<(Cell, f64)>);

impl Site {
    /// Those of each tile's whole source, so they may be wider than its own.
    pub(crate) fn bounds(&self, matrix: &Matrix) -> Result<Bounds> {
        let unknown =
            matrix.tiles.iter().filter_map(Tile::values).filter(|values| values.bounds.get().is_none());
        let unknown: BTreeMap<_, &Arc<Values>> =
            unknown.map(|values| (Arc::as_ptr(values).addr(), values)).collect();
        if !unknown.is_empty() {
            let found = self.workspace.at_desks(matrix.blobs(), |desk| {
                let (mut bench, stations) = (Bench::new(desk, &self.is_stopped), self.workspace.stations());
                let station = bench.station();
                let measure = |&values: &&Arc<Values>| {
                    let pitch = values.blob.size() / 8;
                    let all = [Matrix::of([1, pitch], Source::Dense { values: values.clone(), pitch })];
                    let mut ends = bench.draft(Region::whole([1, 2]), false)?;
                    bench.map(&Formula::copy(), &[all[0].cut(Region::whole([1, 1]))], &mut ends)?;
                    for (at, fold) in [Fold::Min, Fold::Max].into_iter().enumerate() {
                        bench.fold(
                            &Formula::copy(),
                            &all,
                            [1, pitch],
                            fold,
                            Region::of([0..1, at..at + 1]),
                            &mut ends,
                        )?;
                    }
                    Ok((values.clone(), bench.keep(ends)?))
                };
                unknown
                    .values()
                    .filter(|values| values.blob.station() % stations == station)
                    .map(measure)
                    .collect::<Result<Vec<_>>>()
            })?;
            for (values, ends) in found.into_iter().flatten() {
                let ends = self.to_vec(&Matrix::new([1, 2], [ends]))?;
                values.bounds.get_or_init(|| [ends[0], ends[1]]);
            }
        }
        let of_tile = |tile: &Tile| match tile.source {
            Source::Constant(value) => [value; 2],
            Source::Random(random) => {
                if random.is_normal {
                    [-9.0, 9.0]
                } else {
                    [0.0, 1.0]
                }
            }
            _ => *tile.values().and_then(|values| values.bounds.get()).expect("it has been measured"),
        };
        Ok(interval::hull(matrix.tiles.iter().flat_map(of_tile).chain(matrix.omits_zeros().then_some(0.0))))
    }

    /// A cell is sparse if the formula has one value wherever its thin inputs are 0, and `suits` that value.
    fn sort_cells(
        &self,
        formula: &Formula,
        inputs: &[Matrix],
        shape: Shape,
        suits: fn(f64) -> bool,
    ) -> Result<Sorted> {
        let cuts = [0, 1].map(|axis| {
            let spanning: Vec<_> = inputs
                .iter()
                .filter(|input| input.shape[axis] == shape[axis])
                .map(|input| (input, axis))
                .collect();
            let most = WORTH_A_LAUNCH.min(self.tile_entries);
            Cuts::along(shape[axis], &spanning, most / shape[1 - axis].min(most.isqrt()), Tile::is_sparse)
        });
        let single = Cuts::even(1, 1);
        let cuts_of =
            |input: &Matrix| [0, 1].map(|axis| if input.shape[axis] == 1 { &single } else { &cuts[axis] });
        let found: Vec<_> = inputs.iter().map(|input| grid::cells(input, cuts_of(input))).collect();

        let (mut dense, mut sparse, mut backgrounds) = (Vec::new(), Vec::new(), BTreeMap::new());
        for index in grid::indices(cuts.each_ref()) {
            let region = grid::cell(cuts.each_ref(), index);
            let own = inputs.iter().zip(&found).map(|(input, found)| {
                let own = found.get(&[0, 1].map(|axis| if input.shape[axis] == 1 { 0 } else { index[axis] }));
                own.cloned().unwrap_or_else(|| Matrix::zeros(region.in_operand(input.shape).shape))
            });
            let cell = Cell { region, inputs: own.collect() };
            let thin: Vec<bool> = (0..inputs.len()).map(|input| cell.is_thin(input)).collect();
            if !backgrounds.contains_key(&thin) {
                backgrounds.insert(thin.clone(), self.background(formula, inputs, &thin, suits)?);
            }
            match backgrounds[&thin] {
                Some(value) => sparse.push((cell, value)),
                None => dense.push(cell),
            }
        }
        require_room(
            shape,
            dense.iter().map(|cell| 8.0 * cell.region.area() as f64).sum::<f64>()
                - inputs.iter().map(Matrix::bytes).sum::<f64>(),
        )?;
        Ok((dense.into_iter().flat_map(|cell| cell.split(self.tile_entries)).collect(), sparse))
    }

    fn background(
        &self,
        formula: &Formula,
        inputs: &[Matrix],
        thin: &[bool],
        suits: fn(f64) -> bool,
    ) -> Result<Option<f64>> {
        let others: Vec<_> = inputs
            .iter()
            .zip(thin)
            .filter(|(_, is_thin)| !**is_thin)
            .map(|(input, _)| input.clone())
            .collect();
        let place = |input: usize| thin[..input].iter().filter(|is_thin| !**is_thin).count();
        let at_zeros = |term: &Term| match *term {
            Term::Input(input) if thin[input] => Term::Constant(0),
            Term::Input(input) => Term::Input(place(input)),
            other => other,
        };
        let formula = Formula(formula.0.iter().map(at_zeros).collect());
        // Measuring costs a pass, so it waits until two harmless points agree.
        let at = |first: f64| {
            interval::constant_of(
                &formula,
                &Vec::from_iter((1..=others.len()).map(|own| [first / own as f64; 2])),
            )
        };
        if !thin.contains(&true) || !at(0.3).is_some_and(|value| suits(value) && at(0.7) == Some(value)) {
            return Ok(None);
        }
        let bounds = others.iter().map(|input| self.bounds(input)).collect::<Result<Vec<_>>>()?;
        let mut value = interval::constant_of(&formula, &bounds);
        // Bounds cannot show that no divisor is 0. Trying every entry can, unless that takes a row times a column.
        let shape = [0, 1].map(|axis| others.iter().map(|input| input.shape[axis]).max().unwrap_or(1));
        if value.is_none() && others.iter().any(|input| input.shape == shape) {
            let end = |fold| Ok(self.to_vec(&self.fold(&formula, &others, shape, fold, [false; 2])?)?[0]);
            let [least, most]: [Result<f64>; 2] = [Fold::Min, Fold::Max].map(end);
            value = Some(least?).filter(|&least| most == Ok(least));
        }
        Ok(value.filter(|&value| suits(value)))
    }

    /// The inputs broadcast to `shape`.
    pub(crate) fn map(&self, formula: &Formula, inputs: &[Matrix], shape: Shape) -> Result<Matrix> {
        if area(shape) == 0 {
            return Ok(Matrix::zeros(shape));
        }
        let (dense, sparse) = self.sort_cells(formula, inputs, shape, |value| value == 0.0)?;
        let mut tiles = self
            .workspace
            .at_desks(inputs.iter().flat_map(Matrix::blobs), |desk| {
                let mut bench = Bench::new(desk, &self.is_stopped);
                let station = bench.station();
                let compute = |cell: &Cell| {
                    let mut draft = bench.draft(cell.region, cell.leader().is_some_and(runs_down))?;
                    bench.map(formula, &cell.inputs, &mut draft)?;
                    bench.keep(draft)
                };
                self.share_of(&dense, station).map(compute).collect::<Result<Vec<_>>>()
            })?
            .concat();
        for (cell, _) in &sparse {
            tiles.extend(
                self.map_sparse(formula, cell)?.tiles.iter().map(|tile| tile.moved(cell.region.origin)),
            );
        }
        Ok(Matrix::new(shape, tiles))
    }

    fn share_of<'a>(&self, cells: &'a [Cell], station: usize) -> impl Iterator<Item = &'a Cell> + use<'a> {
        let stations = self.workspace.stations();
        cells
            .iter()
            .enumerate()
            .filter(move |(index, cell)| cell.station(*index, stations) == station)
            .map(|(_, cell)| cell)
    }

    /// The inputs broadcast to `domain`. `keeps` names at most one of its axes.
    pub(crate) fn fold(
        &self,
        formula: &Formula,
        inputs: &[Matrix],
        domain: Shape,
        fold: Fold,
        keeps: [bool; 2],
    ) -> Result<Matrix> {
        let shape = [0, 1].map(|axis| if keeps[axis] { domain[axis] } else { 1 });
        if area(domain) == 0 {
            return Ok(Matrix::zeros(shape));
        }
        if area(shape) > self.tile_entries {
            let axis = usize::from(keeps[1]);
            let part = |run: Region| {
                let band = Region::whole(domain).with_span(axis, run.span(axis));
                let inputs: Vec<_> =
                    inputs.iter().map(|input| input.cut(band.in_operand(input.shape))).collect();
                self.fold(formula, &inputs, band.shape, fold, keeps)
            };
            let parts = Region::whole(shape).split(self.tile_entries).into_iter().map(part);
            return Ok(Matrix::stacked(axis, &parts.collect::<Result<Vec<_>>>()?));
        }
        let (dense, sparse) = self.sort_cells(formula, inputs, domain, |_| true)?;
        let partials = self.workspace.at_desks(inputs.iter().flat_map(Matrix::blobs), |desk| {
            let mut bench = Bench::new(desk, &self.is_stopped);
            let mut cells = self.share_of(&dense, bench.station()).peekable();
            let Some(_) = cells.peek() else { return Ok(None) };
            let mut totals = bench.draft(Region::whole(shape), false)?;
            bench.map(&Formula::constant(fold.identity()), &[], &mut totals)?;
            for cell in cells {
                bench.fold(
                    formula,
                    &cell.inputs,
                    cell.region.shape,
                    fold,
                    cell.region.in_operand(shape),
                    &mut totals,
                )?;
            }
            Ok(Some(Matrix::new(shape, [bench.keep(totals)?])))
        })?;
        let of_sparse =
            (!sparse.is_empty()).then(|| self.fold_sparse(formula, &sparse, fold, shape)).transpose()?;
        self.merge(fold, partials.into_iter().flatten().chain(of_sparse), shape)
    }

    /// Combines matrices of one shape, in order. With none, it is 0.
    pub(crate) fn merge(
        &self,
        fold: Fold,
        parts: impl IntoIterator<Item = Matrix>,
        shape: Shape,
    ) -> Result<Matrix> {
        let mut parts = parts.into_iter().filter(|part| fold != Fold::Sum || !part.tiles.is_empty());
        let first = parts.next().unwrap_or_else(|| Matrix::zeros(shape));
        parts.try_fold(first, |total, part| self.map(&Formula::of_two(fold.binary()), &[total, part], shape))
    }
}

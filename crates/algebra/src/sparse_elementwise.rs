//! A formula over the entries that a cell's sparse inputs store. It runs on them as on one dense row.

use std::sync::{Arc, OnceLock};

use firesteel_core::{Fold, Formula, Result};

use crate::csr::Csr;
use crate::elementwise::Cell;
use crate::matrix::Matrix;
use crate::region::{Shape, area};
use crate::site::Site;
use crate::tile::{Compressed, Source, Tile};

impl Site {
    /// If the inputs are numbers, or whole tiles with one pattern, nothing leaves the device.
    fn on_shared_pattern(&self, formula: &Formula, cell: &Cell) -> Result<Option<Matrix>> {
        let mut tiles = cell.inputs.iter().flat_map(|input| input.tiles.iter());
        let Some(first @ Tile { source: Source::Sparse(model), .. }) = tiles.find(|tile| tile.is_sparse())
        else {
            return Ok(None);
        };
        let (pattern, pitch) = (&model.pattern, model.pattern.entries);
        let as_row = |input: &Matrix| match &*input.tiles {
            [] => Some(Matrix::zeros([1, 1])),
            [tile @ Tile { source: Source::Sparse(own), .. }] => {
                let is_whole =
                    tile.in_source().shape == pattern.shape && tile.region.shape == cell.region.shape;
                let is_same = is_whole
                    && Arc::ptr_eq(&own.pattern, pattern)
                    && tile.is_transposed == first.is_transposed;
                is_same.then(|| Matrix::of([1, pitch], Source::Dense { values: own.values.clone(), pitch }))
            }
            _ => (input.shape == [1, 1]).then(|| input.clone()),
        };
        let Some(rows) = cell.inputs.iter().map(as_row).collect::<Option<Vec<_>>>() else { return Ok(None) };
        Ok(match &*self.map(formula, &rows, [1, pitch])?.tiles {
            [Tile { source: Source::Dense { values, .. }, .. }] => {
                let result = Compressed {
                    pattern: pattern.clone(),
                    values: values.clone(),
                    transposed: OnceLock::new(),
                };
                Some(Matrix::new(
                    cell.region.shape,
                    [Tile { source: Source::Sparse(Arc::new(result)), ..first.clone() }],
                ))
            }
            _ => None,
        })
    }

    /// The formula at each entry that a thin input stores, zeros included.
    fn on_union(&self, formula: &Formula, cell: &Cell) -> Result<Csr> {
        let thin = (0..cell.inputs.len())
            .map(|at| cell.is_thin(at).then(|| self.to_csr(&cell.inputs[at])).transpose());
        let thin = thin.collect::<Result<Vec<_>>>()?;
        let mut union = Csr::union(cell.region.shape, &thin.iter().flatten().collect::<Vec<_>>());
        let (shape, mut intake) = ([1, union.values.len()], self.intake());
        let as_row = |(input, thin): (&Matrix, &Option<Csr>)| match thin {
            Some(csr) => intake.dense(shape, &csr.values_on(&union)),
            None if input.shape == [1, 1] => Ok(input.clone()),
            None => {
                let (all, steps) = (self.to_vec(input)?, steps_of(input.shape));
                intake.dense(
                    shape,
                    &union
                        .entries()
                        .map(|([row, col], _)| all[row * steps[0] + col * steps[1]])
                        .collect::<Vec<_>>(),
                )
            }
        };
        let rows = cell.inputs.iter().zip(&thin).map(as_row).collect::<Result<Vec<_>>>()?;
        union.values = self.to_vec(&self.map(formula, &rows, shape)?)?;
        Ok(union)
    }

    fn stores_nothing(cell: &Cell) -> bool {
        (0..cell.inputs.len()).all(|at| !cell.is_thin(at) || cell.inputs[at].tiles.is_empty())
    }

    pub(crate) fn map_sparse(&self, formula: &Formula, cell: &Cell) -> Result<Matrix> {
        if Self::stores_nothing(cell) {
            return Ok(Matrix::zeros(cell.region.shape));
        }
        self.on_shared_pattern(formula, cell)?
            .map_or_else(|| self.intake().sparse(&self.on_union(formula, cell)?), Ok)
    }

    /// Each cell comes with the formula's value where it stores nothing.
    pub(crate) fn fold_sparse(
        &self,
        formula: &Formula,
        cells: &[(Cell, f64)],
        fold: Fold,
        shape: Shape,
    ) -> Result<Matrix> {
        let (mut totals, steps, combine) =
            (vec![fold.identity(); area(shape)], steps_of(shape), fold.binary());
        for (cell, background) in cells {
            let own = cell.region.in_operand(shape);
            let totals = &mut totals[own.origin[0] + own.origin[1]..][..own.area()];
            let mut omitted = vec![cell.region.area() / own.area(); own.area()];
            if !Self::stores_nothing(cell) {
                let shared = self.on_shared_pattern(formula, cell)?;
                let stored = match shared.as_ref().map(|matrix| (matrix, &matrix.tiles[0].source)) {
                    Some((_, Source::Sparse(own))) if shape == [1, 1] => {
                        let (values, pitch) = (own.values.clone(), own.pattern.entries);
                        let row = Matrix::of([1, pitch], Source::Dense { values, pitch });
                        // One entry stands for them all.
                        omitted[0] -= pitch - 1;
                        let total = self.to_vec(&self.fold(
                            &Formula::copy(),
                            &[row],
                            [1, pitch],
                            fold,
                            [false; 2],
                        )?)?;
                        Csr::of_singles(1, [(0, total[0])])
                    }
                    Some((matrix, _)) => self.to_csr(matrix)?,
                    None => self.on_union(formula, cell)?,
                };
                for ([row, col], value) in stored.entries() {
                    let at = row * steps[0] + col * steps[1];
                    (totals[at], omitted[at]) = (combine.of(totals[at], value), omitted[at] - 1);
                }
            }
            for (total, count) in totals.iter_mut().zip(omitted).filter(|(_, count)| *count > 0) {
                *total = combine
                    .of(*total, if fold == Fold::Sum { background * count as f64 } else { *background });
            }
        }
        self.intake().dense(shape, &totals)
    }
}

/// Those of a packed matrix that is repeated along its axes of length 1.
fn steps_of([rows, cols]: Shape) -> [usize; 2] {
    [if rows == 1 { 0 } else { cols }, usize::from(cols > 1)]
}

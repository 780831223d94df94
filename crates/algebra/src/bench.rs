//! Cells of matrices on a desk, in the form that a backend takes. All of the algebra's `unsafe` is here.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use firesteel_core::{Dense, Error, Fold, Formula, Result, Sparse, Work};
use firesteel_engine::{AtHand, Blob, Desk, Sheet};

use crate::matrix::Matrix;
use crate::region::{Region, Shape, area, flipped_if};
use crate::tile::{Source, Tile};

/// A cell of a result, while it is written.
pub struct Draft {
    sheet: Sheet,
    region: Region,
    is_transposed: bool,
}

fn laid_out(address: u64, shape: Shape, is_transposed: bool) -> Dense {
    let packed = Dense::packed(address, flipped_if(is_transposed, shape));
    if is_transposed { packed.transposed() } else { packed }
}

impl Draft {
    fn dense(&self) -> Dense {
        laid_out(self.sheet.held.address, self.region.shape, self.is_transposed)
    }
}

/// Each method checks that its shapes agree. Tiles lie within their sources, since they are only ever cut.
pub struct Bench<'a, 'b> {
    desk: &'a mut Desk<'b>,
    /// The operands of the next piece of work.
    held: Vec<AtHand>,
    is_stopped: &'a AtomicBool,
}

impl<'a, 'b> Bench<'a, 'b> {
    pub fn new(desk: &'a mut Desk<'b>, is_stopped: &'a AtomicBool) -> Self {
        Self { desk, held: Vec::new(), is_stopped }
    }

    pub fn station(&self) -> usize {
        self.desk.station
    }

    /// Not initialised.
    pub fn draft(&mut self, region: Region, is_transposed: bool) -> Result<Draft> {
        Ok(Draft { sheet: self.desk.sheet(8 * region.area())?, region, is_transposed })
    }

    pub fn keep(&mut self, draft: Draft) -> Result<Tile> {
        Ok(Tile::packed(draft.region, self.desk.keep(draft.sheet)?, draft.is_transposed))
    }

    fn address(&mut self, blob: &Blob) -> Result<u64> {
        let held = self.desk.hold(blob)?;
        self.held.push(held.clone());
        Ok(held.address)
    }

    /// `None` unless it is stored with its zeros.
    fn view(&mut self, tile: &Tile) -> Result<Option<Dense>> {
        let Source::Dense { values, pitch } = &tile.source else { return Ok(None) };
        let Region { origin, shape } = tile.in_source();
        let view =
            Dense { address: self.address(&values.blob)?, shape, steps: [*pitch, 1] }.part(origin, shape);
        Ok(Some(if tile.is_transposed { view.transposed() } else { view }))
    }

    /// As it lies in its source, whether or not the tile is transposed.
    fn compressed(&mut self, tile: &Tile) -> Result<Sparse> {
        let Source::Sparse(compressed) = &tile.source else { unreachable!("only sparse tiles come here") };
        let (Region { origin, shape }, whole) = (tile.in_source(), compressed.pattern.shape);
        let pattern = self.address(&compressed.pattern.blob)?;
        Ok(Sparse {
            offsets: pattern + 8 * origin[0] as u64,
            indices: pattern + 8 * (whole[0] + 1) as u64,
            values: self.address(&compressed.values.blob)?,
            shape,
            first_col: origin[1],
            is_cut: shape[1] < whole[1],
            row_entries: (tile.density() * shape[1] as f64).ceil() as usize,
        })
    }

    fn sparse_window(&mut self, cell: &Matrix) -> Result<Sparse> {
        assert!(cell.tiles[0].region.shape == cell.shape && !cell.tiles[0].is_transposed);
        self.compressed(&cell.tiles[0])
    }

    /// The cell where it lies if it can be, and else a copy of its tiles.
    fn window(&mut self, cell: &Matrix, needs_rows: bool) -> Result<Dense> {
        if let [tile] = &*cell.tiles
            && tile.region.shape == cell.shape
            && let Some(view) = self.view(tile)?.filter(|view| view.has_contiguous_rows() || !needs_rows)
        {
            return Ok(view);
        }
        let scratch = self.desk.scratch(8 * area(cell.shape))?;
        let window = laid_out(scratch.address, cell.shape, !needs_rows && runs_down(cell));
        self.held.push(scratch);
        let held = self.held.len();
        if cell.omits_zeros() {
            // SAFETY: the scratch has the cell's size.
            unsafe { self.desk.start(&Work::Map { formula: &Formula::constant(0.0), inputs: &[] }, window)? };
        }
        for tile in cell.tiles.iter() {
            let to = window.part(tile.region.origin, tile.region.shape);
            let as_source = if tile.is_transposed { to.transposed() } else { to };
            // SAFETY: the tile lies within the cell, and its source is held.
            unsafe {
                match tile.source {
                    Source::Sparse(_) => {
                        let from = self.compressed(tile)?;
                        self.desk.start(&Work::Scatter(from), as_source)
                    }
                    Source::Random(random) => {
                        self.desk.start(&Work::Random { random, origin: tile.corner }, as_source)
                    }
                    Source::Constant(value) => {
                        self.desk.start(&Work::Map { formula: &Formula::constant(value), inputs: &[] }, to)
                    }
                    _ => {
                        let from = self.view(tile)?.expect("the tile is in this process");
                        self.desk.start(&Work::Map { formula: &Formula::copy(), inputs: &[from] }, to)
                    }
                }?
            };
            self.held.truncate(held);
        }
        Ok(window)
    }

    fn stretched(&mut self, cells: &[Matrix], shape: Shape) -> Result<Vec<Dense>> {
        assert!(cells.iter().all(|cell| (0..2).all(|axis| [1, shape[axis]].contains(&cell.shape[axis]))));
        cells.iter().map(|cell| Ok(self.window(cell, false)?.stretched(shape))).collect()
    }

    /// # Safety
    /// As for `Desk::start`.
    unsafe fn start(&mut self, work: &Work<'_>, to: Dense) -> Result<()> {
        if self.is_stopped.load(Relaxed) {
            return Err(Error::Misuse("the step was stopped".into()));
        }
        // SAFETY: as the caller promises.
        unsafe { self.desk.start(work, to) }.map(|()| self.held.clear())
    }

    pub fn map(&mut self, formula: &Formula, cells: &[Matrix], to: &mut Draft) -> Result<()> {
        let inputs = &self.stretched(cells, to.region.shape)?;
        // SAFETY: the inputs have the draft's shape.
        unsafe { self.start(&Work::Map { formula, inputs }, to.dense()) }
    }

    /// Combines the fold over `shape` with the entries of `to` in `own`, which is 1 along each folded axis.
    pub fn fold(
        &mut self,
        formula: &Formula,
        cells: &[Matrix],
        shape: Shape,
        fold: Fold,
        own: Region,
        to: &mut Draft,
    ) -> Result<()> {
        assert!(to.region.shape.contains(&1) && own.overlap(Region::whole(to.region.shape)) == Some(own));
        assert!((0..2).all(|axis| [1, shape[axis]].contains(&own.shape[axis])));
        let inputs = &self.stretched(cells, shape)?;
        let to = Dense::packed(to.dense().part(own.origin, own.shape).address, own.shape);
        // SAFETY: a run of a vector is packed.
        unsafe { self.start(&Work::Fold { formula, inputs, shape, fold, adds: true }, to) }
    }

    /// Adds Mᵀ·(M·x) to the draft.
    pub fn normal(&mut self, matrix: &Matrix, vector: &Matrix, to: &mut Draft) -> Result<()> {
        assert!(vector.shape == [matrix.shape[1], 1] && to.region.shape == vector.shape);
        let work = Work::Normal { matrix: self.window(matrix, true)?, vector: self.window(vector, false)? };
        // SAFETY: the shapes agree, and the draft is packed.
        unsafe { self.start(&work, to.dense()) }
    }

    /// A factor that `is_sparse` is one tile that is not transposed. Then the left one is, and the product adds.
    pub fn multiply(
        &mut self,
        [left, right]: [&Matrix; 2],
        is_sparse: [bool; 2],
        is_symmetric: bool,
        adds: bool,
        to: &mut Draft,
    ) -> Result<()> {
        assert!(
            left.shape[1] == right.shape[0]
                && to.region.shape == [left.shape[0], right.shape[1]]
                && !to.is_transposed
        );
        let work = match is_sparse {
            [true, true] => {
                Work::SparseBySparse { left: self.sparse_window(left)?, right: self.sparse_window(right)? }
            }
            [true, false] => {
                Work::SparseByDense { left: self.sparse_window(left)?, right: self.window(right, true)? }
            }
            _ => {
                let left = self.window(left, false)?;
                let right = if is_symmetric { left.transposed() } else { self.window(right, false)? };
                Work::Product { left, right, is_symmetric, adds }
            }
        };
        // SAFETY: the shapes agree, and the draft is packed.
        unsafe { self.start(&work, to.dense()) }
    }
}

/// Whether the cell's memory runs down its columns.
pub fn runs_down(cell: &Matrix) -> bool {
    cell.tiles.first().is_some_and(|tile| tile.is_transposed)
}

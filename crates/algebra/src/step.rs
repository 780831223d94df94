//! The steps of a physical plan, and how one process runs each on whole matrices.

use std::fmt;

use firesteel_core::{Fold, Formula, Random, Result, Term};
use firesteel_learn::factor;
use serde::{Deserialize, Serialize};

use crate::csr::Csr;
use crate::matrix::Matrix;
use crate::product::Pairing;
use crate::region::{Region, Shape, area};
use crate::site::Site;
use crate::tile::{Source, Tile};

/// Moves no data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum View {
    Transpose,
    Slice(Region),
    Stack(usize),
    Constant(u64),
    Random(Random),
}

/// Takes whole matrices, in the host memory of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Whole {
    Solve,
    Cholesky,
    /// A row of eigenvalues, above their vectors.
    Eigh,
    /// The diagonal matrix of a row.
    Diag,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    View(View),
    Map(Formula),
    Fold {
        formula: Formula,
        fold: Fold,
        keeps: [bool; 2],
    },
    Product(Pairing),
    /// Mᵀ·(M·x), from M and a column x.
    Normal,
    /// Adds any number of inputs.
    Total,
    /// Of a square, as a row.
    Diagonal,
    Whole(Whole),
}

impl View {
    pub fn of(self, inputs: &[Matrix], shape: Shape) -> Matrix {
        match self {
            Self::Transpose => inputs[0].transposed(),
            Self::Slice(region) => inputs[0].cut(region),
            Self::Stack(axis) => Matrix::stacked(axis, inputs),
            Self::Constant(0) => Matrix::zeros(shape),
            Self::Constant(bits) => Matrix::of(shape, Source::Constant(f64::from_bits(bits))),
            Self::Random(random) => Matrix::of(shape, Source::Random(random)),
        }
    }
}

impl Site {
    /// `domain` is the result's shape, or for a fold the shape that is folded.
    pub(crate) fn run(&self, step: &Step, inputs: &[Matrix], domain: Shape) -> Result<Matrix> {
        match step {
            Step::View(view) => Ok(view.of(inputs, domain)),
            Step::Map(formula) => self.map(formula, inputs, domain),
            Step::Fold { formula, fold, keeps } => self.fold(formula, inputs, domain, *fold, *keeps),
            Step::Product(pairing) => self.product(&inputs[0], &inputs[1], *pairing),
            Step::Normal => self.normal(&inputs[0], &inputs[1]),
            Step::Total => self.merge(Fold::Sum, inputs.iter().cloned(), domain),
            Step::Diagonal => self.diagonal(&inputs[0]),
            Step::Whole(_) if area(domain) == 0 => Ok(Matrix::zeros(domain)),
            Step::Whole(whole) => {
                let (first, cores) = (self.to_vec(&inputs[0])?, self.workspace.threads);
                let result = match whole {
                    Whole::Diag => {
                        return self
                            .intake()
                            .sparse(&Csr::of_singles(domain[1], first.into_iter().enumerate()));
                    }
                    Whole::Cholesky => factor::cholesky(&first, cores)?,
                    Whole::Eigh => factor::eigh(&first, cores)?,
                    Whole::Solve => {
                        let mut sides = self.to_vec(&inputs[1])?;
                        factor::solve(&first, &mut sides, cores).map(|()| sides)?
                    }
                };
                self.intake().dense(domain, &result)
            }
        }
    }

    fn diagonal(&self, square: &Matrix) -> Result<Matrix> {
        let mut values = firesteel_core::zeroed(square.shape[0])?;
        for (span, tile) in square.tiles.iter().filter_map(on_diagonal) {
            let (own, to) = (Matrix::new(tile.region.shape, [tile.clone()]), &mut values[span]);
            let [top, left] = tile.corner;
            match &tile.source {
                Source::Dense { values, pitch } => {
                    let source = Source::Dense { values: values.clone(), pitch: pitch + 1 };
                    let line = Tile {
                        corner: [0, top * pitch + left],
                        ..Tile::new(Region::whole([to.len(), 1]), source)
                    };
                    self.read_into(&Matrix::new([to.len(), 1], [line]), to)?;
                }
                Source::Constant(value) => to.fill(*value),
                Source::Random(random) => {
                    to.iter_mut().enumerate().for_each(|(at, to)| *to = random.at(top + at, left + at))
                }
                _ => self
                    .to_csr(&own)?
                    .entries()
                    .filter(|([row, col], _)| row == col)
                    .for_each(|([at, _], x)| to[at] = x),
            }
        }
        self.intake().dense([1, values.len()], &values)
    }
}

/// The run of the diagonal that crosses a tile, and the square of the tile around it.
pub fn on_diagonal(tile: &Tile) -> Option<(std::ops::Range<usize>, Tile)> {
    let square = tile.region.overlap(tile.region.transposed())?;
    Some((square.span(0), tile.cut(square)?))
}

/// Terms that are used once are written in place, and the others are named first.
fn write_formula(out: &mut fmt::Formatter<'_>, formula: &Formula) -> fmt::Result {
    let operands = |term: &Term| match *term {
        Term::Input(_) | Term::Constant(_) => vec![],
        Term::Unary(_, x) => vec![x],
        Term::Binary(_, a, b) => vec![a, b],
        Term::Where(test, a, b) => vec![test, a, b],
    };
    let (used, mut texts): (Vec<usize>, Vec<String>) =
        (formula.0.iter().flat_map(operands).collect(), Vec::new());
    for (at, term) in formula.0.iter().enumerate() {
        let list =
            operands(term).into_iter().map(|operand| texts[operand].as_str()).collect::<Vec<_>>().join(", ");
        let text = match *term {
            Term::Input(input) => format!("x{input}"),
            Term::Constant(bits) => format!("{:?}", f64::from_bits(bits)),
            Term::Unary(unary, _) => format!("{}({list})", unary.name()),
            Term::Binary(binary, ..) => format!("{}({list})", binary.name()),
            Term::Where(..) => format!("where({list})"),
        };
        let is_shared = !list.is_empty() && used.iter().filter(|&&operand| operand == at).count() > 1;
        if is_shared {
            write!(out, "t{at} = {text}; ")?;
        }
        texts.push(if is_shared { format!("t{at}") } else { text });
    }
    out.write_str(&texts[texts.len() - 1])
}

pub fn fold_in_words(fold: Fold, keeps: [bool; 2]) -> String {
    let over = if keeps[0] {
        " of each row"
    } else if keeps[1] {
        " of each column"
    } else {
        ""
    };
    format!("{}{over}", fold.name())
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::View(View::Transpose) => out.write_str("transpose"),
            Self::View(View::Slice(region)) => {
                write!(out, "slice[{:?}, {:?}]", region.span(0), region.span(1))
            }
            Self::View(View::Stack(axis)) => out.write_str(["vstack", "hstack"][*axis]),
            Self::View(View::Constant(bits)) => write!(out, "{:?}", f64::from_bits(*bits)),
            Self::View(View::Random(Random { seed, is_normal })) => {
                write!(out, "{}[seed {seed}]", if *is_normal { "normal" } else { "uniform" })
            }
            Self::Map(formula) => {
                out.write_str("kernel[").and(write_formula(out, formula)).and(out.write_str("]"))
            }
            Self::Fold { formula, fold, keeps } => write!(out, "kernel[{}: ", fold_in_words(*fold, *keeps))
                .and(write_formula(out, formula))
                .and(out.write_str("]")),
            Self::Product(Pairing::General) => out.write_str("product"),
            Self::Product(Pairing::Symmetric) => out.write_str("gramian"),
            Self::Product(Pairing::Picking) => out.write_str("take"),
            Self::Normal => out.write_str("gramian times"),
            Self::Total => out.write_str("total"),
            Self::Diagonal => out.write_str("diagonal"),
            Self::Whole(whole) => out.write_str(&format!("{whole:?}").to_lowercase()),
        }
    }
}

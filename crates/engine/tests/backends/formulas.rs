//! Random expressions, each beside its value by plain loops.

use fastrand::Rng;
use firesteel_algebra::{Csr, Evaluator, Expr, Shape};
use firesteel_core::{Binary, Fold, Random, Unary};

#[derive(Clone)]
pub struct Known {
    pub expr: Expr,
    pub values: Vec<f64>,
}

impl Known {
    pub fn new(expr: Expr, entry: impl Fn(usize, usize) -> f64) -> Self {
        let [rows, cols] = expr.shape();
        Self { expr, values: (0..rows * cols).map(|at| entry(at / cols, at % cols)).collect() }
    }

    /// It broadcasts.
    pub fn at(&self, row: usize, col: usize) -> f64 {
        let [rows, cols] = self.expr.shape();
        self.values[row % rows * cols + col % cols]
    }

    pub fn t(&self) -> Self {
        Self::new(self.expr.t().unwrap(), |row, col| self.at(col, row))
    }

    pub fn times(&self, right: &Self) -> Self {
        let terms = |row, col| {
            (0..self.expr.shape()[1]).map(|inner| self.at(row, inner) * right.at(inner, col)).sum()
        };
        Self::new(self.expr.times(&right.expr).unwrap(), terms)
    }

    pub fn binary(&self, binary: Binary, other: &Self) -> Self {
        Self::new(self.expr.binary(binary, &other.expr).unwrap(), |row, col| {
            binary.of(self.at(row, col), other.at(row, col))
        })
    }

    pub fn fold(&self, fold: Fold, axis: Option<usize>) -> Self {
        let [rows, cols] = self.expr.shape();
        Self::new(self.expr.fold(fold, axis).unwrap(), |row, col| {
            let spans = [
                if axis == Some(1) { row..row + 1 } else { 0..rows },
                if axis == Some(0) { col..col + 1 } else { 0..cols },
            ];
            let entries = spans[0].clone().flat_map(|row| spans[1].clone().map(move |col| self.at(row, col)));
            entries.fold(fold.identity(), |total, x| fold.binary().of(total, x))
        })
    }
}

/// Its numbers are small integers, so every order of summing gives the same bits.
pub struct Inventor<'a> {
    pub evaluator: Evaluator<'a>,
    pub rng: Rng,
    pub longest: usize,
    pub has_nan: bool,
    pub earlier: Vec<Known>,
}

impl Inventor<'_> {
    pub fn side(&mut self) -> usize {
        match self.rng.usize(..24) {
            0 => 0,
            1..4 => 1,
            _ => self.longest / self.rng.usize(1..4),
        }
    }

    pub fn given(&mut self, shape: Shape, density: f64) -> Known {
        let number = |_| if self.rng.f64() < density { f64::from(self.rng.i8(-2..3)) } else { 0.0 };
        let mut values: Vec<f64> = (0..shape[0] * shape[1]).map(number).collect();
        if self.has_nan && !values.is_empty() && self.rng.usize(..4) == 0 {
            let at = self.rng.usize(..values.len());
            values[at] = self.rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap();
        }
        let mut intake = self.evaluator.site.intake();
        let matrix = if density < 1.0 {
            intake.sparse(&Csr::of_dense(shape, &values))
        } else {
            intake.dense(shape, &values)
        };
        Known { expr: matrix.unwrap().into(), values }
    }

    fn leaf(&mut self, shape: Shape) -> Known {
        let known = match self.rng.usize(..10) {
            0 => {
                let value = f64::from(self.rng.i8(0..3));
                Known::new(Expr::constant(value, shape).unwrap(), |_, _| value)
            }
            1 => {
                let random = Random { seed: self.rng.u64(..), is_normal: false };
                let uniform =
                    Known::new(Expr::random(random, shape).unwrap(), |row, col| random.at(row, col));
                uniform.binary(Binary::Less, &Known::new(Expr::number(0.5), |_, _| 0.5))
            }
            kind => self.given(shape, [1.0, 1.0, 0.2, 0.02][kind % 4]),
        };
        Known { expr: if self.rng.bool() { known.expr.spread().unwrap() } else { known.expr }, ..known }
    }

    pub fn invent(&mut self, shape: Shape, depth: usize) -> Known {
        let again = self
            .earlier
            .iter()
            .rfind(|known| known.expr.shape() == shape)
            .filter(|_| self.rng.usize(..5) == 0);
        if let Some(known) =
            again.filter(|known| known.values.iter().all(|x| !x.is_finite() || x.abs() < 100.0))
        {
            return known.clone();
        }
        let known = if depth == 0 { self.leaf(shape) } else { self.operation(shape, depth - 1) };
        self.earlier.push(known.clone());
        known
    }

    fn operation(&mut self, shape: Shape, depth: usize) -> Known {
        let ([rows, cols], other) = (shape, self.side());
        match self.rng.usize(..12) {
            0 if rows == cols => {
                let x = self.invent([other, rows], depth);
                x.t().times(&x)
            }
            0..3 => self.invent([rows, other], depth).times(&self.invent([other, cols], depth)),
            3 => self.invent([cols, rows], depth).t(),
            4 => {
                let (unary, x) = (
                    self.rng.choice([Unary::Negative, Unary::Abs, Unary::Sign]).unwrap(),
                    self.invent(shape, depth),
                );
                Known::new(x.expr.unary(unary).unwrap(), |row, col| unary.of(x.at(row, col)))
            }
            5 => {
                let (x, top) = (self.invent([rows + other, cols + 3], depth), self.rng.usize(..=other));
                Known::new(x.expr.slice([top..top + rows, 2..2 + cols]).unwrap(), |row, col| {
                    x.at(top + row, 2 + col)
                })
            }
            6 => {
                let split = self.rng.usize(..=rows);
                let [a, b] = [split, rows - split].map(|rows| self.invent([rows, cols], depth));
                Known {
                    expr: Expr::stack(0, &[&a.expr, &b.expr]).unwrap(),
                    values: [a.values, b.values].concat(),
                }
            }
            7 if rows == 1 && cols > 0 => {
                let x = self.invent([cols, cols + other], depth);
                Known::new(x.expr.diagonal().unwrap(), |_, at| x.at(at, at))
            }
            7 => {
                let (x, picks): (_, Vec<_>) = (
                    self.invent([other + 1, cols], depth),
                    (0..rows).map(|_| self.rng.i64(0..=other as i64)).collect(),
                );
                let selection = self.evaluator.site.intake().selection(&picks, other + 1).unwrap();
                Known::new(x.expr.rows_picked_by(&selection.into()).unwrap(), |row, col| {
                    x.at(picks[row] as usize, col)
                })
            }
            8 | 9 if shape.contains(&1) => {
                let fold = *self.rng.choice(Fold::ALL).unwrap();
                let axis = Some(usize::from(rows != 1)).filter(|_| shape != [1, 1]);
                self.invent(shape.map(|len| if len == 1 { other + 1 } else { len }), depth).fold(fold, axis)
            }
            8 => {
                let [test, a, b] = [(); 3].map(|()| self.invent(shape, depth));
                let entry = |row, col| if test.at(row, col) != 0.0 { a.at(row, col) } else { b.at(row, col) };
                Known::new(test.expr.choose(&a.expr, &b.expr).unwrap(), entry)
            }
            _ => {
                let exact = Binary::ALL
                    .iter()
                    .copied()
                    .filter(|binary| ![Binary::Divide, Binary::Power].contains(binary));
                let binary = self.rng.choice(exact.chain([Binary::Multiply; 3]).collect::<Vec<_>>()).unwrap();
                let narrower = shape.map(|len| if self.rng.usize(..3) == 0 { 1 } else { len });
                let [a, b] = [shape, narrower].map(|shape| self.invent(shape, depth));
                if self.rng.bool() { a.binary(binary, &b) } else { b.binary(binary, &a) }
            }
        }
    }
}

//! Thin QR by rounds of Cholesky QR, each of which is a Gramian and a product: X ← X·R⁻¹ with Rᵀ·R = XᵀX.

use firesteel_core::{Binary, Error, Fold, Random, Result, Unary};
use firesteel_learn::factor::{Whitener, householder_signs};

use crate::evaluator::Evaluator;
use crate::expr::Expr;
use crate::region::Shape;

/// A round gains a factor of about 10⁶ on the condition, which the noise keeps under 10¹⁸.
const MOST_ROUNDS: usize = 8;
/// From here one more round makes the columns orthonormal to rounding.
const NEARLY_ORTHOGONAL: f64 = 1.0;
/// From here a product with the explicit inverse loses digits that a triangular solve would keep.
const NEEDS_REFINEMENT: f64 = 1e3;
/// Squares of columns outside this range overflow, or lose digits to underflow.
const SAFE_SQUARES: std::ops::Range<f64> = 1e-200..1e200;

/// X·`inverse` is Q, and `upper` is R.
struct Rounds {
    x: Expr,
    inverse: Expr,
    upper: Expr,
}

impl Evaluator<'_> {
    pub(crate) fn given(&self, shape: Shape, values: &[f64]) -> Result<Expr> {
        Ok(self.site.intake().dense(shape, values)?.into())
    }

    pub(crate) fn computed(&self, expr: &Expr) -> Result<Expr> {
        Ok(self.value(expr)?.into())
    }

    /// Stops once the skew is under `enough`.
    fn rounds(&self, a: &Expr, enough: f64) -> Result<Rounds> {
        let ([rows, side], cores) = (a.shape(), self.site.workspace.threads);
        Expr::require_factorable(side, "qr")?;
        let gramian_of = |x: &Expr| self.numbers(&x.t()?.times(x)?);
        let mut x = self.computed(a)?;
        let (mut gramian, mut units) = (gramian_of(&x)?, vec![1.0; side]);
        if !gramian.iter().step_by(side + 1).all(|square| SAFE_SQUARES.contains(square)) {
            let largest = self.numbers(&x.unary(Unary::Abs)?.fold(Fold::Max, Some(0))?)?;
            if !largest.iter().all(|size| size.is_finite()) {
                return Err(Error::BadInput("a matrix with NaN or infinity cannot be decomposed".into()));
            }
            units = largest.iter().map(|size| size.log2().floor().exp2()).collect();
            let divisors: Vec<_> = units.iter().map(|&unit| if unit > 0.0 { unit } else { 1.0 }).collect();
            x = self.computed(&x.binary(Binary::Divide, &self.given([1, side], &divisors)?)?)?;
            gramian = gramian_of(&x)?;
        }
        let mut whitener = Whitener::of(&gramian, cores)?;
        if whitener.is_shifted {
            // Noise of the size of rounding gives columns that depend on the others a direction of their own.
            let lengths = gramian
                .iter()
                .step_by(side + 1)
                .map(|&square| if square > 0.0 { square.sqrt() } else { 1.0 });
            let sizes: Vec<_> =
                lengths.map(|length| 2.0 * f64::EPSILON * length / (rows as f64).sqrt()).collect();
            let noise = Expr::random(Random { seed: 0x5152, is_normal: true }, x.shape())?;
            x = self.computed(
                &x.binary(Binary::Add, &noise.binary(Binary::Multiply, &self.given([1, side], &sizes)?)?)?,
            )?;
            whitener = Whitener::of(&gramian_of(&x)?, cores)?;
        }

        let mut total = self.given([1, side], &units)?.diag()?;
        for _ in 0..MOST_ROUNDS {
            let (upper, inverse) =
                (self.given([side; 2], &whitener.upper)?, self.given([side; 2], &whitener.inverse)?);
            total = upper.times(&total)?;
            if whitener.skew <= enough && !whitener.is_shifted {
                return Ok(Rounds { x, inverse, upper: total });
            }
            let mut next = self.computed(&x.times(&inverse)?)?;
            if whitener.skew > NEEDS_REFINEMENT * side as f64 {
                let missed = x.binary(Binary::Subtract, &next.times(&upper)?)?;
                next = self.computed(&next.binary(Binary::Add, &missed.times(&inverse)?)?)?;
            }
            x = next;
            whitener = Whitener::of(&gramian_of(&x)?, cores)?;
        }
        Err(Error::Unsupported(format!(
            "the columns were not orthogonal after {MOST_ROUNDS} rounds of Cholesky QR"
        )))
    }

    /// Columns with the span of a tall matrix's, orthonormal to about 10⁻⁴.
    pub(crate) fn rough_basis(&self, tall: &Expr) -> Result<Expr> {
        let Rounds { x, inverse, .. } = self.rounds(tall, 1e12)?;
        self.computed(&x.times(&inverse)?)
    }

    /// Q and R of a tall matrix, where R's diagonal is not negative. Q is still a product.
    pub(crate) fn basis(&self, tall: &Expr) -> Result<[Expr; 2]> {
        let Rounds { x, inverse, upper } = self.rounds(tall, NEARLY_ORTHOGONAL)?;
        Ok([x.times(&inverse)?, upper])
    }

    /// Q and R of any matrix, with LAPACK's signs.
    pub fn qr(&self, a: &Expr) -> Result<[Expr; 2]> {
        let ([rows, cols], side) = (a.shape(), a.shape()[0].min(a.shape()[1]));
        if side == 0 {
            return Ok([Expr::constant(0.0, [rows, 0])?, Expr::constant(0.0, [0, cols])?]);
        }
        let a = self.computed(a)?;
        let Rounds { x, inverse, upper } = self.rounds(&a.slice([0..rows, 0..side])?, NEARLY_ORTHOGONAL)?;
        let q = self.computed(&x.times(&inverse)?)?;
        let tails = q.slice([side..rows, 0..side])?.unary(Unary::Abs)?.fold(Fold::Sum, Some(0))?;
        let signs = householder_signs(self.numbers(&q.slice([0..side, 0..side])?)?, &self.numbers(&tails)?);
        let signs = self.given([1, side], &signs)?;
        let q = self.computed(&q.binary(Binary::Multiply, &signs)?)?;
        // Adding 0 turns each −0 below the diagonal into 0.
        let upper = upper.binary(Binary::Multiply, &signs.t()?)?.binary(Binary::Add, &Expr::number(0.0))?;
        let r = Expr::stack(1, &[&upper, &q.t()?.times(&a.slice([0..rows, side..cols])?)?])?;
        Ok([q, self.computed(&r)?])
    }
}

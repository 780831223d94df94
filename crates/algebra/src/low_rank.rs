//! Low-rank decompositions, which touch their matrix only through its products with narrow ones.

use firesteel_core::{Binary, Error, Fold, Random, Result};
use firesteel_learn::factor;

use crate::evaluator::Evaluator;
use crate::expr::Expr;
use crate::region::in_words;
use crate::tile::DENSE_FROM;

#[derive(Clone, Copy, Debug)]
pub struct Sketch {
    pub rank: usize,
    pub oversample: usize,
    pub power_iterations: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Alternation {
    pub rank: usize,
    pub regularization: f64,
    pub max_iterations: usize,
    /// It stops once a turn lowers the error by less than this share.
    pub tolerance: f64,
    pub seed: u64,
}

/// A − 1·μ, which is never formed.
struct Centred {
    a: Expr,
    means: Option<Expr>,
}

impl Centred {
    fn times(&self, x: &Expr) -> Result<Expr> {
        let product = self.a.times(x)?;
        self.means
            .as_ref()
            .map_or(Ok(product.clone()), |means| product.binary(Binary::Subtract, &means.times(x)?))
    }

    fn transposed_times(&self, y: &Expr) -> Result<Expr> {
        let product = self.a.t()?.times(y)?;
        let Some(means) = &self.means else { return Ok(product) };
        product.binary(Binary::Subtract, &means.t()?.binary(Binary::Multiply, &y.fold(Fold::Sum, Some(0))?)?)
    }
}

fn require_rank(a: &Expr, rank: usize) -> Result<()> {
    let most = a.shape()[0].min(a.shape()[1]);
    let refusal = || {
        Error::BadInput(format!(
            "k must be from 1 to {most} for the shape {}, not {rank}",
            in_words(a.shape())
        ))
    };
    (1..=most).contains(&rank).then_some(()).ok_or_else(refusal)
}

impl Evaluator<'_> {
    /// U, a row of singular values, and V (Halko, Martinsson and Tropp, 2011, algorithms 4.4 and 5.1).
    pub fn dssvd(&self, a: &Expr, sketch: Sketch) -> Result<[Expr; 3]> {
        require_rank(a, sketch.rank)?;
        self.sketched_svd(&Centred { a: self.computed(a)?, means: None }, sketch)
    }

    /// The same for A less its column means.
    pub fn dspca(&self, a: &Expr, sketch: Sketch) -> Result<[Expr; 3]> {
        require_rank(a, sketch.rank)?;
        let value = self.value(a)?;
        let (is_dense, a) = (value.density() > DENSE_FROM, Expr::from(value));
        let means = self.computed(
            &a.fold(Fold::Sum, Some(0))?.binary(Binary::Divide, &Expr::number(a.shape()[0] as f64))?,
        )?;
        // Subtracting first keeps the digits of columns whose mean is far larger than their spread.
        let centred = match is_dense {
            true => Centred { a: self.computed(&a.binary(Binary::Subtract, &means)?)?, means: None },
            false => Centred { a, means: Some(means) },
        };
        self.sketched_svd(&centred, sketch)
    }

    fn sketched_svd(&self, centred: &Centred, sketch: Sketch) -> Result<[Expr; 3]> {
        let ([rows, cols], rank) = (centred.a.shape(), sketch.rank);
        let width = rank.saturating_add(sketch.oversample).min(rows).min(cols);
        let mut range =
            centred.times(&Expr::random(Random { seed: sketch.seed, is_normal: true }, [cols, width])?)?;
        for _ in 0..sketch.power_iterations {
            range =
                centred.times(&self.rough_basis(&centred.transposed_times(&self.rough_basis(&range)?)?)?)?;
        }
        // A ≈ Q·(AᵀQ)ᵀ = Q·(P·R)ᵀ, and R = X·s·Yᵀ.
        let q = self.computed(&self.basis(&range)?[0])?;
        let [p, r] = self.basis(&centred.transposed_times(&q)?)?;
        let [x, s, y] = factor::svd(&self.numbers(&r)?, self.site.workspace.threads)?;
        let leading = |square: &[f64]| self.given([width; 2], square)?.slice([0..width, 0..rank]);
        let v = self.computed(&p.times(&leading(&x)?)?)?;
        // The largest entry of each column of V is positive, whatever the backend.
        let excess = v.fold(Fold::Max, Some(0))?.binary(Binary::Add, &v.fold(Fold::Min, Some(0))?)?;
        let signs = excess
            .binary(Binary::Less, &Expr::number(0.0))?
            .choose(&Expr::number(-1.0), &Expr::number(1.0))?;
        let u = q.times(&leading(&y)?.binary(Binary::Multiply, &signs)?)?;
        let [u, v] = self.values([&u, &v.binary(Binary::Multiply, &signs)?])?;
        Ok([u.into(), self.given([1, rank], &s[..rank])?, v.into()])
    }

    /// U and V that lower ‖A − U·Vᵀ‖² + λ·(‖U‖² + ‖V‖²) in turn, and a row with the root mean square error after each turn.
    pub fn dals(&self, a: &Expr, alternation: Alternation) -> Result<[Expr; 3]> {
        let Alternation { rank, regularization, max_iterations, tolerance, seed } = alternation;
        require_rank(a, rank)?;
        if !(regularization >= 0.0 && regularization.is_finite() && tolerance >= 0.0 && max_iterations > 0) {
            return Err(Error::BadInput(
                "dals needs a regularization and a tolerance of 0 or more, and at least one iteration".into(),
            ));
        }
        let (a, entries) = (self.computed(a)?, a.shape()[0] as f64 * a.shape()[1] as f64);
        let dot = |x: &Expr, y: &Expr| x.binary(Binary::Multiply, y)?.fold(Fold::Sum, None);
        let squares = self.numbers(&dot(&a, &a)?)?[0];
        if !squares.is_finite() {
            return Err(Error::BadInput(
                "dals cannot take NaN or infinity, or entries too large to square".into(),
            ));
        }
        // Directions that are only rounding are left out, so a rank above the matrix's own has a solution too.
        let inverse = |gramian: &Expr| {
            let both = gramian.eigh()?;
            let (values, vectors) = (both.slice([0..1, 0..rank])?, both.slice([1..rank + 1, 0..rank])?);
            let least = values.fold(Fold::Max, None)?.binary(Binary::Multiply, &Expr::number(1e-14))?;
            let raised = values.binary(Binary::Add, &Expr::number(regularization))?;
            let divisors =
                least.binary(Binary::Less, &raised)?.choose(&raised, &Expr::number(f64::INFINITY))?;
            self.computed(&vectors.binary(Binary::Divide, &divisors)?.times(&vectors.t()?)?)
        };
        let mut u = Expr::random(Random { seed, is_normal: true }, [a.shape()[0], rank])?;
        let (mut of_u, mut errors) = (u.t()?.times(&u)?, Vec::<f64>::new());
        loop {
            let v = self.computed(&self.computed(&a.t()?.times(&u)?)?.times(&inverse(&of_u)?)?)?;
            let [of_v, av] = self.values([&v.t()?.times(&v)?, &a.times(&v)?])?.map(Expr::from);
            u = self.computed(&av.times(&inverse(&of_v)?)?)?;
            of_u = u.t()?.times(&u)?;
            // ‖A − U·Vᵀ‖² = ‖A‖² − 2·⟨U, A·V⟩ + ⟨UᵀU, VᵀV⟩
            let terms = self.numbers(&Expr::stack(1, &[&dot(&u, &av)?, &dot(&of_u, &of_v)?])?)?;
            let error = ((squares - 2.0 * terms[0] + terms[1]).max(0.0) / entries).sqrt();
            let has_settled = errors.last().is_some_and(|last| (last - error).abs() < tolerance * last);
            errors.push(error);
            if has_settled || errors.len() == max_iterations {
                return Ok([u, v, self.given([1, errors.len()], &errors)?]);
            }
        }
    }
}

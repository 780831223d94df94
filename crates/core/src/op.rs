//! Work, described as data. Every result is a vector of sums over rows, so results merge by addition.

use crate::{Error, Result};

/// The sums per column in `Statistic::Moments`.
pub const MOMENTS: usize = 4;

/// ln 2⁻¹⁰⁷⁵. Spark takes the logarithm of the softmax, so a smaller probability costs +∞.
/// Breeze's line searches treat +∞ specially: we keep the habit in order to follow Spark's iterates.
pub const LN_SMALLEST_PROBABILITY: f64 = -745.133_219_101_941_2;

/// A loss ℓ(m, y) of a row's margins m and label y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// One margin: ℓ = ln(1 + eᵐ) − y·m, with y in {0, 1}.
    Logistic,
    /// One margin per class: ℓ = ln Σₖ exp(mₖ) − m_y.
    Softmax { classes: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    /// For each column, over its stored entries: [Σ (w > 0), Σ w, Σ w·x, Σ w·x²].
    /// Rows of weight zero are multiplied in too, so any NaN or infinity shows in the sums.
    Moments,
    /// With K margins mₖ = Σⱼ xⱼ·B[j·K + k] + B[cols·K + k]: the gradient of Σ w·ℓ, laid out as B,
    /// and then Σ w·ℓ itself. Rows of weight zero add nothing.
    Gradient(Loss),
    /// What the Hessian is made of: Σ z·zᵀ, row-major, and zero above the diagonal. A row's z[j·K + k] is
    /// φₖ·xⱼ, with x_cols = 1. With its probabilities p, φ is √(w·p·(1 − p)) for the logistic loss, and
    /// √w·p for the softmax.
    Curvature(Loss),
}

impl Statistic {
    /// The number of moments, or of margins.
    pub fn width(self) -> usize {
        match self {
            Self::Moments => MOMENTS,
            Self::Gradient(loss) | Self::Curvature(loss) => match loss {
                Loss::Logistic => 1,
                Loss::Softmax { classes } => classes,
            },
        }
    }

    pub fn coefficient_count(self, cols: usize) -> usize {
        if self == Self::Moments { 0 } else { (cols + 1) * self.width() }
    }
}

/// A statistic with arguments whose lengths are known to fit.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Op<'a> {
    pub statistic: Statistic,
    pub cols: usize,
    /// B, unless the statistic is the moments.
    pub coefficients: &'a [f64],
    /// Subtracted from every *stored* entry of its column as it is read, so that a large mean
    /// costs no digits. A gradient over float32 rows takes only shifts that are float32 numbers.
    pub shift: Option<&'a [f64]>,
}

impl<'a> Op<'a> {
    pub fn new(
        statistic: Statistic,
        cols: usize,
        coefficients: &'a [f64],
        shift: Option<&'a [f64]>,
    ) -> Result<Self> {
        let expected = statistic.coefficient_count(cols);
        let shift_fits = shift.is_none_or(|shift| shift.len() == cols);
        if cols == 0 || statistic.width() == 0 || coefficients.len() != expected || !shift_fits {
            let given = coefficients.len();
            return Err(Error::Misuse(format!(
                "{statistic:?} of {cols} columns does not fit its shift or its {given} coefficients"
            )));
        }
        Ok(Self { statistic, cols, coefficients, shift })
    }

    pub fn result_len(&self) -> usize {
        match self.statistic {
            Statistic::Moments => self.cols * MOMENTS,
            Statistic::Gradient(_) => self.coefficients.len() + 1,
            Statistic::Curvature(_) => self.coefficients.len().saturating_pow(2),
        }
    }
}

/// Merges two results.
pub fn add_to(total: &mut [f64], sums: &[f64]) {
    total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
}

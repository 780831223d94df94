//! Work, described as data. Every result is a vector of sums over rows, so results merge by addition.

use crate::{Error, Glm, Loss, Result};

/// The sums per column in `Statistic::Moments`.
pub const MOMENTS: usize = 4;
/// The sums of each group beside its planes, in `Statistic::Groups`.
pub const TALLIES: usize = 4;

/// A squared distance below this share of the row's squared norm has lost its digits in ‖x‖² − 2x·c + ‖c‖².
/// The nearest centre of such a row is found again from the differences.
pub const CANCELLED: f64 = 1e-7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Metric {
    Euclidean,
    /// The same, but a sparse row ranks the centres by (|x|² + |c|²) − 2x·c, where each length is a rounded root
    /// and each sum is in order. That is how Spark breaks ties, and rows of indicators have many.
    ByLengths,
    /// Each row is scaled to length 1, which the centres have too. A row of zeros is at distance NaN.
    Cosine,
}

/// What decides a row's group, and what is summed there. The result has planes of `cols` sums
/// for each group. Then it has for each Σ w, the number of rows, and two tallies of the grouping's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    /// The label, among the coefficients, which ascend. One plane: Σ w·x. The tallies count the entries
    /// that are negative, and those that are neither 0 nor 1.
    LabelSums,
    /// The same, and the coefficients go on with a centre for each group. The planes are the `Moments`
    /// around that centre, and the first tally counts the rows of positive weight.
    LabelMoments,
    /// The nearest centre c, and of equal ones the first. The coefficients are the centres, and then their
    /// squared norms. One plane: Σ w·x. The first tally is Σ w·‖x − c‖².
    Nearest(Metric),
    /// The same without the plane.
    Census(Metric),
}

impl Grouping {
    pub fn planes(self) -> usize {
        match self {
            Self::Census(_) => 0,
            Self::LabelSums | Self::Nearest(_) => 1,
            Self::LabelMoments => MOMENTS,
        }
    }
}

/// B stands for the first (cols + 1)·K coefficients, which give a row K margins
/// mₖ = Σⱼ xⱼ·B[j·K + k] + B[cols·K + k]. A *square* is Σ z·zᵀ, row-major, and zero above the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Statistic {
    /// For each column, over its stored entries: [Σ (w > 0), Σ w, Σ w·x, Σ w·x²].
    /// Rows of weight zero are multiplied in too, so any NaN or infinity shows in the sums.
    Moments,
    /// The gradient of Σ w·ℓ, laid out as B, then Σ w·ℓ itself, and then the loss's weighted extras.
    /// Its parameters follow B. Rows of weight zero add nothing.
    Gradient(Loss),
    /// What the Hessian is made of: the square of z[j·K + k] = φₖ·xⱼ, with x_cols = 1. With a row's
    /// probabilities p, φ is √(w·p·(1 − p)) for the logistic loss, and √w·p for the softmax. For the
    /// squared loss it is √w. The coefficients are those of the gradient.
    Curvature(Loss),
    /// The square of z = √w·[x, 1, y − centre]. The one coefficient is the centre.
    Gram,
    /// The same with the working response and weight of a `Glm`. The coefficients are B, the centre, and
    /// the model's parameters.
    Reweighted,
    /// With so many groups.
    Groups(Grouping, usize),
    /// For each row, the ‖x − c‖² of `Grouping::Nearest` with so many centres, at the row's place.
    Distances { metric: Metric, centres: usize, rows: usize },
    /// The expectation step of so many Gaussians. Each has the coefficients μ, a row-major matrix R, and
    /// u and π, which give a row the density p = 2⁻⁵² + π·exp(u − ‖R·(x − μ)‖²/2). The result has for each
    /// the square of √(w·p/Σp)·[x − μ, 1]; then for each the rows whose first largest p it has; and then
    /// Σ w·ln Σp.
    Mixture(usize),
}

impl Statistic {
    /// As the doors to other languages call it.
    pub fn named(name: &str, width: usize) -> Result<Self> {
        Ok(match name {
            "moments" => Self::Moments,
            "gram" => Self::Gram,
            "reweighted" => Self::Reweighted,
            "mixture" => Self::Mixture(width),
            "label sums" => Self::Groups(Grouping::LabelSums, width),
            "label moments" => Self::Groups(Grouping::LabelMoments, width),
            "euclidean" => Self::Groups(Grouping::Nearest(Metric::Euclidean), width),
            "by lengths" => Self::Groups(Grouping::Nearest(Metric::ByLengths), width),
            "cosine" => Self::Groups(Grouping::Nearest(Metric::Cosine), width),
            "by lengths census" => Self::Groups(Grouping::Census(Metric::ByLengths), width),
            "cosine census" => Self::Groups(Grouping::Census(Metric::Cosine), width),
            _ => match name.strip_suffix(" curvature") {
                Some(name) => Self::Curvature(Loss::named(name, width)?),
                None => Self::Gradient(Loss::named(name, width)?),
            },
        })
    }

    /// The number of moments, margins, groups or components.
    pub fn width(self) -> usize {
        match self {
            Self::Moments => MOMENTS,
            Self::Gradient(loss) | Self::Curvature(loss) => loss.margins(),
            Self::Gram | Self::Reweighted => 1,
            Self::Groups(_, count) | Self::Distances { centres: count, .. } | Self::Mixture(count) => count,
        }
    }

    /// Of those that find each row's nearest centre.
    pub fn metric(self) -> Option<Metric> {
        match self {
            Self::Groups(Grouping::Nearest(metric) | Grouping::Census(metric), _)
            | Self::Distances { metric, .. } => Some(metric),
            _ => None,
        }
    }

    pub fn coefficient_count(self, cols: usize) -> usize {
        let each = |numbers: usize| numbers.saturating_mul(self.width());
        match self {
            Self::Moments => 0,
            Self::Gradient(loss) | Self::Curvature(loss) => each(cols + 1) + loss.extras(),
            Self::Gram => 1,
            Self::Reweighted => cols + 2 + Glm::PARAMETERS,
            Self::Groups(Grouping::LabelSums, _) => each(1),
            Self::Groups(..) | Self::Distances { .. } => each(cols + 1),
            Self::Mixture(_) => each(cols * (cols + 1) + 2),
        }
    }

    /// How many squares the result begins with, and their side.
    pub fn squares(self, cols: usize) -> Option<(usize, usize)> {
        match self {
            Self::Curvature(loss) => Some((1, (cols + 1) * loss.margins())),
            Self::Gram | Self::Reweighted => Some((1, cols + 2)),
            Self::Mixture(components) => Some((components, cols + 1)),
            _ => None,
        }
    }

    pub fn result_len(self, cols: usize) -> usize {
        let squares =
            self.squares(cols).map_or(0, |(count, side)| side.saturating_pow(2).saturating_mul(count));
        match self {
            Self::Moments => cols * MOMENTS,
            Self::Gradient(_) => self.coefficient_count(cols) + 1,
            Self::Curvature(_) | Self::Gram | Self::Reweighted => squares,
            Self::Groups(grouping, count) => (grouping.planes() * cols + TALLIES).saturating_mul(count),
            Self::Distances { rows, .. } => rows,
            Self::Mixture(components) => squares.saturating_add(components + 1),
        }
    }
}

/// A statistic with arguments whose lengths are known to fit.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Op<'a> {
    pub statistic: Statistic,
    pub cols: usize,
    pub coefficients: &'a [f64],
    /// Subtracted from every *stored* entry of its column as it is read, so that a large mean
    /// costs no digits. A gradient over float32 rows takes only shifts that are float32 numbers.
    /// Groups by label take none.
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
        let by_label =
            matches!(statistic, Statistic::Groups(Grouping::LabelSums | Grouping::LabelMoments, _));
        let shift_fits = shift.is_none_or(|shift| shift.len() == cols && !by_label);
        if cols == 0 || statistic.width() == 0 || coefficients.len() != expected || !shift_fits {
            let given = coefficients.len();
            return Err(Error::Misuse(format!(
                "{statistic:?} of {cols} columns does not fit its shift or its {given} coefficients"
            )));
        }
        if matches!(statistic, Statistic::Curvature(Loss::Simple(loss)) if loss != crate::SimpleLoss::Squared)
        {
            return Err(Error::Misuse(format!("there is no {statistic:?}")));
        }
        Ok(Self { statistic, cols, coefficients, shift })
    }

    pub fn result_len(&self) -> usize {
        self.statistic.result_len(self.cols)
    }

    /// The last coefficients.
    pub fn parameters<const N: usize>(&self) -> &'a [f64; N] {
        self.coefficients.last_chunk().expect("the statistic has so many parameters")
    }
}

/// Merges two results.
pub fn add_to(total: &mut [f64], sums: &[f64]) {
    total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
}

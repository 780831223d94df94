//! Losses ℓ(m, y) of a row's margins m and label y. The kernels have the same in losses.h.

use crate::{Error, Result};

/// ln 2⁻¹⁰⁷⁵. `spark.ml` takes the logarithm of the softmax, so a smaller probability costs +∞.
/// Breeze's line searches treat +∞ specially: we keep the habit in order to follow Spark's iterates.
pub const LN_SMALLEST_PROBABILITY: f64 = -745.133_219_101_941_2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// One margin: ℓ = ln(1 + eᵐ) − y·m, with y in {0, 1}.
    Logistic,
    /// One margin per class: ℓ = ln Σₖ exp(mₖ) − m_y, or +∞ for a tiny probability if it `underflows`.
    Softmax {
        classes: usize,
        underflows: bool,
    },
    Simple(SimpleLoss),
}

impl Loss {
    /// As `spark.ml` has it.
    pub const fn softmax(classes: usize) -> Self {
        Self::Softmax { classes, underflows: true }
    }

    /// As the doors to other languages call it.
    pub fn named(name: &str, margins: usize) -> Result<Self> {
        match name {
            "logistic" => Ok(Self::Logistic),
            "softmax" => Ok(Self::softmax(margins)),
            "finite softmax" => Ok(Self::Softmax { classes: margins, underflows: false }),
            "squared" => Ok(Self::Simple(SimpleLoss::Squared)),
            "hinge" => Ok(Self::Simple(SimpleLoss::Hinge)),
            "huber" => Ok(Self::Simple(SimpleLoss::Huber)),
            "survival" => Ok(Self::Simple(SimpleLoss::Survival)),
            _ => Err(Error::Misuse(format!("there is no loss named {name:?}"))),
        }
    }

    pub fn margins(self) -> usize {
        if let Self::Softmax { classes, .. } = self { classes } else { 1 }
    }

    /// The number of its parameters, and also of its extra sums.
    pub fn extras(self) -> usize {
        if let Self::Simple(_) = self { 2 } else { 0 }
    }
}

/// A loss of one margin, with two parameters and two extra sums. What it does not name is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SimpleLoss {
    /// ℓ = r²/2 with r = m − (y − centre)·scale. Parameters: centre and scale. Extras: |r| and m².
    Squared,
    /// ℓ = max(0, 1 − m·(2y − 1)), with y in {0, 1}.
    Hinge,
    /// ℓ = σ·(1 + H(z))/2 with z = (y − m)/σ, where H(z) is z² up to ε and 2ε|z| − ε² beyond.
    /// Parameters: σ and ε. Extra: ∂ℓ/∂σ.
    Huber,
    /// Weibull lifetimes |y|, censored if y < 0: ℓ = eᶻ + (y > 0)·(ln σ − z) with z = (ln |y| − m)/σ.
    /// Parameters: σ and ln σ. Extra: ∂ℓ/∂ln σ.
    Survival,
}

pub struct Terms {
    pub loss: f64,
    /// ∂ℓ/∂m.
    pub slope: f64,
    pub extras: [f64; 2],
}

impl SimpleLoss {
    pub const ALL: [Self; 4] = [Self::Squared, Self::Hinge, Self::Huber, Self::Survival];

    #[inline(always)]
    pub fn at(self, margin: f64, label: f64, parameters: [f64; 2]) -> Terms {
        match self {
            Self::Squared => {
                let r = margin - (label - parameters[0]) * parameters[1];
                Terms { loss: 0.5 * r * r, slope: r, extras: [r.abs(), margin * margin] }
            }
            Self::Hinge => {
                let sign = 2.0 * label - 1.0;
                let gap = 1.0 - sign * margin;
                let (loss, slope) = if gap > 0.0 { (gap, -sign) } else { (0.0, 0.0) };
                Terms { loss, slope, extras: [0.0; 2] }
            }
            Self::Huber => {
                let ([sigma, epsilon], r) = (parameters, label - margin);
                let z = if r.abs() <= sigma * epsilon { r / sigma } else { epsilon.copysign(r) };
                let by_sigma = 0.5 * (1.0 - z * z);
                Terms { loss: sigma * by_sigma + z * r, slope: -z, extras: [by_sigma, 0.0] }
            }
            Self::Survival => {
                let ([sigma, ln_sigma], event) = (parameters, f64::from(label > 0.0));
                let z = (label.abs().ln() - margin) / sigma;
                let excess = event - z.exp();
                let loss = event * (ln_sigma - z) + z.exp();
                Terms { loss, slope: excess / sigma, extras: [event + excess * z, 0.0] }
            }
        }
    }
}

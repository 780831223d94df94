//! A row's working response and weight in a generalised linear model, with Spark's limits on the mean.
//! The kernels have the same in reweighted.cl.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

/// How near a mean may come to the end of its range.
const MARGIN: f64 = 1e-16;
/// Where Spark's probit of such a mean lands: the quantile of 2⁻⁵³.
const WIDEST_PROBIT: f64 = 8.209_536_151_601_387;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Link {
    /// μᵖ, or ln μ for p = 0.
    Power(f64),
    Logit,
    Probit,
    CLogLog,
}

#[derive(Clone, Copy, Debug)]
pub struct Glm {
    /// Of a Tweedie family: 0 is Gaussian, 1 Poisson and 2 gamma. `None` is binomial.
    variance_power: Option<f64>,
    link: Link,
    /// The first step has no coefficients yet, and takes each mean from the label.
    is_start: bool,
}

impl Glm {
    pub const PARAMETERS: usize = 4;

    /// From the variance power, or −1 for binomial; the link, numbered from 0 as power, logit, probit and
    /// complementary log-log; the link's power; and 1 for the first step.
    pub fn new(&[variance_power, link, link_power, is_start]: &[f64; Self::PARAMETERS]) -> Self {
        Self {
            variance_power: (variance_power >= 0.0).then_some(variance_power),
            link: [Link::Power(link_power), Link::Logit, Link::Probit, Link::CLogLog][(link as usize).min(3)],
            is_start: is_start != 0.0,
        }
    }

    /// The response and the weight. The response is NaN for a label outside the family's range.
    #[inline]
    pub fn working(&self, margin: f64, label: f64, weight: f64, baseline: f64) -> (f64, f64) {
        if self.is_start {
            return (self.link.of(self.within_range(self.first_mean(label, weight))) - baseline, weight);
        }
        if weight == 0.0 {
            return (0.0, 0.0);
        }
        let eta = margin + baseline;
        let mean = self.within_range(self.link.inverse(eta));
        let slope = self.link.slope(mean, eta);
        let variance = self.variance_power.map_or(mean * (1.0 - mean), |p| power(mean, p));
        (margin + (label - mean) * slope, weight / (slope * slope * variance))
    }

    fn first_mean(&self, label: f64, weight: f64) -> f64 {
        let (mean, is_valid) = match self.variance_power {
            None => {
                let mean = (weight * label + 0.5) / (weight + 1.0);
                (mean, mean > 0.0 && mean < 1.0)
            }
            Some(0.0) => (label, true),
            Some(1.0) => (label.max(0.1), label >= 0.0),
            Some(p) => (if label == 0.0 { 0.1 } else { label }, label > 0.0 || (label == 0.0 && p < 2.0)),
        };
        if is_valid { mean } else { f64::NAN }
    }

    fn within_range(&self, mean: f64) -> f64 {
        match self.variance_power {
            None => mean.clamp(MARGIN, 1.0 - MARGIN),
            Some(0.0) => mean.clamp(f64::MIN, f64::MAX),
            Some(_) => mean.clamp(MARGIN, f64::MAX),
        }
    }
}

/// The usual powers are exact, and far cheaper than `powf`.
fn power(x: f64, p: f64) -> f64 {
    match p {
        0.0 => 1.0,
        1.0 => x,
        2.0 => x * x,
        -1.0 => 1.0 / x,
        _ => x.powf(p),
    }
}

fn normal_density(z: f64) -> f64 {
    (-0.5 * z * z).exp() / TAU.sqrt()
}

fn normal_below(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// Newton's method on ln Φ, which is concave, in the lower tail.
fn normal_quantile(p: f64) -> f64 {
    let tail = p.min(1.0 - p);
    let mut z = -(-2.0 * (2.0 * tail).ln()).sqrt();
    for _ in 0..6 {
        let below = normal_below(z);
        z -= (below / tail).ln() * below / normal_density(z);
    }
    // NaN must stay NaN, which `min` does not see to.
    z.copysign(p - 0.5) + 0.0 * p
}

impl Link {
    fn of(self, mean: f64) -> f64 {
        match self {
            Self::Power(0.0) => mean.ln(),
            Self::Power(p) => power(mean, p),
            Self::Logit => (mean / (1.0 - mean)).ln(),
            Self::Probit => normal_quantile(mean),
            Self::CLogLog => (-(-mean).ln_1p()).ln(),
        }
    }

    fn inverse(self, eta: f64) -> f64 {
        match self {
            Self::Power(0.0) => eta.exp(),
            Self::Power(p) => power(eta, 1.0 / p),
            Self::Logit => 1.0 / (1.0 + (-eta).exp()),
            Self::Probit => normal_below(eta),
            Self::CLogLog => -(-eta.exp()).exp_m1(),
        }
    }

    /// ∂η/∂μ.
    fn slope(self, mean: f64, eta: f64) -> f64 {
        match self {
            Self::Power(0.0) => 1.0 / mean,
            Self::Power(p) => p * power(mean, p - 1.0),
            Self::Logit => 1.0 / (mean * (1.0 - mean)),
            Self::Probit => 1.0 / normal_density(eta.clamp(-WIDEST_PROBIT, WIDEST_PROBIT)),
            Self::CLogLog => 1.0 / ((mean - 1.0) * (-mean).ln_1p()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quantile_inverts_the_distribution() {
        for p in [1e-16, 1e-9, 0.01, 0.25, 0.499, 0.5, 0.75, 0.99] {
            assert!((normal_below(normal_quantile(p)) / p - 1.0).abs() < 1e-13, "{p}");
        }
        assert!((normal_quantile(0.5f64.powi(53)) + WIDEST_PROBIT).abs() < 1e-13);
        assert!(normal_quantile(f64::NAN).is_nan());
    }
}

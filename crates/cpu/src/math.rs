//! Vector exp and log, good to a few units in the last place on the ranges that losses need.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use pulp::Simd;

/// Adding 1.5·2⁵² rounds to an integer, which is then the low bits of the sum.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
/// ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0x1f_ffff);
const LN_2_LOW: f64 = (LN_2 - LN_2_HIGH) + 2.319_046_813_846_299_6e-17;

/// 1/n!, to where the rest of eʳ is below 2⁻⁵⁷ for |r| ≤ ½ ln 2.
const EXP_SERIES: [f64; 14] = {
    let (mut series, mut n) = ([1.0; 14], 2);
    while n < series.len() {
        series[n] = series[n - 1] / n as f64;
        n += 1;
    }
    series
};

/// 2/(2n + 1), to where the rest of 2 atanh(s)/s is below 2⁻⁵⁵ for |s| ≤ 3 − 2√2.
const ATANH_SERIES: [f64; 10] = {
    let (mut series, mut n) = ([0.0; 10], 0);
    while n < series.len() {
        series[n] = 2.0 / (2 * n + 1) as f64;
        n += 1;
    }
    series
};

/// Horner's rule in x², on the even and the odd terms side by side: that halves the chain of dependent steps.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, series: &[f64; N], x: S::f64s) -> S::f64s {
    let square = simd.mul_f64s(x, x);
    let (mut even, mut odd) = (simd.splat_f64s(series[N - 2]), simd.splat_f64s(series[N - 1]));
    for terms in series[..N - 2].rchunks_exact(2) {
        even = simd.mul_add_e_f64s(even, square, simd.splat_f64s(terms[0]));
        odd = simd.mul_add_e_f64s(odd, square, simd.splat_f64s(terms[1]));
    }
    simd.mul_add_e_f64s(odd, x, even)
}

/// pulp has no shifts; this loop over lanes compiles to the vector instruction.
#[inline(always)]
fn map_bits<S: Simd>(mut x: S::f64s, change: impl Fn(u64) -> u64) -> S::f64s {
    for bits in bytemuck::cast_slice_mut::<S::f64s, u64>(std::slice::from_mut(&mut x)) {
        *bits = change(*bits);
    }
    x
}

/// 2ᵏ, from k + ROUNDER.
#[inline(always)]
fn power_of_two<S: Simd>(rounded: S::f64s) -> S::f64s {
    map_bits::<S>(rounded, |bits| bits.wrapping_add(1023) << 52)
}

/// eˣ = 2ᵏ·eʳ for x ≤ 709, with r = x − k ln 2. It is 0 below e⁻⁷⁰⁸, and NaN for NaN.
#[inline(always)]
pub fn exp_in_range<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let rounded = simd.mul_add_e_f64s(x, simd.splat_f64s(LOG2_E), simd.splat_f64s(ROUNDER));
    let k = simd.sub_f64s(rounded, simd.splat_f64s(ROUNDER));
    let r = simd.mul_add_e_f64s(k, simd.splat_f64s(-LN_2_HIGH), x);
    let r = simd.mul_add_e_f64s(k, simd.splat_f64s(-LN_2_LOW), r);
    let value = simd.mul_f64s(polynomial(simd, &EXP_SERIES, r), power_of_two::<S>(rounded));
    simd.select_f64s(simd.less_than_f64s(x, simd.splat_f64s(-708.0)), simd.splat_f64s(0.0), value)
}

/// The same for any x. It is +∞ from e⁷⁰⁹ on.
#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    let overflows = simd.greater_than_f64s(x, simd.splat_f64s(709.0));
    simd.select_f64s(overflows, simd.splat_f64s(f64::INFINITY), exp_in_range(simd, x))
}

/// ln(1 + t) = k ln 2 + 2 atanh(f/(2 + f)) for t ≥ 0, where 1 + t = 2ᵏ(1 + f) and √½ ≤ 1 + f < √2.
/// For small t, f is t itself, so no digits are lost.
#[inline(always)]
pub fn ln_1p<S: Simd>(simd: S, t: S::f64s) -> S::f64s {
    let (one, rounder) = (simd.splat_f64s(1.0), simd.splat_f64s(ROUNDER));
    let stretched = simd.mul_f64s(simd.add_f64s(one, t), simd.splat_f64s(SQRT_2));
    let rounded = map_bits::<S>(stretched, |bits| ROUNDER.to_bits() + (bits >> 52) - 1023);
    let k = simd.sub_f64s(rounded, rounder);
    let scale = power_of_two::<S>(simd.sub_f64s(rounder, k));
    let f = simd.mul_add_e_f64s(t, scale, simd.sub_f64s(scale, one));
    let s = simd.div_f64s(f, simd.add_f64s(f, simd.splat_f64s(2.0)));
    let series = polynomial(simd, &ATANH_SERIES, simd.mul_f64s(s, s));
    simd.mul_add_e_f64s(s, series, simd.mul_f64s(k, simd.splat_f64s(LN_2)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    struct Both(f64);

    impl pulp::WithSimd for Both {
        type Output = (f64, f64);

        fn with_simd<S: Simd>(self, simd: S) -> (f64, f64) {
            let lanes = [exp_in_range(simd, simd.splat_f64s(-self.0)), ln_1p(simd, simd.splat_f64s(self.0))];
            let lanes: &[f64] = bytemuck::cast_slice(&lanes);
            (lanes[0], lanes[lanes.len() - 1])
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agree_with_the_standard_library(x in prop_oneof![
            0.0..3.0,
            0.0..708.0,
            (-700.0..6.0).prop_map(f64::exp),
        ]) {
            for arch in crate::instruction_sets() {
                let (exp, ln) = arch.dispatch(Both(x));
                prop_assert!((exp - (-x).exp()).abs() <= 2.0 * f64::EPSILON * exp);
                prop_assert!((ln - x.ln_1p()).abs() <= 3.0 * f64::EPSILON * ln);
            }
        }
    }

    #[test]
    fn ends_of_the_range() {
        for arch in crate::instruction_sets() {
            assert_eq!(arch.dispatch(Both(0.0)), (1.0, 0.0));
            assert_eq!(arch.dispatch(Both(1e300)).0, 0.0);
            assert_eq!(arch.dispatch(Both(f64::INFINITY)).0, 0.0);
            let (exp, ln) = arch.dispatch(Both(f64::NAN));
            assert!(exp.is_nan() && ln.is_nan());
        }
    }
}

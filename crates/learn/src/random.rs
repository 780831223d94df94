//! The JVM's generators that Spark's k-means draws from.

/// A generator of `java.util.Random`'s family, which differ only in their source of bits.
pub trait Draws {
    fn bits(&mut self, count: u32) -> u64;

    /// `nextDouble`.
    fn uniform(&mut self) -> f64 {
        let high = self.bits(26);
        ((high << 27) + self.bits(27)) as f64 / (1u64 << 53) as f64
    }

    /// `nextInt(bound)`, for a bound from 1 to 2³¹ − 1.
    fn below(&mut self, bound: usize) -> usize {
        let bound = bound as u64;
        loop {
            let draw = self.bits(31);
            if bound.is_power_of_two() {
                return ((bound * draw) >> 31) as usize;
            }
            if draw - draw % bound + bound <= 1 << 31 {
                return (draw % bound) as usize;
            }
        }
    }
}

/// `java.util.Random`.
pub struct Congruential(u64);

impl Congruential {
    const MULTIPLIER: u64 = 0x5_deec_e66d;

    pub fn new(seed: u64) -> Self {
        Self(seed ^ Self::MULTIPLIER)
    }
}

impl Draws for Congruential {
    fn bits(&mut self, count: u32) -> u64 {
        self.0 = self.0.wrapping_mul(Self::MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        self.0 >> (48 - count)
    }
}

/// Spark's `XORShiftRandom`, from its seed once hashed.
pub struct XorShift(pub u64);

impl Draws for XorShift {
    fn bits(&mut self, count: u32) -> u64 {
        self.0 ^= self.0 << 21;
        self.0 ^= self.0 >> 35;
        self.0 ^= self.0 << 4;
        self.0 & ((1 << count) - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_draws_are_javas() {
        assert_eq!(Congruential::new(0).uniform(), 0.730_967_787_376_657);
        let mut draws = Congruential::new(42);
        assert_eq!([(); 5].map(|()| draws.below(10)), [0, 3, 8, 4, 0]);
    }
}

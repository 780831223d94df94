use bytemuck::{Pod, cast_slice};

/// Asks for the cache line of `items[at]`. An index past the end is harmless.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(items: &[T], at: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(items.as_ptr().wrapping_add(at).cast());
    }
}

/// Fetches the next tile a few cache lines at a time, from inside the loops over the current one.
/// A core has only a dozen misses in flight, so a burst of requests would stall it.
pub struct Lookahead<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Lookahead<'a> {
    pub fn over<T: Pod>(values: &'a [T]) -> Self {
        Self { bytes: cast_slice(values), at: 0 }
    }

    #[inline(always)]
    pub fn fetch(&mut self, lines: usize) {
        for _ in 0..lines {
            if self.at < self.bytes.len() {
                prefetch(self.bytes, self.at);
                self.at += 64;
            }
        }
    }
}

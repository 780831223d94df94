//! A formula over one strip of entries, term by term. All of a strip's terms stay in the first-level cache.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use firesteel_core::{Binary, Dense, Formula, Term, Unary};
use pulp::Simd;

use super::entry;
use crate::math;

pub const STRIP: usize = 256;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Register([f64; STRIP]);

pub struct Strips<'a> {
    formula: &'a Formula,
    inputs: &'a [Dense],
    registers: Vec<Register>,
    /// Where each term's numbers are: in its register, or in an input.
    places: Vec<*const f64>,
}

/// Repeats `$body` for each case, so that the case is a constant in its loop.
macro_rules! specialised {
    ($value:ident in $kind:ident::{$($case:ident),*} => $body:expr) => {
        match $value {
            $($kind::$case => { let $value = $kind::$case; $body })*
            #[allow(unreachable_patterns)]
            _ => $body,
        }
    };
}
pub(super) use specialised;

impl<'a> Strips<'a> {
    pub fn new(formula: &'a Formula, inputs: &'a [Dense]) -> Self {
        let start = |term: &Term| {
            Register([if let Term::Constant(bits) = term { f64::from_bits(*bits) } else { 0.0 }; STRIP])
        };
        let registers = formula.0.iter().map(start).collect();
        Self { formula, inputs, registers, places: vec![std::ptr::null(); formula.0.len()] }
    }

    /// The values of a block of at most `STRIP` entries, row after row.
    ///
    /// # Safety
    /// The block lies in every input.
    #[inline(always)]
    pub unsafe fn values<S: Simd>(&mut self, simd: S, origin: [usize; 2], shape: [usize; 2]) -> &[f64] {
        let len = shape[0] * shape[1];
        for (index, term) in self.formula.0.iter().enumerate() {
            let own = self.registers[index].0.as_mut_ptr();
            self.places[index] = own;
            // SAFETY: a term reads only earlier terms, each of which has `len` numbers outside this register.
            let (to, of) =
                unsafe { (from_raw_parts_mut(own, len), |at: usize| from_raw_parts(self.places[at], len)) };
            match *term {
                Term::Constant(_) => {}
                Term::Input(input) => match self.inputs[input].part(origin, shape) {
                    block if block.is_packed() => self.places[index] = entry(&block, 0, 0),
                    // SAFETY: the caller vouches for the block.
                    block => unsafe { gather(&block, to) },
                },
                Term::Unary(Unary::Exp, x) => exponentials(simd, of(x), to),
                Term::Unary(unary, x) => {
                    specialised!(unary in Unary::{Negative, Abs, Sign, Sqrt, Floor, Ceil} => {
                        for (to, &x) in to.iter_mut().zip(of(x)) {
                            *to = unary.of(x);
                        }
                    })
                }
                Term::Binary(binary, a, b) => specialised!(binary in Binary::{
                    Add, Subtract, Multiply, Divide, Minimum, Maximum, Less, LessEqual, Equal, NotEqual
                } => {
                    for ((to, &a), &b) in to.iter_mut().zip(of(a)).zip(of(b)) {
                        *to = binary.of(a, b);
                    }
                }),
                Term::Where(test, a, b) => {
                    for (((to, &test), &a), &b) in to.iter_mut().zip(of(test)).zip(of(a)).zip(of(b)) {
                        *to = if test != 0.0 { a } else { b };
                    }
                }
            }
        }
        // SAFETY: as above.
        unsafe { from_raw_parts(self.places[self.places.len() - 1], len) }
    }
}

/// # Safety
/// `block` is readable.
#[inline(always)]
unsafe fn gather(block: &Dense, to: &mut [f64]) {
    for (row, to) in to.chunks_exact_mut(block.shape[1]).enumerate() {
        let first = entry(block, row, 0);
        // SAFETY: these are the row's entries.
        unsafe {
            match block.steps[1] {
                0 => to.fill(*first),
                1 => to.copy_from_slice(from_raw_parts(first, to.len())),
                step => to.iter_mut().enumerate().for_each(|(col, to)| *to = *first.add(col * step)),
            }
        }
    }
}

/// The vector form leaves out the ends of the range.
#[inline(always)]
fn exponentials<S: Simd>(simd: S, x: &[f64], to: &mut [f64]) {
    let ((vectors, rest), (results, last)) = (S::as_simd_f64s(x), S::as_mut_simd_f64s(to));
    for (result, &x) in results.iter_mut().zip(vectors) {
        *result = math::exp_in_range(simd, x);
    }
    simd.partial_store_f64s(last, math::exp_in_range(simd, simd.partial_load_f64s(rest)));
    if x.iter().fold(false, |any, x| any | (x.abs() > 708.0)) {
        to.iter_mut().zip(x).filter(|(_, x)| x.abs() > 708.0).for_each(|(to, x)| *to = x.exp());
    }
}

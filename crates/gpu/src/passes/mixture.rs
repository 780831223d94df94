//! The expectation step of a Gaussian mixture, for one panel of rows after another: mixture.cl.
#![allow(unsafe_code)]

use firesteel_core::{Precision, Result};

use super::THREADS;
use super::launches::Launches;
use super::squares::Squares;
use crate::driver::Arg::{self, Long, Pointer};
use crate::driver::{Address, Kernel};
use crate::program::{Program, program};

pub fn program() -> Program {
    program!("mixture.cl", THREADS, Precision::Double)
}

pub struct Mixture {
    kernels: [Kernel; 3],
    densities: Arg,
    winners: Arg,
    z: Address,
    groups: usize,
    partials: Address,
}

impl Mixture {
    pub fn new(launches: &mut Launches<'_>, panel_rows: usize) -> Result<Self> {
        let step = |name| launches.kernel(&program(), name);
        let kernels = [step("mixture_densities")?, step("mixture_shares")?, step("mixture_rows")?];
        let groups = panel_rows.div_ceil(THREADS).min(kernels[1].resident_groups).max(1);
        Ok(Self {
            kernels,
            densities: launches.scratch(panel_rows * launches.width)?,
            winners: launches.scratch(panel_rows.div_ceil(2))?,
            z: launches.scratch_address(panel_rows * (launches.cols + 1))?,
            groups,
            partials: launches.zeroed(groups * (launches.width + 1))?,
        })
    }

    /// # Safety
    /// `panel` has `rows` rows [x, w], which are no more than `new` was told.
    pub unsafe fn add(&self, launches: &mut Launches<'_>, squares: &Squares, panel: Address, rows: usize) {
        let (cols, count, [densities, shares, write]) = (launches.cols, launches.width, self.kernels);
        let args =
            [Pointer(panel), Long(rows), Long(cols), Long(count), launches.coefficients(0), self.densities];
        let with = |more: &[Arg]| [&args, more].concat();
        // SAFETY: `new` sized each buffer for so many rows.
        unsafe {
            launches.add(densities, rows.div_ceil(THREADS) * count, &args);
            launches.add(
                shares,
                self.groups,
                &with(&[Long(self.groups), self.winners, Pointer(self.partials)]),
            );
            for k in 0..count {
                launches.add(
                    write,
                    (rows * (cols + 1)).div_ceil(THREADS),
                    &with(&[Long(k), Pointer(self.z)]),
                );
                squares.add(launches, k, self.z, rows);
            }
        }
    }

    pub fn finish(&self, launches: &mut Launches<'_>) -> Result<()> {
        let (count, side) = (launches.width, launches.cols + 1);
        // SAFETY: `new` allocated so many partials.
        unsafe { launches.merge(self.partials, self.groups, count * side * side, count + 1) }
    }
}

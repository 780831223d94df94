//! Margins to residuals, between two separate products: link.cl.
#![allow(unsafe_code)]

use firesteel_core::{Loss, Precision, Result};

use super::THREADS;
use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, affordable};
use crate::driver::Arg::{self, Long, Pointer};
use crate::program::{Program, program};

pub fn program() -> Program {
    program!("link.cl", THREADS, Precision::Double)
}

/// Also adds to the end of the result: the intercepts' gradient and the loss.
///
/// # Safety
/// `margins` has `launches.width` doubles for each row of `blocks`.
pub unsafe fn plan(
    launches: &mut Launches<'_>,
    blocks: &[DeviceBlock],
    loss: Loss,
    margins: Arg,
) -> Result<()> {
    let (width, slopes) = (launches.width, launches.cols * launches.width);
    let kernel = launches.kernel(&program(), "link_rows")?;
    let shares =
        Shares::deal(launches, blocks, THREADS, kernel.resident_groups.min(affordable(blocks, width + 1)))?;
    launches.merged(shares.count, slopes, width + 1, |launches, partials| {
        let (is_softmax, intercepts) =
            (Long(usize::from(loss != Loss::Logistic)), launches.coefficients(slopes));
        let args =
            [shares.spans, shares.starts(), Long(width), is_softmax, intercepts, margins, Pointer(partials)];
        // SAFETY: the caller sized the margins, and each group has one partial of `width + 1` sums.
        unsafe { launches.add(kernel, shares.count, &args) }
    })
}

//! Margins to residuals, between two separate products: link.cl.
#![allow(unsafe_code)]

use firesteel_core::{Loss, Precision, Result};

use super::launches::Launches;
use super::spans::{DeviceBlock, Shares, affordable};
use super::{THREADS, loss_code};
use crate::driver::Arg::{self, Long, Pointer};
use crate::program::{Program, program};

pub fn program(loss: Loss) -> Program {
    program!("link.cl", THREADS, Precision::Double, FS_LOSS = loss_code(loss))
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
    let (kernel, length) = (launches.kernel(&program(loss), "link_rows")?, width + 1 + loss.extras());
    let shares =
        Shares::deal(launches, blocks, THREADS, kernel.resident_groups.min(affordable(blocks, length)))?;
    launches.merged(shares.count, slopes, length, |launches, partials| {
        let intercepts = launches.coefficients(slopes);
        let args = [shares.spans, shares.starts(), Long(width), intercepts, margins, Pointer(partials)];
        // SAFETY: the caller sized the margins, and each group has one partial of `length` sums.
        unsafe { launches.add(kernel, shares.count, &args) }
    })
}

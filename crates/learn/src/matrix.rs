//! Square matrices as they cross from the JVM.

use faer::{Mat, MatRef, Par};
use firesteel_core::{Error, Result, on_threads};

/// A thread with fewer columns costs more than it saves.
const COLUMNS_PER_THREAD: usize = 128;

/// Only symmetric matrices come this way, so their order does not matter.
pub fn square(values: &[f64]) -> Result<MatRef<'_, f64>> {
    let side = values.len().isqrt();
    if side == 0 || side * side != values.len() {
        return Err(Error::Misuse(format!("{} numbers are not a square matrix", values.len())));
    }
    Ok(MatRef::from_column_major_slice(values, side, side))
}

/// Runs `work` on as many of `cores` as a matrix of this side can use.
pub fn on_cores<T: Send>(side: usize, cores: usize, work: impl FnOnce(Par) -> Result<T> + Send) -> Result<T> {
    let threads = cores.min(side / COLUMNS_PER_THREAD);
    if threads < 2 {
        return work(Par::Seq);
    }
    on_threads(threads, || work(Par::rayon(threads)))
}

fn no_room(what: &str, side: usize) -> Error {
    Error::OutOfMemory(format!("the driver has no room for the {what} of a matrix of side {side}"))
}

/// An error where faer would abort the JVM.
pub fn zeros(side: usize) -> Result<Mat<f64>> {
    let mut matrix = Mat::new();
    matrix.try_reserve(side, side).map_err(|_| no_room("factors", side))?;
    matrix.resize_with(side, side, |_, _| 0.0);
    Ok(matrix)
}

pub fn scratch(wanted: faer::dyn_stack::StackReq, side: usize) -> Result<faer::dyn_stack::MemBuffer> {
    faer::dyn_stack::MemBuffer::try_new(wanted).map_err(|_| no_room("scratch", side))
}

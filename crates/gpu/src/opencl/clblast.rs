//! Matrix products by CLBlast, where it is installed.

use std::ffi::{OsStr, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::{env, mem};

use cl3::error_codes::CL_BUILD_PROGRAM_FAILURE;
use cl3::types::{cl_command_queue, cl_event, cl_mem};
use firesteel_core::{Error, Result};
use libloading::Library;

use super::context::{Context, Object, Status};
use super::memory::Memory;
use super::signals;
use crate::driver::{Address, Product};

const VARIABLE: &str = "FIRESTEEL_CLBLAST";
const ROW_MAJOR: c_int = 101;
const AS_IS: c_int = 111;
const TRANSPOSED: c_int = 112;
/// From here down the statuses are CLBlast's own; those above are OpenCL's.
const FIRST_OWN_STATUS: Status = -1000;

/// The layout, two transpositions, m, n, k, α, A, B, β and C. A matrix is a buffer, an offset and a pitch.
#[rustfmt::skip]
type Dgemm = unsafe extern "C" fn(
    c_int, c_int, c_int, usize, usize, usize,
    f64, cl_mem, usize, usize, cl_mem, usize, usize,
    f64, cl_mem, usize, usize,
    *mut cl_command_queue, *mut cl_event,
) -> Status;

#[derive(Clone, Copy)]
pub struct ClBlast(Dgemm);

impl ClBlast {
    /// Only a library that the user named is an error to miss.
    pub fn installed() -> Result<Option<Self>> {
        static FOUND: OnceLock<Result<Option<ClBlast>>> = OnceLock::new();
        let find = || match env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
            None => Ok(Self::load("libclblast.so.1".as_ref()).ok()),
            Some(path) if path.eq_ignore_ascii_case("off") => Ok(None),
            Some(path) => Self::load(&path).map(Some).map_err(|cause| {
                Error::Device(format!(
                    "{VARIABLE} is {path:?} ({cause}); set it to CLBlast's library, or to off"
                ))
            }),
        };
        FOUND.get_or_init(find).clone()
    }

    fn load(path: &OsStr) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: loading CLBlast has no precondition, the type is that of clblast_c.h, and the library
        // is never unloaded.
        unsafe {
            let library = Library::new(path)?;
            let dgemm = *library.get::<Dgemm>("CLBlastDgemm")?;
            mem::forget(library);
            Ok(Self(dgemm))
        }
    }

    /// Enqueues a product of which no size is 0, and gives the event of its last command.
    ///
    /// # Safety
    /// The matrices are allocated in `memory`, and that and `queue` are of `context`.
    pub unsafe fn multiply(
        self,
        context: &Context,
        memory: &Memory,
        queue: &Object,
        product: &Product,
    ) -> Result<cl_event> {
        let ([m, n, k], [left, right]) = (product.sizes(), product.factors());
        let [a_order, b_order] =
            [&left, &right].map(|factor| if factor.is_transposed { TRANSPOSED } else { AS_IS });
        let beta = f64::from(product.adds);
        // CLBlast compiles its kernels as it first needs them.
        let event = signals::shielded(|| {
            let (a, a_offset) = locate(memory, left.address, left.span)?;
            let (b, b_offset) = locate(memory, right.address, right.span)?;
            let (c, c_offset) = locate(memory, product.to, m * n)?;
            let (mut queue, mut event) = (queue.raw(), null_mut());
            // SAFETY: each buffer lives as long as the caller's allocation in it.
            let status = unsafe {
                (self.0)(
                    ROW_MAJOR,
                    a_order,
                    b_order,
                    m,
                    n,
                    k,
                    1.0,
                    a,
                    a_offset,
                    left.pitch,
                    b,
                    b_offset,
                    right.pitch,
                    beta,
                    c,
                    c_offset,
                    n,
                    &mut queue,
                    &mut event,
                )
            };
            match status {
                0 => Ok(event as usize),
                CL_BUILD_PROGRAM_FAILURE | ..=FIRST_OWN_STATUS => Err(Error::Unsupported(format!(
                    "CLBlast refused a product with status {status}; set {VARIABLE}=off to do without it"
                ))),
                _ => context.check("multiplying matrices with CLBlast", Err(status)),
            }
        })?;
        Ok(event as cl_event)
    }
}

/// The buffer that holds a matrix of `len` doubles, and the matrix's offset in it.
fn locate(memory: &Memory, address: Address, len: usize) -> Result<(cl_mem, usize)> {
    let heap = memory.heap();
    let slab = heap.slab_of(address).ok_or_else(|| Error::Misuse("a matrix is not on this device".into()))?;
    let offset = (address - slab.start) as usize / size_of::<f64>();
    if offset + len > i32::MAX as usize {
        return Err(Error::Unsupported(format!(
            "a matrix of {len} numbers is beyond CLBlast's 32-bit indices"
        )));
    }
    Ok((slab.as_buffer()?, offset))
}

//! Large matrix products by cuBLAS, where it is installed. It is loaded at the first of them.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use cudarc::driver::sys::CUstream;
use firesteel_core::{Error, Result};
use libloading::Library;
use parking_lot::Mutex;

use super::libraries;
use crate::driver::{Address, Product};

const ALLOC_FAILED: c_int = 3;

type Handle = *mut c_void;
/// Two transpositions, m, n, k, α, A, B, β and C. A matrix is an address and a pitch.
#[rustfmt::skip]
type Dgemm = unsafe extern "C" fn(
    Handle, c_int, c_int, c_int, c_int, c_int,
    &f64, Address, c_int, Address, c_int, &f64, Address, c_int,
) -> c_int;

struct Functions {
    create: unsafe extern "C" fn(&mut Handle) -> c_int,
    set_stream: unsafe extern "C" fn(Handle, CUstream) -> c_int,
    dgemm: Dgemm,
    _libraries: Vec<Library>,
}

fn functions() -> Option<&'static Functions> {
    static FOUND: OnceLock<Option<Functions>> = OnceLock::new();
    // SAFETY: cuBLAS's initialisers have no precondition, and the types are those of cublas_api.h.
    let find = || unsafe {
        let by_name =
            || ["libcublas.so.13", "libcublas.so.12"].into_iter().find_map(|name| Library::new(name).ok());
        let loaded =
            libraries::preload(&["libcublasLt.so.", "libcublas.so."]).or_else(|| Some(vec![by_name()?]))?;
        let library = loaded.last()?;
        Some(Functions {
            create: *library.get("cublasCreate_v2").ok()?,
            set_stream: *library.get("cublasSetStream_v2").ok()?,
            dgemm: *library.get("cublasDgemm_v2").ok()?,
            _libraries: loaded,
        })
    };
    FOUND.get_or_init(find).as_ref()
}

fn check(status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        ALLOC_FAILED => Err(Error::OutOfMemory("the GPU has no room for cuBLAS".into())),
        _ => Err(Error::Device(format!("cuBLAS failed with status {status}"))),
    }
}

/// One context's handle, which lasts as long as the process.
#[derive(Default)]
pub struct CuBlas(OnceLock<Option<Mutex<usize>>>);

impl CuBlas {
    /// A cuBLAS that is too new for the driver gives no handle. The context must be current.
    pub fn is_usable(&self) -> bool {
        let create = || {
            let mut handle = std::ptr::null_mut();
            // SAFETY: the pointer is to a local.
            check(unsafe { (functions()?.create)(&mut handle) }).ok().map(|()| Mutex::new(handle as usize))
        };
        self.0.get_or_init(create).is_some()
    }

    /// # Safety
    /// The context is current, and the stream and the matrices are its own.
    pub unsafe fn multiply(&self, stream: CUstream, product: &Product) -> Result<()> {
        let usable = functions().zip(self.0.get().and_then(Option::as_ref));
        let (functions, handle) =
            usable.ok_or_else(|| Error::Unsupported("cuBLAS is not installed".into()))?;
        let ([m, n, k], [a, b]) = (product.sizes().map(|size| size as c_int), product.factors());
        let (handle, beta) = (handle.lock(), f64::from(product.adds));
        // SAFETY: a row-major C = A·B is the column-major Cᵀ = Bᵀ·Aᵀ, and a tile has under 2³¹ entries.
        unsafe {
            check((functions.set_stream)(*handle as Handle, stream))?;
            check((functions.dgemm)(
                *handle as Handle,
                b.is_transposed.into(),
                a.is_transposed.into(),
                n,
                m,
                k,
                &1.0,
                b.address,
                b.pitch as c_int,
                a.address,
                a.pitch as c_int,
                &beta,
                product.to,
                n,
            ))
        }
    }
}

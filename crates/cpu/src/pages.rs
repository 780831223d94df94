use firesteel_core::{Error, Result};
use memmap2::MmapMut;

/// Zeroed pages of their own, huge ones if possible. They go back to the system when dropped, which
/// `malloc` does not promise.
pub fn pages(bytes: usize) -> Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)
        .map_err(|cause| Error::OutOfMemory(format!("the host has no room for {bytes} bytes: {cause}")))?;
    // A hint, which a system without huge pages refuses.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

//! Allocation that can fail, and the accounting of native memory and transfers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use memmap2::MmapMut;

use crate::{Error, Result};

/// A zeroed vector, or an error where `vec!` would abort the JVM.
pub fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::OutOfMemory(format!("the host has no room for {len} items of {} bytes", size_of::<T>()))
    })
}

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

/// The bytes that this process holds in one memory: a device's, the host's or the disk.
#[derive(Debug)]
pub struct Ledger {
    setting: &'static str,
    held: AtomicUsize,
}

impl Ledger {
    /// `setting` is what a user changes to allow more.
    pub fn new(setting: &'static str) -> Arc<Self> {
        Arc::new(Self { setting, held: AtomicUsize::new(0) })
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub peak_bytes: usize,
    pub bytes_to_device: usize,
    pub bytes_from_device: usize,
    pub bytes_to_disk: usize,
    pub kernel_time: Duration,
}

/// What one table or column has cost so far. Transfers also count in the parent.
#[derive(Debug, Default)]
pub struct Meter {
    parent: Option<Arc<Meter>>,
    held: AtomicUsize,
    peak: AtomicUsize,
    to_device: AtomicUsize,
    from_device: AtomicUsize,
    to_disk: AtomicUsize,
    kernel_nanos: AtomicUsize,
}

impl Meter {
    pub fn under(parent: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { parent: Some(parent.clone()), ..Self::default() })
    }

    fn count(&self, counter: fn(&Self) -> &AtomicUsize, amount: usize) {
        counter(self).fetch_add(amount, Relaxed);
        self.parent.iter().for_each(|parent| parent.count(counter, amount));
    }

    pub fn count_upload(&self, bytes: usize) {
        self.count(|meter| &meter.to_device, bytes);
    }

    pub fn count_download(&self, bytes: usize) {
        self.count(|meter| &meter.from_device, bytes);
    }

    pub fn count_spill(&self, bytes: usize) {
        self.count(|meter| &meter.to_disk, bytes);
    }

    pub fn count_kernels(&self, time: Duration) {
        self.count(|meter| &meter.kernel_nanos, time.as_nanos() as usize);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            peak_bytes: self.peak.load(Relaxed),
            bytes_to_device: self.to_device.load(Relaxed),
            bytes_from_device: self.from_device.load(Relaxed),
            bytes_to_disk: self.to_disk.load(Relaxed),
            kernel_time: Duration::from_nanos(self.kernel_nanos.load(Relaxed) as u64),
        }
    }
}

/// The right to draw on a ledger.
#[derive(Clone, Debug)]
pub struct Account {
    pub ledger: Arc<Ledger>,
    /// Limits the whole ledger, what others hold included.
    pub budget: usize,
    pub meter: Arc<Meter>,
}

impl Account {
    pub fn room(&self) -> usize {
        self.budget.saturating_sub(self.ledger.held())
    }

    pub fn lease(&self, bytes: usize) -> Result<Lease> {
        let within_budget = |held: usize| held.checked_add(bytes).filter(|&total| total <= self.budget);
        let leased = self.ledger.held.fetch_update(Relaxed, Relaxed, within_budget);
        leased.map_err(|_| self.refusal("the work on these rows"))?;
        self.meter.peak.fetch_max(self.meter.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok(Lease { ledger: self.ledger.clone(), meter: self.meter.clone(), bytes })
    }

    pub fn refusal(&self, what: &str) -> Error {
        let (mib, setting) = (self.budget as f64 / f64::from(1 << 20), self.ledger.setting);
        Error::OutOfMemory(format!("{what} needs more than the budget of {mib:.3} MiB; raise {setting}"))
    }
}

/// Bytes charged to an account until this is dropped.
#[derive(Debug)]
pub struct Lease {
    ledger: Arc<Ledger>,
    meter: Arc<Meter>,
    bytes: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.held.fetch_sub(self.bytes, Relaxed);
        self.ledger.held.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_share_one_budget_and_give_it_back() {
        let ledger = Ledger::new("the.setting");
        let account = || Account { ledger: ledger.clone(), budget: 100, meter: Arc::default() };
        let (first, second) = (account(), account());
        let lease = first.lease(70).unwrap();
        assert!(second.lease(31).unwrap_err().to_string().contains("the.setting"));
        drop(lease);
        assert!(second.lease(100).is_ok());
        assert_eq!((ledger.held(), first.meter.usage().peak_bytes), (0, 70));
    }

    #[test]
    fn an_impossible_allocation_is_an_error() {
        assert!(matches!(zeroed::<f64>(usize::MAX / 16), Err(Error::OutOfMemory(_))));
        assert!(matches!(pages(usize::MAX / 4), Err(Error::OutOfMemory(_))));
    }
}

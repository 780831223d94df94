//! Accounting of native memory and transfers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::{Error, Result};

/// Free memory is looked at whenever a ledger grows past a multiple of this.
const WATCH_STEP: usize = 64 << 20;

/// A zeroed vector, or an error where `vec!` would abort the JVM.
pub fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| {
        Error::OutOfMemory(format!("the host has no room for {len} items of {} bytes", size_of::<T>()))
    })
}

/// The bytes that all tables hold in one kind of memory.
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

/// What one table has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub peak_bytes: usize,
    pub bytes_to_device: usize,
    pub bytes_from_device: usize,
    pub kernel_time: Duration,
}

/// One table's share of a ledger.
#[derive(Debug)]
pub struct Account {
    ledger: Arc<Ledger>,
    budget: usize,
    spare: fn() -> usize,
    held: AtomicUsize,
    peak: AtomicUsize,
    to_device: AtomicUsize,
    from_device: AtomicUsize,
    kernel_nanos: AtomicUsize,
}

impl Account {
    /// `budget` limits the whole ledger, other tables included.
    pub fn new(ledger: Arc<Ledger>, budget: usize) -> Arc<Self> {
        Self::limited(ledger, budget, || usize::MAX)
    }

    /// Grows for as long as `spare` finds room. Other processes take memory too, so it asks as it goes.
    pub fn watching(ledger: Arc<Ledger>, spare: fn() -> usize) -> Arc<Self> {
        Self::limited(ledger, usize::MAX, spare)
    }

    fn limited(ledger: Arc<Ledger>, budget: usize, spare: fn() -> usize) -> Arc<Self> {
        let [held, peak, to_device, from_device, kernel_nanos] = Default::default();
        Arc::new(Self { ledger, budget, spare, held, peak, to_device, from_device, kernel_nanos })
    }

    pub fn lease(self: &Arc<Self>, bytes: usize) -> Result<Lease> {
        let within_budget = |held: usize| held.checked_add(bytes).filter(|&total| total <= self.budget);
        let before = self.ledger.held.fetch_update(Relaxed, Relaxed, within_budget).map_err(|_| {
            let (mib, setting) = (self.budget as f64 / f64::from(1 << 20), self.ledger.setting);
            Error::OutOfMemory(format!("the rows need more than the budget of {mib:.1} MiB; raise {setting}"))
        })?;
        self.peak.fetch_max(self.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        let lease = Lease { account: self.clone(), bytes };
        if before / WATCH_STEP != (before + bytes) / WATCH_STEP && (self.spare)() < bytes + WATCH_STEP {
            let setting = self.ledger.setting;
            return Err(Error::OutOfMemory(format!(
                "this machine is low on memory; free some, or set {setting}"
            )));
        }
        Ok(lease)
    }

    pub fn count_upload(&self, bytes: usize) {
        self.to_device.fetch_add(bytes, Relaxed);
    }

    pub fn count_download(&self, bytes: usize) {
        self.from_device.fetch_add(bytes, Relaxed);
    }

    pub fn count_kernels(&self, time: Duration) {
        self.kernel_nanos.fetch_add(time.as_nanos() as usize, Relaxed);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            peak_bytes: self.peak.load(Relaxed),
            bytes_to_device: self.to_device.load(Relaxed),
            bytes_from_device: self.from_device.load(Relaxed),
            kernel_time: Duration::from_nanos(self.kernel_nanos.load(Relaxed) as u64),
        }
    }
}

/// Bytes charged to an account until this is dropped.
#[derive(Debug)]
pub struct Lease {
    account: Arc<Account>,
    bytes: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.account.held.fetch_sub(self.bytes, Relaxed);
        self.account.ledger.held.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_share_one_budget_and_give_it_back() {
        let ledger = Ledger::new("the.setting");
        let (first, second) = (Account::new(ledger.clone(), 100), Account::new(ledger.clone(), 100));
        let lease = first.lease(70).unwrap();
        assert!(second.lease(31).unwrap_err().to_string().contains("the.setting"));
        drop(lease);
        assert!(second.lease(100).is_ok());
        assert_eq!((ledger.held(), first.usage().peak_bytes), (0, 70));
    }

    #[test]
    fn a_watched_account_stops_when_the_machine_is_full() {
        let ledger = Ledger::new("the.setting");
        let (roomy, full) =
            (Account::watching(ledger.clone(), || 1 << 30), Account::watching(ledger.clone(), || 0));
        assert!(roomy.lease(2 * WATCH_STEP).is_ok());
        let _small = full.lease(WATCH_STEP - 1).unwrap();
        assert!(full.lease(1).unwrap_err().to_string().contains("the.setting"));
        assert_eq!(ledger.held(), WATCH_STEP - 1);
    }

    #[test]
    fn an_impossible_allocation_is_an_error() {
        assert!(matches!(zeroed::<f64>(usize::MAX / 16), Err(Error::OutOfMemory(_))));
    }
}

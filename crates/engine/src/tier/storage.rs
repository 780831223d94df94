//! All the memory of one column, and whether a fit is using it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use firesteel_core::Meter;
use parking_lot::Mutex;

use super::Shelf;
use crate::station::Fleet;

pub struct Storage {
    /// One for each station of the fleet.
    pub shelves: Vec<Shelf>,
    pub meter: Arc<Meter>,
    users: AtomicUsize,
    last_used: Mutex<Instant>,
}

impl Storage {
    pub fn new(fleet: &Fleet) -> Arc<Self> {
        let meter = Arc::<Meter>::default();
        let shelves =
            fleet.stations.iter().map(|station| Shelf::new(station.clone(), meter.clone())).collect();
        Arc::new(Self { shelves, meter, users: AtomicUsize::new(0), last_used: Mutex::new(Instant::now()) })
    }

    pub fn idle_since(&self) -> Option<Instant> {
        (self.users.load(Relaxed) == 0).then(|| *self.last_used.lock())
    }
}

/// A table's use of a storage.
pub struct Use(pub Arc<Storage>);

impl Use {
    pub fn of(storage: &Arc<Storage>) -> Self {
        storage.users.fetch_add(1, Relaxed);
        Self(storage.clone())
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
        self.0.users.fetch_sub(1, Relaxed);
    }
}

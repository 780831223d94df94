//! The process's own thread pools, by size, so that a call uses no more cores than it was granted.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

static POOLS: Mutex<BTreeMap<usize, Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());

/// Runs `work` where rayon's iterators get so many threads.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = match POOLS.lock().entry(threads.max(1)) {
        Entry::Occupied(pool) => pool.get().clone(),
        Entry::Vacant(place) => {
            let named = ThreadPoolBuilder::new().thread_name(|n| format!("firesteel-{n}"));
            let pool = named.num_threads(*place.key()).build();
            let pool = pool.map_err(|cause| Error::Device(format!("cannot start threads: {cause}")))?;
            place.insert(Arc::new(pool)).clone()
        }
    };
    pool.install(work)
}

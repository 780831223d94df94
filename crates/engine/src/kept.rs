//! Columns of cached frames, which stay between fits.

use std::sync::Arc;

use crate::column::{Column, FeatureRun, TargetRun};
use crate::station::Fleet;
use crate::tier::Storage;

/// A pipeline makes new expressions in every fit, and one-vs-rest a label for every class.
const FEATURES_PER_SOURCE: usize = 4;
const TARGETS_PER_FEATURES: usize = 8;

/// Numbers that the driver gives to a cached frame, and to the expressions over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keys {
    pub source: i64,
    pub features: i64,
    pub targets: i64,
}

pub type Columns = (Arc<Column<FeatureRun>>, Arc<Column<TargetRun>>);

struct Entry {
    source: i64,
    key: i64,
    fleet: Arc<Fleet>,
    features: Arc<Column<FeatureRun>>,
    targets: Vec<(i64, Arc<Column<TargetRun>>)>,
}

/// Lists are in order of use, the latest last.
#[derive(Default)]
pub struct Kept(Vec<Entry>);

impl Kept {
    pub fn columns(&mut self, keys: Keys, fleet: &Arc<Fleet>, storage: impl Fn() -> Arc<Storage>) -> Columns {
        let is_own = |entry: &Entry| {
            (entry.source, entry.key) == (keys.source, keys.features) && Arc::ptr_eq(&entry.fleet, fleet)
        };
        let mut entry = take(&mut self.0, is_own).unwrap_or_else(|| {
            let (source, key) = (keys.source, keys.features);
            Entry { source, key, fleet: fleet.clone(), features: Column::new(storage()), targets: Vec::new() }
        });
        let targets = take(&mut entry.targets, |(key, _)| *key == keys.targets);
        let targets = targets.map_or_else(|| Column::new(storage()), |(_, column)| column);
        entry.targets.push((keys.targets, targets.clone()));
        entry.targets.drain(..entry.targets.len().saturating_sub(TARGETS_PER_FEATURES));
        let features = entry.features.clone();
        if self.0.iter().filter(|other| other.source == keys.source).count() >= FEATURES_PER_SOURCE {
            take(&mut self.0, |other| other.source == keys.source);
        }
        self.0.push(entry);
        (features, targets)
    }

    pub fn forget(&mut self, source: i64) {
        self.0.retain(|entry| entry.source != source);
    }

    /// Lets go of the column with this storage. Returns whether it was kept.
    pub fn discard(&mut self, storage: &Arc<Storage>) -> bool {
        take(&mut self.0, |entry| Arc::ptr_eq(&entry.features.storage, storage)).is_some()
            || self.0.iter_mut().any(|entry| {
                take(&mut entry.targets, |(_, column)| Arc::ptr_eq(&column.storage, storage)).is_some()
            })
    }

    /// Their part in the host's memory is of no use without the rest.
    pub fn discard_those_of_failed_devices(&mut self) {
        self.0.retain(|entry| entry.fleet.fault().is_none());
    }
}

fn take<T>(items: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
    items.iter().position(is_wanted).map(|index| items.remove(index))
}

//! Tables and running ingests, by id. Ids stand in for pointers, so a stale one is only an error.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use firesteel_core::{Account, Backend, Error, Op, PartitionId, Result, Shape, Store, Usage};
use parking_lot::Mutex;

use crate::{BackendKind, Backends, Ingest, LabelSummary};

pub type TableId = i64;
pub type IngestId = i64;

/// The partitions of one fit that this process holds.
pub struct Table {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) summaries: Mutex<HashMap<PartitionId, LabelSummary>>,
    account: Arc<Account>,
}

impl Table {
    pub fn new(backend: &dyn Backend, account: Arc<Account>) -> Arc<Self> {
        Arc::new(Self { store: backend.store(account.clone()), summaries: Mutex::default(), account })
    }

    pub fn reduce(&self, partitions: &[PartitionId], op: &Op<'_>, threads: usize) -> Result<Vec<f64>> {
        self.store.reduce(partitions, op, threads)
    }

    pub fn holds(&self, partition: PartitionId) -> bool {
        self.summaries.lock().contains_key(&partition)
    }

    pub fn usage(&self) -> Usage {
        self.account.usage()
    }
}

#[derive(Default)]
struct Tables {
    live: HashMap<TableId, (BackendKind, Arc<Table>)>,
    /// A task of a cancelled job may start after its table was released, and must not revive it.
    released: HashSet<TableId>,
}

#[derive(Default)]
pub struct Engine {
    pub backends: Backends,
    tables: Mutex<Tables>,
    ingests: Mutex<HashMap<IngestId, Arc<Mutex<Ingest>>>>,
    last_ingest: AtomicI64,
}

fn ended(table: TableId) -> Error {
    Error::Misuse(format!("table {table} is not in this engine"))
}

fn closed(ingest: IngestId) -> Error {
    Error::Misuse(format!("ingest {ingest} is not open"))
}

impl Engine {
    /// Creates the table, unless an earlier partition did. Returns the backend that it is on.
    pub fn create_table(&self, id: TableId, kind: BackendKind, budget: Option<usize>) -> Result<BackendKind> {
        let backend = self.backends.get(kind)?;
        let mut tables = self.tables.lock();
        if tables.released.contains(&id) {
            return Err(ended(id));
        }
        let create = || (kind, Table::new(backend, self.backends.account(kind, budget)));
        Ok(tables.live.entry(id).or_insert_with(create).0)
    }

    pub fn table(&self, id: TableId) -> Result<Arc<Table>> {
        self.tables.lock().live.get(&id).map(|(_, table)| table.clone()).ok_or_else(|| ended(id))
    }

    /// Frees the rows, at once or when the last call that uses them returns.
    pub fn release(&self, id: TableId) -> Usage {
        let table = {
            let mut tables = self.tables.lock();
            tables.released.insert(id);
            tables.live.remove(&id)
        };
        table.map(|(_, table)| table.usage()).unwrap_or_default()
    }

    pub fn release_all(&self) {
        let live: Vec<TableId> = self.tables.lock().live.keys().copied().collect();
        for id in live {
            self.release(id);
        }
    }

    pub fn open_ingest(&self, table: TableId, partition: PartitionId, shape: Shape) -> Result<IngestId> {
        let ingest = Ingest::new(self.table(table)?, partition, shape)?;
        let id = self.last_ingest.fetch_add(1, Relaxed) + 1;
        self.ingests.lock().insert(id, Arc::new(Mutex::new(ingest)));
        Ok(id)
    }

    pub fn with_ingest<T>(&self, id: IngestId, body: impl FnOnce(&mut Ingest) -> Result<T>) -> Result<T> {
        let ingest = self.ingests.lock().get(&id).cloned().ok_or_else(|| closed(id))?;
        body(&mut ingest.lock())
    }

    /// Takes the ingest out, to be finished or dropped.
    pub fn close_ingest(&self, id: IngestId) -> Result<Ingest> {
        let ingest = self.ingests.lock().remove(&id).and_then(Arc::into_inner);
        ingest.map(Mutex::into_inner).ok_or_else(|| closed(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::Sample;

    #[test]
    fn a_released_table_is_freed_by_its_last_task_and_stays_gone() {
        let (engine, rows) = (Engine::default(), Sample::dense(1, 100, 3));
        engine.create_table(7, BackendKind::Cpu, None).unwrap();
        let ingest = engine.open_ingest(7, 0, rows.block().shape()).unwrap();
        engine.with_ingest(ingest, |ingest| ingest.append(&rows.block())).unwrap();

        assert!(engine.release(7).peak_bytes >= 100 * 4 * 8);
        assert!(engine.backends.host_memory.held() > 0);
        engine.close_ingest(ingest).unwrap().finish().unwrap();
        assert_eq!(engine.backends.host_memory.held(), 0);

        assert_eq!(engine.create_table(7, BackendKind::Cpu, None), Err(ended(7)));
        assert_eq!(engine.with_ingest(ingest, |_| Ok(())), Err(closed(ingest)));
    }
}

//! One task's reading of one partition.

use std::sync::Arc;

use firesteel_core::{Block, Error, Features, Layout, PartitionId, Result, Shape, Writer};

use crate::{LabelSummary, Table};

/// The reader alternates `begin`, writing rows into the slot, and `commit`.
pub struct Ingest {
    table: Arc<Table>,
    partition: PartitionId,
    shape: Shape,
    writer: Box<dyn Writer>,
    open: Option<Layout>,
    summary: LabelSummary,
}

impl Ingest {
    pub fn new(table: Arc<Table>, partition: PartitionId, shape: Shape) -> Result<Self> {
        if shape.cols == 0 {
            return Err(Error::BadInput("the vectors have no elements".into()));
        }
        let writer = table.store.clone().writer(partition, shape)?;
        Ok(Self { table, partition, shape, writer, open: None, summary: LabelSummary::default() })
    }

    /// Starts a dense block, or a sparse one whose first row has `sparse_entries` entries.
    pub fn begin(&mut self, sparse_entries: Option<usize>) -> Result<(Layout, &mut [u8])> {
        let layout =
            sparse_entries.map_or(Layout::dense(self.shape), |entries| Layout::sparse(self.shape, entries));
        let slot = self.writer.slot(layout.bytes())?;
        self.open = Some(layout);
        Ok((layout, slot))
    }

    pub fn commit(&mut self, rows: usize) -> Result<()> {
        let layout = self.open.take().ok_or_else(|| Error::Misuse("a commit without a block".into()))?;
        let slot = self.writer.slot(layout.bytes())?;
        let filled = layout.check(slot, rows)?;
        self.summary.add(&filled.view(slot))?;
        self.writer.commit(filled)
    }

    /// Copies rows that are already in memory.
    pub fn append(&mut self, block: &Block<'_>) -> Result<()> {
        let mut first = 0;
        while first < block.rows() {
            let (layout, slot) = self.begin(match block.features {
                Features::Dense(_) => None,
                Features::Sparse { offsets, .. } => Some((offsets[first + 1] - offsets[first]) as usize),
            })?;
            let rows = layout.fill(slot, block, first);
            self.commit(rows)?;
            first += rows;
        }
        Ok(())
    }

    /// The summary of the rows that the table now holds: those of the first attempt to finish.
    pub fn finish(self) -> Result<LabelSummary> {
        let mut summaries = self.table.summaries.lock();
        self.writer.finish()?;
        Ok(summaries.entry(self.partition).or_insert(self.summary).clone())
    }
}

//! The engine: one per process. It opens the backends and keeps tables of rows on them.

mod backends;
mod ingest;
mod labels;
pub mod reference;
pub mod sample;
mod tables;

pub use backends::{BackendKind, Backends};
pub use ingest::Ingest;
pub use labels::LabelSummary;
pub use tables::{Engine, IngestId, Table, TableId};

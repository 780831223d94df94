//! A cluster, as the planner sees it: executors that hold partitions of datasets, and run jobs.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use firesteel_core::Result;

use crate::job::Job;
use crate::matrix::Matrix;
use crate::region::{Region, Shape};
use crate::tile::{Source, Tile};

pub trait Cluster {
    fn limits(&self) -> &Limits;

    /// Runs the tasks, and keeps each one's result as a partition of a new dataset.
    fn keep(&self, job: &Job) -> Result<(Dataset, Vec<Holding>)>;

    /// Runs the tasks, and hands over every parcel of their results.
    fn collect(&self, job: &Job, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct Limits {
    /// At least one.
    pub executors: Vec<String>,
    /// What a task's result should take.
    pub piece_bytes: f64,
    /// Up to this size, partial results are added on the driver, and an operand that all tasks need is broadcast.
    pub gather_bytes: f64,
    /// The most that the driver takes from one job.
    pub collect_bytes: f64,
}

pub struct Dataset {
    pub id: u64,
    /// Gets the id once no matrix uses the dataset.
    pub unused: Sender<u64>,
}

impl Drop for Dataset {
    fn drop(&mut self) {
        // Nobody listens once the cluster has stopped.
        self.unused.send(self.id).ok();
    }
}

/// What an executor says of a partition that it has made.
#[derive(Clone, Debug)]
pub struct Holding {
    pub executor: String,
    pub entries: f64,
}

/// A partition of a dataset. Its executor is only where it was last seen.
pub struct Part {
    pub dataset: Arc<Dataset>,
    pub partition: usize,
    pub executor: String,
    pub density: f64,
    pub area: f64,
}

impl Part {
    pub fn key(&self) -> (u64, usize) {
        (self.dataset.id, self.partition)
    }
}

/// Its regions are in its own coordinates, which begin at `origin` in the matrix.
pub struct Partition {
    pub origin: [usize; 2],
    pub regions: Vec<Region>,
    pub holding: Holding,
}

impl Matrix {
    /// No two regions overlap in it.
    pub fn of_dataset(
        shape: Shape,
        dataset: Dataset,
        partitions: impl IntoIterator<Item = Partition>,
    ) -> Self {
        let dataset = Arc::new(dataset);
        let tiles = partitions.into_iter().enumerate().flat_map(
            |(partition, Partition { origin, regions, holding })| {
                let area = regions.iter().map(|region| region.area() as f64).sum::<f64>();
                let density = holding.entries / area.max(1.0);
                let part = Arc::new(Part {
                    dataset: dataset.clone(),
                    partition,
                    executor: holding.executor,
                    density,
                    area,
                });
                regions.into_iter().map(move |region| Tile {
                    corner: region.origin,
                    ..Tile::new(region.moved(origin), Source::Part(part.clone()))
                })
            },
        );
        Self::new(shape, tiles)
    }
}

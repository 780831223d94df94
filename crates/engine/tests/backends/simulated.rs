//! A cluster in this process, which passes parcels as Spark does, and counts them.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, channel};

use firesteel_algebra::{Cluster, Dataset, Holding, Job, Limits, Matrix, Orders, Site, Slot};
use firesteel_core::Result;

pub struct Simulated<'a> {
    site: &'a Site,
    limits: Limits,
    datasets: RefCell<HashMap<u64, Vec<(String, Matrix)>>>,
    made: Cell<u64>,
    unused: (Sender<u64>, Receiver<u64>),
    /// Bytes between executors.
    pub shuffled: Cell<usize>,
}

impl<'a> Simulated<'a> {
    pub fn new(site: &'a Site, executors: usize, piece_bytes: f64, gather_bytes: f64) -> Self {
        let executors = (0..executors).map(|id| id.to_string()).collect();
        let limits = Limits { executors, piece_bytes, gather_bytes, collect_bytes: 1e9 };
        Self {
            site,
            limits,
            datasets: RefCell::default(),
            made: 0.into(),
            unused: channel(),
            shuffled: 0.into(),
        }
    }

    pub fn live_datasets(&self) -> usize {
        self.unused.1.try_iter().for_each(|id| drop(self.datasets.borrow_mut().remove(&id)));
        self.datasets.borrow().len()
    }

    fn parcels(&self, matrix: &Matrix) -> Vec<Vec<u8>> {
        (0..matrix.parcels()).map(|index| self.site.pack(matrix, index).unwrap()).collect()
    }

    fn sent(&self, matrix: &Matrix) -> Matrix {
        let parcels = self.parcels(matrix);
        self.shuffled.set(self.shuffled.get() + parcels.concat().len());
        Matrix::union(parcels.iter().map(|parcel| self.site.intake().unpack(parcel).unwrap()))
    }

    fn run(&self, job: &Job, task: &Orders) -> Result<Matrix> {
        self.live_datasets();
        let datasets = self.datasets.borrow();
        let fill = |slot: &Slot| match *slot {
            Slot::Read { dataset, partition } => match &datasets[&dataset][partition] {
                (executor, matrix) if *executor == task.executor => matrix.clone(),
                (_, matrix) => self.sent(matrix),
            },
            Slot::Shuffle { dataset, partition, region } => {
                self.sent(&datasets[&dataset][partition].1.cut(region).moved(region.origin))
            }
            Slot::Broadcast { index } => self.site.intake().unpack(&job.broadcasts[index]).unwrap(),
        };
        self.site.obey(&task.text, &task.slots.iter().map(fill).collect::<Vec<_>>())
    }
}

impl Cluster for Simulated<'_> {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn keep(&self, job: &Job) -> Result<(Dataset, Vec<Holding>)> {
        let results = job.tasks.iter().map(|task| Ok((task.executor.clone(), self.run(job, task)?)));
        let (results, id) = (results.collect::<Result<Vec<_>>>()?, self.made.replace(self.made.get() + 1));
        let holdings = results
            .iter()
            .map(|(executor, matrix)| Holding { executor: executor.clone(), entries: matrix.entries() });
        let holdings = holdings.collect();
        self.datasets.borrow_mut().insert(id, results);
        Ok((Dataset { id, unused: self.unused.0.clone() }, holdings))
    }

    fn collect(&self, job: &Job, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        job.tasks.iter().try_for_each(|task| {
            self.parcels(&self.run(job, task)?).iter().try_for_each(|parcel| take(parcel))
        })
    }
}

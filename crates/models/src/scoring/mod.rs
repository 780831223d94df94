//! What trained models say of a batch of dense rows.

mod centres;
mod forest;

use firesteel_core::{Error, Formula, Result};
use firesteel_engine::{Blob, Workspace};

pub use self::centres::Centres;
pub(crate) use self::centres::formulas;
pub use self::forest::{Forest, Fork};
use crate::kit::{Array, Kit, Parcel, abreast, store};
use crate::perceptron::Network;

pub(crate) fn kernels() -> Vec<firesteel_core::Code> {
    vec![forest::code()]
}

pub enum Model {
    /// Gives its raw margins.
    Network(Network, Blob),
    Forest(Forest),
    Centres(Centres),
}

impl Model {
    pub fn network(workspace: &Workspace, station: usize, network: Network, weights: &[f64]) -> Result<Self> {
        network.check(weights)?;
        Ok(Self::Network(network, store(workspace, &workspace.locker(), station, weights)?))
    }

    /// The columns that it reads, and the doubles that it needs for each row besides.
    fn widths(&self) -> (usize, usize) {
        match self {
            Self::Network(network, _) => (network.inputs(), network.units() + network.classes()),
            Self::Forest(forest) => (forest.cols, forest.width),
            Self::Centres(centres) => (centres.cols, centres.count + 3),
        }
    }

    fn blobs(&self) -> &[Blob] {
        match self {
            Self::Network(_, weights) => std::slice::from_ref(weights),
            Self::Forest(forest) => &forest.blobs,
            Self::Centres(centres) => std::slice::from_ref(&centres.blob),
        }
    }

    /// The memory for one step. On the CPU every task has its own, which stays in a core's cache unless the
    /// model, which each step reads whole, is larger.
    fn step_bytes(&self, workspace: &Workspace) -> usize {
        let share = workspace.budget() / 8;
        if workspace.has_gpus() {
            return share.min(256 << 20);
        }
        let model: usize = self.blobs().iter().map(Blob::size).sum();
        (4 * model).clamp(512 << 10, 16 << 20).min(share / workspace.threads.max(1))
    }

    /// The same number of results for each row.
    pub fn score(&self, workspace: &Workspace, rows: &[f64]) -> Result<Vec<f64>> {
        let (cols, more) = self.widths();
        if !rows.len().is_multiple_of(cols) {
            return Err(Error::Misuse(format!("{} values are not rows of {cols}", rows.len())));
        }
        let most = (self.step_bytes(workspace) / (8 * (cols + more))).max(1);
        let (station, mut scores) = (self.blobs()[0].station(), Vec::new());
        for rows in rows.chunks(most * cols) {
            let parcel = Parcel::pack(workspace, station, rows)?;
            let found = abreast(workspace, self.blobs(), |kit| {
                if kit.station() != station {
                    return Ok(Vec::new());
                }
                let rows = kit.receive(&parcel)?;
                let found = self.of_rows(kit, &rows, rows.len / cols)?;
                kit.download(&found)
            })?;
            scores.extend(found.into_iter().flatten());
        }
        Ok(scores)
    }

    fn of_rows(&self, kit: &mut Kit<'_, '_>, x: &Array<f64>, rows: usize) -> Result<Array<f64>> {
        match self {
            Self::Network(network, weights) => {
                let (weights, classes) = (kit.hold(weights)?, network.classes());
                let margins = network.forward(kit, &weights, x.matrix(0, [rows, network.inputs()]))?.pop();
                let (margins, by_rows) =
                    (margins.expect("there are two layers"), kit.scratch(rows * classes)?);
                kit.map(
                    &Formula::copy(),
                    &[margins.matrix(0, [classes, rows]).transposed()],
                    by_rows.matrix(0, [rows, classes]),
                )?;
                Ok(by_rows)
            }
            Self::Forest(forest) => forest.sum_leaves(kit, x, rows),
            Self::Centres(centres) => centres.nearest(kit, x, rows),
        }
    }
}

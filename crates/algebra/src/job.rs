//! A step's tasks as data: what each one reads, how that reaches it, and what it computes.

use std::collections::HashMap;
use std::sync::Arc;

use firesteel_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::cluster::{Holding, Part, Partition};
use crate::matrix::Matrix;
use crate::region::{Region, Shape};
use crate::site::Site;
use crate::step::{Step, View};
use crate::tile::{Source, Tile};

/// A step on slices of the operands, which gives one region of the result.
pub struct Unit {
    pub step: Step,
    pub inputs: Vec<Matrix>,
    pub domain: Shape,
    pub region: Region,
}

pub struct Task {
    pub executor: String,
    pub units: Vec<Unit>,
}

impl Task {
    pub fn result(&self, holding: Holding) -> Partition {
        Partition { origin: [0, 0], regions: self.units.iter().map(|unit| unit.region).collect(), holding }
    }

    pub fn tiles(&self) -> impl Iterator<Item = &Tile> {
        self.units.iter().flat_map(|unit| &unit.inputs).flat_map(|input| input.tiles.iter())
    }

    /// The partitions that it reads whole: those on its executor, and those of which it needs half.
    pub fn reader(&self) -> impl Fn(&Part) -> bool {
        let mut wanted = HashMap::<_, f64>::new();
        for (part, tile) in self.tiles().filter_map(|tile| Some((tile.part()?, tile))) {
            *wanted.entry(part.key()).or_default() += tile.region.area() as f64;
        }
        move |part| part.executor == self.executor || wanted[&part.key()] >= part.area / 2.0
    }
}

/// How a matrix reaches a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind")]
pub enum Slot {
    Read {
        dataset: u64,
        partition: usize,
    },
    /// The partition's holder cuts it out.
    Shuffle {
        dataset: u64,
        partition: usize,
        region: Region,
    },
    Broadcast {
        index: usize,
    },
}

#[derive(Serialize)]
pub struct Orders {
    pub executor: String,
    pub slots: Vec<Slot>,
    /// For `Site::obey`.
    pub text: String,
}

pub struct Job {
    pub tasks: Vec<Orders>,
    /// A parcel each.
    pub broadcasts: Vec<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
enum Origin {
    Slot(usize),
    Generated(View),
}

#[derive(Serialize, Deserialize)]
struct Piece {
    from: Origin,
    in_source: Region,
    is_transposed: bool,
    place: [usize; 2],
}

#[derive(Serialize, Deserialize)]
struct Order {
    step: Step,
    inputs: Vec<(Shape, Vec<Piece>)>,
    domain: Shape,
    place: [usize; 2],
}

impl Job {
    pub(crate) fn new(site: &Site, tasks: &[Task]) -> Result<Self> {
        let (mut broadcasts, mut packed) = (Vec::new(), HashMap::new());
        let mut write = |task: &Task| {
            let (reads, mut slots) = (task.reader(), HashMap::new());
            let mut piece = |tile: &Tile| {
                let mut in_source = tile.in_source();
                let mut numbered = |slot: Slot| {
                    let next = slots.len();
                    Origin::Slot(*slots.entry(slot).or_insert(next))
                };
                let from = match &tile.source {
                    Source::Random(random) => Origin::Generated(View::Random(*random)),
                    Source::Constant(value) => Origin::Generated(View::Constant(value.to_bits())),
                    Source::Part(part) => {
                        let (dataset, partition) = part.key();
                        numbered(if reads(part) {
                            Slot::Read { dataset, partition }
                        } else {
                            Slot::Shuffle { dataset, partition, region: in_source }
                        })
                    }
                    _ => {
                        let index = *packed
                            .entry((tile.values().map(Arc::as_ptr), in_source))
                            .or_insert(broadcasts.len());
                        in_source.origin = [0, 0];
                        if index == broadcasts.len() {
                            let alone = Tile { region: in_source, is_transposed: false, ..tile.clone() };
                            broadcasts.push(site.pack(&Matrix::new(in_source.shape, [alone]), 0)?);
                        }
                        numbered(Slot::Broadcast { index })
                    }
                };
                Ok(Piece { from, in_source, is_transposed: tile.is_transposed, place: tile.region.origin })
            };
            let mut order = |unit: &Unit| {
                let input = |input: &Matrix| {
                    Ok((input.shape, input.tiles.iter().map(&mut piece).collect::<Result<_>>()?))
                };
                let inputs = unit.inputs.iter().map(input).collect::<Result<_>>()?;
                Ok(Order { step: unit.step.clone(), inputs, domain: unit.domain, place: unit.region.origin })
            };
            let orders = task.units.iter().map(&mut order).collect::<Result<Vec<_>>>()?;
            let mut slots: Vec<_> = slots.into_iter().collect();
            slots.sort_by_key(|slot| slot.1);
            let text = serde_json::to_string(&orders).expect("orders are plain data");
            Ok(Orders {
                executor: task.executor.clone(),
                slots: slots.into_iter().map(|slot| slot.0).collect(),
                text,
            })
        };
        Ok(Self { tasks: tasks.iter().map(&mut write).collect::<Result<_>>()?, broadcasts })
    }

    pub fn tasks_in_json(&self) -> String {
        serde_json::to_string(&self.tasks).expect("orders are plain data")
    }
}

impl Site {
    /// Runs one task. The tiles of its slots and of its result lie where they do in their datasets.
    pub fn obey(&self, text: &str, slots: &[Matrix]) -> Result<Matrix> {
        let orders: Vec<Order> = serde_json::from_str(text)
            .map_err(|cause| Error::Misuse(format!("unreadable orders: {cause}")))?;
        let found = |piece: &Piece| {
            let part = match piece.from {
                Origin::Slot(slot) => slots[slot].cut(piece.in_source),
                Origin::Generated(view) => {
                    view.of(&[], [0, 1].map(|axis| piece.in_source.span(axis).end)).cut(piece.in_source)
                }
            };
            if piece.is_transposed { part.transposed() } else { part }.moved(piece.place)
        };
        let result = |order: &Order| {
            let inputs = order
                .inputs
                .iter()
                .map(|(shape, pieces)| Matrix::union(pieces.iter().map(found)).with_shape(*shape));
            Ok(self
                .realised(&self.run(&order.step, &inputs.collect::<Vec<_>>(), order.domain)?)?
                .moved(order.place))
        };
        Ok(Matrix::union(orders.iter().map(result).collect::<Result<Vec<_>>>()?))
    }
}

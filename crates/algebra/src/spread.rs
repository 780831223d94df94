//! Decides where a step runs, and for one on the cluster, which way of cutting it moves the fewest bytes.

use std::collections::HashMap;

use firesteel_core::{Error, Formula, Result};

use crate::cluster::Limits;
use crate::job::{Task, Unit};
use crate::layout::{Layout, task_count};
use crate::matrix::Matrix;
use crate::product::Pairing;
use crate::region::{Region, Shape, area, in_words};
use crate::site::in_units;
use crate::step::{Step, on_diagonal};
use crate::tile::entry_bytes;

/// Terms of a product that an executor adds in the time that one byte takes to reach it, roughly.
const TERMS_PER_BYTE: f64 = 100.0;
/// A result may be this many pieces large before it must be cut.
const LARGE: f64 = 4.0;
const MOST_TASKS: usize = 100_000;

/// Runs steps, or only accounts for them.
pub trait Machine {
    fn limits(&self) -> Option<&Limits>;

    /// `density` is what the result is expected to have.
    fn here(&self, step: &Step, inputs: &[Matrix], domain: Shape, density: f64) -> Result<Matrix>;

    fn there(&self, tasks: &[Task], shape: Shape, density: f64, collects: bool) -> Result<Matrix>;
}

fn bytes_of(shape: Shape, density: f64) -> f64 {
    shape[0] as f64 * shape[1] as f64 * entry_bytes(density)
}

pub fn too_large_to_collect(shape: Shape, bytes: f64, most: f64, limit: &str) -> Error {
    Error::Unsupported(format!(
        "a matrix of shape {} takes {}, too large to collect: {limit} is {}. Slice or reduce it, or keep it sparse or distributed",
        in_words(shape),
        in_units(bytes),
        in_units(most)
    ))
}

/// Brings all of it into this process.
pub fn collect(machine: &dyn Machine, matrix: &Matrix) -> Result<Matrix> {
    let Some(limits) = machine.limits().filter(|_| matrix.is_spread()) else { return Ok(matrix.clone()) };
    let away = matrix.filtered(|tile| tile.part().is_some());
    if away.bytes() > limits.collect_bytes {
        return Err(too_large_to_collect(
            matrix.shape,
            away.bytes(),
            limits.collect_bytes,
            "spark.driver.maxResultSize",
        ));
    }
    let layout = Layout::following(limits, &away, away.shape, [true, true]);
    let arrived = machine.there(
        &cellwise(&layout, &Step::Total, std::slice::from_ref(&away)),
        away.shape,
        away.density(),
        true,
    )?;
    Ok(Matrix::union([arrived, matrix.filtered(|tile| tile.part().is_none())]))
}

fn cellwise(layout: &Layout, step: &Step, inputs: &[Matrix]) -> Vec<Task> {
    layout.tasks(|_, region| {
        let inputs = inputs.iter().map(|input| input.cut(region.in_operand(input.shape))).collect();
        Unit { step: step.clone(), inputs, domain: region.shape, region }
    })
}

pub fn run(
    machine: &dyn Machine,
    step: &Step,
    inputs: &[Matrix],
    domain: Shape,
    density: f64,
) -> Result<Matrix> {
    if let Step::View(view) = step {
        return Ok(view.of(inputs, domain));
    }
    let is_spread = inputs.iter().any(Matrix::is_spread);
    let is_large = |limits: &Limits| {
        matches!(step, Step::Map(_) | Step::Product(_))
            && bytes_of(domain, density) > LARGE * limits.piece_bytes
    };
    match machine.limits() {
        _ if area(domain) == 0 => machine.here(
            step,
            &inputs.iter().map(|input| Matrix::zeros(input.shape)).collect::<Vec<_>>(),
            domain,
            density,
        ),
        Some(limits) if is_spread || is_large(limits) || *step == Step::Total => {
            Spread { machine, limits, step, inputs, domain, density }.run()
        }
        _ => machine.here(step, inputs, domain, density),
    }
}

struct Spread<'a> {
    machine: &'a dyn Machine,
    limits: &'a Limits,
    step: &'a Step,
    inputs: &'a [Matrix],
    domain: Shape,
    density: f64,
}

impl Spread<'_> {
    fn bytes(&self) -> f64 {
        bytes_of(self.domain, self.density)
    }

    fn run(&self) -> Result<Matrix> {
        let Self { machine, limits, step, inputs, domain, density } = *self;
        if matches!(step, Step::Map(_) | Step::Product(_) | Step::Total)
            && task_count(limits, self.bytes()) > MOST_TASKS
        {
            let (shape, bytes) = (in_words(domain), in_units(self.bytes()));
            return Err(Error::Unsupported(format!(
                "a matrix of shape {shape} would take {bytes}, in more than {MOST_TASKS} partitions"
            )));
        }
        match step {
            Step::Total if inputs[0].is_spread() => Ok(inputs[0].clone()),
            Step::Map(_) | Step::Total => {
                let follows = self
                    .following()
                    .map(|layout| cellwise(&layout, step, inputs))
                    .filter(|tasks| self.fits(tasks));
                let tasks = follows.unwrap_or_else(|| cellwise(&self.bands(), step, inputs));
                self.after_broadcasts(&tasks, || machine.there(&tasks, domain, density, false))
            }
            Step::Fold { fold, keeps, .. } => {
                self.fold(&Step::Fold { formula: Formula::copy(), fold: *fold, keeps: *keeps }, *keeps)
            }
            Step::Product(pairing) => self.product(*pairing),
            Step::Normal => {
                let product = &Step::Product(Pairing::General);
                let image = run(machine, product, inputs, [inputs[0].shape[0], 1], 1.0)?;
                run(machine, product, &[inputs[0].transposed(), image], domain, 1.0)
            }
            Step::Diagonal => {
                let tasks = inputs[0].tiles.iter().filter_map(|tile| {
                    let (span, square) = on_diagonal(tile)?;
                    let (inputs, region) =
                        (vec![Matrix::new(square.region.shape, [square])], Region::of([0..1, span]));
                    let executor = tile.part().map_or(&limits.executors[0], |part| &part.executor).clone();
                    Some(Task {
                        executor,
                        units: vec![Unit { step: Step::Diagonal, inputs, domain: region.shape, region }],
                    })
                });
                machine.there(&tasks.collect::<Vec<_>>(), domain, 1.0, self.bytes() <= limits.gather_bytes)
            }
            _ => machine.here(
                step,
                &inputs.iter().map(|input| collect(machine, input)).collect::<Result<Vec<_>>>()?,
                domain,
                density,
            ),
        }
    }

    /// The partitions of the largest operand.
    fn following(&self) -> Option<Layout> {
        let size = |input: &&Matrix| (area(input.shape), input.bytes() as u64);
        let leader = self.inputs.iter().rev().filter(|input| input.is_spread()).max_by_key(size)?;
        Some(Layout::following(
            self.limits,
            leader,
            self.domain,
            [0, 1].map(|axis| leader.shape[axis] == self.domain[axis]),
        ))
    }

    fn bands(&self) -> Layout {
        Layout::bands(self.limits, self.domain, usize::from(self.domain[1] > self.domain[0]), self.bytes())
    }

    /// Whether no task's result is much larger than a piece, or than what the task has at hand.
    fn fits(&self, tasks: &[Task]) -> bool {
        tasks.iter().all(|task| {
            let at_hand =
                task.tiles().filter(|tile| tile.part().is_some_and(|part| part.executor == task.executor));
            let allowed = at_hand.map(|tile| tile.bytes()).sum::<f64>().max(self.limits.piece_bytes);
            task.units.iter().map(|unit| bytes_of(unit.region.shape, self.density)).sum::<f64>()
                <= LARGE * allowed
        })
    }

    /// The bytes of an input that the tasks fetch from elsewhere, and whether a broadcast would be better.
    fn fetched(&self, tasks: &[Task], input: usize) -> (f64, bool) {
        let of_task = |task: &Task| {
            let tiles = task.units.iter().flat_map(|unit| unit.inputs[input].tiles.iter());
            tiles
                .filter(|tile| tile.part().is_none_or(|part| part.executor != task.executor))
                .map(|tile| tile.bytes())
                .sum::<f64>()
        };
        let (fetched, whole) = (tasks.iter().map(of_task).sum::<f64>(), &self.inputs[input]);
        let broadcast = whole.bytes() * (self.limits.executors.len() + usize::from(whole.is_spread())) as f64;
        let is_better =
            fetched > broadcast && (!whole.is_spread() || whole.bytes() <= self.limits.gather_bytes);
        (if is_better { broadcast } else { fetched }, is_better)
    }

    /// Plans again if an operand had better go through the driver.
    fn after_broadcasts(&self, tasks: &[Task], otherwise: impl FnOnce() -> Result<Matrix>) -> Result<Matrix> {
        let Some(small) =
            (0..self.inputs.len()).find(|&at| self.inputs[at].is_spread() && self.fetched(tasks, at).1)
        else {
            return otherwise();
        };
        let mut inputs = self.inputs.to_vec();
        inputs[small] = collect(self.machine, &inputs[small])?;
        if *self.step == Step::Product(Pairing::Symmetric) {
            inputs[1 - small] = inputs[small].transposed();
        }
        run(self.machine, self.step, &inputs, self.domain, self.density)
    }

    /// Each cell leaves a line of partial results, and `again` folds the lines.
    fn fold(&self, again: &Step, keeps: [bool; 2]) -> Result<Matrix> {
        let Self { machine, limits, .. } = *self;
        let folding = |layout: &Layout, step: &Step, inputs: &[Matrix]| {
            layout.tasks(|index, cell| {
                let inputs = inputs.iter().map(|input| input.cut(cell.in_operand(input.shape))).collect();
                let region =
                    Region::of([0, 1].map(|axis| {
                        if keeps[axis] { cell.span(axis) } else { index[axis]..index[axis] + 1 }
                    }));
                Unit { step: step.clone(), inputs, domain: cell.shape, region }
            })
        };
        let layout = self.following().expect("an input is spread");
        let tasks = folding(&layout, self.step, self.inputs);
        let [lines, shape] = [layout.cuts.each_ref().map(|cuts| cuts.len()), [1, 1]]
            .map(|folded| [0, 1].map(|axis| if keeps[axis] { self.domain[axis] } else { folded[axis] }));
        let (kept, bytes) = (keeps.iter().position(|&keeps| keeps), bytes_of(lines, 1.0));
        self.after_broadcasts(&tasks, || match kept {
            Some(_) if lines == shape => machine.there(&tasks, shape, 1.0, false),
            Some(axis) if bytes > limits.gather_bytes => {
                let partials = [machine.there(&tasks, lines, 1.0, false)?];
                machine.there(
                    &folding(&Layout::bands(limits, lines, axis, bytes), again, &partials),
                    shape,
                    1.0,
                    false,
                )
            }
            _ => machine.here(again, &[machine.there(&tasks, lines, 1.0, true)?], lines, 1.0),
        })
    }

    /// In bytes that one executor would receive meanwhile.
    fn cost(&self, tasks: &[Task], has_partials: bool) -> f64 {
        let mut loads = HashMap::<_, f64>::new();
        for (task, unit) in tasks.iter().flat_map(|task| task.units.iter().map(move |unit| (task, unit))) {
            let terms = unit.inputs[0].entries() * unit.inputs[1].density() * unit.domain[1] as f64;
            *loads.entry(&task.executor).or_default() +=
                if unit.step == Step::Product(Pairing::Symmetric) { terms / 2.0 } else { terms };
        }
        let partials = if has_partials { tasks.len() as f64 * self.bytes() } else { 0.0 };
        let moved = self.fetched(tasks, 0).0 + self.fetched(tasks, 1).0 + partials;
        moved / self.limits.executors.len() as f64 + loads.into_values().fold(0.0, f64::max) / TERMS_PER_BYTE
    }

    fn product(&self, pairing: Pairing) -> Result<Matrix> {
        let Self { machine, limits, domain, density, .. } = *self;
        let (left, right) = (&self.inputs[0], &self.inputs[1]);
        #[derive(Clone, Copy, PartialEq)]
        enum Kind {
            Whole,
            Partial,
            Triangle,
        }
        let mut ways = Vec::new();
        for (axis, factor) in [left, right].into_iter().enumerate().filter(|(_, factor)| factor.is_spread()) {
            ways.push((
                Kind::Whole,
                Layout::following(limits, factor, domain, [axis == 0, axis == 1])
                    .products(left, right, pairing),
            ));
            let by_inner = if axis == 0 { factor.transposed() } else { factor.clone() };
            let layout = Layout::following(limits, &by_inner, by_inner.shape, [true, false]);
            ways.push((Kind::Partial, layout.partial_products(left, right, pairing)));
        }
        ways.retain(|(_, tasks)| self.fits(tasks));
        // A grid of p × q moves q·left + p·right.
        let count = task_count(limits, self.bytes());
        ways.push(if pairing == Pairing::Symmetric {
            let side = (count as f64).sqrt().ceil() as usize;
            (
                Kind::Triangle,
                Layout::even(limits, domain, [side; 2], |[row, col]| col <= row)
                    .products(left, right, pairing),
            )
        } else {
            let down = (count as f64 * (left.bytes() + 1.0) / (right.bytes() + 1.0)).sqrt().round() as usize;
            let down = down.clamp(count.div_ceil(domain[1]), count).min(domain[0]);
            (
                Kind::Whole,
                Layout::even(limits, domain, [down, count.div_ceil(down)], |_| true)
                    .products(left, right, pairing),
            )
        });
        let costs =
            ways.into_iter().map(|(kind, tasks)| (self.cost(&tasks, kind == Kind::Partial), kind, tasks));
        let (_, kind, tasks) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("the grid is always a way");

        self.after_broadcasts(&tasks, || match kind {
            Kind::Whole => machine.there(&tasks, domain, density, false),
            Kind::Triangle => {
                let lower = machine.there(&tasks, domain, density, false)?;
                Ok(Matrix::union([
                    lower.filtered(|tile| tile.region != tile.region.transposed()).transposed(),
                    lower,
                ]))
            }
            Kind::Partial => {
                let gathers = tasks.len() as f64 * self.bytes() <= limits.gather_bytes;
                let all = machine.there(&tasks, [tasks.len() * domain[0], domain[1]], density, gathers)?;
                let layers: Vec<_> = (0..tasks.len())
                    .map(|layer| all.band(0, layer * domain[0]..(layer + 1) * domain[0]))
                    .collect();
                match layers.len() {
                    1 => Ok(all),
                    _ if gathers => machine.here(&Step::Total, &layers, domain, density),
                    _ => {
                        machine.there(&cellwise(&self.bands(), &Step::Total, &layers), domain, density, false)
                    }
                }
            }
        })
    }
}

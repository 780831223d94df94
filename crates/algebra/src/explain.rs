//! Both plans in words, and the bytes that will move. It goes through the planner's decisions, and computes nothing.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};

use firesteel_core::Result;

use crate::cluster::{Dataset, Holding, Limits};
use crate::evaluator::{Evaluator, Room};
use crate::expr::{Expr, Op};
use crate::graph::{Graph, Kind};
use crate::job::Task;
use crate::matrix::Matrix;
use crate::region::{Shape, in_words};
use crate::site::in_units;
use crate::spread::{self, Machine};
use crate::step::{Step, fold_in_words};
use crate::tile::{DENSE_FROM, Source, Tile};

#[derive(Default)]
struct Traffic {
    jobs: Vec<usize>,
    broadcast: f64,
    shuffled: f64,
    collected: f64,
}

struct Rehearsal<'a> {
    limits: Option<&'a Limits>,
    traffic: RefCell<Traffic>,
    datasets: Cell<u64>,
}

impl Machine for Rehearsal<'_> {
    fn limits(&self) -> Option<&Limits> {
        self.limits
    }

    fn here(&self, step: &Step, _: &[Matrix], domain: Shape, density: f64) -> Result<Matrix> {
        let keeps = if let Step::Fold { keeps, .. } = step { *keeps } else { [true; 2] };
        Ok(Matrix::of(
            [0, 1].map(|axis| if keeps[axis] { domain[axis] } else { 1 }),
            Source::Planned(density),
        ))
    }

    fn there(&self, tasks: &[Task], shape: Shape, density: f64, collects: bool) -> Result<Matrix> {
        let (mut traffic, mut sent) = (self.traffic.borrow_mut(), HashSet::new());
        traffic.jobs.push(tasks.len());
        for task in tasks {
            let (reads, mut read) = (task.reader(), HashSet::new());
            for tile in task.tiles() {
                match tile.part() {
                    Some(part) if part.executor == task.executor => {}
                    Some(part) if !reads(part) => traffic.shuffled += tile.bytes(),
                    Some(part) if read.insert(part.key()) => {
                        traffic.shuffled += tile.bytes() * part.area / tile.region.area() as f64
                    }
                    None if sent.insert((
                        &task.executor,
                        tile.values().map(Arc::as_ptr),
                        tile.in_source(),
                    )) =>
                    {
                        traffic.broadcast += tile.bytes()
                    }
                    _ => {}
                }
            }
        }
        if collects {
            let result = Matrix::of(shape, Source::Planned(density));
            traffic.collected += result.bytes();
            return Ok(result);
        }
        let partition = |task: &Task| {
            let entries = task.units.iter().map(|unit| unit.region.area() as f64 * density).sum();
            task.result(Holding { executor: task.executor.clone(), entries })
        };
        self.datasets.set(self.datasets.get() - 1);
        Ok(Matrix::of_dataset(
            shape,
            Dataset { id: self.datasets.get(), unused: mpsc::channel().0 },
            tasks.iter().map(partition),
        ))
    }
}

fn describe(matrix: &Matrix) -> String {
    let partitions: HashSet<_> = matrix.tiles.iter().filter_map(Tile::part).map(|part| part.key()).collect();
    let form = if matrix.density() > DENSE_FROM { "dense" } else { "sparse" };
    let place =
        if partitions.is_empty() { String::new() } else { format!(" in {} partitions", partitions.len()) };
    format!("{form} matrix of {}{place}", in_units(matrix.bytes()))
}

fn name(op: Op) -> String {
    match op {
        Op::View(view) => Step::View(view).to_string(),
        Op::Unary(unary) => unary.name().into(),
        Op::Binary(binary) => binary.name().into(),
        Op::Fold(fold, keeps) => fold_in_words(fold, keeps),
        Op::Whole(whole) => Step::Whole(whole).to_string(),
        Op::Pick => "take".into(),
        other => format!("{other:?}").to_lowercase(),
    }
}

fn line(at: usize, what: &str, operands: impl Iterator<Item = usize>, shape: Shape) -> String {
    let operands = operands.map(|operand| format!("%{operand}")).collect::<Vec<_>>().join(", ");
    let operands = if operands.is_empty() { operands } else { format!("({operands})") };
    format!("  %{at} = {what}{operands}  {}", in_words(shape))
}

impl Evaluator<'_> {
    fn rehearsal(&self) -> Rehearsal<'_> {
        Rehearsal { limits: self.limits(), traffic: RefCell::default(), datasets: u64::MAX.into() }
    }

    fn planned(&self, expr: &Expr) -> Graph {
        let graph = Graph::of(&[expr], self.optimises);
        if self.optimises { graph.with_cheapest_chains() } else { graph }
    }

    /// Refuses before any work what will be too large to collect. Only the size of a dense result is known so early.
    pub(crate) fn foresee_collect(&self, expr: &Expr, as_sparse: Option<&Room<'_>>) -> Result<()> {
        let entries = expr.shape()[0] as f64 * expr.shape()[1] as f64;
        let is_near =
            self.limits().is_some_and(|limits| 8.0 * entries > limits.collect_bytes) || as_sparse.is_some();
        let Some(graph) = is_near.then(|| self.planned(expr)) else { return Ok(()) };
        if graph.vertices.iter().any(|vertex| vertex.density < 1.0 && vertex.shape != [1, 1]) {
            return Ok(());
        }
        as_sparse.map_or(Ok(()), |room| room.require(expr.shape(), 12.0 * entries))?;
        let (rehearsal, mut values) = (self.rehearsal(), graph.given());
        for instruction in graph.instructions() {
            let inputs: Vec<_> = instruction.inputs.iter().flat_map(|&input| values[input].clone()).collect();
            values[instruction.result] =
                Some(spread::run(&rehearsal, &instruction.step, &inputs, instruction.domain, 1.0)?);
        }
        values[graph.roots[0]].iter().try_for_each(|value| spread::collect(&rehearsal, value).map(drop))
    }

    pub fn explain(&self, expr: &Expr) -> Result<String> {
        let mut lines = vec!["Logical plan".to_owned()];
        for (at, vertex) in Graph::of(&[expr], false).vertices.iter().enumerate() {
            let what = match &vertex.kind {
                Kind::Given(matrix) => describe(matrix),
                Kind::Op(op) => name(*op),
            };
            lines.push(line(at, &what, vertex.operands.iter().copied(), vertex.shape));
        }

        lines.push(format!("Physical plan, on {}", self.site.workspace.placement.device));
        let (graph, rehearsal) = (self.planned(expr), self.rehearsal());
        let (mut values, mut total, mut uploads) =
            (HashMap::<usize, (usize, Matrix)>::new(), Traffic::default(), HashMap::new());
        for (at, vertex) in graph.vertices.iter().enumerate() {
            let Kind::Given(matrix) = &vertex.kind else { continue };
            lines.push(line(values.len(), &describe(matrix), [].into_iter(), vertex.shape));
            values.insert(at, (values.len(), matrix.clone()));
            let waiting = matrix
                .tiles
                .iter()
                .filter(|tile| self.site.is_gpu() && !tile.blobs().all(|blob| blob.is_on_device()));
            uploads.extend(waiting.map(|tile| {
                (tile.values().map(Arc::as_ptr), tile.blobs().map(|blob| blob.size() as f64).sum::<f64>())
            }));
        }
        for instruction in graph.instructions() {
            let (vertex, step) = (&graph.vertices[instruction.result], &instruction.step);
            let (names, inputs): (Vec<_>, Vec<_>) =
                instruction.inputs.iter().map(|input| values[input].clone()).unzip();
            let value = spread::run(&rehearsal, step, &inputs, instruction.domain, vertex.density)?;
            let (own, mut text) = (
                rehearsal.traffic.take(),
                line(values.len(), &step.to_string(), names.into_iter(), vertex.shape),
            );
            if !own.jobs.is_empty() {
                text += &format!(
                    ", in {} tasks: {}",
                    own.jobs.iter().map(usize::to_string).collect::<Vec<_>>().join(" + "),
                    own.in_words()
                );
            }
            if vertex.is_reordered {
                text += ", reordered";
            }
            lines.push(text);
            total.broadcast += own.broadcast;
            total.shuffled += own.shuffled;
            total.collected += own.collected;
            values.insert(instruction.result, (values.len(), value));
        }
        let network = self.limits().map(|_| format!("{}, ", total.in_words())).unwrap_or_default();
        lines.push(format!(
            "Bytes to move: {network}{} to this process's devices",
            in_units(uploads.into_values().fold(0.0, |sum, own| sum + own))
        ));
        Ok(lines.join("\n"))
    }
}

impl Traffic {
    fn in_words(&self) -> String {
        let [broadcast, shuffled, collected] = [self.broadcast, self.shuffled, self.collected].map(in_units);
        format!("{broadcast} broadcast, {shuffled} shuffled, {collected} collected")
    }
}

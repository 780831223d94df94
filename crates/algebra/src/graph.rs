//! The logical plan: expressions as a list in which equal ones appear once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use firesteel_core::Binary;

use crate::expr::{Expr, Op, State};
use crate::matrix::Matrix;
use crate::region::{Shape, flipped};
use crate::step::{View, Whole};
use crate::tile::entry_bytes;

/// A result of this size is always worth keeping for a second use.
const SMALL_BYTES: f64 = 64e6;

#[derive(Clone)]
pub enum Kind {
    Given(Matrix),
    Op(Op),
}

#[derive(Clone)]
pub struct Vertex {
    pub kind: Kind,
    /// Earlier vertices.
    pub operands: Vec<usize>,
    pub shape: Shape,
    /// An estimate.
    pub density: f64,
    /// Whether its value must exist, so that no rewrite may absorb it.
    pub is_wanted: bool,
    /// The expressions that are held outside the plan, and get its value if it is computed.
    pub keepers: Vec<Expr>,
    /// Whether it is a product in another order than written, which holds only for finite numbers.
    pub is_reordered: bool,
}

impl Vertex {
    pub fn op(&self) -> Option<Op> {
        if let Kind::Op(op) = self.kind { Some(op) } else { None }
    }

    pub fn constant(&self) -> Option<f64> {
        if let Some(Op::View(View::Constant(bits))) = self.op() { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn bytes(&self) -> f64 {
        self.shape[0] as f64 * self.shape[1] as f64 * entry_bytes(self.density)
    }
}

#[derive(Default)]
pub struct Graph {
    pub vertices: Vec<Vertex>,
    pub roots: Vec<usize>,
    pub is_optimised: bool,
    known: HashMap<(Op, Vec<usize>, Shape), usize>,
}

pub fn product_density(left: f64, right: f64, inner: usize) -> f64 {
    -(inner as f64 * (-left * right).ln_1p().max(-50.0)).exp_m1()
}

impl Graph {
    pub fn of(roots: &[&Expr], is_optimised: bool) -> Self {
        let (order, mut graph) = (Expr::in_order(roots), Self::empty(is_optimised));
        // References from within, which are each operand and its copy in `order`, and the users that are new.
        let mut inner = HashMap::<usize, (usize, bool)>::new();
        for (expr, state) in &order {
            let State::Pending(_, operands) = state else { continue };
            for operand in operands {
                let (count, has_new_user) = inner.entry(operand.key()).or_default();
                (*count, *has_new_user) = (*count + 2, *has_new_user || !expr.0.is_seen.load(Relaxed));
            }
        }
        let given = order
            .iter()
            .map(|(_, state)| if let State::Ready(matrix) = state { matrix.bytes() } else { 0.0 });
        let (worth_keeping, mut places) = (given.sum::<f64>().max(SMALL_BYTES), HashMap::new());
        for (expr, state) in &order {
            let at = match state {
                State::Ready(matrix) => {
                    graph.push(Kind::Given(matrix.clone()), Vec::new(), matrix.shape, matrix.density())
                }
                State::Pending(op, operands) => {
                    let at = graph.add(
                        *op,
                        operands.iter().map(|operand| places[&operand.key()]).collect(),
                        expr.shape(),
                    );
                    let ((count, has_new_user), vertex) =
                        (inner.get(&expr.key()).copied().unwrap_or_default(), &mut graph.vertices[at]);
                    // What a second plan builds on is kept, so a loop's plans do not grow.
                    let is_reused =
                        has_new_user && expr.0.is_seen.load(Relaxed) && vertex.bytes() <= worth_keeping;
                    if (is_reused || Arc::strong_count(&expr.0) > count + 1)
                        && !matches!(op, Op::View(View::Constant(_)))
                    {
                        vertex.keepers.push(expr.clone());
                        vertex.is_wanted |= is_reused;
                    }
                    at
                }
            };
            places.insert(expr.key(), at);
        }
        graph.roots = roots.iter().map(|root| places[&root.key()]).collect();
        graph.roots.iter().for_each(|&root| graph.vertices[root].is_wanted = true);
        graph
    }

    /// By vertex, the values that need no step.
    pub fn given(&self) -> Vec<Option<Matrix>> {
        self.vertices
            .iter()
            .map(|own| if let Kind::Given(matrix) = &own.kind { Some(matrix.clone()) } else { None })
            .collect()
    }

    pub fn empty(is_optimised: bool) -> Self {
        Self { is_optimised, ..Self::default() }
    }

    pub fn push(&mut self, kind: Kind, operands: Vec<usize>, shape: Shape, density: f64) -> usize {
        self.vertices.push(Vertex {
            kind,
            operands,
            shape,
            density,
            is_wanted: false,
            keepers: Vec::new(),
            is_reordered: false,
        });
        self.vertices.len() - 1
    }

    pub fn add(&mut self, op: Op, operands: Vec<usize>, shape: Shape) -> usize {
        let density = self.density(op, &operands, shape);
        if !self.is_optimised {
            return self.push(Kind::Op(op), operands, shape, density);
        }
        if let Some(simpler) = self.simplified(op, &operands, shape) {
            return simpler;
        }
        let key = (op, operands, shape);
        if let Some(&known) = self.known.get(&key) {
            return known;
        }
        let at = self.push(Kind::Op(op), key.1.clone(), shape, density);
        self.known.insert(key, at);
        at
    }

    pub fn transposed(&mut self, at: usize) -> usize {
        self.add(Op::View(View::Transpose), vec![at], flipped(self.vertices[at].shape))
    }

    /// What a transpose is taken of, and whether there is one.
    pub fn unwrapped(&self, at: usize) -> (usize, bool) {
        let vertex = &self.vertices[at];
        if vertex.op() == Some(Op::View(View::Transpose)) { (vertex.operands[0], true) } else { (at, false) }
    }

    /// Each rule holds for NaN and infinity too, so there is none for x − x or 0·x.
    fn simplified(&mut self, op: Op, operands: &[usize], shape: Shape) -> Option<usize> {
        let constants: Vec<_> = operands.iter().map(|&operand| self.vertices[operand].constant()).collect();
        let keeps_shape = operands.first().is_some_and(|&first| self.vertices[first].shape == shape);
        let value = match (op, &constants[..]) {
            (Op::Unary(unary), &[Some(x)]) => unary.of(x),
            (Op::Binary(binary), &[Some(a), Some(b)]) => binary.of(a, b),
            (Op::View(View::Transpose | View::Slice(_)), &[Some(x)]) => x,
            (Op::View(View::Transpose), _) => {
                return Some(self.unwrapped(operands[0])).filter(|own| own.1).map(|own| own.0);
            }
            (Op::View(View::Slice(_)), _) if keeps_shape => return Some(operands[0]),
            (Op::Binary(Binary::Power), &[_, Some(2.0)]) if keeps_shape => {
                return Some(self.add(Op::Binary(Binary::Multiply), vec![operands[0]; 2], shape));
            }
            _ => return None,
        };
        Some(self.add(Op::View(View::Constant(value.to_bits())), Vec::new(), shape))
    }

    fn density(&self, op: Op, operands: &[usize], shape: Shape) -> f64 {
        let of = |at: usize| &self.vertices[operands[at]];
        match op {
            Op::View(View::Constant(0)) => 0.0,
            Op::View(View::Transpose | View::Slice(_)) | Op::Spread => of(0).density,
            Op::View(View::Stack(axis)) => {
                (0..operands.len()).map(|at| of(at).density * of(at).shape[axis] as f64).sum::<f64>()
                    / shape[axis].max(1) as f64
            }
            Op::Unary(unary) if unary.of(0.0) == 0.0 => of(0).density,
            Op::Binary(Binary::Multiply) => of(0).density.min(of(1).density),
            Op::Binary(Binary::Divide | Binary::Power) => of(0).density,
            Op::Binary(binary) if binary.of(0.0, 0.0) == 0.0 => (of(0).density + of(1).density).min(1.0),
            Op::Product | Op::Pick => product_density(of(0).density, of(1).density, of(0).shape[1]),
            Op::Whole(Whole::Diag) => 1.0 / shape[0].max(1) as f64,
            _ => 1.0,
        }
    }

    /// Of each vertex, among those that the roots need. A user appears once for each use.
    pub fn users(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.vertices.len()];
        for (at, vertex) in self.vertices.iter().enumerate().rev() {
            if vertex.is_wanted || !users[at].is_empty() {
                vertex.operands.iter().for_each(|&operand| users[operand].push(at));
            }
        }
        users
    }
}

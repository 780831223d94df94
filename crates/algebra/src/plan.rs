//! The physical plan: steps in order, with each run of element-wise operations and its fold fused into one.

use std::collections::HashMap;

use firesteel_core::{Formula, Term};

use crate::expr::Op;
use crate::graph::Graph;
use crate::product::Pairing;
use crate::region::Shape;
use crate::step::Step;

/// With these a kernel's arguments fit the 1024 bytes that every OpenCL device allows.
const MOST_INPUTS: usize = 16;
const MOST_OPERATIONS: usize = 24;

pub struct Instruction {
    /// The vertex that it computes, and those that it reads.
    pub result: usize,
    pub inputs: Vec<usize>,
    pub step: Step,
    pub domain: Shape,
}

/// Of the vertices that are fused into one step.
#[derive(Clone, Copy, Default)]
struct Size {
    operations: usize,
    inputs: usize,
}

impl Graph {
    /// The shape that a fusable vertex runs over.
    fn domain(&self, at: usize) -> Option<Shape> {
        let vertex = &self.vertices[at];
        match vertex.op()? {
            Op::Unary(_) | Op::Binary(_) | Op::Where => Some(vertex.shape),
            Op::Fold(..) => Some(self.vertices[vertex.operands[0]].shape),
            _ => None,
        }
    }

    /// Whether a vertex is M·x for a column x, and its user is Mᵀ times it.
    fn is_inner_of_normal(&self, at: usize, user: usize) -> bool {
        let [own, user] = [at, user].map(|at| &self.vertices[at]);
        let is_nested =
            [own, user].iter().all(|vertex| vertex.op() == Some(Op::Product)) && user.operands[1] == at;
        is_nested
            && own.shape[1] == 1
            && !own.is_reordered
            && self.is_gramian(&[user.operands[0], own.operands[0]])
    }

    /// For each vertex, the one whose step computes it. An operation joins its users if they all are in one step.
    fn leaders(&self, users: &[Vec<usize>]) -> Vec<usize> {
        let mut leaders: Vec<usize> = (0..self.vertices.len()).collect();
        let mut sizes = vec![Size::default(); leaders.len()];
        for (at, vertex) in self.vertices.iter().enumerate().rev() {
            let inputs = vertex
                .operands
                .iter()
                .filter(|&&operand| self.vertices[operand].constant().is_none())
                .count();
            sizes[at] = Size { operations: 1, inputs };
            let Some(leader) = users[at].first().map(|&user| leaders[user]) else { continue };
            if let [user] = users[at][..]
                && leader == user
                && !vertex.is_wanted
                && self.is_inner_of_normal(at, user)
            {
                leaders[at] = user;
            }
            let is_map = matches!(vertex.op(), Some(Op::Unary(_) | Op::Binary(_) | Op::Where));
            let joined = Size {
                operations: sizes[leader].operations + 1,
                inputs: (sizes[leader].inputs + inputs).saturating_sub(users[at].len()),
            };
            if self.is_optimised
                && is_map
                && !vertex.is_wanted
                && self.domain(leader) == Some(vertex.shape)
                && users[at].iter().all(|&user| leaders[user] == leader)
                && joined.operations <= MOST_OPERATIONS
                && joined.inputs <= MOST_INPUTS
            {
                (leaders[at], sizes[leader]) = (leader, joined);
            }
        }
        leaders
    }

    pub fn instructions(&self) -> Vec<Instruction> {
        let users = self.users();
        let leaders = self.leaders(&users);
        let instruction = |at: usize| {
            let vertex = &self.vertices[at];
            let mut fusion = Fusion {
                graph: self,
                leaders: &leaders,
                leader: at,
                terms: Vec::new(),
                inputs: Vec::new(),
                known: HashMap::new(),
            };
            let step = match vertex.op()? {
                Op::View(view) => Step::View(view),
                Op::Unary(_) | Op::Binary(_) | Op::Where => Step::Map(fusion.formula(at)),
                Op::Fold(fold, keeps) => {
                    Step::Fold { formula: fusion.formula(vertex.operands[0]), fold, keeps }
                }
                Op::Product if leaders[vertex.operands[1]] == at => {
                    let inputs = self.vertices[vertex.operands[1]].operands.clone();
                    return Some(Instruction {
                        result: at,
                        inputs,
                        step: Step::Normal,
                        domain: vertex.shape,
                    });
                }
                Op::Product if self.is_gramian(&vertex.operands) => Step::Product(Pairing::Symmetric),
                Op::Product => Step::Product(Pairing::General),
                Op::Pick => Step::Product(Pairing::Picking),
                Op::Diagonal => Step::Diagonal,
                Op::Whole(whole) => Step::Whole(whole),
                Op::Spread => Step::Total,
            };
            let inputs = if self.domain(at).is_some() { fusion.inputs } else { vertex.operands.clone() };
            Some(Instruction { result: at, inputs, step, domain: self.domain(at).unwrap_or(vertex.shape) })
        };
        let is_needed = |&at: &usize| {
            let is_inlined =
                |&user: &usize| self.vertices[at].constant().is_some() && self.domain(user).is_some();
            self.vertices[at].is_wanted || (leaders[at] == at && !users[at].iter().all(is_inlined))
        };
        (0..self.vertices.len()).filter(is_needed).filter_map(instruction).collect()
    }
}

struct Fusion<'a> {
    graph: &'a Graph,
    leaders: &'a [usize],
    leader: usize,
    terms: Vec<Term>,
    inputs: Vec<usize>,
    known: HashMap<usize, usize>,
}

impl Fusion<'_> {
    fn formula(&mut self, value: usize) -> Formula {
        self.term(value);
        Formula(std::mem::take(&mut self.terms))
    }

    fn term(&mut self, at: usize) -> usize {
        if let Some(&known) = self.known.get(&at) {
            return known;
        }
        let vertex = &self.graph.vertices[at];
        let fused = vertex.op().filter(|_| self.leaders[at] == self.leader);
        let operands: Vec<_> =
            vertex.operands.iter().filter(|_| fused.is_some()).map(|&operand| self.term(operand)).collect();
        self.terms.push(match (fused, vertex.constant()) {
            (_, Some(value)) => Term::Constant(value.to_bits()),
            (Some(Op::Unary(unary)), _) => Term::Unary(unary, operands[0]),
            (Some(Op::Binary(binary)), _) => Term::Binary(binary, operands[0], operands[1]),
            (Some(Op::Where), _) => Term::Where(operands[0], operands[1], operands[2]),
            _ => {
                self.inputs.push(at);
                Term::Input(self.inputs.len() - 1)
            }
        });
        self.known.insert(at, self.terms.len() - 1);
        self.terms.len() - 1
    }
}

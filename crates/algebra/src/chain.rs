//! The cheapest order for each chain of products, by dynamic programming over its runs of factors.

use crate::expr::Op;
use crate::graph::{Graph, Kind, product_density};
use crate::region::flipped_if;

const MOST_FACTORS: usize = 48;
/// Another order needs a check that its result is finite, so it must save more than that costs.
const WORTH_REORDERING: f64 = 0.8;

/// A vertex, and whether it is transposed.
type Factor = (usize, bool);

#[derive(Clone, Copy)]
struct Run {
    cost: f64,
    density: f64,
    /// The first factor of its right half.
    split: usize,
}

struct Chain {
    factors: Vec<Factor>,
    /// The rows of each factor, and the columns of the last.
    sides: Vec<usize>,
    /// By first and last factor.
    runs: Vec<Vec<Run>>,
}

/// Multiplications, and what it costs to write the result.
fn cost([rows, inner, cols]: [usize; 3], densities: [f64; 2], is_symmetric: bool) -> f64 {
    let terms = inner as f64 * densities[0] * densities[1] * if is_symmetric { 0.5 } else { 1.0 };
    rows as f64 * cols as f64 * (terms + 4.0 * product_density(densities[0], densities[1], inner))
}

impl Chain {
    fn new(graph: &Graph, factors: Vec<Factor>) -> Self {
        let shape = |&(at, flips): &Factor| flipped_if(flips, graph.vertices[at].shape);
        let sides: Vec<_> =
            factors.iter().map(|own| shape(own)[0]).chain(factors.last().map(|own| shape(own)[1])).collect();
        let alone = |&(at, _): &Factor| {
            vec![Run { cost: 0.0, density: graph.vertices[at].density, split: 0 }; factors.len()]
        };
        let mut runs: Vec<_> = factors.iter().map(alone).collect();
        for (first, last) in
            (1..factors.len()).flat_map(|len| (len..factors.len()).map(move |last| (last - len, last)))
        {
            let at_split = |split: usize| {
                let (left, right): (Run, Run) = (runs[first][split - 1], runs[split][last]);
                let is_symmetric = last == first + 1 && factors[first] == (factors[last].0, !factors[last].1);
                let own = cost(
                    [sides[first], sides[split], sides[last + 1]],
                    [left.density, right.density],
                    is_symmetric,
                );
                Run {
                    cost: left.cost + right.cost + own,
                    density: product_density(left.density, right.density, sides[split]),
                    split,
                }
            };
            runs[first][last] =
                (first + 1..=last).map(at_split).min_by(|a, b| a.cost.total_cmp(&b.cost)).expect("a split");
        }
        Self { factors, sides, runs }
    }

    /// `places` has each old vertex's place in `graph`.
    fn build(&self, graph: &mut Graph, places: &[usize], first: usize, last: usize) -> usize {
        if first == last {
            let (at, flips) = self.factors[first];
            return if flips { graph.transposed(places[at]) } else { places[at] };
        }
        let split = self.runs[first][last].split;
        let halves =
            vec![self.build(graph, places, first, split - 1), self.build(graph, places, split, last)];
        graph.add(Op::Product, halves, [self.sides[first], self.sides[last + 1]])
    }
}

impl Graph {
    pub fn is_gramian(&self, operands: &[usize]) -> bool {
        let [left, right] = [0, 1].map(|side| self.unwrapped(operands[side]));
        self.is_optimised && left == (right.0, !right.1)
    }

    /// A product that is used twice, or wanted, stays as it is.
    pub fn with_cheapest_chains(&self) -> Self {
        let users = self.users();
        let is_inner = |at: usize| users[at].len() == 1 && !self.vertices[at].is_wanted;
        // For each product that its user has not absorbed: its factors, and their cost in the order written.
        let mut chains: Vec<Option<(Vec<Factor>, f64)>> = vec![None; self.vertices.len()];
        for (at, vertex) in
            self.vertices.iter().enumerate().filter(|(_, vertex)| vertex.op() == Some(Op::Product))
        {
            let [left, right] = [0, 1].map(|side| &self.vertices[vertex.operands[side]]);
            let sides = [left.shape[0], left.shape[1], right.shape[1]];
            let (mut factors, mut written) =
                (Vec::new(), cost(sides, [left.density, right.density], self.is_gramian(&vertex.operands)));
            for &operand in &vertex.operands {
                let (inner, flips) = self.unwrapped(operand);
                let may_absorb = is_inner(operand) && is_inner(inner);
                match chains[inner].take_if(|(own, _)| may_absorb && factors.len() + own.len() < MOST_FACTORS)
                {
                    Some((own, cost)) if flips => {
                        factors.extend(own.into_iter().rev().map(|(at, flips): Factor| (at, !flips)));
                        written += cost;
                    }
                    Some((own, cost)) => {
                        factors.extend(own);
                        written += cost;
                    }
                    None => factors.push((inner, flips)),
                }
            }
            chains[at] = Some((factors, written));
        }

        let (mut graph, mut places) = (Self::empty(true), Vec::new());
        for (vertex, chain) in self.vertices.iter().zip(chains) {
            let better = chain.filter(|(factors, _)| factors.len() > 2).and_then(|(factors, written)| {
                let (last, chain) = (factors.len() - 1, Chain::new(self, factors));
                let is_better =
                    !chain.sides.contains(&0) && chain.runs[0][last].cost < WORTH_REORDERING * written;
                is_better.then(|| chain.build(&mut graph, &places, 0, last))
            });
            let at = better.unwrap_or_else(|| match vertex.kind {
                Kind::Op(op) => graph.add(
                    op,
                    vertex.operands.iter().map(|&operand| places[operand]).collect(),
                    vertex.shape,
                ),
                Kind::Given(_) => graph.push(vertex.kind.clone(), Vec::new(), vertex.shape, vertex.density),
            });
            let own = &mut graph.vertices[at];
            own.is_wanted |= vertex.is_wanted;
            own.is_reordered |= better.is_some();
            own.keepers.extend(vertex.keepers.iter().cloned());
            places.push(at);
        }
        graph.roots = self.roots.iter().map(|&root| places[root]).collect();
        graph
    }
}

//! What a formula gives where its sparse operands store nothing, from the bounds of the others.

use firesteel_core::{Binary, Formula, Term, Unary};

/// The least and the greatest value. Bounds that are not finite stand for any value, NaN too.
pub type Bounds = [f64; 2];

const ANY: Bounds = [f64::NAN; 2];

pub fn is_finite(bounds: Bounds) -> bool {
    bounds.iter().all(|bound| bound.is_finite())
}

pub fn hull(values: impl IntoIterator<Item = f64>) -> Bounds {
    let widen = |[low, high]: Bounds, x| [Binary::Minimum.of(low, x), Binary::Maximum.of(high, x)];
    values.into_iter().fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

fn has_zero([low, high]: Bounds) -> bool {
    low <= 0.0 && 0.0 <= high
}

fn of_unary(unary: Unary, x: Bounds) -> Bounds {
    let ends = x.map(|x| unary.of(x));
    match unary {
        _ if x[0] == x[1] => ends,
        _ if !is_finite(x) => ANY,
        Unary::Sin | Unary::Cos => [-1.0, 1.0],
        Unary::Abs if has_zero(x) => hull([0.0, ends[0], ends[1]]),
        _ => hull(ends),
    }
}

/// Each case that reaches the corners is monotonic in both operands.
fn of_binary(binary: Binary, a: Bounds, b: Bounds) -> Bounds {
    let corners = hull(a.into_iter().flat_map(|a| b.map(|b| binary.of(a, b))));
    match binary {
        // The sign of a zero is not known.
        Binary::Divide if has_zero(b) => ANY,
        Binary::Power if has_zero(a) && b[0] < 0.0 => ANY,
        _ if a[0] == a[1] && b[0] == b[1] => corners,
        Binary::Less | Binary::LessEqual | Binary::Equal | Binary::NotEqual
            if !is_finite(a) || !is_finite(b) =>
        {
            [0.0, 1.0]
        }
        _ if !is_finite(a) || !is_finite(b) => ANY,
        Binary::Equal | Binary::NotEqual if a[0] <= b[1] && b[0] <= a[1] => [0.0, 1.0],
        Binary::Power if a[0] < 0.0 => ANY,
        _ => corners,
    }
}

/// The one value that the formula has for all inputs within these bounds, if that can be shown.
pub fn constant_of(formula: &Formula, inputs: &[Bounds]) -> Option<f64> {
    let mut terms: Vec<Bounds> = Vec::new();
    for term in &formula.0 {
        terms.push(match *term {
            Term::Input(input) => inputs[input],
            Term::Constant(bits) => [f64::from_bits(bits); 2],
            Term::Unary(unary, x) => of_unary(unary, terms[x]),
            Term::Binary(binary, a, b) => of_binary(binary, terms[a], terms[b]),
            Term::Where(test, _, b) if terms[test] == [0.0; 2] => terms[b],
            Term::Where(test, a, _) if is_finite(terms[test]) && !has_zero(terms[test]) => terms[a],
            Term::Where(_, a, b) => hull(terms[a].into_iter().chain(terms[b])),
        });
    }
    terms.pop().filter(|[low, high]| low == high).map(|[value, _]| value)
}

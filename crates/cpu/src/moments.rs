//! Column moments, as `Statistic::Moments` defines them.

use firesteel_core::{Block, Features, MOMENTS, Result, zeroed};

#[inline(always)]
pub fn add(block: &Block<'_>, shift: Option<&[f64]>, result: &mut [f64]) -> Result<()> {
    let columns = result.as_chunks_mut::<MOMENTS>().0;
    let shift_of = |col: usize| shift.map_or(0.0, |shift| shift[col]);
    match block.features {
        Features::Sparse { offsets, indices, values } => {
            for (row, ends) in offsets.windows(2).enumerate() {
                let (weight, entries) = (block.weight(row), ends[0] as usize..ends[1] as usize);
                for (&col, value) in indices[entries.clone()].iter().zip(&values[entries]) {
                    let x = value - shift_of(col as usize);
                    add_terms(
                        &mut columns[col as usize],
                        [f64::from(weight > 0.0), weight, weight * x, weight * x * x],
                    );
                }
            }
        }
        Features::Dense(values) => {
            // Separate arrays let the loop over a row run in vectors.
            let mut arrays = zeroed::<f64>(3 * block.cols)?;
            let (zeros, sums) = arrays.split_at_mut(block.cols);
            let (firsts, seconds) = sums.split_at_mut(block.cols);
            let (shift, mut count, mut weight_sum) = (shift.unwrap_or(zeros), 0.0, 0.0);
            for (row, values) in values.chunks_exact(block.cols).enumerate() {
                let weight = block.weight(row);
                count += f64::from(weight > 0.0);
                weight_sum += weight;
                for (((first, second), value), shift) in
                    firsts.iter_mut().zip(&mut *seconds).zip(values).zip(shift)
                {
                    let x = value - shift;
                    *first += weight * x;
                    *second += weight * x * x;
                }
            }
            for ((column, &first), &second) in columns.iter_mut().zip(&*firsts).zip(&*seconds) {
                add_terms(column, [count, weight_sum, first, second]);
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn add_terms(column: &mut [f64; MOMENTS], terms: [f64; MOMENTS]) {
    for (sum, term) in column.iter_mut().zip(terms) {
        *sum += term;
    }
}

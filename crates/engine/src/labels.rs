//! Checks labels and weights as they are read, and sums them up.

use firesteel_core::{Block, Error, Result};

/// A larger label is left to Spark: it is far more often a mistake than a class.
const MOST_CLASSES: usize = 1 << 20;

/// What a fit takes its labels for, and so what their `details` are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LabelKind {
    /// Whole numbers from 0. The details are Σw for each. As in Spark, rows of weight zero are checked but
    /// belong to no class.
    #[default]
    Classes,
    /// Any finite numbers, of which there are few. The details are those that occur, in ascending order.
    Categories,
    /// Any finite numbers. The details are their weighted mean and Σ w·(y − mean)².
    Reals,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSummary {
    pub kind: LabelKind,
    pub rows: u64,
    pub positive_rows: u64,
    pub weight_sum: f64,
    pub weight_square_sum: f64,
    pub details: Vec<f64>,
}

impl LabelSummary {
    pub fn of(kind: LabelKind) -> Self {
        let details = if kind == LabelKind::Reals { vec![0.0; 2] } else { Vec::new() };
        Self { kind, details, ..Self::default() }
    }

    pub fn add(&mut self, block: &Block<'_>) -> Result<()> {
        let weight_before = self.weight_sum;
        for (row, &label) in block.labels.iter().enumerate() {
            let weight = block.weight(row);
            if !(0.0..f64::INFINITY).contains(&weight) {
                return Err(Error::BadInput(format!("the weight {weight} is negative or not finite")));
            }
            match self.kind {
                LabelKind::Classes => self.add_class(label, weight)?,
                _ if !label.is_finite() => return Err(Error::BadInput(format!("a label is {label}"))),
                LabelKind::Categories => self.add_category(label + 0.0)?,
                LabelKind::Reals => {}
            }
            self.positive_rows += u64::from(weight > 0.0);
            self.weight_sum += weight;
            self.weight_square_sum += weight * weight;
        }
        if let Some(offset) = block.baselines.unwrap_or_default().iter().find(|offset| !offset.is_finite()) {
            return Err(Error::BadInput(format!("an offset is {offset}")));
        }
        if self.kind == LabelKind::Reals {
            self.add_reals(block, weight_before);
        }
        self.rows += block.rows() as u64;
        Ok(())
    }

    fn add_class(&mut self, label: f64, weight: f64) -> Result<()> {
        let class = label as i32;
        if f64::from(class) != label || !(0..i32::MAX).contains(&class) {
            return Err(Error::BadInput(format!("the label {label} is not a class")));
        }
        if weight > 0.0 {
            *self.weight_of_class(class as usize)? += weight;
        }
        Ok(())
    }

    fn add_category(&mut self, label: f64) -> Result<()> {
        const MOST: usize = 1 << 16;
        if let Err(at) = self.details.binary_search_by(|known| known.total_cmp(&label)) {
            if self.details.len() == MOST {
                return Err(Error::Unsupported(format!("there are more than {MOST} different labels")));
            }
            self.details.insert(at, label);
        }
        Ok(())
    }

    /// Two passes over the block, and then Chan's merge. Equal labels give a spread of exactly 0.
    fn add_reals(&mut self, block: &Block<'_>, weight_before: f64) {
        let rows =
            || (0..block.rows()).map(|row| (block.labels[row], block.weight(row))).filter(|row| row.1 > 0.0);
        let Some((first, _)) = rows().next() else { return };
        let (weight, sum) =
            rows().fold((0.0, 0.0), |(weight, sum), (y, w)| (weight + w, sum + w * (y - first)));
        let spread: f64 = rows().map(|(y, w)| w * (y - first - sum / weight).powi(2)).sum();
        let (gap, share) = (first - self.details[0] + sum / weight, weight / (weight_before + weight));
        self.details[0] += gap * share;
        self.details[1] += spread + gap * weight_before * share * gap;
    }

    fn weight_of_class(&mut self, class: usize) -> Result<&mut f64> {
        if class >= self.details.len() {
            if class >= MOST_CLASSES {
                return Err(Error::Unsupported(format!(
                    "the label {class} is beyond the limit of {MOST_CLASSES} classes"
                )));
            }
            self.details.resize(class + 1, 0.0);
        }
        Ok(&mut self.details[class])
    }
}

#[cfg(test)]
mod tests {
    use firesteel_core::Features;

    use super::*;

    fn summarize(labels: &[f64], weights: &[f64]) -> Result<LabelSummary> {
        let mut summary = LabelSummary::default();
        summary.add(&Block {
            cols: 1,
            features: Features::Dense(labels),
            labels,
            weights: Some(weights),
            baselines: None,
        })?;
        Ok(summary)
    }

    #[test]
    fn a_row_of_weight_zero_has_no_class() {
        let summary = summarize(&[2.0, -0.0, 9.0, 2.0], &[0.5, 1.0, 0.0, 2.0]).unwrap();
        let details = vec![1.0, 0.0, 2.5];
        let expected = LabelSummary {
            kind: LabelKind::Classes,
            rows: 4,
            positive_rows: 3,
            weight_sum: 3.5,
            weight_square_sum: 5.25,
            details,
        };
        assert_eq!(summary, expected);
    }

    fn details(kind: LabelKind, blocks: &[&[f64]]) -> Result<Vec<f64>> {
        let mut summary = LabelSummary::of(kind);
        for &labels in blocks {
            summary.add(&Block {
                cols: 1,
                features: Features::Dense(labels),
                labels,
                weights: None,
                baselines: None,
            })?;
        }
        Ok(summary.details)
    }

    #[test]
    fn reals_keep_their_spread_beside_a_large_mean() {
        assert_eq!(details(LabelKind::Reals, &[&[0.1; 7], &[0.1; 3]]), Ok(vec![0.1, 0.0]));
        let blocks: [&[f64]; 2] = [&[1e9, 1e9 + 1.0], &[1e9 + 2.0, 1e9 + 3.0]];
        assert_eq!(details(LabelKind::Reals, &blocks), Ok(vec![1e9 + 1.5, 5.0]));
        assert!(matches!(details(LabelKind::Reals, &[&[f64::NAN]]), Err(Error::BadInput(_))));
    }

    #[test]
    fn categories_ascend_and_have_one_zero() {
        assert_eq!(
            details(LabelKind::Categories, &[&[3.0, -0.0], &[-1.5, 0.0, 3.0]]),
            Ok(vec![-1.5, 0.0, 3.0])
        );
    }

    #[test]
    fn what_spark_refuses_is_bad_input() {
        for label in [-1.0, 0.5, f64::NAN, f64::INFINITY, f64::from(i32::MAX), 3e9] {
            assert!(matches!(summarize(&[label], &[0.0]), Err(Error::BadInput(_))), "{label}");
        }
        for weight in [-1e-300, f64::NAN, f64::INFINITY] {
            assert!(matches!(summarize(&[0.0], &[weight]), Err(Error::BadInput(_))), "{weight}");
        }
        assert!(matches!(summarize(&[2e9], &[1.0]), Err(Error::Unsupported(_))));
    }
}

//! Checks class labels and weights as they are read, and counts them.

use firesteel_core::{Block, Error, Result};

/// A larger label is left to Spark: it is far more often a mistake than a class.
const MOST_CLASSES: usize = 1 << 20;

/// As in Spark, rows of weight zero are checked but belong to no class.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSummary {
    pub rows: u64,
    pub positive_rows: u64,
    pub weight_sum: f64,
    pub weight_square_sum: f64,
    pub class_weights: Vec<f64>,
}

impl LabelSummary {
    pub fn add(&mut self, block: &Block<'_>) -> Result<()> {
        for (row, &label) in block.labels.iter().enumerate() {
            let (weight, class) = (block.weight(row), label as i32);
            if f64::from(class) != label || !(0..i32::MAX).contains(&class) {
                return Err(Error::BadInput(format!("the label {label} is not a class")));
            }
            if !(0.0..f64::INFINITY).contains(&weight) {
                return Err(Error::BadInput(format!("the weight {weight} is negative or not finite")));
            }
            if weight > 0.0 {
                *self.weight_of_class(class as usize)? += weight;
                self.positive_rows += 1;
                self.weight_sum += weight;
                self.weight_square_sum += weight * weight;
            }
        }
        self.rows += block.rows() as u64;
        Ok(())
    }

    fn weight_of_class(&mut self, class: usize) -> Result<&mut f64> {
        if class >= self.class_weights.len() {
            if class >= MOST_CLASSES {
                return Err(Error::Unsupported(format!(
                    "the label {class} is beyond the limit of {MOST_CLASSES} classes"
                )));
            }
            self.class_weights.resize(class + 1, 0.0);
        }
        Ok(&mut self.class_weights[class])
    }
}

#[cfg(test)]
mod tests {
    use firesteel_core::Features;

    use super::*;

    fn summarize(labels: &[f64], weights: &[f64]) -> Result<LabelSummary> {
        let mut summary = LabelSummary::default();
        summary.add(&Block { cols: 1, features: Features::Dense(labels), labels, weights: Some(weights) })?;
        Ok(summary)
    }

    #[test]
    fn a_row_of_weight_zero_has_no_class() {
        let summary = summarize(&[2.0, -0.0, 9.0, 2.0], &[0.5, 1.0, 0.0, 2.0]).unwrap();
        let class_weights = vec![1.0, 0.0, 2.5];
        let expected = LabelSummary {
            rows: 4,
            positive_rows: 3,
            weight_sum: 3.5,
            weight_square_sum: 5.25,
            class_weights,
        };
        assert_eq!(summary, expected);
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

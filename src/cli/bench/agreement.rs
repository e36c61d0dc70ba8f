//! How far two libraries' values of an output differ.

use anyhow::Result;
use millrace_tensor::Tensor;

use crate::data::scalar::{Scalar, scalars};

pub struct Agreement {
    /// The largest difference between floats, as a share of the largest finite value.
    pub difference: f64,
    /// A difference that no tolerance covers.
    pub mismatch: Option<String>,
}

impl Agreement {
    pub fn new(ours: &Tensor, theirs: &Tensor) -> Result<Self> {
        let [kind, other] =
            [ours, theirs].map(|tensor| format!("{} {}", tensor.dtype(), tensor.shape()));
        if kind != other {
            return Ok(Self {
                difference: 0.0,
                mismatch: Some(format!("{kind} against {other}")),
            });
        }
        let (mut worst, mut scale) = (0.0, 0.0);
        let mut is_comparable = |a: f64, b: f64| {
            let are_finite = a.is_finite() && b.is_finite();
            if are_finite {
                worst = f64::max(worst, (a - b).abs());
                scale = f64::max(scale, a.abs().max(b.abs()));
            }
            are_finite || a == b || (a.is_nan() && b.is_nan())
        };
        let unequal = scalars(ours)?
            .zip(scalars(theirs)?)
            .filter(|pair| match *pair {
                (Scalar::Float(a), Scalar::Float(b)) => !is_comparable(a, b),
                (Scalar::Complex(a, c), Scalar::Complex(b, d)) => {
                    !(is_comparable(a, b) && is_comparable(c, d))
                }
                _ => pair.0 != pair.1,
            });
        let unequal = unequal.count();
        Ok(Self {
            difference: if worst == 0.0 { 0.0 } else { worst / scale },
            mismatch: (unequal > 0)
                .then(|| format!("{unequal} of {} elements are unequal", ours.len())),
        })
    }

    pub fn holds(&self, tolerance: f64) -> bool {
        self.mismatch.is_none() && self.difference <= tolerance
    }

    pub fn describe(&self) -> String {
        match &self.mismatch {
            Some(mismatch) => mismatch.clone(),
            None if self.difference == 0.0 => "identical".into(),
            None => format!("within {:.1e} of the largest value", self.difference),
        }
    }
}

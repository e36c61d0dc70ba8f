//! Metrics that a program keeps about itself. Each kind has a type for every number of labels.
//!
//! A metric's name, its description and the names of its labels are for exporters, and the library has none.

pub mod bool_gauge;
pub mod counter;
pub mod int_gauge;
pub mod sampler;
pub mod string_gauge;

use std::ffi::c_char;
use std::sync::Arc;

use millrace_eager::monitoring::Metric;
use millrace_tensor::Result;

use crate::boundary::{c_str, guard, shared};
use crate::tf_status::TF_Status;

/// The body of every `TFE_MonitoringNew*` whose cells start with their default value.
fn new_metric<Cell: Default + 'static, T>(
    status: Option<&mut TF_Status>,
    wrap: fn(Metric<Cell>) -> T,
) -> Option<Box<T>> {
    guard(status, || Ok(Box::new(wrap(Metric::new(Cell::default)))))
}

/// The body of every `TFE_MonitoringGetCell*`.
///
/// # Safety
/// `metric` is NULL or valid, and each label is NULL or a string.
unsafe fn find_cell<Cell, T>(
    metric: *const T,
    unwrap: fn(&T) -> &Metric<Cell>,
    labels: &[*const c_char],
) -> *mut Cell {
    // SAFETY: by the contract.
    guard(None, || unsafe {
        let labels = labels
            .iter()
            .map(|&label| Ok(c_str(label, "label")?.to_bytes().to_vec()));
        let cell = unwrap(shared(metric, "metric")?).cell(labels.collect::<Result<_>>()?);
        Ok(Arc::as_ptr(&cell).cast_mut())
    })
    .unwrap_or_default()
}

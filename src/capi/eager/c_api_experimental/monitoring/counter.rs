//! Counters.

use std::ffi::c_char;

use millrace_eager::monitoring::{Counter, Metric};

use super::{find_cell, new_metric};
use crate::boundary::delete;
use crate::tf_status::TF_Status;

/// A total that starts at 0. Any number of threads may use it at once.
#[derive(Default)]
pub struct TFE_MonitoringCounterCell(Counter);

/// Adds to the total.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringCounterCellIncrementBy(
    cell: *mut TFE_MonitoringCounterCell,
    value: i64,
) {
    // SAFETY: the caller passes a cell.
    if let Some(cell) = unsafe { cell.as_ref() } {
        cell.0.add(value);
    }
}

/// The total.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringCounterCellValue(
    cell: *mut TFE_MonitoringCounterCell,
) -> i64 {
    // SAFETY: the caller passes a cell.
    unsafe { cell.as_ref() }.map_or(0, |cell| cell.0.get())
}

/// A counter with no labels.
pub struct TFE_MonitoringCounter0(Metric<TFE_MonitoringCounterCell>);

/// Makes a counter. Free it with `TFE_MonitoringDeleteCounter0`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewCounter0(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
) -> Option<Box<TFE_MonitoringCounter0>> {
    new_metric(status, TFE_MonitoringCounter0)
}

/// Frees the counter and its cell. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteCounter0(counter: Option<Box<TFE_MonitoringCounter0>>) {
    delete(counter);
}

/// The only cell, which belongs to the counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellCounter0(
    counter: *mut TFE_MonitoringCounter0,
) -> *mut TFE_MonitoringCounterCell {
    // SAFETY: the caller passes a counter.
    unsafe { find_cell(counter, |counter| &counter.0, &[]) }
}

/// A counter with one label.
pub struct TFE_MonitoringCounter1(Metric<TFE_MonitoringCounterCell>);

/// Like `TFE_MonitoringNewCounter0`, with one label.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewCounter1(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
) -> Option<Box<TFE_MonitoringCounter1>> {
    new_metric(status, TFE_MonitoringCounter1)
}

/// Frees the counter and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteCounter1(counter: Option<Box<TFE_MonitoringCounter1>>) {
    delete(counter);
}

/// The cell for this label value, which belongs to the counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellCounter1(
    counter: *mut TFE_MonitoringCounter1,
    label1: *const c_char,
) -> *mut TFE_MonitoringCounterCell {
    // SAFETY: the caller passes a counter and a string.
    unsafe { find_cell(counter, |counter| &counter.0, &[label1]) }
}

/// A counter with two labels.
pub struct TFE_MonitoringCounter2(Metric<TFE_MonitoringCounterCell>);

/// Like `TFE_MonitoringNewCounter0`, with two labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewCounter2(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
) -> Option<Box<TFE_MonitoringCounter2>> {
    new_metric(status, TFE_MonitoringCounter2)
}

/// Frees the counter and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteCounter2(counter: Option<Box<TFE_MonitoringCounter2>>) {
    delete(counter);
}

/// The cell for these label values, which belongs to the counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellCounter2(
    counter: *mut TFE_MonitoringCounter2,
    label1: *const c_char,
    label2: *const c_char,
) -> *mut TFE_MonitoringCounterCell {
    // SAFETY: the caller passes a counter and strings.
    unsafe { find_cell(counter, |counter| &counter.0, &[label1, label2]) }
}

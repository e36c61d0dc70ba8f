//! Gauges that hold truth values.

use std::ffi::c_char;

use millrace_eager::monitoring::{Gauge, Metric};

use super::{find_cell, new_metric};
use crate::boundary::delete;
use crate::tf_status::TF_Status;

/// A truth value that starts as false. Any number of threads may use it at once.
#[derive(Default)]
pub struct TFE_MonitoringBoolGaugeCell(Gauge<bool>);

/// Replaces the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringBoolGaugeCellSet(
    cell: *mut TFE_MonitoringBoolGaugeCell,
    value: bool,
) {
    // SAFETY: the caller passes a cell.
    if let Some(cell) = unsafe { cell.as_ref() } {
        cell.0.set(value);
    }
}

/// The value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringBoolGaugeCellValue(
    cell: *mut TFE_MonitoringBoolGaugeCell,
) -> bool {
    // SAFETY: the caller passes a cell.
    unsafe { cell.as_ref() }.is_some_and(|cell| cell.0.get())
}

/// A boolean gauge with no labels.
pub struct TFE_MonitoringBoolGauge0(Metric<TFE_MonitoringBoolGaugeCell>);

/// Makes a boolean gauge. Free it with `TFE_MonitoringDeleteBoolGauge0`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewBoolGauge0(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
) -> Option<Box<TFE_MonitoringBoolGauge0>> {
    new_metric(status, TFE_MonitoringBoolGauge0)
}

/// Frees the gauge and its cell. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteBoolGauge0(gauge: Option<Box<TFE_MonitoringBoolGauge0>>) {
    delete(gauge);
}

/// The only cell, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellBoolGauge0(
    gauge: *mut TFE_MonitoringBoolGauge0,
) -> *mut TFE_MonitoringBoolGaugeCell {
    // SAFETY: the caller passes a gauge.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[]) }
}

/// A boolean gauge with one label.
pub struct TFE_MonitoringBoolGauge1(Metric<TFE_MonitoringBoolGaugeCell>);

/// Like `TFE_MonitoringNewBoolGauge0`, with one label.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewBoolGauge1(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
) -> Option<Box<TFE_MonitoringBoolGauge1>> {
    new_metric(status, TFE_MonitoringBoolGauge1)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteBoolGauge1(gauge: Option<Box<TFE_MonitoringBoolGauge1>>) {
    delete(gauge);
}

/// The cell for this label value, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellBoolGauge1(
    gauge: *mut TFE_MonitoringBoolGauge1,
    label1: *const c_char,
) -> *mut TFE_MonitoringBoolGaugeCell {
    // SAFETY: the caller passes a gauge and a string.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1]) }
}

/// A boolean gauge with two labels.
pub struct TFE_MonitoringBoolGauge2(Metric<TFE_MonitoringBoolGaugeCell>);

/// Like `TFE_MonitoringNewBoolGauge0`, with two labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewBoolGauge2(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
) -> Option<Box<TFE_MonitoringBoolGauge2>> {
    new_metric(status, TFE_MonitoringBoolGauge2)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteBoolGauge2(gauge: Option<Box<TFE_MonitoringBoolGauge2>>) {
    delete(gauge);
}

/// The cell for these label values, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellBoolGauge2(
    gauge: *mut TFE_MonitoringBoolGauge2,
    label1: *const c_char,
    label2: *const c_char,
) -> *mut TFE_MonitoringBoolGaugeCell {
    // SAFETY: the caller passes a gauge and strings.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1, label2]) }
}

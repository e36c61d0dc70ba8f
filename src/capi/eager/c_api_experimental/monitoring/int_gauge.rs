//! Gauges that hold integers.

use std::ffi::c_char;

use millrace_eager::monitoring::{Gauge, Metric};

use super::{find_cell, new_metric};
use crate::boundary::delete;
use crate::tf_status::TF_Status;

/// An integer that starts at 0. Any number of threads may use it at once.
#[derive(Default)]
pub struct TFE_MonitoringIntGaugeCell(Gauge<i64>);

/// Replaces the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringIntGaugeCellSet(
    cell: *mut TFE_MonitoringIntGaugeCell,
    value: i64,
) {
    // SAFETY: the caller passes a cell.
    if let Some(cell) = unsafe { cell.as_ref() } {
        cell.0.set(value);
    }
}

/// The value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringIntGaugeCellValue(
    cell: *mut TFE_MonitoringIntGaugeCell,
) -> i64 {
    // SAFETY: the caller passes a cell.
    unsafe { cell.as_ref() }.map_or(0, |cell| cell.0.get())
}

/// An integer gauge with no labels.
pub struct TFE_MonitoringIntGauge0(Metric<TFE_MonitoringIntGaugeCell>);

/// Makes an integer gauge. Free it with `TFE_MonitoringDeleteIntGauge0`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewIntGauge0(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
) -> Option<Box<TFE_MonitoringIntGauge0>> {
    new_metric(status, TFE_MonitoringIntGauge0)
}

/// Frees the gauge and its cell. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteIntGauge0(gauge: Option<Box<TFE_MonitoringIntGauge0>>) {
    delete(gauge);
}

/// The only cell, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellIntGauge0(
    gauge: *mut TFE_MonitoringIntGauge0,
) -> *mut TFE_MonitoringIntGaugeCell {
    // SAFETY: the caller passes a gauge.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[]) }
}

/// An integer gauge with one label.
pub struct TFE_MonitoringIntGauge1(Metric<TFE_MonitoringIntGaugeCell>);

/// Like `TFE_MonitoringNewIntGauge0`, with one label.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewIntGauge1(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
) -> Option<Box<TFE_MonitoringIntGauge1>> {
    new_metric(status, TFE_MonitoringIntGauge1)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteIntGauge1(gauge: Option<Box<TFE_MonitoringIntGauge1>>) {
    delete(gauge);
}

/// The cell for this label value, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellIntGauge1(
    gauge: *mut TFE_MonitoringIntGauge1,
    label1: *const c_char,
) -> *mut TFE_MonitoringIntGaugeCell {
    // SAFETY: the caller passes a gauge and a string.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1]) }
}

/// An integer gauge with two labels.
pub struct TFE_MonitoringIntGauge2(Metric<TFE_MonitoringIntGaugeCell>);

/// Like `TFE_MonitoringNewIntGauge0`, with two labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewIntGauge2(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
) -> Option<Box<TFE_MonitoringIntGauge2>> {
    new_metric(status, TFE_MonitoringIntGauge2)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteIntGauge2(gauge: Option<Box<TFE_MonitoringIntGauge2>>) {
    delete(gauge);
}

/// The cell for these label values, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellIntGauge2(
    gauge: *mut TFE_MonitoringIntGauge2,
    label1: *const c_char,
    label2: *const c_char,
) -> *mut TFE_MonitoringIntGaugeCell {
    // SAFETY: the caller passes a gauge and strings.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1, label2]) }
}

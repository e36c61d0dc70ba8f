//! Gauges that hold strings.

use std::ffi::c_char;

use millrace_eager::monitoring::{Gauge, Metric};

use super::{find_cell, new_metric};
use crate::boundary::{c_str, delete, guard, required, shared};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A string that starts empty. Any number of threads may use it at once.
#[derive(Default)]
pub struct TFE_MonitoringStringGaugeCell(Gauge<Vec<u8>>);

/// Replaces the value with a copy of `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringStringGaugeCellSet(
    cell: *mut TFE_MonitoringStringGaugeCell,
    value: *const c_char,
) {
    // SAFETY: the caller passes a cell and a string.
    if let (Some(cell), Ok(value)) = unsafe { (cell.as_ref(), c_str(value, "value")) } {
        cell.0.set(value.to_bytes().to_vec());
    }
}

/// Fills the empty buffer `buf` with the value, and adds no NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringStringGaugeCellValue(
    cell: *mut TFE_MonitoringStringGaugeCell,
    buf: Option<&mut TF_Buffer>,
) {
    // SAFETY: the caller passes a cell.
    guard(None, || unsafe {
        required(buf, "buf")?.fill(&shared(cell, "cell")?.0.get())
    });
}

/// A string gauge with no labels.
pub struct TFE_MonitoringStringGauge0(Metric<TFE_MonitoringStringGaugeCell>);

/// Makes a string gauge. Free it with `TFE_MonitoringDeleteStringGauge0`.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewStringGauge0(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
) -> Option<Box<TFE_MonitoringStringGauge0>> {
    new_metric(status, TFE_MonitoringStringGauge0)
}

/// Frees the gauge and its cell. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteStringGauge0(gauge: Option<Box<TFE_MonitoringStringGauge0>>) {
    delete(gauge);
}

/// The only cell, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellStringGauge0(
    gauge: *mut TFE_MonitoringStringGauge0,
) -> *mut TFE_MonitoringStringGaugeCell {
    // SAFETY: the caller passes a gauge.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[]) }
}

/// A string gauge with one label.
pub struct TFE_MonitoringStringGauge1(Metric<TFE_MonitoringStringGaugeCell>);

/// Like `TFE_MonitoringNewStringGauge0`, with one label.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewStringGauge1(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
) -> Option<Box<TFE_MonitoringStringGauge1>> {
    new_metric(status, TFE_MonitoringStringGauge1)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteStringGauge1(gauge: Option<Box<TFE_MonitoringStringGauge1>>) {
    delete(gauge);
}

/// The cell for this label value, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellStringGauge1(
    gauge: *mut TFE_MonitoringStringGauge1,
    label1: *const c_char,
) -> *mut TFE_MonitoringStringGaugeCell {
    // SAFETY: the caller passes a gauge and a string.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1]) }
}

/// A string gauge with two labels.
pub struct TFE_MonitoringStringGauge2(Metric<TFE_MonitoringStringGaugeCell>);

/// Like `TFE_MonitoringNewStringGauge0`, with two labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewStringGauge2(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
) -> Option<Box<TFE_MonitoringStringGauge2>> {
    new_metric(status, TFE_MonitoringStringGauge2)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteStringGauge2(gauge: Option<Box<TFE_MonitoringStringGauge2>>) {
    delete(gauge);
}

/// The cell for these label values, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellStringGauge2(
    gauge: *mut TFE_MonitoringStringGauge2,
    label1: *const c_char,
    label2: *const c_char,
) -> *mut TFE_MonitoringStringGaugeCell {
    // SAFETY: the caller passes a gauge and strings.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1, label2]) }
}

/// A string gauge with three labels.
pub struct TFE_MonitoringStringGauge3(Metric<TFE_MonitoringStringGaugeCell>);

/// Like `TFE_MonitoringNewStringGauge0`, with three labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewStringGauge3(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
    _label3: *const c_char,
) -> Option<Box<TFE_MonitoringStringGauge3>> {
    new_metric(status, TFE_MonitoringStringGauge3)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteStringGauge3(gauge: Option<Box<TFE_MonitoringStringGauge3>>) {
    delete(gauge);
}

/// The cell for these label values, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellStringGauge3(
    gauge: *mut TFE_MonitoringStringGauge3,
    label1: *const c_char,
    label2: *const c_char,
    label3: *const c_char,
) -> *mut TFE_MonitoringStringGaugeCell {
    // SAFETY: the caller passes a gauge and strings.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1, label2, label3]) }
}

/// A string gauge with four labels.
pub struct TFE_MonitoringStringGauge4(Metric<TFE_MonitoringStringGaugeCell>);

/// Like `TFE_MonitoringNewStringGauge0`, with four labels.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewStringGauge4(
    _name: *const c_char,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
    _label3: *const c_char,
    _label4: *const c_char,
) -> Option<Box<TFE_MonitoringStringGauge4>> {
    new_metric(status, TFE_MonitoringStringGauge4)
}

/// Frees the gauge and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteStringGauge4(gauge: Option<Box<TFE_MonitoringStringGauge4>>) {
    delete(gauge);
}

/// The cell for these label values, which belongs to the gauge.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellStringGauge4(
    gauge: *mut TFE_MonitoringStringGauge4,
    label1: *const c_char,
    label2: *const c_char,
    label3: *const c_char,
    label4: *const c_char,
) -> *mut TFE_MonitoringStringGaugeCell {
    // SAFETY: the caller passes a gauge and strings.
    unsafe { find_cell(gauge, |gauge| &gauge.0, &[label1, label2, label3, label4]) }
}

//! Samplers, which keep histograms.

use std::ffi::{c_char, c_int};

use millrace_eager::monitoring::{Buckets, Metric, Sampler};
use millrace_proto::Message;

use super::find_cell;
use crate::boundary::{delete, guard, required, shared};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A histogram that starts empty. Any number of threads may use it at once.
pub struct TFE_MonitoringSamplerCell(Sampler);

/// The upper limits of a histogram's buckets.
pub struct TFE_MonitoringBuckets(Buckets);

/// # Safety
/// `buckets` is NULL or valid.
unsafe fn new_sampler<T>(
    buckets: *const TFE_MonitoringBuckets,
    status: Option<&mut TF_Status>,
    wrap: fn(Metric<TFE_MonitoringSamplerCell>) -> T,
) -> Option<Box<T>> {
    guard(status, || {
        // SAFETY: by the contract.
        let buckets = unsafe { shared(buckets, "buckets") }?.0.clone();
        let new_cell = move || TFE_MonitoringSamplerCell(Sampler::new(&buckets));
        Ok(Box::new(wrap(Metric::new(new_cell))))
    })
}

/// Makes `bucket_count` limits that start at `scale` and grow by `growth_factor`, and one for all the rest.
/// Free them with `TFE_MonitoringDeleteBuckets`. Returns NULL if there are none, or they do not rise.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringNewExponentialBuckets(
    scale: f64,
    growth_factor: f64,
    bucket_count: c_int,
) -> Option<Box<TFE_MonitoringBuckets>> {
    let buckets = guard(None, || {
        Buckets::exponential(scale, growth_factor, bucket_count)
    })?;
    Some(Box::new(TFE_MonitoringBuckets(buckets)))
}

/// Frees the limits; samplers made with them are not affected. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteBuckets(buckets: Option<Box<TFE_MonitoringBuckets>>) {
    delete(buckets);
}

/// Counts a value in the first bucket whose limit is above it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringSamplerCellAdd(
    cell: *mut TFE_MonitoringSamplerCell,
    value: f64,
) {
    // SAFETY: the caller passes a cell.
    if let Some(cell) = unsafe { cell.as_ref() } {
        cell.0.add(value);
    }
}

/// Fills the empty buffer `buf` with the histogram, as a `HistogramProto`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringSamplerCellValue(
    cell: *mut TFE_MonitoringSamplerCell,
    buf: Option<&mut TF_Buffer>,
) {
    // SAFETY: the caller passes a cell.
    guard(None, || unsafe {
        required(buf, "buf")?.fill(&shared(cell, "cell")?.0.get().encode_to_vec())
    });
}

/// A sampler with no labels.
pub struct TFE_MonitoringSampler0(Metric<TFE_MonitoringSamplerCell>);

/// Makes a sampler. Free it with `TFE_MonitoringDeleteSampler0`. It copies `buckets`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringNewSampler0(
    _name: *const c_char,
    buckets: *mut TFE_MonitoringBuckets,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
) -> Option<Box<TFE_MonitoringSampler0>> {
    // SAFETY: the caller passes buckets.
    unsafe { new_sampler(buckets, status, TFE_MonitoringSampler0) }
}

/// Frees the sampler and its cell. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteSampler0(sampler: Option<Box<TFE_MonitoringSampler0>>) {
    delete(sampler);
}

/// The only cell, which belongs to the sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellSampler0(
    sampler: *mut TFE_MonitoringSampler0,
) -> *mut TFE_MonitoringSamplerCell {
    // SAFETY: the caller passes a sampler.
    unsafe { find_cell(sampler, |sampler| &sampler.0, &[]) }
}

/// A sampler with one label.
pub struct TFE_MonitoringSampler1(Metric<TFE_MonitoringSamplerCell>);

/// Like `TFE_MonitoringNewSampler0`, with one label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringNewSampler1(
    _name: *const c_char,
    buckets: *mut TFE_MonitoringBuckets,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
) -> Option<Box<TFE_MonitoringSampler1>> {
    // SAFETY: the caller passes buckets.
    unsafe { new_sampler(buckets, status, TFE_MonitoringSampler1) }
}

/// Frees the sampler and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteSampler1(sampler: Option<Box<TFE_MonitoringSampler1>>) {
    delete(sampler);
}

/// The cell for this label value, which belongs to the sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellSampler1(
    sampler: *mut TFE_MonitoringSampler1,
    label1: *const c_char,
) -> *mut TFE_MonitoringSamplerCell {
    // SAFETY: the caller passes a sampler and a string.
    unsafe { find_cell(sampler, |sampler| &sampler.0, &[label1]) }
}

/// A sampler with two labels.
pub struct TFE_MonitoringSampler2(Metric<TFE_MonitoringSamplerCell>);

/// Like `TFE_MonitoringNewSampler0`, with two labels.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringNewSampler2(
    _name: *const c_char,
    buckets: *mut TFE_MonitoringBuckets,
    status: Option<&mut TF_Status>,
    _description: *const c_char,
    _label1: *const c_char,
    _label2: *const c_char,
) -> Option<Box<TFE_MonitoringSampler2>> {
    // SAFETY: the caller passes buckets.
    unsafe { new_sampler(buckets, status, TFE_MonitoringSampler2) }
}

/// Frees the sampler and its cells. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TFE_MonitoringDeleteSampler2(sampler: Option<Box<TFE_MonitoringSampler2>>) {
    delete(sampler);
}

/// The cell for these label values, which belongs to the sampler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_MonitoringGetCellSampler2(
    sampler: *mut TFE_MonitoringSampler2,
    label1: *const c_char,
    label2: *const c_char,
) -> *mut TFE_MonitoringSamplerCell {
    // SAFETY: the caller passes a sampler and strings.
    unsafe { find_cell(sampler, |sampler| &sampler.0, &[label1, label2]) }
}

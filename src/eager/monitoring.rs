//! Metrics that a program keeps about itself: counters, gauges and samplers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use millrace_proto::SampleHistogram;
use millrace_tensor::{Result, ensure, try_vec};
use parking_lot::Mutex;

/// A family of cells, one for each combination of label values.
pub struct Metric<Cell> {
    new_cell: Box<dyn Fn() -> Cell + Send + Sync>,
    cells: Mutex<BTreeMap<Vec<Vec<u8>>, Arc<Cell>>>,
}

impl<Cell> Metric<Cell> {
    /// A metric whose cells start as `new_cell` makes them.
    pub fn new(new_cell: impl Fn() -> Cell + Send + Sync + 'static) -> Self {
        Self {
            new_cell: Box::new(new_cell),
            cells: Mutex::default(),
        }
    }

    /// The cell for these label values. The metric keeps it for as long as it lives itself.
    pub fn cell(&self, labels: Vec<Vec<u8>>) -> Arc<Cell> {
        let mut cells = self.cells.lock();
        let cell = cells.entry(labels);
        cell.or_insert_with(|| Arc::new((self.new_cell)())).clone()
    }
}

/// A running total.
#[derive(Default)]
pub struct Counter(AtomicI64);

impl Counter {
    /// Adds to the total.
    pub fn add(&self, amount: i64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// The total.
    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

/// The last value that was set.
#[derive(Default)]
pub struct Gauge<T>(Mutex<T>);

impl<T: Clone> Gauge<T> {
    /// Replaces the value.
    pub fn set(&self, value: T) {
        *self.0.lock() = value;
    }

    /// The value.
    pub fn get(&self) -> T {
        self.0.lock().clone()
    }
}

/// The upper limits of a histogram's buckets, rising to the largest float.
#[derive(Clone)]
pub struct Buckets(Vec<f64>);

impl Buckets {
    /// `count` limits that start at `scale` and grow by `factor`, and one for all the rest.
    pub fn exponential(scale: f64, factor: f64, count: i32) -> Result<Self> {
        ensure!(count > 0, "there must be a bucket, not {count}");
        let mut limits = try_vec(count as usize + 1)?;
        let series = std::iter::successors(Some(scale), |limit| Some(limit * factor));
        let finite = series.take_while(|&limit| limit < f64::MAX);
        limits.extend(finite.take(count as usize).chain([f64::MAX]));
        ensure!(
            limits.len() > 1 && limits.is_sorted_by(|a, b| a < b),
            "limits that start at {scale} and grow by {factor} do not rise"
        );
        Ok(Self(limits))
    }
}

/// A histogram of the values that were added.
pub struct Sampler(Mutex<SampleHistogram>);

impl Sampler {
    /// An empty histogram.
    pub fn new(buckets: &Buckets) -> Self {
        Self(Mutex::new(SampleHistogram {
            min: f64::MAX,
            max: -f64::MAX,
            bucket_limit: buckets.0.clone(),
            bucket: vec![0.0; buckets.0.len()],
            ..SampleHistogram::default()
        }))
    }

    /// Counts a value in the first bucket whose limit is above it, or else in the last.
    pub fn add(&self, value: f64) {
        let all = &mut *self.0.lock();
        let bucket = all.bucket_limit.partition_point(|&limit| limit <= value);
        all.bucket[bucket.min(all.bucket_limit.len() - 1)] += 1.0;
        (all.min, all.max) = (all.min.min(value), all.max.max(value));
        all.num += 1.0;
        all.sum += value;
        all.sum_squares += value * value;
    }

    /// The histogram so far.
    pub fn get(&self) -> SampleHistogram {
        self.0.lock().clone()
    }
}

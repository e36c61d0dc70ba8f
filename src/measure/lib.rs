//! What the benchmarks and the command's profiler share: timing, and this machine's measured limits.

#![forbid(unsafe_code)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use millrace_compute::simd::{Routine, Simd, dispatch};

/// The shortest of the calls of `work` that fit in `budget`, in seconds.
pub fn best_time(budget: Duration, mut work: impl FnMut()) -> f64 {
    let (start, mut best) = (Instant::now(), f64::INFINITY);
    while best.is_infinite() || start.elapsed() < budget {
        let call = Instant::now();
        work();
        best = best.min(call.elapsed().as_secs_f64());
    }
    best
}

/// Numbers between -1 and 1 that are the same in every run.
pub fn noise(len: usize) -> Vec<f32> {
    (0..len).map(noise_at).collect()
}

/// One number of [`noise`].
pub fn noise_at(index: usize) -> f32 {
    (index.wrapping_mul(2_654_435_761) % 2001) as f32 / 1000.0 - 1.0
}

/// Independent multiply-adds on registers, enough to hide their latency. It returns their flops.
struct Burn;

impl Routine for Burn {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> usize {
        const ROUNDS: usize = 200_000;
        let (factor, term) = (s.splat(black_box(0.5)), s.splat(black_box(1.0)));
        let mut sums = black_box([term; 12]);
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = s.fma(*sum, factor, term);
            }
        }
        2 * S::LANES * black_box(sums).len() * ROUNDS
    }
}

/// One core's multiply-add peak at the current SIMD level, in GFLOP/s.
pub fn peak_gflops() -> f64 {
    let mut flops = 0;
    let seconds = best_time(Duration::from_millis(100), || flops = dispatch(Burn));
    flops as f64 / seconds / 1e9
}

/// What one core reads plus writes when it copies `bytes`, in GB/s.
pub fn copy_bandwidth(bytes: usize) -> f64 {
    let (source, mut target) = (vec![1u8; bytes], vec![2u8; bytes]);
    let copy = || black_box(&mut target).copy_from_slice(black_box(&source));
    2.0 * bytes as f64 / best_time(Duration::from_millis(100), copy) / 1e9
}

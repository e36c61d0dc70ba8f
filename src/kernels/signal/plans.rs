//! Transforms of one row, and the cache that keeps them between runs.

use std::f64::consts::TAU;
use std::sync::Arc;

use millrace_compute::simd::{Routine, Simd, dispatch};
use millrace_kernels_core::grow::check_room;
use millrace_tensor::{Element, Result, try_vec};
use num_complex::Complex;
use parking_lot::Mutex;
use rustfft::{Fft, FftDirection, FftNum, FftPlannerAvx, FftPlannerNeon, FftPlannerScalar};

/// How many lengths a node keeps plans for.
const KEPT: usize = 8;

/// A plan's tables take at most so many complex numbers for each of its length.
const TABLE_FACTOR: usize = 8;

/// `f32` or `f64`.
pub(crate) trait Real: FftNum + Element {
    fn round_from(value: f64) -> Self;
}

impl Real for f32 {
    fn round_from(value: f64) -> Self {
        value as Self
    }
}

impl Real for f64 {
    fn round_from(value: f64) -> Self {
        value
    }
}

/// Rough cycles for one transform of this length.
pub(crate) fn cost(len: usize) -> usize {
    len.saturating_mul(len.max(2).ilog2() as usize)
}

/// The plans that a node made last, by their length.
pub(crate) struct Cache<P>(Mutex<Vec<(usize, P)>>);

impl<P: Clone> Cache<P> {
    pub(crate) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(crate) fn get(&self, len: usize, make: impl FnOnce() -> Result<P>) -> Result<P> {
        let mut plans = self.0.lock();
        if let Some((_, plan)) = plans.iter().find(|entry| entry.0 == len) {
            return Ok(plan.clone());
        }
        let plan = make()?;
        plans.truncate(KEPT - 1);
        plans.insert(0, (len, plan.clone()));
        Ok(plan)
    }
}

/// An unscaled transform of complex numbers.
pub(crate) fn complex_plan<T: Real>(
    len: usize,
    direction: FftDirection,
) -> Result<Arc<dyn Fft<T>>> {
    // The planner would end the process if its tables did not fit.
    check_room::<Complex<T>>(len.saturating_mul(TABLE_FACTOR))?;
    // The general planner would link SSE routines too, which hardly any processor would use.
    Ok(if let Ok(mut planner) = FftPlannerAvx::new() {
        planner.plan_fft(len, direction)
    } else if let Ok(mut planner) = FftPlannerNeon::new() {
        planner.plan_fft(len, direction)
    } else {
        FftPlannerScalar::new().plan_fft(len, direction)
    })
}

/// A transform between `len` real numbers and the first `len / 2 + 1` bins of their spectrum.
///
/// An even number of reals is transformed as half as many complex numbers.
pub(crate) struct RealPlan<T> {
    len: usize,
    inner: Arc<dyn Fft<T>>,
    /// For the bins from 1 on, if the length is even.
    twiddles: Vec<Complex<T>>,
}

impl<T: Real> RealPlan<T> {
    /// A plan for a positive length.
    pub(crate) fn new(len: usize, direction: FftDirection) -> Result<Arc<Self>> {
        let half = if len.is_multiple_of(2) { len / 2 } else { 0 };
        let sign = if direction == FftDirection::Forward {
            -1.0
        } else {
            1.0
        };
        let mut twiddles = try_vec(half)?;
        twiddles.extend((1..half).map(|bin| {
            let (sine, cosine) = (TAU * bin as f64 / len as f64).sin_cos();
            Complex::new(T::round_from(-sine), T::round_from(sign * cosine))
        }));
        let inner = complex_plan(len - half, direction)?;
        Ok(Arc::new(Self {
            len,
            inner,
            twiddles,
        }))
    }

    pub(crate) fn scratch_len(&self) -> usize {
        self.inner.len() + self.inner.get_inplace_scratch_len()
    }

    /// The spectrum of `signal`, by a forward plan.
    pub(crate) fn forward(
        &self,
        signal: &[T],
        bins: &mut [Complex<T>],
        scratch: &mut [Complex<T>],
    ) {
        let (work, scratch) = scratch.split_at_mut(self.inner.len());
        if work.len() == self.len {
            (work.iter_mut().zip(signal)).for_each(|(to, &real)| *to = real.into());
            self.inner.process_with_scratch(work, scratch);
            return bins.copy_from_slice(&work[..bins.len()]);
        }
        for (to, &[even, odd]) in work.iter_mut().zip(signal.as_chunks().0) {
            *to = Complex::new(even, odd);
        }
        self.inner.process_with_scratch(work, scratch);
        let half = work.len();
        bins[0] = (work[0].re + work[0].im).into();
        bins[half] = (work[0].re - work[0].im).into();
        self.mix(&work[1..], &mut bins[1..half], T::round_from(0.5));
    }

    /// The sum of the waves that `bins` describe, times `scale`, by an inverse plan.
    pub(crate) fn inverse(
        &self,
        bins: &[Complex<T>],
        signal: &mut [T],
        scale: T,
        scratch: &mut [Complex<T>],
    ) {
        let (work, scratch) = scratch.split_at_mut(self.inner.len());
        if work.len() == self.len {
            let mirrored = bins[1..].iter().rev().map(Complex::conj);
            (work.iter_mut().zip(bins.iter().copied().chain(mirrored)))
                .for_each(|(to, bin)| *to = bin);
            self.inner.process_with_scratch(work, scratch);
            return (signal.iter_mut().zip(work)).for_each(|(to, value)| *to = value.re * scale);
        }
        let half = work.len();
        work[0] = Complex::new(bins[0].re + bins[half].re, bins[0].re - bins[half].re) * scale;
        self.mix(&bins[1..half], &mut work[1..], scale);
        self.inner.process_with_scratch(work, scratch);
        for (pair, value) in signal.as_chunks_mut().0.iter_mut().zip(work) {
            *pair = [value.re, value.im];
        }
    }

    /// Converts between the inner bins of the real and of the half-length transform.
    fn mix(&self, from: &[Complex<T>], to: &mut [Complex<T>], scale: T) {
        dispatch(Mix {
            from,
            to,
            twiddles: &self.twiddles,
            scale,
        });
    }
}

struct Mix<'a, T> {
    from: &'a [Complex<T>],
    to: &'a mut [Complex<T>],
    twiddles: &'a [Complex<T>],
    scale: T,
}

impl<T: Real> Routine for Mix<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let len = self.to.len();
        let (from, twiddles) = (&self.from[..len], &self.twiddles[..len]);
        for (index, to) in self.to.iter_mut().enumerate() {
            let (own, mirrored) = (from[index], from[len - 1 - index].conj());
            *to = (own + mirrored + twiddles[index] * (own - mirrored)) * self.scale;
        }
    }
}

//! A vector of `f32` lanes, for writing a routine once and running it on every instruction set.
//!
//! A routine implements [`Routine`] and is started with [`dispatch`]. Everything between there and
//! the vector operations must be `#[inline(always)]`, closures included: a function that is not
//! inlined is compiled without the instruction set, and calls out for each operation. To cross such
//! a boundary on purpose, as a task of the thread pool does, use [`Simd::vectorize`].

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod level;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;

pub use level::{Level, Routine, dispatch};
pub(crate) use level::{Set, with_simd};
#[cfg(test)]
pub(crate) use level::{at_every_level, at_this_level};
pub(crate) use plain::Plain;

/// The most lanes that any level has, for sizing buffers on the stack.
pub const MAX_LANES: usize = 16;

/// An instruction set. A value is proof that the processor has it, which makes the methods safe.
pub trait Simd: Copy + Send + Sync + 'static {
    /// `LANES` values of `f32`.
    type Vector: Copy;
    /// One truth value for each lane.
    type Mask: Copy;
    /// Lanes in a vector: 4, 8 or 16.
    const LANES: usize;

    /// Calls `body`, which must be `#[inline(always)]`, in a function of its own that is compiled
    /// for this instruction set.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    /// `value` in every lane.
    fn splat(self, value: f32) -> Self::Vector;
    /// Reads a vector, at any alignment.
    ///
    /// # Safety
    /// `from` must be valid for reading `LANES` values.
    unsafe fn read(self, from: *const f32) -> Self::Vector;
    /// Writes a vector, at any alignment.
    ///
    /// # Safety
    /// `to` must be valid for writing `LANES` values.
    unsafe fn write(self, to: *mut f32, value: Self::Vector);
    /// Reads the first `count` lanes; the others are zero.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and `from` valid for reading that many values.
    unsafe fn read_partial(self, from: *const f32, count: usize) -> Self::Vector;
    /// Writes the first `count` lanes.
    ///
    /// # Safety
    /// `count` must be at most `LANES`, and `to` valid for writing that many values.
    unsafe fn write_partial(self, to: *mut f32, count: usize, value: Self::Vector);
    /// Transposes an 8 by 8 block. The strides are between rows, in values.
    ///
    /// # Safety
    /// Eight rows of eight values must be readable at `from` and writable at `to`, without overlap.
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    );

    /// `a + b`.
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a - b`.
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b`.
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a / b`.
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`, rounded once where the instruction set can and twice in plain Rust.
    fn fma(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// The correctly rounded square root.
    fn sqrt(self, a: Self::Vector) -> Self::Vector;
    /// `if a < b { a } else { b }`: the result is `b` if either is NaN.
    fn min(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `if a > b { a } else { b }`: the result is `b` if either is NaN.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The nearest integer, ties to even.
    fn round(self, a: Self::Vector) -> Self::Vector;

    /// `a < b`; false if either is NaN.
    fn less(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    /// `a <= b`; false if either is NaN.
    fn less_equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    /// `a == b`; false if either is NaN.
    fn equal(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    /// `yes` where `mask` holds, and `no` elsewhere.
    fn select(self, mask: Self::Mask, yes: Self::Vector, no: Self::Vector) -> Self::Vector;
    /// Bit `i` is set if `mask` holds in lane `i`.
    fn mask_bits(self, mask: Self::Mask) -> u32;

    /// Bitwise and.
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Bitwise or.
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Bitwise exclusive or.
    fn xor(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The wrapping sum of the lanes' bits, taken as `i32`.
    fn int_add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The wrapping difference of the lanes' bits, taken as `i32`.
    fn int_sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Shifts each lane's bits left by `count`, which is below 32.
    fn shift_left(self, a: Self::Vector, count: u32) -> Self::Vector;
    /// Shifts each lane's bits right by `count`, which is below 32, copying the sign bit.
    fn shift_right(self, a: Self::Vector, count: u32) -> Self::Vector;
    /// The value of each lane's bits, taken as `i32`.
    fn int_to_float(self, a: Self::Vector) -> Self::Vector;

    /// The sum of the lanes.
    fn reduce_sum(self, a: Self::Vector) -> f32;
    /// The largest lane. If one is NaN, the result is some lane.
    fn reduce_max(self, a: Self::Vector) -> f32;

    /// Zero in every lane.
    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(0.0)
    }

    /// The bit pattern `bits` in every lane.
    #[inline(always)]
    fn splat_bits(self, bits: u32) -> Self::Vector {
        self.splat(f32::from_bits(bits))
    }

    /// `-a`.
    #[inline(always)]
    fn neg(self, a: Self::Vector) -> Self::Vector {
        self.xor(a, self.splat(-0.0))
    }

    /// `|a|`.
    #[inline(always)]
    fn abs(self, a: Self::Vector) -> Self::Vector {
        self.and(a, self.splat_bits(0x7fff_ffff))
    }

    /// The first `LANES` values of `from`. Panics if there are fewer.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::Vector {
        // SAFETY: the slicing checks the length.
        unsafe { self.read(from[..Self::LANES].as_ptr()) }
    }

    /// Overwrites the first `LANES` values of `to`. Panics if there are fewer.
    #[inline(always)]
    fn store(self, to: &mut [f32], value: Self::Vector) {
        // SAFETY: the slicing checks the length.
        unsafe { self.write(to[..Self::LANES].as_mut_ptr(), value) }
    }

    /// As many values as `from` has, up to `LANES`; the other lanes are zero.
    #[inline(always)]
    fn load_partial(self, from: &[f32]) -> Self::Vector {
        // SAFETY: the count is within both the slice and the vector.
        unsafe { self.read_partial(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Overwrites as many values as `to` has, up to `LANES`.
    #[inline(always)]
    fn store_partial(self, to: &mut [f32], value: Self::Vector) {
        // SAFETY: the count is within both the slice and the vector.
        unsafe { self.write_partial(to.as_mut_ptr(), to.len().min(Self::LANES), value) }
    }

    /// Asks for the cache line at `address`, which need not be valid.
    #[inline(always)]
    fn prefetch(self, address: *const f32) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(address.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let _ = address;
    }

    /// Like [`Simd::prefetch`] for a line that is needed later: it may stop at the second level.
    #[inline(always)]
    fn prefetch_far(self, address: *const f32) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(address.cast());
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let _ = address;
    }
}

/// Implements methods of [`Simd`] that are one expression of intrinsics on values.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` is proof of the instruction set, and no memory is touched.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

#[cfg(test)]
mod tests;

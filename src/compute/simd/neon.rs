//! NEON: thirty-two registers of four lanes.

use std::arch::aarch64::*;

use super::{Simd, intrinsics};

/// NEON is part of every 64-bit Arm processor, so this needs no proof.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon;

impl Neon {
    intrinsics! {
        fn bits(a: float32x4_t) -> int32x4_t = vreinterpretq_s32_f32(a);
        fn floats(a: int32x4_t) -> float32x4_t = vreinterpretq_f32_s32(a);
        fn low_halves(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vcombine_f32(vget_low_f32(a), vget_low_f32(b));
        fn high_halves(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            vcombine_f32(vget_high_f32(a), vget_high_f32(b));
    }
}

impl Simd for Neon {
    type Vector = float32x4_t;
    type Mask = uint32x4_t;
    const LANES: usize = 4;

    #[inline(never)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> float32x4_t {
        // SAFETY: the caller vouches for four values.
        unsafe { vld1q_f32(from) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, value: float32x4_t) {
        // SAFETY: the caller vouches for four values.
        unsafe { vst1q_f32(to, value) }
    }

    #[inline(always)]
    unsafe fn read_partial(self, from: *const f32, count: usize) -> float32x4_t {
        // SAFETY: each case reads `count` values, for which the caller vouches.
        unsafe {
            match count {
                0 => self.zero(),
                1 => vld1q_lane_f32::<0>(from, self.zero()),
                2 => vcombine_f32(vld1_f32(from), vdup_n_f32(0.0)),
                3 => vcombine_f32(
                    vld1_f32(from),
                    vld1_lane_f32::<0>(from.add(2), vdup_n_f32(0.0)),
                ),
                _ => self.read(from),
            }
        }
    }

    #[inline(always)]
    unsafe fn write_partial(self, to: *mut f32, count: usize, value: float32x4_t) {
        // SAFETY: each case writes `count` values, for which the caller vouches.
        unsafe {
            match count {
                0 => {}
                1 => vst1q_lane_f32::<0>(to, value),
                2 => vst1_f32(to, vget_low_f32(value)),
                3 => {
                    vst1_f32(to, vget_low_f32(value));
                    vst1q_lane_f32::<2>(to.add(2), value);
                }
                _ => self.write(to, value),
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_8x8(
        self,
        from: *const f32,
        from_stride: usize,
        to: *mut f32,
        to_stride: usize,
    ) {
        for (row, column) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
            // SAFETY: the caller vouches for both blocks, and this is a quarter of each.
            unsafe {
                let from = from.add(row * from_stride + column);
                let to = to.add(column * to_stride + row);
                let top = vtrnq_f32(self.read(from), self.read(from.add(from_stride)));
                let from = from.add(2 * from_stride);
                let bottom = vtrnq_f32(self.read(from), self.read(from.add(from_stride)));
                self.write(to, self.low_halves(top.0, bottom.0));
                self.write(to.add(to_stride), self.low_halves(top.1, bottom.1));
                self.write(to.add(2 * to_stride), self.high_halves(top.0, bottom.0));
                self.write(to.add(3 * to_stride), self.high_halves(top.1, bottom.1));
            }
        }
    }

    // NEON's own minimum and maximum treat NaN otherwise than the trait asks.
    #[inline(always)]
    fn min(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        self.select(self.less(a, b), a, b)
    }

    #[inline(always)]
    fn max(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        self.select(self.less(b, a), a, b)
    }

    intrinsics! {
        fn splat(value: f32) -> float32x4_t = vdupq_n_f32(value);
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        fn fma(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        fn sqrt(a: float32x4_t) -> float32x4_t = vsqrtq_f32(a);
        fn round(a: float32x4_t) -> float32x4_t = vrndnq_f32(a);
        fn less(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcltq_f32(a, b);
        fn less_equal(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcleq_f32(a, b);
        fn equal(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vceqq_f32(a, b);
        fn select(mask: uint32x4_t, yes: float32x4_t, no: float32x4_t) -> float32x4_t =
            vbslq_f32(mask, yes, no);
        fn mask_bits(mask: uint32x4_t) -> u32 =
            vaddvq_u32(vandq_u32(mask, vld1q_u32([1, 2, 4, 8].as_ptr())));
        fn and(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            Neon.floats(vandq_s32(Neon.bits(a), Neon.bits(b)));
        fn or(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            Neon.floats(vorrq_s32(Neon.bits(a), Neon.bits(b)));
        fn xor(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            Neon.floats(veorq_s32(Neon.bits(a), Neon.bits(b)));
        fn int_add(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            Neon.floats(vaddq_s32(Neon.bits(a), Neon.bits(b)));
        fn int_sub(a: float32x4_t, b: float32x4_t) -> float32x4_t =
            Neon.floats(vsubq_s32(Neon.bits(a), Neon.bits(b)));
        fn shift_left(a: float32x4_t, count: u32) -> float32x4_t =
            Neon.floats(vshlq_s32(Neon.bits(a), vdupq_n_s32(count as i32)));
        fn shift_right(a: float32x4_t, count: u32) -> float32x4_t =
            Neon.floats(vshlq_s32(Neon.bits(a), vdupq_n_s32(-(count as i32))));
        fn int_to_float(a: float32x4_t) -> float32x4_t = vcvtq_f32_s32(Neon.bits(a));
        fn reduce_sum(a: float32x4_t) -> f32 = vaddvq_f32(a);
        fn reduce_max(a: float32x4_t) -> f32 = vmaxvq_f32(a);
    }
}

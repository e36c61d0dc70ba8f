//! Choosing the instruction set at run time.

use once_cell::sync::Lazy;

use super::Simd;
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::plain::Plain;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};

/// Code that is generic over the instruction set, with its arguments.
pub trait Routine {
    /// What the routine returns.
    type Output;
    /// Does the work. Mark it `#[inline(always)]`.
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// Runs `routine` at the current [`Level`].
#[inline]
pub fn dispatch<R: Routine>(routine: R) -> R::Output {
    with_simd!(Level::current(), |simd| routine.run(simd))
}

/// Evaluates `body` with `simd` bound to the [`Simd`] of a [`Level`], in a function compiled for it.
macro_rules! with_simd {
    ($level:expr, |$simd:ident| $body:expr) => {{
        use $crate::simd::{Set, with_simd};
        match $level.0 {
            Set::Portable => with_simd!(@enter $simd = $crate::simd::Plain::<4>, $body),
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(simd) => with_simd!(@enter $simd = simd, $body),
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(simd) => with_simd!(@enter $simd = simd, $body),
            #[cfg(target_arch = "aarch64")]
            Set::Neon(simd) => with_simd!(@enter $simd = simd, $body),
            #[cfg(test)]
            Set::Plain8 => with_simd!(@enter $simd = $crate::simd::Plain::<8>, $body),
            #[cfg(test)]
            Set::Plain16 => with_simd!(@enter $simd = $crate::simd::Plain::<16>, $body),
        }
    }};
    (@enter $simd:ident = $value:expr, $body:expr) => {{
        let $simd = $value;
        $crate::simd::Simd::vectorize($simd, #[inline(always)] move || $body)
    }};
}
pub(crate) use with_simd;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Level(pub(crate) Set);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Set {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(test)]
    Plain8,
    #[cfg(test)]
    Plain16,
}

impl Level {
    /// The best level that the processor has, or the lower one that `MILLRACE_SIMD` names
    /// (`portable`, `avx2`, `avx512` or `neon`). It never changes within a process.
    #[inline]
    pub fn current() -> Level {
        static CHOSEN: Lazy<Level> =
            Lazy::new(|| Level::choose(&std::env::var("MILLRACE_SIMD").unwrap_or_default()));
        #[cfg(test)]
        if let Some(level) = FORCED.get() {
            return level;
        }
        *CHOSEN
    }

    /// The name by which `MILLRACE_SIMD` knows this level.
    pub fn name(self) -> &'static str {
        match self.0 {
            Set::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => "neon",
            #[cfg(test)]
            Set::Plain8 => "plain8",
            #[cfg(test)]
            Set::Plain16 => "plain16",
        }
    }

    /// [`Simd::LANES`] at this level.
    #[inline]
    pub fn lanes(self) -> usize {
        match self.0 {
            Set::Portable => Plain::<4>::LANES,
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => Avx2::LANES,
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(_) => Avx512::LANES,
            #[cfg(target_arch = "aarch64")]
            Set::Neon(_) => Neon::LANES,
            #[cfg(test)]
            Set::Plain8 => 8,
            #[cfg(test)]
            Set::Plain16 => 16,
        }
    }

    /// The level called `wanted` if the processor has it, and otherwise the best.
    pub(super) fn choose(wanted: &str) -> Level {
        let named = Level::available().find(|level| level.name() == wanted);
        named
            .or(Level::available().last())
            .unwrap_or(Level(Set::Portable))
    }

    /// The levels of this processor, lowest first.
    fn available() -> impl Iterator<Item = Level> {
        let sets = [
            Some(Set::Portable),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Set::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Set::Avx512),
            #[cfg(target_arch = "aarch64")]
            Some(Set::Neon(Neon)),
        ];
        sets.into_iter().flatten().map(Level)
    }
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Level>> = const { std::cell::Cell::new(None) };
}

/// Calls `check` with this thread set to each level that the processor has, and to plain vectors of
/// 8 and 16 lanes. Tile sizes follow from the lanes, so those stand in for AVX2 and AVX-512.
#[cfg(test)]
pub(crate) fn at_every_level(mut check: impl FnMut(Level)) {
    for level in Level::available().chain([Level(Set::Plain8), Level(Set::Plain16)]) {
        FORCED.set(Some(level));
        check(level);
    }
    FORCED.set(None);
}

/// Makes a pool's task run at this thread's level on any thread, as it does outside tests.
#[cfg(test)]
pub(crate) fn at_this_level(task: impl Fn(usize, usize) + Sync) -> impl Fn(usize, usize) + Sync {
    let forced = FORCED.get();
    move |index, lane| {
        FORCED.set(forced);
        task(index, lane);
    }
}

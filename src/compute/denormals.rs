//! The floating-point mode in which the library computes.

use std::marker::PhantomData;

/// Makes this thread treat denormal inputs and results as zero, until dropped.
///
/// Arithmetic on denormals can be a hundred times slower than on other numbers. The thread also
/// rounds to nearest and traps on nothing, whatever the host has chosen for its own arithmetic.
#[derive(Debug)]
#[must_use = "the mode is restored when the guard is dropped"]
pub struct FlushDenormals {
    /// The bits that the guard has flipped.
    changed: mode::Word,
    /// The mode belongs to a thread, so the guard must stay on it.
    not_send: PhantomData<*const ()>,
}

impl FlushDenormals {
    /// Sets the mode. This costs next to nothing if it is already set.
    #[inline]
    pub fn new() -> Self {
        Self::set(mode::FLUSH)
    }

    /// Clears the mode instead, for code that needs denormals on the way to ordinary results.
    #[inline]
    pub fn suspend() -> Self {
        Self::set(0)
    }

    #[inline]
    fn set(bits: mode::Word) -> Self {
        let before = mode::read();
        let changed = (before & mode::CONTROL) ^ (mode::USUAL | bits);
        if changed != 0 {
            mode::write(before ^ changed);
        }
        Self {
            changed,
            not_send: PhantomData,
        }
    }
}

impl Default for FlushDenormals {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for FlushDenormals {
    #[inline]
    fn drop(&mut self) {
        if self.changed != 0 {
            mode::write(mode::read() ^ self.changed);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod mode {
    use std::arch::asm;

    pub type Word = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Word = 1 << 15 | 1 << 6;
    /// Every exception is masked, and rounding is to nearest.
    pub const USUAL: Word = 0x1f80;
    /// All but the record of past exceptions.
    pub const CONTROL: Word = 0xffc0;

    #[inline]
    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: stores four bytes to `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        // SAFETY: callers change only the control bits, and set those that Rust assumes, but for
        // the flush bits, which affect only the values of tiny results.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR's flush-to-zero bit, which covers inputs too.
    pub const FLUSH: Word = 1 << 24;
    pub const USUAL: Word = 0;
    /// That bit, the rounding mode and the traps.
    pub const CONTROL: Word = FLUSH | 3 << 22 | 0x9f00;

    #[inline]
    pub fn read() -> Word {
        let word;
        // SAFETY: reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack, preserves_flags)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        // SAFETY: callers change only the control bits, and set those that Rust assumes, but for
        // the flush bit, which affects only the values of tiny results.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}

/// Other processors keep their denormals.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod mode {
    pub type Word = u32;
    pub const FLUSH: Word = 0;
    pub const USUAL: Word = 0;
    pub const CONTROL: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::hint::black_box;

    #[test]
    fn guards_nest_and_restore_the_mode() {
        let flushes = || black_box(black_box(f32::MIN_POSITIVE) / 2.0).to_bits() == 0;
        assert!(!flushes());
        let outer = FlushDenormals::new();
        drop(FlushDenormals::new());
        assert!(flushes());
        let pause = FlushDenormals::suspend();
        assert!(!flushes());
        drop(pause);
        assert!(flushes());
        drop(outer);
        assert!(!flushes());
    }
}

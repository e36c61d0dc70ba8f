//! Fourier transforms, audio, and the CTC ops of speech recognition.

#![forbid(unsafe_code)]

mod ctc;
mod fourier;
mod mfcc;
mod plans;
mod spectrogram;
mod wav;

use millrace_exec::Registry;
pub use wav::encode_wav;

/// Adds this crate's ops.
pub fn register(registry: &mut Registry) {
    ctc::register(registry);
    fourier::register(registry);
    mfcc::register(registry);
    spectrogram::register(registry);
    wav::register(registry);
}

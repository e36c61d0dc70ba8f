//! SIMD routines on slices, the thread pool, and living in a host process.

mod activation;
mod denormals;
mod epilogue;
mod math;
mod pool;
mod split;
mod sweep;
mod taps;
#[cfg(test)]
mod testing;
mod wide;

pub use activation::Activation;
pub use denormals::FlushDenormals;
pub use epilogue::{Epilogue, Residual};
pub use pool::ThreadPool;
pub use split::{Divisible, Rows};
pub use sweep::Source;

pub mod batch_norm;
pub mod broadcast;
pub mod conv;
pub mod depthwise;
pub mod elementwise;
pub mod host;
pub mod layer_norm;
pub mod matmul;
pub mod pooling;
pub mod reduce;
pub mod resize;
pub mod simd;
pub mod softmax;
pub mod transpose;

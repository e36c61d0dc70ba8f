//! `tensorflow/c/kernels.h`: kernels from plugins.

pub mod builder;
pub mod construction;
pub mod context;
pub mod tensors;

unsafe extern "C" {
    /// A plugin defines this to register its ops and kernels; `TF_LoadPluggableDeviceLibrary` calls it once.
    pub fn TF_InitKernel();
}

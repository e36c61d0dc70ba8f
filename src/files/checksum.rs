//! CRC-32C, as TensorFlow's files store it.

use millrace_tensor::{Result, bail};

/// A running checksum.
#[derive(Default)]
pub(crate) struct Checksum(u32);

impl Checksum {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut checksum = Self::default();
        checksum.add(bytes);
        checksum
    }

    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0 = crc32c::crc32c_append(self.0, bytes);
    }

    /// The stored form, scrambled so that data which holds checksums can be checksummed well.
    pub(crate) fn masked(&self) -> u32 {
        self.0.rotate_right(15).wrapping_add(0xa282_ead8)
    }

    pub(crate) fn verify(&self, stored: u32) -> Result<()> {
        let computed = self.masked();
        if computed != stored {
            bail!(
                DataLoss,
                "Checksum does not match: stored {stored:#010x}, computed {computed:#010x}"
            );
        }
        Ok(())
    }
}

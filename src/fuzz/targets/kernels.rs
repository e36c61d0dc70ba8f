//! Every kernel, on valid calls that the input spoils. The generator is the sweep's.

use crate::{Random, Target};

pub(super) const TARGET: Target = Target {
    name: "kernels",
    run: millrace_sweep::fuzz,
    seeds,
    // The test `sweep` is the short run over all ops.
    cases: 10,
};

/// An input for each op, whose number is in the first two bytes.
fn seeds() -> Vec<Vec<u8>> {
    const LEN: usize = 96;
    let mut random = Random(0);
    let seed = |op: usize| {
        let rest = (0..LEN).map(|_| random.below(256) as u8);
        (op as u16).to_le_bytes().into_iter().chain(rest).collect()
    };
    (0..millrace_kernels::registry().kernel_names().count())
        .map(seed)
        .collect()
}

//! Fourier transforms.

use crate::case::*;

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (axes, suffix) in [(1, ""), (2, "2D"), (3, "3D")] {
        let dims = |last: usize| [&[2, 2, 3][..axes], &[last]].concat();
        for name in ["FFT", "IFFT"] {
            cases.push(op(&format!("{name}{suffix}"), [complex(&dims(3))]).twice());
        }
        // Even and odd lengths, each with an input that fits and one that is cropped.
        for (length, spare) in [(4, 0), (5, 0), (4, 1), (3, 2), (1, 0)] {
            let mut lengths: Vec<_> = dims(length)[1..].iter().map(|&n| n as i32).collect();
            if axes > 1 && spare == 1 {
                lengths[0] -= 1;
            }
            let inputs = [real(&dims(length + spare)), ints(&lengths)];
            let forward = op(&format!("RFFT{suffix}"), inputs).attr("Tcomplex", DType::Complex128);
            let inputs = [complex(&dims(length / 2 + 1 + spare)), ints(&lengths)];
            let inverse = op(&format!("IRFFT{suffix}"), inputs).attr("Treal", DType::F64);
            cases
                .extend([forward, inverse].map(|case| if axes == 1 { case.twice() } else { case }));
        }
    }
    cases.push(op("RFFT", [real(&[4]).single(), ints(&[4])]));
    cases.push(op("IRFFT", [complex(&[3]).single(), ints(&[4])]));
    cases
}

//! Real and complex tensors as lists of float64, two for each complex element.

use std::ops::Range;

use millrace_tensor::{DType, Tensor};

pub fn is_single(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::Complex64)
}

fn width(dtype: DType) -> usize {
    if is_single(dtype) { 4 } else { 8 }
}

pub fn to_reals(tensor: &Tensor) -> Vec<f64> {
    let bytes = tensor.bytes().unwrap();
    match is_single(tensor.dtype()) {
        true => Vec::from_iter(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&b| f64::from(f32::from_ne_bytes(b))),
        ),
        false => Vec::from_iter(bytes.as_chunks().0.iter().map(|&b| f64::from_ne_bytes(b))),
    }
}

pub fn from_reals(dtype: DType, dims: &[usize], reals: &[f64]) -> Tensor {
    let bytes: Vec<u8> = match is_single(dtype) {
        true => reals
            .iter()
            .flat_map(|&x| (x as f32).to_ne_bytes())
            .collect(),
        false => reals.iter().flat_map(|&x| x.to_ne_bytes()).collect(),
    };
    let mut tensor = Tensor::zeros(dtype, dims).unwrap();
    tensor.bytes_mut().unwrap().copy_from_slice(&bytes);
    tensor
}

/// Numbers in `range`, each from a slice of its own so that no two are nearly tied, in an order
/// that `seed` decides.
pub fn seeded(dtype: DType, dims: &[usize], range: Range<f64>, mut seed: u64) -> Tensor {
    let mut draw = || {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (seed >> 11) as f64 / (1_u64 << 53) as f64
    };
    let count = dims.iter().product::<usize>() * dtype.size().unwrap() / width(dtype);
    let slice = (range.end - range.start) / count as f64;
    let place = |i: usize| {
        (
            draw(),
            range.start + slice * (i as f64 + 0.2 + 0.6 * draw()),
        )
    };
    let mut places: Vec<_> = (0..count).map(place).collect();
    places.sort_by(|a, b| a.0.total_cmp(&b.0));
    from_reals(
        dtype,
        dims,
        &Vec::from_iter(places.iter().map(|place| place.1)),
    )
}

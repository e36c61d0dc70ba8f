//! Times products and convolutions beside `matrixmultiply` and the multiply-add peak.
//!
//! Usage: `cargo bench -p millrace-benches -- [THREADS [FILTER]]`.
//!
//! Each call takes the next of many copies of the weights, as
//! a model's layers evict each other's. A convolution's rate counts the flops of the direct method,
//! so Winograd's can exceed the peak.

use std::time::Duration;

use millrace_compute::conv::{ConvGeometry, filter_gradient, forward, input_gradient};
use millrace_compute::matmul::{Matrix, Product, Right, pack, packed_len};
use millrace_compute::{Activation, Epilogue, FlushDenormals, ThreadPool};
use millrace_measure::{best_time, noise, peak_gflops};

const BUDGET: Duration = Duration::from_millis(120);
/// Values in all the copies of a layer's weights together: more than a last-level cache holds.
const COLD: usize = 12 << 20;

/// Rows, depth and columns.
const PRODUCTS: &[[usize; 3]] = &[
    [1, 16, 32],
    [1, 2048, 1000],
    [4, 256, 1024],
    [49, 2048, 512],
    [49, 512, 2048],
    [64, 768, 3072],
    [64, 768, 12000],
    [128, 32, 128],
    [128, 384, 1536],
    [128, 1536, 384],
    [196, 256, 1024],
    [196, 1024, 256],
    [256, 784, 1024],
    [784, 128, 512],
    [784, 240, 40],
    [3136, 64, 256],
    [3136, 144, 24],
    [12544, 16, 96],
    [1024, 1024, 1024],
];

/// Batch, size, input and output channels, window and stride.
const CONVOLUTIONS: &[[usize; 6]] = &[
    [1, 224, 3, 64, 7, 2],
    [1, 224, 3, 32, 3, 2],
    [1, 128, 16, 16, 3, 1],
    [1, 64, 96, 32, 3, 1],
    [1, 56, 64, 64, 3, 1],
    [1, 28, 128, 128, 3, 1],
    [1, 14, 256, 256, 3, 1],
    [1, 7, 512, 512, 3, 1],
    [1, 28, 512, 1024, 1, 2],
    [1, 32, 64, 128, 3, 2],
    [32, 32, 3, 16, 3, 1],
    [32, 16, 16, 32, 3, 1],
    [32, 8, 32, 64, 3, 1],
];

/// Values that start on a cache line.
struct Aligned(Vec<f32>);

impl Aligned {
    fn new(len: usize) -> Self {
        Self(noise(len + 15))
    }

    fn get(&mut self) -> &mut [f32] {
        let (start, len) = (self.0.as_ptr().align_offset(64), self.0.len() - 15);
        &mut self.0[start..][..len]
    }
}

struct Bench {
    pool: ThreadPool,
    weights: Aligned,
    next: usize,
}

impl Bench {
    /// The GFLOP/s of `work`, which is given `len` weights.
    fn rate(&mut self, flops: usize, len: usize, mut work: impl FnMut(&ThreadPool, &[f32])) -> f64 {
        // Tiny calls are timed in bulk, and keep their weights.
        let calls = (1_000_000 / flops).max(1);
        let seconds = best_time(BUDGET, || {
            let start = if self.next + len > COLD { 0 } else { self.next };
            self.next = (start + len).next_multiple_of(16);
            let weights = &self.weights.get()[start..][..len];
            (0..calls).for_each(|_| work(&self.pool, weights));
        });
        (flops * calls) as f64 / seconds / 1e9
    }

    /// Packed, raw, raw and transposed, and `matrixmultiply`; then the GB/s of packing.
    fn product(&mut self, [rows, depth, columns]: [usize; 3]) -> Vec<f64> {
        let (product, flops) = (
            Product {
                rows,
                depth,
                columns,
            },
            2 * rows * depth * columns,
        );
        let (len, scratch_len) = (
            packed_len(depth, columns),
            product.scratch_len() * self.pool.threads(),
        );
        let [mut left, mut out, mut scratch, mut bias] =
            [rows * depth, rows * columns, scratch_len, columns].map(Aligned::new);
        let (left, out, scratch) = (Matrix::new(left.get(), depth), out.get(), scratch.get());
        let epilogue = Epilogue {
            bias: Some(bias.get()),
            activation: Activation::RELU,
            ..Epilogue::default()
        };
        let mut rates = Vec::new();
        for strides in [None, Some([columns, 1]), Some([1, depth])] {
            rates.push(self.rate(flops, len, |pool, data| {
                let right = strides.map_or(Right::Packed(data), |strides| {
                    Right::Raw(Matrix { data, strides })
                });
                product.run(pool, (left, right), &epilogue, out, columns, scratch);
            }));
        }
        let left =
            ndarray::ArrayView2::from_shape((rows, depth), left.data).expect("the sizes match");
        let mut out = ndarray::Array2::zeros((rows, columns));
        rates.push(self.rate(flops, len, |_, data| {
            let right =
                ndarray::ArrayView2::from_shape((depth, columns), data).expect("the sizes match");
            ndarray::linalg::general_mat_mul(1.0, &left, &right, 0.0, &mut out);
        }));
        let mut packed = Aligned::new(len);
        rates.push(self.rate(4 * len, len, |_, data| {
            pack(Matrix::new(data, columns), depth, columns, packed.get())
        }));
        rates
    }

    /// Forward, and the gradients of the input and of the filter.
    fn convolution(
        &mut self,
        [batch, size, input_channels, output_channels, window, stride]: [usize; 6],
    ) -> Vec<f64> {
        let g = &ConvGeometry {
            batch,
            input: [size; 2],
            input_channels,
            output: [size / stride; 2],
            output_channels,
            window: [window; 2],
            strides: [stride; 2],
            dilations: [1; 2],
            padding: [window / 2; 2],
            groups: 1,
        };
        let flops = 2 * g.output_len() / output_channels * g.filter_len();
        let queries = [
            forward::scratch_len,
            input_gradient::scratch_len,
            filter_gradient::scratch_len,
        ];
        let scratch_len = queries
            .iter()
            .fold(0, |most, query| query(g, self.pool.threads()).max(most));
        let [mut input, mut output, mut filter, mut scratch] =
            [g.input_len(), g.output_len(), g.filter_len(), scratch_len].map(Aligned::new);
        let (input, output, scratch, plain) = (
            input.get(),
            output.get(),
            scratch.get(),
            &Epilogue::default(),
        );
        vec![
            self.rate(flops, forward::packed_len(g), |pool, packed| {
                forward::run(
                    pool,
                    g,
                    (input, packed),
                    plain,
                    output,
                    output_channels,
                    scratch,
                )
            }),
            self.rate(flops, input_gradient::packed_len(g), |pool, packed| {
                input_gradient::run(
                    pool,
                    g,
                    (output, packed),
                    plain,
                    input,
                    input_channels,
                    scratch,
                )
            }),
            self.rate(flops, 0, |pool, _| {
                filter_gradient::run(pool, g, (input, output), filter.get(), scratch)
            }),
        ]
    }
}

fn table<const N: usize>(
    heads: &[&str],
    cases: &[[usize; N]],
    filter: &str,
    mut measure: impl FnMut([usize; N]) -> Vec<f64>,
) {
    let columns: String = heads[1..]
        .iter()
        .map(|head| format!("{head:>16}"))
        .collect();
    println!("\n{:<40}{columns}", heads[0]);
    for &case in cases {
        let name = case.map(|size| size.to_string()).join("x");
        if name.contains(filter) {
            let rates: String = measure(case)
                .iter()
                .map(|rate| format!("{rate:16.1}"))
                .collect();
            println!("{name:<40}{rates}");
        }
    }
}

fn main() -> Result<(), std::num::ParseIntError> {
    let mut arguments = std::env::args().skip(1).filter(|word| word != "--bench");
    let threads = arguments.next().map_or(Ok(1), |threads| threads.parse())?;
    let (filter, _flush) = (arguments.next().unwrap_or_default(), FlushDenormals::new());
    let mut bench = Bench {
        pool: ThreadPool::new(threads),
        weights: Aligned::new(COLD),
        next: 0,
    };
    println!(
        "GFLOP/s on {threads} thread(s); one core's peak is {:.1}",
        peak_gflops()
    );
    let heads = [
        "rows, depth, columns",
        "packed",
        "raw",
        "transposed",
        "matrixmultiply",
        "packing GB/s",
    ];
    table(&heads, PRODUCTS, &filter, |case| bench.product(case));
    let heads = [
        "batch, size, in, out, window, stride",
        "forward",
        "input gradient",
        "filter gradient",
    ];
    table(&heads, CONVOLUTIONS, &filter, |case| {
        bench.convolution(case)
    });
    Ok(())
}

//! Layers as front ends spell them.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use millrace_graph::Output;
use millrace_tensor::Tensor;

use crate::testing::{Net, floats};

/// Values between -1 and 1 that differ with the seed.
pub(super) fn noise(dims: &[usize], seed: usize) -> Tensor {
    let value =
        |i: usize| ((i + 1) * (2 * seed + 7919) * (i + seed + 3) % 2003) as f32 / 1001.0 - 1.0;
    floats(
        dims,
        &(0..dims.iter().product()).map(value).collect::<Vec<_>>(),
    )
}

pub(super) const GATED_SPELLINGS: usize = 7;
pub(super) const LAYER_NORM_SPELLINGS: usize = 5;

impl Net {
    pub(super) fn dims(&self, value: Output) -> Vec<usize> {
        self.graph.shape(value).to_shape().unwrap().to_vec()
    }

    /// A feed whose shape the graph knows.
    pub(super) fn input(&mut self, value: Tensor) -> Output {
        let input = self.feed(value.clone());
        self.graph
            .refine_shape(input, &value.shape().into())
            .unwrap();
        input
    }

    pub(super) fn weights(&mut self, dims: &[usize]) -> Output {
        self.constant(noise(dims, self.graph.nodes().len()))
    }

    pub(super) fn ints(&mut self, dims: &[usize], values: &[usize]) -> Output {
        let values: Vec<_> = values.iter().map(|&value| value as i32).collect();
        self.constant(Tensor::from_slice(dims, &values).unwrap())
    }

    pub(super) fn apply(&mut self, op: &str, inputs: &[Output]) -> Output {
        self.op(op, &[], inputs)
    }

    pub(super) fn with_number(&mut self, op: &str, x: Output, number: f32) -> Output {
        let number = self.constant(floats(&[], &[number]));
        self.apply(op, &[x, number])
    }

    pub(super) fn with_weights(&mut self, op: &str, x: Output, dims: &[usize]) -> Output {
        let weights = self.weights(dims);
        self.apply(op, &[x, weights])
    }

    pub(super) fn with_ints(&mut self, op: &str, x: Output, values: &[usize]) -> Output {
        let values = self.ints(&[values.len()], values);
        self.apply(op, &[x, values])
    }

    /// Applies ops in turn, each with a number if it has one.
    pub(super) fn pipe(&mut self, x: Output, ops: &[(&str, Option<f32>)]) -> Output {
        ops.iter().fold(x, |x, &(op, number)| match number {
            Some(number) => self.with_number(op, x, number),
            None => self.apply(op, &[x]),
        })
    }

    /// Swish, hard swish, three spellings of GELU, and two of its tanh form.
    pub(super) fn gated(&mut self, x: Output, spelling: usize) -> Output {
        let tanh_gate = [("Tanh", None), ("AddV2", Some(1.0)), ("Mul", Some(0.5))];
        let gate = match spelling {
            0 => self.pipe(x, &[("Mul", Some(1.0)), ("Sigmoid", None)]),
            1 => self.pipe(
                x,
                &[
                    ("AddV2", Some(3.0)),
                    ("Relu6", None),
                    ("RealDiv", Some(6.0)),
                ],
            ),
            2 => self.pipe(
                x,
                &[
                    ("Neg", None),
                    ("Mul", Some(FRAC_1_SQRT_2)),
                    ("Erfc", None),
                    ("Mul", Some(0.5)),
                ],
            ),
            3 => self.pipe(
                x,
                &[
                    ("RealDiv", Some(SQRT_2)),
                    ("Erf", None),
                    ("AddV2", Some(1.0)),
                    ("Mul", Some(0.5)),
                ],
            ),
            4 => self.pipe(
                x,
                &[
                    ("RealDiv", Some(SQRT_2)),
                    ("Erf", None),
                    ("Mul", Some(0.5)),
                    ("AddV2", Some(0.5)),
                ],
            ),
            5 => {
                let cubic = self.pipe(x, &[("Pow", Some(3.0)), ("Mul", Some(0.044715))]);
                let sum = self.apply("AddV2", &[x, cubic]);
                let inner = self.with_number("Mul", sum, 0.797_884_6);
                self.pipe(inner, &tanh_gate)
            }
            _ => {
                let factor = self.pipe(
                    x,
                    &[
                        ("Square", None),
                        ("Mul", Some(0.044715)),
                        ("AddV2", Some(1.0)),
                    ],
                );
                let scaled = self.with_number("Mul", x, 0.797_884_6);
                let inner = self.apply("Mul", &[scaled, factor]);
                self.pipe(inner, &tanh_gate)
            }
        };
        self.apply("Mul", &[x, gate])
    }

    pub(super) fn layer_norm(&mut self, x: Output, axis: usize, spelling: usize) -> Output {
        let dims = self.dims(x);
        let width = dims[dims.len() - 1];
        let (gamma, beta, axis) = (
            self.weights(&[width]),
            self.weights(&[width]),
            self.ints(&[1], &[axis]),
        );
        let keep = [("keep_dims", true.into())];
        let mean = self.op("Mean", &keep, &[x, axis]);
        let squares = self.apply("SquaredDifference", &[x, mean]);
        let variance = self.op("Mean", &keep, &[squares, axis]);
        let inverse = self.pipe(variance, &[("AddV2", Some(0.1)), ("Rsqrt", None)]);
        let scale = self.apply("Mul", &[inverse, gamma]);
        let (scaled, shift) = match spelling {
            0 => {
                let taken = self.apply("Mul", &[mean, scale]);
                (
                    self.apply("Mul", &[x, scale]),
                    self.apply("Sub", &[beta, taken]),
                )
            }
            1 => {
                let negated = self.apply("Neg", &[mean]);
                let shift = self.apply("Mul", &[negated, scale]);
                (
                    self.apply("Mul", &[x, scale]),
                    self.apply("AddV2", &[shift, beta]),
                )
            }
            2 => {
                let centred = self.apply("Sub", &[x, mean]);
                let normalized = self.apply("Mul", &[centred, inverse]);
                (self.apply("Mul", &[gamma, normalized]), beta)
            }
            3 => {
                let centred = self.apply("Sub", &[x, mean]);
                (self.apply("Mul", &[centred, scale]), beta)
            }
            _ => {
                let rows = dims.iter().product::<usize>() / width;
                let image = self.with_ints("Reshape", x, &[1, rows, width, 1]);
                let [ones, zeros, none] = [vec![1.0; rows], vec![0.0; rows], vec![]]
                    .map(|values| self.constant(floats(&[values.len()], &values)));
                let attrs = [("data_format", "NCHW".into()), ("epsilon", 0.1f32.into())];
                let normalized = self.op(
                    "FusedBatchNormV3",
                    &attrs,
                    &[image, ones, zeros, none, none],
                );
                let normalized = self.with_ints("Reshape", normalized, &dims);
                (self.apply("Mul", &[normalized, gamma]), beta)
            }
        };
        self.apply("AddV2", &[scaled, shift])
    }

    pub(super) fn batch_norm(&mut self, x: Output) -> Output {
        let [gamma, beta, mean, root] = [(); 4].map(|()| self.weights(&self.dims(x)[3..]));
        let variance = self.apply("Square", &[root]);
        let attrs = [("is_training", false.into()), ("epsilon", 0.5f32.into())];
        self.op(
            "FusedBatchNormV3",
            &attrs,
            &[x, gamma, beta, mean, variance],
        )
    }

    /// `Conv2D` or `DepthwiseConv2dNative`, whose `outputs` is the multiplier.
    pub(super) fn convolve(
        &mut self,
        op: &str,
        x: Output,
        [window, stride, outputs]: [usize; 3],
        padding: &str,
    ) -> Output {
        let filter = self.weights(&[window, window, self.dims(x)[3], outputs]);
        let attrs = [
            ("strides", vec![1, stride as i64, stride as i64, 1].into()),
            ("padding", padding.into()),
        ];
        self.op(op, &attrs, &[x, filter])
    }

    pub(super) fn pad(&mut self, x: Output, amounts: [usize; 8]) -> Output {
        let amounts = self.ints(&[4, 2], &amounts);
        self.apply("Pad", &[x, amounts])
    }

    /// A dense layer on the last axis, as `tensordot` spells it.
    pub(super) fn dense(&mut self, x: Output, outputs: usize) -> Output {
        let mut dims = self.dims(x);
        let inputs = dims.pop().unwrap();
        let rows = self.with_ints("Reshape", x, &[dims.iter().product(), inputs]);
        let product = self.with_weights("MatMul", rows, &[inputs, outputs]);
        let shaped = self.with_ints("Reshape", product, &[&dims[..], &[outputs]].concat());
        self.with_weights("BiasAdd", shaped, &[outputs])
    }

    /// Attention over tensors of shape `[batch, length, heads, depth]`.
    pub(super) fn attention(&mut self, inputs: [Output; 3], mask_dims: &[usize]) -> Output {
        let [q, k, v] = inputs.map(|input| self.with_ints("Transpose", input, &[0, 2, 1, 3]));
        let scores = self.op("BatchMatMulV2", &[("adj_y", true.into())], &[q, k]);
        let scores = self.with_number("RealDiv", scores, 2.0);
        let masked = self.with_weights("AddV2", scores, mask_dims);
        let weights = self.apply("Softmax", &[masked]);
        let mixed = self.apply("BatchMatMulV2", &[weights, v]);
        self.with_ints("Transpose", mixed, &[0, 2, 1, 3])
    }
}

//! What the routines' tests share.

mod fence;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::ThreadPool;
use crate::conv::ConvGeometry;
use crate::simd::at_every_level;

/// The same `cases` cases on every run.
pub fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Values between -1 and 1 that depend only on `seed`.
pub fn random(len: usize, seed: u64) -> Vec<f32> {
    let mut state = seed;
    let mut next = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    (0..len).map(|_| next()).collect()
}

/// Calls `check` at every level, with one thread and with several.
pub fn everywhere(mut check: impl FnMut(&ThreadPool)) {
    for pool in [1, 3].map(ThreadPool::new) {
        at_every_level(|_| check(&pool));
    }
}

/// Allows an error of `tolerance` times the largest finite wanted magnitude, or times 1 if that is more.
#[track_caller]
pub fn assert_close(got: &[f32], want: &[f64], tolerance: f64) {
    assert_eq!(got.len(), want.len());
    let scale = want
        .iter()
        .filter(|value| value.is_finite())
        .fold(1.0, |scale, value| value.abs().max(scale));
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        let got = f64::from(got);
        let same = got == want || got.is_nan() && want.is_nan();
        assert!(
            same || (got - want).abs() <= tolerance * scale,
            "at {at}: {got}, not {want}"
        );
    }
}

/// Windows over single channels, each of which gives up to `max_multiplier` output channels.
pub fn per_channel_geometry(max_multiplier: usize) -> impl Strategy<Value = ConvGeometry> {
    let axis = || {
        let window = prop_oneof![Just(3usize), Just(5), 1..8usize];
        let dilation = prop_oneof![4 => Just(1usize), 1 => 2..4usize];
        (
            1..24usize,
            window,
            1..4usize,
            dilation,
            0..4usize,
            0..4usize,
        )
    };
    (1..3usize, 1..50usize, 1..=max_multiplier, [axis(), axis()]).prop_map(
        |(batch, channels, multiplier, axes)| ConvGeometry {
            batch,
            input: axes.map(|axis| axis.0),
            input_channels: channels,
            output: axes.map(|(size, window, stride, dilation, before, after)| {
                (size + before + after)
                    .saturating_sub((window - 1) * dilation)
                    .div_ceil(stride)
            }),
            output_channels: channels * multiplier,
            window: axes.map(|axis| axis.1),
            strides: axes.map(|axis| axis.2),
            dilations: axes.map(|axis| axis.3),
            padding: axes.map(|axis| axis.4),
            groups: channels,
        },
    )
}

/// The input and filter positions that output `at` of a [`per_channel_geometry`] combines.
pub fn window_of(g: &ConvGeometry, at: usize) -> impl Iterator<Item = (usize, usize)> {
    let (pixel, channel) = (at / g.output_channels, at % g.output_channels);
    let (row, column) = (pixel / g.output[1], pixel % g.output[1]);
    (0..g.window[0] * g.window[1]).filter_map(move |tap| {
        let y =
            row / g.output[0] * g.input[0] + g.source(0, row % g.output[0], tap / g.window[1])?;
        let x = g.source(1, column, tap % g.window[1])?;
        let from = (y * g.input[1] + x) * g.input_channels
            + channel * g.input_channels / g.output_channels;
        Some((from, tap * g.output_channels + channel))
    })
}

//! The target that `FUZZ_TARGET` names, under libFuzzer. Its seeds are first written to the folder
//! `FUZZ_SEEDS`. Without a target it lists them all.

#![no_main]

use std::hint::black_box;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, panic, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use millrace_fuzz::{Random, TARGETS, Target, mutate, sandbox};

/// Faults that only guidance by coverage finds, to show that the build has it.
const PLANTED: &[Target] = &[
    planted("planted-panic", |input| {
        _ = panic::catch_unwind(|| assert!(!is_magic(input), "planted"));
    }),
    planted("planted-leak", |input| {
        _ = is_magic(input).then(|| black_box(input.to_vec()).leak());
    }),
];

const fn planted(name: &'static str, run: fn(&[u8])) -> Target {
    let (seeds, cases) = (Vec::new, 0);
    Target {
        name,
        run,
        seeds,
        cases,
    }
}

fn is_magic(input: &[u8]) -> bool {
    matches!(input, [b'm', b'i', b'l', b'l', b'r', b'a', b'c', b'e', ..])
}

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS
            .iter()
            .for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    let planted = PLANTED.iter().find(|target| target.name == name);
    (Target::named(&name).or(planted)).expect("FUZZ_TARGET names a target")
});

fn start() {
    let target = *TARGET;
    sandbox();
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        for (index, seed) in (target.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{index}")), seed).unwrap();
        }
    }
}

// libFuzzer's panic hook aborts, before anything can catch the panic.
fuzz_target!(init: start(), |input: &[u8]| (TARGET.run)(input));

// libFuzzer's mutations learn from comparisons, and ours keep a message whole.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(3) {
        return fuzzer_mutate(data, size, max_size);
    }
    let mut input = data[..size].to_vec();
    mutate(&mut input, &mut Random(seed.into()));
    input.truncate(max_size);
    data[..input.len()].copy_from_slice(&input);
    input.len()
});

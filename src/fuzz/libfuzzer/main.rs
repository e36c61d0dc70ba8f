//! The target that `FUZZ_TARGET` names, under libFuzzer. Its seeds are first written to the folder
//! `FUZZ_SEEDS`. Without a target it lists them all.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate, sandbox};
use millrace_fuzz::{Random, TARGETS, Target, mutate};

static TARGET: LazyLock<&Target> = LazyLock::new(|| match env::var("FUZZ_TARGET") {
    Ok(name) => Target::named(&name).expect("FUZZ_TARGET names a target"),
    Err(_) => {
        TARGETS
            .iter()
            .for_each(|target| println!("{}", target.name));
        process::exit(0);
    }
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

//! Every target on its seeds and on mutations of them.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `FUZZ_TARGET` | The one target to run |
//! | `FUZZ_SCALE` | How many times longer than a short run to go on |
//! | `FUZZ_SEED` | A number that picks other mutations |
//! | `FUZZ_INPUT` | A file for that target to run, and nothing else |

mod confinement;
mod damage;
mod failures;
mod portability;

mod watch;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::{env, fs};

use millrace_fuzz::{Random, TARGETS, Target, mutate, sandbox};

use crate::watch::Watch;

fn setting<T: FromStr>(name: &str) -> Option<T> {
    let parsed = env::var(name).ok()?.parse();
    Some(parsed.unwrap_or_else(|_| panic!("{name} makes no sense")))
}

/// The number of cases to try, where a short run tries `short`.
fn scaled(short: usize) -> usize {
    short * setting("FUZZ_SCALE").unwrap_or(1)
}

fn random() -> Random {
    Random(setting("FUZZ_SEED").unwrap_or(0))
}

/// A description of the first input for each place that panicked.
fn search(target: &Target) -> Vec<String> {
    sandbox();
    let (seeds, mut random) = ((target.seeds)(), random());
    let (mut watch, mut findings) = (Watch::new(target.name), BTreeMap::new());
    for _ in 0..scaled(target.cases) {
        let mut input = random.pick(&seeds).clone();
        (0..*random.pick(&[1, 1, 1, 2, 2, 4])).for_each(|_| mutate(&mut input, &mut random));
        if let Err(panic) = watch.run(&input, || (target.run)(&input)) {
            let place = panic.lines().next().unwrap_or_default().to_owned();
            let describe = || format!("{panic}\n  on {}", watch.keep().display());
            findings.entry(place).or_insert_with(describe);
        }
    }
    findings.into_values().collect()
}

#[test]
fn no_input_makes_a_target_panic() {
    let chosen =
        setting::<String>("FUZZ_TARGET").map(|name| Target::named(&name).expect("a target"));
    if let Some(file) = env::var_os("FUZZ_INPUT") {
        let target = chosen.expect("FUZZ_INPUT needs FUZZ_TARGET");
        return target.check(&fs::read(file).unwrap()).unwrap();
    }
    let targets = chosen.map_or(TARGETS, std::slice::from_ref);
    let findings: Vec<_> = targets.iter().flat_map(search).collect();
    assert!(findings.is_empty(), "{}", findings.join("\n"));
}

#[test]
fn a_panic_is_found_although_another_thread_catches_it() {
    let planted = Target {
        name: "planted",
        run: |input| {
            let is_negative = input.ends_with(&[0xff, 0xff, 0x01]);
            _ = is_negative.then(|| std::thread::spawn(|| panic!("planted")).join());
        },
        // A number within a message within a message.
        seeds: || vec![vec![0x0a, 0x02, 0x08, 0x05]],
        cases: 200,
    };
    let findings = search(&planted);
    assert!(
        matches!(&findings[..], [only] if only.contains("planted")),
        "{findings:?}"
    );
}

//! `bench` and `profile`. Nothing here depends on how long anything takes.

use std::process::Command;

use serde_json::{Value, json};

use crate::Scratch;

#[test]
fn inputs_are_generated_where_they_can_be() {
    let scratch = Scratch::new();
    let report = scratch.json("bench digits --sizes 5 --rounds 2 --runs 3 --threads 2", 0);
    let pixels =
        json!({"name": "pixels", "dtype": "float", "shape": [5, 8, 8, 1], "generated": true});
    assert_eq!(report["inputs"], json!([pixels]));
    assert_eq!(
        (&report["millrace"]["runs"], &report["threads"]),
        (&json!(6), &json!(2))
    );
    assert!(report["millrace"]["peak_bytes"].as_f64().unwrap() > 1e6 && report["other"].is_null());
    scratch.fails(
        "bench signatures -s text",
        "cannot be generated. Give it with --input text=FILE",
    );
    scratch.fails("bench signatures -s tpu", "InfeedDequeue");
}

#[test]
fn another_library_is_compared_and_cannot_take_the_command_down() {
    let scratch = Scratch::new();
    scratch.write("other/lib/source.c", include_str!("other_library.c"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "libtensorflow.so.2", "source.c"]);
    assert!(
        compiler
            .current_dir(scratch.0.path().join("other/lib"))
            .status()
            .unwrap()
            .success()
    );

    // Millrace doubles the input, and the other does not.
    let against = "bench signatures -s matrix --rounds 1 --runs 1 --against other";
    let same = scratch.json(&format!(r#"{against} -v [0,"NaN","Infinity"]"#), 0);
    assert_eq!(
        (&same["agree"], &same["other"]["version"]),
        (&json!(true), &json!("2.99"))
    );
    let different = scratch.json(&format!("{against} -v [1,2,-4]"), 3);
    assert_eq!(
        different["outputs"],
        json!([{"name": "y", "agrees": false, "difference": 0.5, "mismatch": null}])
    );
    assert!(
        scratch
            .prints(&format!("{against} -v [1,2,-4] --tolerance 0.5"), 0)
            .contains("outputs agree")
    );
    let overflowed = scratch.prints(&format!("{against} -v [0,0,3e38] --tolerance 9"), 3);
    assert!(
        overflowed.contains("1 of 3 elements are unequal"),
        "{overflowed}"
    );

    for (variable, value, causes) in [
        (
            "MILLRACE_UNTRUSTED",
            "1",
            ["would not confine", "Leave out --against"],
        ),
        ("FAULT", "abort", ["SIGABRT", "Check failed: rank == 4"]),
        (
            "FAULT",
            "exit",
            ["libtensorflow.so.2 failed", "exit status: 0"],
        ),
        (
            "FAULT",
            "status",
            ["libtensorflow.so.2 failed", "no such kernel"],
        ),
        (
            "LD_PRELOAD",
            "other/lib/libtensorflow.so.2",
            ["loaded already", "Unset LD_PRELOAD"],
        ),
    ] {
        let ended = scratch
            .command(against)
            .env(variable, value)
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&ended.stderr);
        assert!(
            causes.iter().all(|cause| message.contains(cause)),
            "{message}"
        );
        assert_eq!(ended.status.code(), Some(1));
    }
    scratch.fails(
        "bench digits --against absent",
        "there is no library at absent",
    );
    scratch.fails(
        "bench digits --runs 1 --against other/lib/source.c",
        "source.c failed",
    );
}

#[test]
fn a_profile_adds_up_a_loop_and_its_trace_nests() {
    let scratch = Scratch::new();
    let report = scratch.json(
        "profile functions -s loop --seconds 0 --trace trace.json",
        0,
    );
    let steps = report["steps"].as_array().unwrap();
    let is_tanh = |op: &Value| op.as_str().unwrap().contains("Tanh");
    let tanh = steps.iter().find(|step| is_tanh(&step["op"])).unwrap();
    assert_eq!((&tanh["calls"], &tanh["depth"]), (&json!(3), &json!(1)));

    let trace: Value = serde_json::from_slice(&scratch.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let span = |event: &Value| {
        let start = event["ts"].as_f64().unwrap();
        start..=start + event["dur"].as_f64().unwrap()
    };
    let outer = events
        .iter()
        .find(|event| event["name"].as_str().unwrap().contains("While"));
    let inner = events.iter().filter(|event| is_tanh(&event["name"]));
    assert_eq!(
        inner
            .filter(|event| span(outer.unwrap()).contains(span(event).end()))
            .count(),
        3
    );
}

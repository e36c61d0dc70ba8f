//! Keeps the table of ops, types and gradients in docs/compatibility.md true. `make op-table` rewrites it.

use std::collections::BTreeMap;
use std::{env, fs};

use millrace_kernels::registry;
use millrace_tape::rules;
use millrace_tensor::DType;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md");
/// The table is all that follows this line.
const MARKER: &str = "<!-- The rest is written by `make op-table`. -->\n";

/// Names that stand for several types.
const FAMILIES: &[(&str, &[DType])] = {
    use DType::*;
    &[
        ("floats", &[F16, BF16, F32, F64]),
        ("complex", &[Complex64, Complex128]),
        ("signed", &[I8, I16, I32, I64]),
        ("unsigned", &[U8, U16, U32, U64]),
        ("quantised", &[QI8, QU8, QI16, QU16, QI32]),
    ]
};

fn describe(mut types: Vec<DType>) -> String {
    let mut names = Vec::new();
    for &(name, members) in FAMILIES {
        if members.iter().all(|member| types.contains(member)) {
            types.retain(|dtype| !members.contains(dtype));
            names.push(name);
        }
    }
    names.extend(types.into_iter().map(DType::name));
    names.join(" ")
}

fn gradient(op: &str) -> &'static str {
    match rules().get(op).filter(|rule| !rule.refuses()) {
        Some(rule) if rule.is_differentiable() => "yes",
        Some(_) => "stops",
        // The pass over a graph takes such a loop as a whole.
        None if ["Enter", "NextIteration", "Exit"].contains(&op) => "yes",
        None => "-",
    }
}

/// A row for each set of ops that take the same types and treat a gradient alike.
fn table() -> String {
    let mut ops: Vec<_> = registry().kernel_names().collect();
    ops.sort_unstable();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for &op in &ops {
        let limits = registry().kernel_types(op);
        let limits: Vec<_> = (limits.unwrap_or_else(|| panic!("{op} is not TensorFlow's")))
            .into_iter()
            // Indices and sizes would split the rows without telling anything.
            .filter(|(_, types)| types != &[DType::I32, DType::I64])
            .map(|(attr, types)| format!("`{attr}`: {}", describe(types)))
            .collect();
        let key = (limits.join("; "), gradient(op));
        rows.entry(key).or_default().push(op);
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, ops)| ops[0]);
    let differentiable = ops.iter().filter(|op| gradient(op) == "yes").count();
    let mut text = format!(
        "\n{} ops have kernels, and {differentiable} of them gradients.\n\n",
        ops.len()
    );
    text += "| Ops | Types | Gradient |\n| --- | --- | --- |\n";
    for ((limits, gradient), ops) in rows {
        let limits = if limits.is_empty() { "-" } else { &limits };
        text += &format!("| {} | {limits} | {gradient} |\n", ops.join(" "));
    }
    text
}

#[test]
fn the_documented_ops_are_those_with_kernels() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, documented) = page.split_once(MARKER).unwrap();
    if env::var_os("MILLRACE_WRITE_OP_TABLE").is_some() {
        fs::write(PAGE, format!("{prose}{MARKER}{}", table())).unwrap();
    } else {
        assert!(documented == table(), "Stale table: run 'make op-table'.");
    }
}

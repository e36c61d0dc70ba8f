//! Generates the message types from every file in `schema/`.

use std::fs;
use std::path::Path;

/// The schemas of `millrace-proto`, which ours may import.
const SHARED: &str = "../proto/schema";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    println!("cargo::rerun-if-changed={SHARED}");
    let mut files = (fs::read_dir("schema")?.map(|entry| entry.map(|entry| entry.path())))
        .collect::<Result<Vec<_>, _>>()?;
    files.sort();
    let schemas = protox::compile(files, ["schema", SHARED])?;

    let mut config = prost_build::Config::new();
    for file in &schemas.file {
        if Path::new(SHARED).join(file.name()).exists() {
            for name in file.message_type.iter().map(|message| message.name()) {
                config.extern_path(
                    format!(".tensorflow.{name}"),
                    format!("::millrace_proto::{name}"),
                );
            }
        }
    }
    config
        .bytes(["."])
        .btree_map(["."])
        .include_file("messages.rs")
        .compile_fds(schemas)?;
    Ok(())
}

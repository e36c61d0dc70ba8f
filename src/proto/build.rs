//! Generates the message types from `schema/`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let files = [
        "api_def.proto",
        "bundle.proto",
        "config.proto",
        "eager.proto",
        "graph.proto",
        "op.proto",
        "saved_model.proto",
        "tensor.proto",
    ];
    prost_build::Config::new()
        .bytes(["."])
        .btree_map(["."])
        .compile_fds(protox::compile(files, ["schema"])?)?;
    Ok(())
}

//! Hands `LDFLAGS` to the linker, with which `make dist` chooses an older C library.

fn main() {
    // Cargo's own settings for the linker would compile every dependency again.
    println!("cargo::rerun-if-env-changed=LDFLAGS");
    for flag in std::env::var("LDFLAGS")
        .unwrap_or_default()
        .split_whitespace()
    {
        println!("cargo::rustc-link-arg={flag}");
    }
}

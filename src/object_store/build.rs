//! How the shared library is linked.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A dependency has C functions of its own, which are not to be exported. The library is never
    // unloaded, because its threads would outlive it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL,-z,nodelete");
    // `make dist` chooses an older C library with these.
    println!("cargo::rerun-if-env-changed=LDFLAGS");
    for flag in std::env::var("LDFLAGS")
        .unwrap_or_default()
        .split_whitespace()
    {
        println!("cargo::rustc-link-arg={flag}");
    }
}

//! Compiles the library's few lines of C, or generates the C headers for `make headers`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "headers")]
    headers::generate();
    #[cfg(not(feature = "headers"))]
    compile_c();
}

/// The C includes a generated header, so it is left out while those are being made.
#[cfg(not(feature = "headers"))]
fn compile_c() {
    println!("cargo::rerun-if-changed=src/capi/logging.c");
    println!("cargo::rerun-if-changed=include/tensorflow/c/logging.h");
    cc::Build::new()
        .include("include")
        .file("src/capi/logging.c")
        .compile("millrace_logging");
}

#[cfg(feature = "headers")]
mod headers {
    use std::{env, fs, path::Path};

    /// Names the folder that receives the headers.
    const DESTINATION: &str = "MILLRACE_HEADER_DIR";

    /// The one header that goes on in a hand-written file, which needs its types.
    const FILESYSTEM_INTERFACE: &str =
        "tensorflow/c/experimental/filesystem/filesystem_interface.h";
    const FILESYSTEM_VERSIONS: &str =
        "#include \"tensorflow/c/experimental/filesystem/filesystem_versions.h\"\n";

    struct Header {
        path: &'static str,
        /// The module in `src/capi` that it declares, submodules included.
        module: &'static str,
        includes: &'static [&'static str],
        /// Types to declare although no function of the module names them.
        types: &'static [&'static str],
    }

    const HEADERS: &[Header] = &[
        Header {
            path: "millrace/filesystem.h",
            module: "filesystem/offered/mod.rs",
            includes: &[FILESYSTEM_INTERFACE],
            types: &[],
        },
        Header {
            path: "millrace/gradients.h",
            module: "gradients.rs",
            includes: &["tensorflow/c/c_api.h"],
            types: &[],
        },
        Header {
            path: "millrace/coordination.h",
            module: "coordination.rs",
            includes: &["tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "millrace/millrace.h",
            module: "millrace.rs",
            includes: &[],
            types: &[],
        },
        Header {
            path: "millrace/model.h",
            module: "model/mod.rs",
            includes: &["tensorflow/c/c_api.h", "tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "millrace/parallel_device.h",
            module: "parallel_device.rs",
            includes: &["tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "millrace/saved_model.h",
            module: "saved_model.rs",
            includes: &["tensorflow/c/c_api.h"],
            types: &[],
        },
        Header {
            path: "millrace/tape.h",
            module: "tape.rs",
            includes: &["tensorflow/c/eager/c_api_experimental.h"],
            types: &[],
        },
        Header {
            path: "millrace/untrusted.h",
            module: "untrusted.rs",
            includes: &["tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/c_api.h",
            module: "c_api/mod.rs",
            includes: &[
                "tensorflow/c/tf_attrtype.h",
                "tensorflow/c/tf_buffer.h",
                "tensorflow/c/tf_datatype.h",
                "tensorflow/c/tf_status.h",
                "tensorflow/c/tf_tensor.h",
                "tensorflow/c/tf_tstring.h",
            ],
            types: &["TF_StringView"],
        },
        Header {
            path: "tensorflow/c/c_api_experimental.h",
            module: "c_api_experimental/mod.rs",
            includes: &["tensorflow/c/c_api.h", "tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/eager/c_api.h",
            module: "eager/c_api/mod.rs",
            includes: &["tensorflow/c/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/eager/c_api_experimental.h",
            module: "eager/c_api_experimental/mod.rs",
            includes: &["tensorflow/c/c_api.h", "tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/eager/c_api_unified_experimental.h",
            module: "eager/c_api_unified_experimental/mod.rs",
            includes: &[
                "tensorflow/c/eager/c_api.h",
                "tensorflow/c/tf_datatype.h",
                "tensorflow/c/tf_status.h",
            ],
            types: &[],
        },
        Header {
            path: "tensorflow/c/eager/dlpack.h",
            module: "eager/dlpack.rs",
            includes: &["tensorflow/c/eager/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/env.h",
            module: "env/mod.rs",
            includes: &[
                "tensorflow/c/tf_file_statistics.h",
                "tensorflow/c/tf_status.h",
            ],
            types: &[],
        },
        Header {
            path: "tensorflow/c/experimental/next_pluggable_device/c_api.h",
            module: "next_pluggable_device/mod.rs",
            includes: &["tensorflow/c/kernels_experimental.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/experimental/stream_executor/stream_executor.h",
            module: "stream_executor.rs",
            includes: &[
                "tensorflow/c/experimental/stream_executor/stream_executor_macros.h",
                "tensorflow/c/tf_status.h",
            ],
            types: &[],
        },
        Header {
            path: FILESYSTEM_INTERFACE,
            module: "filesystem/interface.rs",
            includes: &[
                "tensorflow/c/tf_file_statistics.h",
                "tensorflow/c/tf_status.h",
            ],
            types: &["TF_Filesystem_Option_Type"],
        },
        Header {
            path: "tensorflow/c/logging.h",
            module: "logging.rs",
            includes: &["tensorflow/c/c_api.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/kernels.h",
            module: "kernels/mod.rs",
            includes: &[
                "tensorflow/c/c_api.h",
                "tensorflow/c/experimental/stream_executor/stream_executor.h",
                "tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h",
            ],
            types: &[],
        },
        Header {
            path: "tensorflow/c/kernels_experimental.h",
            module: "kernels_experimental.rs",
            includes: &["tensorflow/c/kernels.h"],
            types: &["TF_CoordinationServiceAgent"],
        },
        Header {
            path: "tensorflow/c/ops.h",
            module: "ops/mod.rs",
            includes: &["tensorflow/c/tf_datatype.h", "tensorflow/c/tf_status.h"],
            types: &[],
        },
        Header {
            path: "tensorflow/c/experimental/grappler/grappler.h",
            module: "grappler/mod.rs",
            includes: &[
                "tensorflow/c/c_api.h",
                "tensorflow/c/experimental/grappler/grappler_macros.h",
            ],
            types: &["TF_TriState"],
        },
        Header {
            path: "tensorflow/c/tf_attrtype.h",
            module: "tf_attrtype.rs",
            includes: &[],
            types: &["TF_AttrType"],
        },
        Header {
            path: "tensorflow/c/tf_buffer.h",
            module: "tf_buffer.rs",
            includes: &[],
            types: &[],
        },
        Header {
            path: "tensorflow/c/tf_datatype.h",
            module: "tf_datatype.rs",
            includes: &[],
            types: &["TF_DataType"],
        },
        Header {
            path: "tensorflow/c/tf_file_statistics.h",
            module: "tf_file_statistics.rs",
            includes: &[],
            types: &["TF_FileStatistics"],
        },
        Header {
            path: "tensorflow/c/tf_status.h",
            module: "tf_status.rs",
            includes: &["xla/tsl/c/tsl_status.h"],
            types: &["TF_Code"],
        },
        Header {
            path: "tensorflow/c/tf_tensor.h",
            module: "tf_tensor.rs",
            includes: &["tensorflow/c/tf_datatype.h", "tensorflow/c/tf_status.h"],
            types: &["TF_AllocatorAttributes"],
        },
        Header {
            path: "tensorflow/c/tf_tstring.h",
            module: "tf_tstring.rs",
            includes: &[
                "tensorflow/c/tf_tensor.h",
                "tensorflow/core/platform/ctstring.h",
            ],
            types: &[],
        },
        Header {
            path: "tensorflow/core/common_runtime/next_pluggable_device/c/tf_rendezvous_c_api.h",
            module: "rendezvous.rs",
            includes: &["tensorflow/c/eager/c_api_experimental.h"],
            types: &["TF_RendezvousThunk"],
        },
        Header {
            path: "xla/tsl/c/tsl_status.h",
            module: "tsl_status.rs",
            includes: &[],
            types: &["TSL_Code"],
        },
    ];

    pub fn generate() {
        println!("cargo::rerun-if-env-changed={DESTINATION}");
        let Some(destination) = env::var_os(DESTINATION) else {
            return;
        };
        let shared = cbindgen::Config::from_file("cbindgen.toml").expect("reading cbindgen.toml");
        for header in HEADERS {
            let mut config = shared.clone();
            // Clients test for these guards, so they must be TensorFlow's.
            config.include_guard = Some(header.path.replace(['/', '.'], "_").to_uppercase() + "_");
            config
                .includes
                .extend(header.includes.iter().map(ToString::to_string));
            config
                .export
                .include
                .extend(header.types.iter().map(ToString::to_string));
            if header.path == FILESYSTEM_INTERFACE {
                config.trailer = Some(FILESYSTEM_VERSIONS.into());
            }
            let mut text = Vec::new();
            cbindgen::Builder::new()
                .with_config(config)
                .with_src(Path::new("src/capi").join(header.module))
                .generate()
                .unwrap_or_else(|error| panic!("generating {}: {error}", header.path))
                .write(&mut text);
            // cbindgen leaves the prefix off functions that Rust only declares.
            let text = with_initial_values(&String::from_utf8_lossy(&text))
                .replace("\nextern void", "\nTF_CAPI_EXPORT void");
            let path = Path::new(&destination).join(header.path);
            if fs::read_to_string(&path).ok().as_ref() != Some(&text) {
                let folder = path.parent().expect("a header's folder");
                (fs::create_dir_all(folder).and_then(|()| fs::write(&path, text)))
                    .unwrap_or_else(|error| panic!("writing {}: {error}", header.path));
            }
        }
    }

    /// In C++, TensorFlow's headers give some fields a value, so programs leave them unset. cbindgen
    /// cannot write that. Here the comment of such a field has "In C++ it starts as `VALUE`".
    fn with_initial_values(header: &str) -> String {
        let mut value = None;
        let rewrite = |line| {
            if let Some((_, rest)) = str::split_once(line, "In C++ it starts as `") {
                value = rest.split('`').next();
            }
            match line
                .strip_suffix(';')
                .and_then(|field| Some((field, value.take()?)))
            {
                Some((field, value)) => format!("{field} MILLRACE_STARTS_AS({value});\n"),
                None => format!("{line}\n"),
            }
        };
        header.lines().map(rewrite).collect()
    }
}

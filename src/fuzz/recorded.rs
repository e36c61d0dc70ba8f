//! The scenarios that the kernels' tests replay, as a source of seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use millrace_graph::{AttrValue, Attrs};
use millrace_proto::{Bytes, GraphDef, Message, decode, tensor_from_proto};
use millrace_tensor::{TString, Tensor};
use serde_json::Value;

use crate::in_repository;

/// A graph, the files in its folder, and runs of one session on it.
#[derive(Clone, Message)]
pub(crate) struct Scenario {
    #[prost(bytes = "bytes", tag = 1)]
    pub(crate) graph: Bytes,
    #[prost(btree_map = "string, bytes", tag = 2)]
    pub(crate) files: BTreeMap<String, Bytes>,
    #[prost(message, repeated, tag = 3)]
    pub(crate) runs: Vec<Run>,
}

#[derive(Clone, Message)]
pub(crate) struct Run {
    /// Encoded tensors, by the names of the outputs that they stand for.
    #[prost(btree_map = "string, bytes", tag = 1)]
    pub(crate) feeds: BTreeMap<String, Bytes>,
    #[prost(string, repeated, tag = 2)]
    pub(crate) fetches: Vec<String>,
    #[prost(string, repeated, tag = 3)]
    pub(crate) targets: Vec<String>,
}

/// The scenarios in the file that has this name, without its endings.
pub(crate) fn scenarios(family: &str) -> Vec<Scenario> {
    let file = fs::read(in_repository(&format!("{FOLDER}/{family}.json.gz"))).unwrap();
    let mut json = Vec::new();
    GzDecoder::new(&file[..]).read_to_end(&mut json).unwrap();
    let all: Vec<Value> = serde_json::from_slice(&json).unwrap();
    all.iter().map(Scenario::from_json).collect()
}

const FOLDER: &str = "src/kernels/tests/recorded/answers";

/// The scenarios of every family, in a fixed order.
pub(crate) static ALL: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    let files = fs::read_dir(in_repository(FOLDER)).unwrap();
    let family = |file: fs::DirEntry| file.file_name().to_str().unwrap().replace(".json.gz", "");
    let families: BTreeSet<_> = files.map(Result::unwrap).map(family).collect();
    families.iter().flat_map(|name| scenarios(name)).collect()
});

/// The strings that are fed to, or written in, the scenarios that use an op whose name holds `op`.
pub(crate) fn strings_near(op: &str) -> BTreeSet<Vec<u8>> {
    static GRAPHS: LazyLock<Vec<GraphDef>> = LazyLock::new(|| {
        let graphs = ALL.iter().map(|scenario| decode(scenario.graph.clone()));
        graphs.map(Result::unwrap).collect()
    });
    let mut strings = BTreeSet::new();
    for (scenario, graph) in ALL.iter().zip(&*GRAPHS) {
        if !graph.node.iter().any(|node| node.op.contains(op)) {
            continue;
        }
        let feeds = scenario.runs.iter().flat_map(|run| run.feeds.values());
        let mut tensors: Vec<Tensor> = feeds
            .map(|feed| tensor_from_proto(&decode(feed.clone()).unwrap()).unwrap())
            .collect();
        for node in &graph.node {
            for (_, value) in Attrs::decode(&node.attr).unwrap().iter() {
                match value {
                    AttrValue::String(text) => _ = strings.insert(text.to_vec()),
                    AttrValue::Tensor(tensor) => tensors.extend(tensor.tensor()),
                    _ => {}
                }
            }
        }
        let values = tensors.iter().flat_map(Tensor::values::<TString>).flatten();
        strings.extend(values.map(|string| string.as_bytes().to_vec()));
        strings.extend(scenario.files.values().map(|file| file.to_vec()));
    }
    strings
}

impl Scenario {
    fn from_json(recorded: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let texts = |list: &Value| list.as_array().unwrap().iter().map(text).collect();
        let bytes = |value: &Value| Bytes::from(BASE64_STANDARD.decode(text(value)).unwrap());
        let named = |map: &Value| {
            let entries = map.as_object().unwrap().iter();
            (entries.map(|(name, value)| (name.clone(), bytes(value)))).collect()
        };
        let run = |run: &Value| Run {
            feeds: named(&run["feeds"]),
            fetches: texts(&run["fetches"]),
            targets: texts(&run["targets"]),
        };
        Self {
            graph: bytes(&recorded["graph"]),
            files: named(&recorded["files"]),
            runs: recorded["runs"]
                .as_array()
                .unwrap()
                .iter()
                .map(run)
                .collect(),
        }
    }
}

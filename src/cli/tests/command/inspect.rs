use serde_json::json;

use crate::Scratch;

pub const GRAPH: &str = r#"
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_INT32 } } }
"#;

#[test]
fn a_saved_model_is_described() {
    let scratch = Scratch::new();
    let report = scratch.json("inspect digits", 0);
    let graph = &report["graphs"][0];
    assert_eq!(
        (&report["kind"], &graph["tags"]),
        (&json!("SavedModel"), &json!(["serve"]))
    );
    let pixels = json!({
        "name": "pixels", "dtype": "float", "shape": [null, 8, 8, 1],
        "tensor": "serving_default_pixels:0", "optional": false,
    });
    assert_eq!(graph["signatures"][0]["inputs"], json!([pixels]));
    assert_eq!(
        (&graph["ops"]["Conv2D"], &graph["can_run"]),
        (&json!(2), &json!(true))
    );
    let text = scratch.prints("inspect digits/saved_model.pb", 0);
    assert!(
        text.contains("pixels") && text.ends_with("Millrace can run it.\n"),
        "{text}"
    );

    let tagged = scratch.json("inspect tagged", 0);
    assert_eq!(tagged["graphs"][1]["tags"], json!(["train", "doubled"]));
    let implied = &tagged["graphs"][1]["signatures"][0]["outputs"];
    assert_eq!(
        (&implied[0]["name"], &implied[1]),
        (&json!("y"), &json!(null))
    );
}

#[test]
fn only_ops_that_would_run_are_missing() {
    let scratch = Scratch::new();
    let uncalled = scratch.json("inspect functions", 0);
    assert!(uncalled["graphs"][0]["ops"]["InfeedDequeue"].is_null());

    let report = scratch.json("inspect signatures", 3);
    assert_eq!(report["graphs"][0]["missing_ops"], json!(["InfeedDequeue"]));
    assert_eq!(report["graphs"][0]["problems"].as_array().unwrap().len(), 2);

    let unknown =
        r#"node { name: "a" op: "Tokenize\033[2J" input: "y" } node { name: "b" op: "Stem" }"#;
    scratch.write("custom.pbtxt", [GRAPH, unknown].concat());
    let text = scratch.prints("inspect custom.pbtxt", 3);
    assert!(
        text.contains("Missing ops: Stem, Tokenize\\u{1b}[2J\n") && !text.contains('\x1b'),
        "{text}"
    );
}

#[test]
fn a_graph_implies_its_signature() {
    let scratch = Scratch::new();
    scratch.write("graph.pbtxt", GRAPH);
    scratch.write(
        "graph.pb",
        millrace_proto::from_text("GraphDef", GRAPH.as_bytes()).unwrap(),
    );
    for name in ["graph.pbtxt", "graph.pb"] {
        let report = scratch.json(&format!("inspect {name}"), 0);
        assert_eq!(
            report["graphs"][0]["signatures"][0]["outputs"][0]["tensor"],
            "y:0"
        );
        assert_eq!(
            scratch.json(&format!("run {name} --value -3"), 0),
            json!({"y": 3})
        );
    }
}

#[test]
fn a_graph_that_does_not_fit_is_not_called_damaged() {
    let scratch = Scratch::new();
    let text = "node { op: 'NoOp' }".repeat(50_000);
    let binary = millrace_proto::from_text("GraphDef", text.as_bytes()).unwrap();
    scratch.write("binary.pb", binary);
    scratch.write("text.pb", text);
    for name in ["binary.pb", "text.pb"] {
        let mut command = scratch.command(&format!("inspect {name}"));
        let output = command
            .env("MILLRACE_MEMORY_BUDGET", "2M")
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("memory budget"), "{name}: {said}");
    }
}

#[test]
fn a_graph_that_is_not_frozen_is_pointed_out() {
    let scratch = Scratch::new();
    let variable = r#"
        node {
          name: "v" op: "VariableV2"
          attr { key: "dtype" value { type: DT_INT32 } } attr { key: "shape" value { shape {} } }
        }
        node { name: "z" op: "Mul" input: "y" input: "v" attr { key: "T" value { type: DT_INT32 } } }
    "#;
    scratch.write("graph.pbtxt", [GRAPH, variable].concat());
    let text = scratch.prints("inspect graph.pbtxt", 0);
    assert!(
        text.contains("1 variable") && text.contains("Freeze the graph"),
        "{text}"
    );
    assert!(!text.contains("can run it"), "{text}");
}

#[test]
fn a_checkpoint_is_found_by_any_of_its_names() {
    let scratch = Scratch::new();
    for name in [
        "",
        "variables",
        "variables.index",
        "variables.data-00000-of-00001",
    ] {
        let report = scratch.json(&format!("inspect tagged/variables/{name}"), 0);
        assert_eq!(
            report["variables"],
            json!([{"name": "table", "dtype": "float", "shape": [5, 3]}])
        );
    }
    scratch.fails("run tagged/variables", "no graph to run");
}

#[test]
fn other_things_get_advice() {
    let scratch = Scratch::new();
    for (name, contents, advice) in [
        ("m.keras", &b"PK\x03\x04"[..], "load_model(FILE).export("),
        ("weights", b"\x89HDF\r\n", "Keras file"),
        ("m.bin", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        ("m.ONNX", b"\x08\x07", "ONNX file"),
        ("m.tgz", b"\x1f\x8b", "Unpack it"),
        ("empty.pb", b"", "not a GraphDef"),
        (
            "lfs/saved_model.pb",
            b"version https://git-lfs",
            "git lfs pull",
        ),
        ("served/1/saved_model.pb", b"\x08\x01\x12\x7f", "cut short"),
    ] {
        scratch.write(name, contents);
        scratch.fails(&format!("inspect {name}"), advice);
    }
    scratch.fails("inspect served", "Try one of:\n  served/1");
    scratch.fails("inspect absent", "Give a SavedModel's folder");
    scratch.fails("inspect ram://model", "only local files");
}

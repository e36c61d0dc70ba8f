use serde_json::json;

use crate::Scratch;

/// It doubles a float matrix `x` of three columns.
const MATRIX: &str = "run signatures -s matrix";
/// It gives a vector of strings back, with their lengths.
const TEXT: &str = "run signatures -s text";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn every_form_of_a_matrix_gives_the_same_result() {
    let scratch = Scratch::new();
    let doubled = json!({"y": [[2.0, 4.0, 6.0], [8.0, 10.0, 12.0]]});
    for name in [
        "float32.npy",
        "fortran_big_endian.npy",
        "named.npz",
        "unnamed.npz",
    ] {
        assert_eq!(
            scratch.json(&format!("{MATRIX} -i numpy/{name}"), 0),
            doubled,
            "{name}"
        );
    }
    for (name, contents) in [
        ("plain.csv", "1,2,3\n4,5,6".into()),
        (
            "a=b.CSV",
            "\u{feff}x,y,z\r\n1, 2 ,\"3\"\r\n,,\r\n4,5,6e0\r\n\r\n".into(),
        ),
        (
            "german.csv",
            "Messung;;;\n\na;b;c;\n1,0;2;3;\n4;5,00;6;\n".into(),
        ),
        ("hint.csv", "sep=|\n1|2|3\n4|5|6\n".into()),
        ("pandas.csv", ",0,1,2\n0,1,2,3\n1,4,5,6\n".into()),
        ("excel.txt", utf16("a\tb\tc\r\n1\t2\t3\r\n4\t5\t6\r\n")),
        ("savetxt.txt", "1.0e+00 2  3\n4 5 6\n".into()),
        ("bare.json", utf16("[[1,2,3],[4,5,6]]")),
        (
            "named.json",
            r#"{"x": [[1,2,3],[4,5,"6"]], "label": 1}"#.into(),
        ),
        (
            "serving.json",
            r#"{"instances": [{"x": [1,2,3]}, {"x": [4,5,6]}]}"#.into(),
        ),
    ] {
        scratch.write(name, contents);
        assert_eq!(
            scratch.json(&format!("{MATRIX} -i {name}"), 0),
            doubled,
            "{name}"
        );
    }
    assert_eq!(scratch.json(&format!("{MATRIX} -i x=a=b.CSV"), 0), doubled);
    let one_example = scratch.json(&format!(r#"{MATRIX} -v x=[0.1,"NaN","-Infinity"]"#), 0);
    assert_eq!(one_example, json!({"y": [[0.2, "NaN", "-Infinity"]]}));
}

#[test]
fn a_doubtful_file_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    let npy = scratch.read("numpy/float32.npy");
    for (name, contents, cause) in [
        ("a.csv", &b"1,2,3\r\n\r\n4,5\r\n"[..], "line 3 has 2 cells"),
        ("a.csv", b"1,2,3\n4,,6\n", "line 2: a cell is empty"),
        (
            "a.csv",
            b"NA,NA,NA\n4,5,6\n",
            "line 1: \"NA\" is not a plain number",
        ),
        (
            "a.csv",
            b"1,2\n3,4\n",
            "2 rows of 2 cells cannot fill the input 'x' of shape [?,3]",
        ),
        ("a.csv", b"0,1,2\n4,5,6\n", "--header yes or --header no"),
        (
            "a.csv",
            b"1.234;2;3\n",
            "--decimal comma or --decimal point",
        ),
        ("a.csv", b"1,2,1e40\n", "1e40 cannot be held"),
        ("a.csv", b"a,b,c\n", "no data"),
        ("a.csv", b"1,2,3\nTotal,2,3\n", "line 2 is a row of totals"),
        ("a.json", b"[1,NaN,3]", "need quotes"),
        ("a.csv", b"gr\xf6\xdfe,b,c\n1,2,3\n", "not UTF-8"),
        ("a.csv", b"", "empty"),
        (
            "a.json",
            b"[[1,2,3],[4,5]]",
            "element [1] is not a list of 3",
        ),
        ("a.json", b"[[1,null,3]]", "element [0, 1]: it is null"),
        (
            "a.json",
            b"[1,2]",
            "must have the shape [?,3], but is given [2]",
        ),
        ("a.json", &[b'['; 100_000], "recursion limit"),
        ("a.npy", &npy[..npy.len() - 1], "23 bytes of data"),
        ("a.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff{", "cut short"),
        ("a.npz", b"PK\x03\x04", "not a whole .npz"),
        ("a.png", b"\x89PNG", "--bytes"),
    ] {
        scratch.write(name, contents);
        scratch.fails(&format!("{MATRIX} -i {name}"), cause);
    }
    scratch.fails(&format!("{MATRIX} -i numpy/pickled.npy"), "pickled");
    scratch.write("a.csv", "0;1;2\n1,234;0;0\n");
    let settled = scratch.json(
        &format!("{MATRIX} -i a.csv --header yes --decimal comma"),
        0,
    );
    assert_eq!(settled, json!({"y": [[2.468, 0.0, 0.0]]}));
}

#[test]
fn inputs_and_outputs_are_chosen_by_name() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "id,Right,left\nfirst,1,5\nsecond,\u{2212}2,7\n");
    let both = json!({"difference": [4.0, 9.0], "twice": [10.0, 14.0]});
    assert_eq!(scratch.json("run signatures -i a.csv", 0), both);
    assert_eq!(
        scratch.json("run signatures -i a.csv --fetch two", 0),
        json!({"two": 2.0})
    );
    assert_eq!(
        scratch.prints("run signatures -s defaults", 0),
        "y: float []\n  42.0\n"
    );
    scratch.fails(
        "run signatures -v left=[1]",
        "'right', float [?], is missing. Give it with --input right=FILE",
    );
    scratch.fails(
        "run signatures -i a.csv -v left=[1]",
        "'left' is given twice",
    );
    scratch.fails("run signatures -v [1]", "the inputs are left, right");
    scratch.fails("run signatures -i lefty=a.csv", "Nor is 'lefty' an input");
    scratch.fails(
        "run signatures -i a.csv --fetch sum",
        "It has: difference, twice",
    );
    scratch.fails(
        "run functions",
        "It has: branch, count, loop, nested, scale. Choose",
    );
    scratch.fails(
        "run tagged --tags train",
        "--tags serve or --tags train,doubled",
    );
    scratch.fails(
        "run signatures -s sparse -v x/indices=[1.5] -v x/dense_shape=1",
        "1.5 cannot be held",
    );

    let trained = scratch.json("run tagged --tags doubled,train -v [0.5,-1,2]", 0);
    assert!((trained["y"][2].as_f64().unwrap() + 10.927_128).abs() < 1e-4);
}

#[test]
fn a_table_may_be_one_image_or_a_batch_of_them() {
    let scratch = Scratch::new();
    let row = "0,0,0,16,16,0,0,0";
    scratch.write("image.csv", [row; 8].join("\n"));
    scratch.write("flat.csv", [row; 8].join(","));
    let result = scratch.json("run digits -i image.csv", 0);
    assert!(result["output_0"][0][1].as_f64().unwrap() > 0.5, "{result}");
    assert_eq!(scratch.json("run digits -i flat.csv", 0), result);
}

#[test]
fn text_stays_text() {
    let scratch = Scratch::new();
    let words = json!({"text": ["mill", "räce", ""], "length": [4, 5, 0]});
    assert_eq!(scratch.json(&format!("{TEXT} -i numpy/text.npy"), 0), words);
    scratch.write("lines.txt", "a, b\r\n \r\nc; d\r\r");
    scratch.write("column.csv", "text\ra, b\rc; d\r");
    for name in ["lines.txt", "column.csv"] {
        let lines = scratch.json(&format!("{TEXT} -i {name}"), 0);
        assert_eq!(lines["text"], json!(["a, b", "c; d"]));
    }
    scratch.write("a.csv", "text\n007\n\"=1+2, \"\"a\"\"\nb\"\nc;\x1b[2J\n");
    scratch.prints(&format!("{TEXT} -i a.csv -o out.csv"), 0);
    assert_eq!(
        scratch.read("out.csv"),
        b"length,text\n3,007\n11,\"'=1+2, \"\"a\"\"\nb\"\n6,c;\x1b[2J\n"
    );
    assert!(
        !scratch
            .prints(&format!("{TEXT} -i a.csv"), 0)
            .contains('\x1b')
    );

    scratch.write("a.csv", "review\ngood\n");
    scratch.fails(&format!("{TEXT} -i a.csv"), "may be a header or text");
    scratch.write("a.csv", "text\n\"open\nswallowed\n");
    scratch.fails(&format!("{TEXT} -i a.csv"), "line 2 opens a quote");

    scratch.write("binary", b"\xff\0");
    let files = scratch.json(&format!("{TEXT} --bytes binary --bytes text=binary"), 0);
    assert_eq!(files["text"], json!([{"b64": "/wA="}, {"b64": "/wA="}]));
    assert_eq!(
        scratch.json(&format!("{TEXT} -v {}", files["text"]), 0),
        files
    );
}

#[test]
fn outputs_are_saved_whole_or_not_at_all() {
    let scratch = Scratch::new();
    for name in ["out.npy", "out.npz", "out.json", "out.csv", "ram://out.npy"] {
        scratch.prints(&format!("{MATRIX} -v [[0.25,0.5,1],[2,4,8]] -o {name}"), 0);
        let again = scratch.json(&format!("{MATRIX} -i {name}"), 0);
        assert_eq!(
            again,
            json!({"y": [[1.0, 2.0, 4.0], [8.0, 16.0, 32.0]]}),
            "{name}"
        );
    }
    scratch.prints(&format!("{TEXT} -i numpy/text.npy -o text.npz"), 0);
    assert_eq!(
        scratch.json(&format!("{TEXT} -i text.npz"), 0)["text"],
        json!(["mill", "räce", ""])
    );

    let (before, entries) = (scratch.read("out.csv"), || {
        scratch.0.path().read_dir().unwrap().count()
    });
    scratch.write("binary", b"\xff\0");
    let count = entries();
    scratch.fails(&format!("{TEXT} --bytes binary -o out.csv"), "not text");
    scratch.fails(&format!("{TEXT} --bytes binary -o new.npz"), "zero byte");
    scratch.fails(
        &format!("{TEXT} --bytes binary -o new.npy"),
        "holds one tensor",
    );
    assert_eq!((scratch.read("out.csv"), entries()), (before, count));
}

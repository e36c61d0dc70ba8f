//! The ops that parse `Example` and `SequenceExample` records. They differ only in where they take
//! their keys from, and in whether they take one record or a batch.

mod columns;
mod schema;
mod wire;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup};
use millrace_graph::{Attrs, ShapeContext};
use millrace_proto::Bytes;
use millrace_tensor::{Bool, PartialShape, Result, TString, ensure};

use columns::{Batch, Located};
use schema::{Kind, Schema};

pub(super) fn register(registry: &mut Registry) {
    macro_rules! parsers {
        ($($op:literal),+) => {$(
            registry.op($op).shape(|cx| shapes($op, cx)).kernel(prepare);
        )+};
    }
    parsers!(
        "ParseExample",
        "ParseExampleV2",
        "ParseSingleExample",
        "ParseSequenceExample",
        "ParseSequenceExampleV2",
        "ParseSingleSequenceExample"
    );
}

/// Where the keys of a [`Schema`] are.
enum Keys {
    Attrs(Vec<Bytes>),
    /// An input for each key, from this one on.
    Scalars(usize),
    /// An input for each form of output, from this one on.
    Vectors(usize),
}

impl Keys {
    fn of_attrs(attrs: &Attrs, schema: &Schema) -> Result<Self> {
        let mut keys = Vec::new();
        for (form, count) in ["sparse", "dense"].into_iter().zip(schema.counts()) {
            let name = format!("{}{form}_keys", schema.prefix);
            let given = attrs.byte_strings(&name)?;
            ensure!(given.len() == count, "{name} must hold {count} keys");
            keys.extend_from_slice(given);
        }
        Ok(Self::Attrs(keys))
    }

    fn get<'a>(&'a self, schema: &Schema, inputs: &'a Inputs<'_>) -> Result<Vec<&'a [u8]>> {
        let total = schema.counts().iter().sum();
        let mut keys = Vec::with_capacity(total);
        match *self {
            Self::Attrs(ref given) => keys.extend(given.iter().map(|key| &key[..])),
            Self::Scalars(first) => {
                for input in first..first + total {
                    keys.push(inputs[input].text("a key")?);
                }
            }
            Self::Vectors(first) => {
                for (input, count) in (first..).zip(schema.counts()) {
                    let given = inputs[input].values::<TString>()?;
                    let len = given.len();
                    ensure!(len == count, "there are {len} keys for {count} types");
                    keys.extend(given.iter().map(TString::as_bytes));
                }
            }
        }
        Ok(keys)
    }
}

/// Where it says which dense feature lists a record may lack.
enum Optional {
    AttrKeys(Vec<Bytes>),
    InputKeys(usize),
    InputFlags(usize),
}

struct Lists {
    schema: Schema,
    kind: Kind,
    keys: Keys,
    optional: Optional,
}

struct Parser {
    /// The rank of the records, if the op takes only one of 0 and 1.
    rank: Option<usize>,
    /// The input with the records' names.
    names: Option<usize>,
    schema: Schema,
    keys: Keys,
    first_default: usize,
    lists: Option<Lists>,
}

impl Parser {
    fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        if op.contains("Sequence") {
            return Self::of_sequences(op, attrs);
        }
        let schema = Schema::new(attrs, "", "Tdense")?;
        let key_count: usize = schema.counts().iter().sum();
        let (rank, names, keys, first_default) = match op {
            "ParseExample" => (Some(1), Some(1), Keys::Scalars(2), 2 + key_count),
            "ParseExampleV2" => (None, Some(1), Keys::Vectors(2), 5),
            _ => (Some(0), None, Keys::of_attrs(attrs, &schema)?, 1),
        };
        Ok(Self {
            rank,
            names,
            schema,
            keys,
            first_default,
            lists: None,
        })
    }

    fn of_sequences(op: &str, attrs: &Attrs) -> Result<Self> {
        let context = Schema::new(attrs, "context_", "Tcontext_dense")?;
        let lists = Schema::new(attrs, "feature_list_", "feature_list_dense_types")?;
        ensure!(
            !context
                .dense
                .iter()
                .chain(&lists.dense)
                .any(|d| d.is_padded),
            "the dense features of a sequence must have known shapes"
        );
        let (rank, names, first_default, [keys, list_keys], optional) = match op {
            "ParseSequenceExample" => {
                let keys = [&context, &lists].map(|schema| Keys::of_attrs(attrs, schema));
                let [context_keys, list_keys] = keys;
                let optional = attrs.byte_strings("feature_list_dense_missing_assumed_empty")?;
                let optional = Optional::AttrKeys(optional.to_vec());
                (Some(1), 1, 2, [context_keys?, list_keys?], optional)
            }
            "ParseSequenceExampleV2" => {
                let keys = [2, 5].map(Keys::Vectors);
                (None, 1, 9, keys, Optional::InputFlags(8))
            }
            _ => {
                let list_keys = 2 + context.counts().iter().sum::<usize>();
                let defaults = list_keys + lists.counts().iter().sum::<usize>();
                let (names, keys) = (defaults + context.dense.len(), [2, list_keys]);
                let keys = keys.map(Keys::Scalars);
                (Some(0), names, defaults, keys, Optional::InputKeys(1))
            }
        };
        Ok(Self {
            rank,
            names: Some(names),
            schema: context,
            keys,
            first_default,
            lists: Some(Lists {
                schema: lists,
                kind: match rank {
                    Some(0) => Kind::Lists,
                    _ => Kind::ListsWithLengths,
                },
                keys: list_keys,
                optional,
            }),
        })
    }

    fn check_rank(&self, rank: usize) -> Result<()> {
        let allowed = self.rank.map_or("a scalar or a vector", |rank| {
            ["a scalar", "a vector"][rank]
        });
        ensure!(
            self.rank.map_or(rank <= 1, |only| rank == only),
            "serialized must be {allowed}, but has rank {rank}"
        );
        Ok(())
    }
}

fn shapes(op: &str, cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (parser, mut batch) = (Parser::new(op, cx.attrs())?, cx.shape(0).clone());
    match (batch.rank(), parser.rank) {
        (Some(rank), _) => parser.check_rank(rank)?,
        (None, Some(rank)) => batch = PartialShape::of_rank(rank)?,
        (None, None) => {}
    }
    let mut shapes = Vec::new();
    parser.schema.shapes(&batch, Kind::Features, &mut shapes);
    if let Some(lists) = &parser.lists {
        lists.schema.shapes(&batch, lists.kind, &mut shapes);
    }
    Ok(shapes)
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    Ok(Box::new(Parser::new(setup.op(), setup.attrs())?))
}

impl Kernel for Parser {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        self.check_rank(inputs[0].rank())?;
        let batch = Batch {
            records: inputs[0].values()?,
            dims: inputs[0].shape(),
            names: self.names.map_or(Ok(&[][..]), |at| inputs[at].values())?,
        };
        let (count, names) = (batch.records.len(), batch.names.len());
        ensure!(
            names == 0 || names == count,
            "there are {names} names for {count} examples"
        );
        let (keys, mut outputs) = (self.keys.get(&self.schema, inputs)?, Vec::new());
        let defaults = (self.first_default..inputs.count()).map(|input| &inputs[input]);
        Located::new(cx, batch, 1, &keys)?.features(&self.schema, defaults, &mut outputs)?;
        if let Some(lists) = &self.lists {
            let may_lack: &dyn Fn(usize, &[u8]) -> bool = match lists.optional {
                Optional::AttrKeys(ref keys) => &move |_, key| keys.iter().any(|k| k == key),
                Optional::InputKeys(input) => {
                    let keys = inputs[input].values::<TString>()?;
                    &move |_, key| keys.iter().any(|k| k.as_bytes() == key)
                }
                Optional::InputFlags(input) => {
                    let flags = inputs[input].values::<Bool>()?;
                    ensure!(
                        flags.len() == lists.schema.dense.len(),
                        "feature_list_dense_missing_assumed_empty needs a flag for each dense list"
                    );
                    &move |index, _| flags[index].get()
                }
            };
            let keys = lists.keys.get(&lists.schema, inputs)?;
            let located = Located::new(cx, batch, 2, &keys)?;
            located.lists(&lists.schema, lists.kind, may_lack, &mut outputs)?;
        }
        Ok(outputs.into_iter().collect())
    }
}

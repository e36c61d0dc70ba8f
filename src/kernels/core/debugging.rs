//! Assertions, checks of numbers, printing and the clock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use millrace_exec::log::{self, Console, Severity};
use millrace_exec::{Editor, Handle, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_tensor::{Bool, Result, Tensor, bail, with_element};
use num_traits::Float;

use crate::grow::Grow;
use crate::summarize::{shown_count, summarize};
use crate::widen::widen;
use crate::{shapes, types};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Assert")
        .kernel(assert)
        .simplify(drop_true_assertion);
    for op in ["CheckNumerics", "CheckNumericsV2"] {
        registry
            .op(op)
            .types("T", types::FLOATS)
            .shape(shapes::unchanged)
            .kernel(check_numerics);
    }
    registry.op("Print").shape(shapes::unchanged).kernel(print);
    registry
        .op("PrintV2")
        .shape(|cx| cx.shape(0).with_rank::<0>().map(|_| Vec::new()))
        .kernel(print_text);
    registry
        .op("Timestamp")
        .shape(shapes::scalars)
        .kernel(timestamp)
        .only_reads();
}

/// Each input after the first, in brackets.
fn summaries(inputs: &Inputs<'_>, shown: usize) -> Vec<String> {
    (inputs.iter().skip(1))
        .map(|data| format!("[{}]", summarize(data, shown)))
        .collect()
}

fn assert(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let shown = shown_count(setup.attrs().int("summarize")?);
    kernel(move |_, inputs| {
        inputs[0].dims::<0>("the condition")?;
        if inputs[0].item::<Bool>("the condition")?.get() {
            return Ok(Outputs::none());
        }
        let data = summaries(inputs, shown).join(" ");
        bail!(InvalidArgument, "assertion failed: {data}")
    })
}

fn drop_true_assertion(editor: &mut Editor<'_>) -> Result<()> {
    if let Some(condition) = editor.constant(editor.input(0))
        && condition.shape().rank() == 0
        && condition.tensor()?.item::<Bool>("the condition")?.get()
    {
        editor.replace(&[]);
    }
    Ok(())
}

fn check_numerics(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let message = String::from_utf8_lossy(setup.attrs().bytes("message")?).into_owned();
    let tells_signs = setup.op() == "CheckNumericsV2";
    kernel(move |cx, inputs| {
        let wide = widen(cx, &inputs[0])?;
        let found = with_element!(wide.dtype(), [f32, f64], T => {
            Ok(non_finite(wide.values::<T>()?, tells_signs))
        })?;
        if !found.is_empty() {
            let found = found.join(" and ");
            bail!(InvalidArgument, "{message} : Tensor had {found} values");
        }
        drop(wide);
        Ok(inputs.take(0).into())
    })
}

/// The names of the kinds of values that are not finite, among `values`.
fn non_finite<T: Float>(values: &[T], tells_signs: bool) -> Vec<&'static str> {
    // A fold has no early exit, so it vectorises.
    if (values.iter()).fold(true, |all, value| all & value.is_finite()) {
        return Vec::new();
    }
    let [low, high] = [T::neg_infinity(), T::infinity()].map(|end| values.contains(&end));
    let kinds = [
        ("Inf", !tells_signs && (low || high)),
        ("-Inf", tells_signs && low),
        ("+Inf", tells_signs && high),
        ("NaN", values.iter().any(|value| value.is_nan())),
    ];
    (kinds.into_iter())
        .filter_map(|(name, is_there)| is_there.then_some(name))
        .collect()
}

/// How often a `Print` node has run. It is a resource because every plan prepares its own kernel.
#[derive(Default)]
struct PrintCount(AtomicUsize);

fn print(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let message = String::from_utf8_lossy(attrs.bytes("message")?).into_owned();
    let shown = shown_count(attrs.int("summarize")?);
    let most = shown_count(attrs.int("first_n")?);
    let count = (setup.resources())
        .handle(&message, setup.name(), PrintCount::default)
        .into_tensor()?;
    kernel(move |_, inputs| {
        let PrintCount(count) = Handle::resolve(&count)?;
        if count.fetch_add(1, Ordering::Relaxed) < most {
            let data = summaries(inputs, shown).concat();
            Stream::Stderr.write(format!("{message}{data}").as_bytes(), b"\n")?;
        }
        Ok(inputs.take(0).into())
    })
}

fn print_text(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let stream = Stream::named(setup.attrs().bytes("output_stream")?)?;
    let end = setup.attrs().bytes("end")?.to_vec();
    kernel(move |_, inputs| {
        stream.write(inputs[0].text("the text")?, &end)?;
        Ok(Outputs::none())
    })
}

/// Where printed text goes.
enum Stream {
    Stdout,
    Stderr,
    Log(Severity),
    File(Vec<u8>),
}

impl Stream {
    fn named(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"stdout" => Self::Stdout,
            b"stderr" => Self::Stderr,
            b"log(info)" => Self::Log(Severity::Info),
            b"log(warning)" => Self::Log(Severity::Warning),
            b"log(error)" => Self::Log(Severity::Error),
            _ => match name.strip_prefix(b"file://") {
                Some(path) => Self::File(path.to_vec()),
                None => bail!(
                    InvalidArgument,
                    "the output stream '{}' is none of stdout, stderr, log(info), log(warning), \
                     log(error) and file://PATH",
                    name.escape_ascii()
                ),
            },
        })
    }

    /// Writes in one piece, so that the lines of several threads do not mix.
    fn write(&self, text: &[u8], end: &[u8]) -> Result<()> {
        let mut line = Vec::new();
        line.put_all(text)?;
        line.put_all(end)?;
        let console = match self {
            Self::File(path) => return millrace_files::append(path, &line),
            _ if log::tell_listeners(&line) => return Ok(()),
            Self::Log(severity) => {
                log::write(
                    *severity,
                    String::from_utf8_lossy(&line).trim_end_matches('\n'),
                );
                return Ok(());
            }
            Self::Stdout => Console::Output,
            Self::Stderr => Console::Error,
        };
        console.write(&line);
        Ok(())
    }
}

fn timestamp(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, _| {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Ok(Tensor::scalar(elapsed.as_secs_f64())?.into())
    })
}

#[cfg(test)]
mod tests {
    use millrace_tensor::{Bool, Code, Result, Tensor};

    use crate::testing::{floats, run};

    #[test]
    fn printing_to_a_file_appends() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let stream = format!("file://{}", path.display());
        let attrs = [("output_stream", stream.as_str().into())];
        for text in ["mill", "race"] {
            run("PrintV2", &attrs, &[Tensor::string(text)?])?;
        }
        // `run` tries the op in several ways, and each prints.
        let printed = std::fs::read_to_string(path).unwrap();
        let mut lines: Vec<_> = printed.split_inclusive('\n').collect();
        lines.dedup();
        assert_eq!(lines, ["mill\n", "race\n"]);
        Ok(())
    }

    #[test]
    fn a_failed_assertion_shows_its_data() -> Result<()> {
        let data = [
            Tensor::string("too big")?,
            floats(&[4], &[1.5, 2.0, 3.0, 4.0]),
        ];
        let assert = |condition: bool| {
            let condition = Tensor::scalar(Bool::from(condition))?;
            run(
                "Assert",
                &[],
                &[condition, data[0].clone(), data[1].clone()],
            )
        };
        assert!(assert(true)?.is_empty());
        let error = assert(false).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument);
        assert!(
            error
                .message()
                .ends_with("assertion failed: [too big] [1.5 2 3...]"),
            "{error}"
        );
        Ok(())
    }
}

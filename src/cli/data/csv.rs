//! Tables, with a row for each example.

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use millrace_session::Port;
use millrace_tensor::{DType, Dim, Tensor};

use super::csv_cells::{Decimal, Row, is_blank, split};
use super::scalar::{Scalar, shortest, tensor_of};
use super::{Given, Wanted};
use crate::print::counted;

#[derive(Args)]
#[group(id = "csv")]
pub struct Options {
    /// Whether a table's first row names its columns [default: found from the row]
    #[arg(long)]
    header: Option<Header>,
    /// The decimal mark in tables [default: found from the numbers]
    #[arg(long)]
    decimal: Option<Decimal>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Header {
    Yes,
    No,
}

const LINE_ENDS: [char; 2] = ['\r', '\n'];

/// A cell's line and text.
type Cell<'a> = (u64, &'a str);

/// Reads the columns that a header names as inputs, or else the whole table as the only input.
pub fn read<'a>(
    text: &str,
    kind: &str,
    wanted: &Wanted<'a>,
    options: &Options,
) -> Result<Given<'a>> {
    let only = wanted.only();
    if let Ok(&port) = only.as_ref()
        && (kind, port.dtype) == ("txt", DType::String)
    {
        let lines = text.split(LINE_ENDS).filter(|line| !is_blank(line));
        let lines = lines.skip((options.header == Some(Header::Yes)).into());
        let cells: Vec<_> = lines.map(|line| (0, line)).collect();
        return Ok(vec![(port, tensor(port, &cells, 1, b'\n', options)?)]);
    }
    let (rows, delimiter) = table(text, kind, wanted, options)?;
    let columns = |port, rows: &[Row], range: std::ops::Range<usize>| {
        let cells = rows.iter().flat_map(|row| {
            row.cells[range.clone()]
                .iter()
                .map(|cell| (row.line, cell.as_str()))
        });
        Ok((
            port,
            tensor(
                port,
                &Vec::from_iter(cells),
                range.len(),
                delimiter,
                options,
            )?,
        ))
    };

    let named = named_columns(&rows[0], wanted)?;
    if !named.is_empty() && options.header != Some(Header::No) {
        let named = named.into_iter();
        return named
            .map(|(port, column)| columns(port, &rows[1..], column..column + 1))
            .collect();
    }
    let port = only.context("no column is named after an input")?;
    let has_header = match options.header {
        Some(header) => header == Header::Yes,
        None => starts_with_header(&rows[0], port)?,
    };
    // A first column without a name is the index that pandas and R write.
    let first = usize::from(has_header && is_blank(&rows[0].cells[0]));
    Ok(vec![columns(
        port,
        &rows[has_header.into()..],
        first..rows[0].cells.len(),
    )?])
}

/// The rows below any title, which are all equally long, and their delimiter.
fn table(text: &str, kind: &str, wanted: &Wanted<'_>, options: &Options) -> Result<(Vec<Row>, u8)> {
    let first_line = text.split(LINE_ENDS).take(1).map(str::to_owned).collect();
    let delimiters: &[u8] = match kind {
        // Below a header of one column, nothing splits a line.
        _ if !named_columns(
            &Row {
                line: 1,
                cells: first_line,
            },
            wanted,
        )?
        .is_empty() =>
        {
            b"\0"
        }
        "tsv" => b"\t",
        "txt" => b"\t;, ",
        _ => b"\t;,",
    };
    let (mut rows, delimiter) = split(text, delimiters)?;
    let width = rows
        .iter()
        .map(|row| row.cells.len())
        .max()
        .context("the file is blank")?;
    let is_title = |row: &&Row| {
        width > 1 && is_heading(row) && row.cells.iter().skip(1).all(|cell| is_blank(cell))
    };
    if options.header != Some(Header::No) && named_columns(&rows[0], wanted)?.is_empty() {
        rows.drain(..rows.iter().take_while(is_title).count().min(rows.len() - 1));
    }
    let (first, last) = (&rows[0], &rows[rows.len() - 1]);
    if let Some(odd) = rows.iter().find(|row| row.cells.len() != first.cells.len()) {
        bail!(
            "line {} has {}, but line {} has {}. Make the rows equally long, and put quotes around \
             text that holds {:?}",
            odd.line,
            counted(odd.cells.len(), "cell"),
            first.line,
            first.cells.len(),
            char::from(delimiter)
        );
    }
    let label = last.cells[0].trim().to_lowercase();
    ensure!(
        width == 1 || !["total", "totals", "grand total", "sum"].contains(&&*label),
        "line {} is a row of totals, not an example. Delete it",
        last.line
    );
    Ok((rows, delimiter))
}

fn names(cell: &str, port: &Port) -> bool {
    cell.trim().eq_ignore_ascii_case(&port.name)
}

/// The columns that are named after inputs which take one value for each example.
fn named_columns<'a>(header: &Row, wanted: &Wanted<'a>) -> Result<Vec<(&'a Port, usize)>> {
    let takes_one = |port: &&Port| match port.shape.dims() {
        _ if port.dtype == DType::String || wanted.only().is_err() => true,
        Some(dims) => dims.iter().skip(1).all(|&dim| dim == Some(1)),
        None => false,
    };
    let mut named = Vec::new();
    for port in wanted.0.iter().filter(takes_one) {
        let mut columns =
            (0..header.cells.len()).filter(|&column| names(&header.cells[column], port));
        named.extend(columns.next().map(|column| (port, column)));
        ensure!(
            columns.next().is_none(),
            "two columns are named '{}'. Rename one",
            port.name
        );
    }
    Ok(named)
}

/// Whether the row is all words, and so cannot be numbers that are misspelt or missing.
fn is_heading(row: &Row) -> bool {
    const MISSING: [&str; 6] = ["na", "n/a", "#n/a", "null", "none", "nil"];
    row.cells.iter().map(|cell| cell.trim()).all(|cell| {
        let is_word = cell.starts_with(|first: char| first.is_alphabetic() || "_#".contains(first));
        let is_value = Scalar::parse(cell).is_some() || MISSING.contains(&&*cell.to_lowercase());
        cell.is_empty() || (is_word && !is_value)
    })
}

fn starts_with_header(first: &Row, port: &Port) -> Result<bool> {
    let counts_up = |cells: &[String]| {
        cells
            .iter()
            .enumerate()
            .all(|(index, cell)| *cell == index.to_string())
    };
    let (line, name) = (first.line, &port.name);
    ensure!(
        port.dtype != DType::String,
        "line {line} may be a header or text to feed. Name the column '{name}', or pass --header yes or --header no"
    );
    ensure!(
        first.cells.len() == 1 || !counts_up(&first.cells),
        "line {line} counts from 0, and may be a header or data. Pass --header yes or --header no"
    );
    Ok(is_heading(first) || (is_blank(&first.cells[0]) && counts_up(&first.cells[1..])))
}

fn tensor(
    port: &Port,
    cells: &[Cell<'_>],
    width: usize,
    delimiter: u8,
    options: &Options,
) -> Result<Tensor> {
    let Port {
        name, dtype, shape, ..
    } = port;
    ensure!(!cells.is_empty(), "it has a header but no data");
    let place = |index: usize| format!("line {}", cells[index].0);
    let values: Vec<_> = if *dtype == DType::String {
        cells
            .iter()
            .map(|&(_, cell)| Scalar::Bytes(cell.into()))
            .collect()
    } else {
        let decimal = options
            .decimal
            .map_or_else(|| Decimal::of(cells, delimiter), Ok)?;
        let values = (0..cells.len())
            .map(|index| decimal.parse(cells[index].1).with_context(|| place(index)));
        values.collect::<Result<_>>()?
    };
    let height = cells.len() / width;
    let dims = match shape.dims() {
        None if width == 1 => Some(vec![height]),
        None => Some(vec![height, width]),
        Some(dims) => as_batch(dims, height, width).or_else(|| as_one(dims, height, width)),
    };
    let dims = dims.with_context(|| {
        format!(
            "its {} of {} cannot fill the input '{name}' of shape {shape}. \
             Give each example a row, with no other columns",
            counted(height, "row"),
            counted(width, "cell")
        )
    })?;
    tensor_of(*dtype, &dims, values.into_iter(), &place)
}

/// The shape in which each row is an example, flattened.
fn as_batch(dims: &[Dim], height: usize, width: usize) -> Option<Vec<usize>> {
    let (batch, example) = dims.split_first()?;
    let known = example
        .iter()
        .flatten()
        .try_fold(1, |product: usize, &size| product.checked_mul(size))?;
    let unknown = width
        .checked_div(known)
        .filter(|_| width.is_multiple_of(known))?;
    let unknowns = example.iter().filter(|dim| dim.is_none()).count();
    let fits = batch.is_none_or(|size| size == height) && (unknowns == 1 || unknown == 1);
    fits.then(|| {
        [height]
            .into_iter()
            .chain(example.iter().map(|dim| dim.unwrap_or(unknown)))
            .collect()
    })
}

/// The shape in which the table is one example, such as an image, or the whole of a vector.
fn as_one(dims: &[Dim], height: usize, width: usize) -> Option<Vec<usize>> {
    let sizes: Vec<_> = [height, width]
        .into_iter()
        .filter(|&size| size != 1)
        .collect();
    let mut dims = dims.to_vec();
    if dims.iter().filter(|&&dim| dim != Some(1)).count() > sizes.len() {
        dims[0].get_or_insert(1);
    }
    let mut sizes = sizes.into_iter();
    let placed = dims.iter().map(|&dim| match dim {
        Some(1) => Some(1),
        _ => sizes
            .next()
            .filter(|&size| dim.is_none_or(|known| known == size)),
    });
    placed
        .collect::<Option<_>>()
        .filter(|_| sizes.next().is_none())
}

/// A header, and a row for each example with all of its outputs.
pub fn write(outputs: &[(&str, &Tensor)]) -> Result<Vec<u8>> {
    let height = |tensor: &Tensor| tensor.shape().first().copied().unwrap_or(1);
    let rows = outputs.first().map_or(0, |(_, tensor)| height(tensor));
    let (mut header, mut columns) = (Vec::new(), Vec::new());
    for &(name, tensor) in outputs {
        ensure!(
            height(tensor) == rows,
            "the outputs differ in their first sizes, so they make no table. Save to .npz, or choose some with --fetch"
        );
        let width: usize = tensor.shape().iter().skip(1).product();
        header.extend((0..width).map(|index| match width {
            1 => inert(name),
            _ => inert(&format!("{name}_{index}")),
        }));
        columns.push((name, width, shortest(tensor)?));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(header)?;
    for _ in 0..rows {
        for (name, width, values) in &mut columns {
            for value in values.take(*width) {
                writer.write_field(match value {
                    Scalar::Bytes(bytes) => match str::from_utf8(&bytes) {
                        Ok(text) => inert(text),
                        Err(_) => bail!("the output '{name}' is not text. Save to .json"),
                    },
                    number => number.to_string(),
                })?;
            }
        }
        writer.write_record(None::<&str>)?;
    }
    Ok(writer.into_inner()?)
}

/// Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text.
fn inert(text: &str) -> String {
    match text.trim_start().starts_with(['=', '+', '-', '@']) && Scalar::parse(text).is_none() {
        true => format!("'{text}"),
        false => text.to_owned(),
    }
}

//! Splitting delimited text into cells, and reading the numbers in them.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;

use super::scalar::Scalar;

pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Decimal {
    Point,
    Comma,
}

pub fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// The rows that are not blank, and their delimiter: the one that Excel's `sep=` line names, or
/// the first of `delimiters` that splits at least half of the rows, or else the last of them.
pub fn split(text: &str, delimiters: &[u8]) -> Result<(Vec<Row>, u8)> {
    if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = *text.as_bytes() {
        return Ok((rows(&text[5..], delimiter)?, delimiter));
    }
    let (&last, others) = delimiters.split_last().context("no delimiter")?;
    for &delimiter in others {
        let rows = rows(text, delimiter).unwrap_or_default();
        let split = rows.iter().filter(|row| row.cells.len() > 1).count();
        // Commas in every row outweigh other marks in only some, which are then a part of the text.
        let commas_win =
            || split < rows.len() && rows.iter().all(|row| row.cells.concat().contains(','));
        if split > 0 && 2 * split >= rows.len() && !commas_win() {
            return Ok((rows, delimiter));
        }
    }
    Ok((rows(text, last)?, last))
}

fn rows(text: &str, delimiter: u8) -> Result<Vec<Row>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record?;
        // A record's position is before the line ends that precede it.
        let (line, byte) = record
            .position()
            .map_or((0, 0), |start| (start.line(), start.byte()));
        let ends = text.as_bytes()[byte as usize..]
            .iter()
            .take_while(|byte| b"\r\n".contains(byte));
        let line = line + ends.filter(|&&byte| byte == b'\n').count() as u64;
        let cells = record
            .iter()
            .filter(|cell| delimiter != b' ' || !cell.is_empty());
        if !record.iter().all(is_blank) {
            rows.push(Row {
                line,
                cells: cells.map(str::to_owned).collect(),
            });
        }
    }
    if let Some(Row { line, cells }) = rows.last() {
        let runs_on = cells.last().is_some_and(|cell| cell.contains('\n'));
        ensure!(
            !runs_on || text.matches('"').count().is_multiple_of(2),
            "line {line} opens a quote that is never closed"
        );
    }
    // Spreadsheets save empty columns that were once used.
    let used = |row: &Row| row.cells.iter().rposition(|cell| !is_blank(cell));
    let width = rows
        .iter()
        .filter_map(used)
        .max()
        .map_or(0, |last| last + 1);
    rows.iter_mut().for_each(|row| row.cells.truncate(width));
    Ok(rows)
}

impl Decimal {
    /// The mark that these numbers use. `1,234` may be either of two numbers, and so may `1.234`
    /// between semicolons, which are a sign of a country that writes commas.
    pub fn of(cells: &[(u64, &str)], delimiter: u8) -> Result<Self> {
        let marked = |mark: char| cells.iter().filter(move |(_, cell)| cell.contains(mark));
        let may_be_grouped = |cell: &str, mark: char| {
            let mut groups = cell.trim().trim_start_matches(['-', '+']).split(mark);
            let is_group = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
            (groups.next())
                .is_some_and(|first| matches!(first.len(), 1..=3) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3 && is_group(group))
        };
        let is_sure = |mark| marked(mark).any(|(_, cell)| !may_be_grouped(cell, mark));
        if is_sure('.') {
            return Ok(Self::Point);
        }
        if is_sure(',') {
            return Ok(Self::Comma);
        }
        match marked(',')
            .chain(marked('.').filter(|_| delimiter == b';'))
            .next()
        {
            Some((line, cell)) => bail!(
                "line {line}: {cell:?} may have a decimal mark or a thousands separator. Pass \
                 --decimal comma or --decimal point to say which mark is the decimal one"
            ),
            None => Ok(Self::Point),
        }
    }

    pub fn parse(self, cell: &str) -> Result<Scalar> {
        ensure!(
            !is_blank(cell),
            "a cell is empty. Fill it in, with NaN if need be"
        );
        let (mark, other) = if self == Self::Comma {
            (',', '.')
        } else {
            ('.', ',')
        };
        let number = Scalar::parse(&cell.replace(mark, ".").replace('\u{2212}', "-"))
            .filter(|_| !cell.contains(other));
        number.with_context(|| {
            format!(
                "{cell:?} is not a plain number. Save numbers without units or thousands separators"
            )
        })
    }
}

//! Text for a terminal: tables, numbers and progress.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

/// What a command prints, which it does only once all has succeeded.
pub struct Report {
    pub text: String,
    pub all_is_well: bool,
}

impl Report {
    pub fn text(text: String) -> Self {
        Self {
            text,
            all_is_well: true,
        }
    }

    pub fn json(value: &Value) -> Self {
        Self::text(format!("{value}\n"))
    }

    pub fn with_verdict(self, all_is_well: bool) -> Self {
        Self {
            all_is_well,
            ..self
        }
    }
}

/// Text from a model or a file, with whatever a terminal would obey spelled out.
pub fn plain(text: &str) -> String {
    let mut spelled = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => spelled.extend(character.escape_debug()),
            false => spelled.push(character),
        }
    }
    spelled
}

/// Lines of aligned cells. `layout` has `<` or `>` for each column, after any spaces to indent by.
pub fn table(layout: &str, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    /// A longer cell sticks out, instead of pushing its whole column aside.
    const WIDEST: usize = 60;
    let (indent, sides) = layout.split_at(layout.len() - layout.trim_start().len());
    let rows: Vec<Vec<_>> = (rows.into_iter())
        .map(|row| row.iter().map(|cell| plain(cell)).collect())
        .collect();
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|cell| cell.chars().count().min(WIDEST))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..sides.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(sides.chars());
        let cells = cells.map(|((cell, &width), side)| match side {
            '>' => format!("{cell:>width$}"),
            _ => format!("{cell:width$}"),
        });
        format!("{indent}{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A row of a [`table`], from anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// Such as "1 node" or "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Seconds, in the unit that suits them.
pub fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} us", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

/// Shows on a terminal, and nowhere else, that work goes on, until it is dropped. With `steps` it is a bar.
pub fn progress(message: &'static str, steps: Option<u64>) -> ProgressBar {
    let (bar, template) = match steps {
        Some(steps) => (
            ProgressBar::new(steps),
            "{spinner} [{bar:30}] {msg} {elapsed}",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = (bar
        .with_style(style.progress_chars("=> "))
        .with_message(message))
    .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

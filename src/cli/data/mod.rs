//! Tensors to and from users' files.

pub mod csv;
mod csv_cells;
pub mod json;
mod numpy;
pub mod scalar;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use millrace_session::Port;
use millrace_tensor::Tensor;

use crate::model::local_name;

/// The inputs that a file may be for.
pub struct Wanted<'a>(pub &'a [Port]);

/// What a file held for some inputs.
pub type Given<'a> = Vec<(&'a Port, Tensor)>;

impl<'a> Wanted<'a> {
    /// The input for a value that comes without a name.
    pub fn only(&self) -> Result<&'a Port> {
        let required: Vec<_> = self.0.iter().filter(|port| !port.is_optional()).collect();
        match (self.0, &required[..]) {
            ([only], _) => Ok(only),
            (_, [only]) => Ok(only),
            _ => bail!(
                "which input is this for? Put NAME= before it; {}",
                self.listed()
            ),
        }
    }

    /// Of a file's named entries, those for inputs. Others, such as labels, are left out, but
    /// an only entry is for the only input whatever its name.
    fn pick<T>(&self, entries: Vec<(String, T)>) -> Result<Vec<(&'a Port, T)>> {
        let names: Vec<_> = entries.iter().map(|(name, _)| name.clone()).collect();
        let lone = self.only().ok().filter(|_| entries.len() == 1);
        let picked = entries.into_iter().filter_map(|(name, entry)| {
            Some((
                self.0.iter().find(|port| port.name == name).or(lone)?,
                entry,
            ))
        });
        let picked: Vec<_> = picked.collect();
        ensure!(
            !picked.is_empty(),
            "it holds [{}], but {}",
            names.join(", "),
            self.listed()
        );
        Ok(picked)
    }

    pub fn listed(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|port| port.name.as_str()).collect();
        match &names[..] {
            [] => "the model has no inputs".into(),
            [name] => format!("the input is {name}"),
            _ => format!("the inputs are {}", names.join(", ")),
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub fn read<'a>(
    path: &Path,
    contents: &[u8],
    wanted: &Wanted<'a>,
    options: &csv::Options,
) -> Result<Given<'a>> {
    ensure!(!contents.is_empty(), "the file is empty");
    match extension(path).as_str() {
        "npy" => Ok(vec![(wanted.only()?, numpy::read(contents)?)]),
        "npz" => numpy::read_archive(contents, wanted),
        "json" => json::read(&text(contents)?, wanted),
        kind @ ("csv" | "tsv" | "txt") => csv::read(&text(contents)?, kind, wanted, options),
        "xlsx" | "xls" | "ods" => bail!("spreadsheets are not read. Save the sheet as CSV"),
        _ => bail!(
            "the name must end in .npy, .npz, .json, .csv, .tsv or .txt. To feed the file's bytes \
             to a string input, use --bytes"
        ),
    }
}

/// UTF-8, or whatever a byte-order mark says.
fn text(contents: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(contents);
    ensure!(
        !is_malformed && !text.contains('\0'),
        "the text is not UTF-8. Save it again as UTF-8 (in Excel, as \"CSV UTF-8\")"
    );
    Ok(text.into_owned())
}

/// `value` in the input's type, with a batch or a last axis of 1 added if it needs one.
pub fn fitted(
    value: &Tensor,
    Port {
        name, dtype, shape, ..
    }: &Port,
) -> Result<Tensor> {
    let paddings: [(&[usize], &[usize]); 4] = [(&[], &[]), (&[1], &[]), (&[], &[1]), (&[1], &[1])];
    let mut shapes = paddings
        .iter()
        .map(|(front, back)| [front, &value.shape()[..], back].concat());
    let Some(dims) = shapes.find(|dims| shape.accepts(dims)) else {
        bail!(
            "the input '{name}' must have the shape {shape}, but is given {}",
            value.shape()
        );
    };
    let value = scalar::converted(value, *dtype).with_context(|| format!("the input '{name}'"))?;
    Ok(value.reshaped(&dims)?)
}

/// Turns named tensors into a file's contents.
type Encode = fn(&[(&str, &Tensor)]) -> Result<Vec<u8>>;

/// The format that a path asks for. It is found before the work whose results it is to hold.
pub fn encoder(path: &Path, count: usize) -> Result<Encode> {
    Ok(match extension(path).as_str() {
        "npy" if count == 1 => |outputs| numpy::write(outputs[0].1),
        "npy" => bail!(
            "a .npy file holds one tensor, but there are {count}. Save to .npz, or choose one with --fetch"
        ),
        "npz" => numpy::write_archive,
        "json" => |outputs| Ok(format!("{}\n", json::write(outputs)?).into()),
        "csv" => csv::write,
        _ => bail!("the name of the file to save must end in .npy, .npz, .json or .csv"),
    })
}

/// Writes a file whole, or leaves what was there.
pub fn save(path: &Path, contents: &[u8]) -> Result<()> {
    millrace_files::write(local_name(path)?, contents)
        .with_context(|| format!("cannot write {}", path.display()))
}

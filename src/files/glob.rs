//! The files that match a shell pattern.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;

use millrace_tensor::Result;

use crate::file::local_path;
use crate::{io_error, join};

/// The names that match `pattern`, sorted. `*`, `?` and `[...]` never match a slash, and `\`
/// escapes the next byte. Folders that cannot be read are passed over.
pub fn matching(pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
    let path = local_path(pattern)?.as_os_str().as_bytes();
    let scheme = &pattern[..pattern.len() - path.len()];
    let is_special = |byte: &u8| b"*?[\\".contains(byte);
    let Some(first_special) = path.iter().position(is_special) else {
        let exists = fs::metadata(OsStr::from_bytes(path)).is_ok();
        return Ok(exists.then(|| pattern.to_vec()).into_iter().collect());
    };
    let (root, rest) = match path[..first_special].iter().rposition(|&byte| byte == b'/') {
        Some(slash) => path.split_at(slash + 1),
        None => (&b"."[..], path),
    };
    let mut found = vec![root.to_vec()];
    for part in rest.split(|&byte| byte == b'/').filter(|p| !p.is_empty()) {
        let mut inside = Vec::new();
        for folder in found {
            add_matches(&folder, part, &mut inside)?;
        }
        found = inside;
    }
    found.sort_unstable();
    Ok(found.iter().map(|name| [scheme, name].concat()).collect())
}

fn add_matches(folder: &[u8], pattern: &[u8], found: &mut Vec<Vec<u8>>) -> Result<()> {
    let failed = |error| io_error(String::from_utf8_lossy(folder), &error);
    let entries = match fs::read_dir(OsStr::from_bytes(folder)) {
        Ok(entries) => entries,
        Err(error) => {
            return match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(()),
                ErrorKind::PermissionDenied => Ok(()),
                _ => Err(failed(error)),
            };
        }
    };
    for entry in entries {
        let name = entry.map_err(failed)?.file_name();
        if matches(pattern, name.as_bytes()) {
            found.push(join(folder, name.as_bytes()));
        }
    }
    Ok(())
}

/// Only the last star is ever tried again, so the time is at most the product of the lengths.
fn matches(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut after_star = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            (pattern, after_star) = (rest, Some((rest, name)));
        } else if let [byte, others @ ..] = name {
            (pattern, name) = match (match_one(pattern, *byte), &mut after_star) {
                (Some(rest), _) => (rest, others),
                (None, Some((rest, start))) => {
                    *start = &start[1..];
                    (*rest, *start)
                }
                (None, None) => return false,
            };
        } else {
            return pattern.is_empty();
        }
    }
}

/// What follows the first item of `pattern`, if that item accepts `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (accepts, rest) = match pattern {
        [b'?', rest @ ..] => (true, rest),
        [b'[', rest @ ..] => in_class(rest, byte).unwrap_or((byte == b'[', rest)),
        _ => literal(pattern).map(|(literal, rest)| (literal == byte, rest))?,
    };
    accepts.then_some(rest)
}

/// Whether a class holds `byte`, and what follows the class; `None` if it is not closed.
fn in_class(class: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let is_negated = matches!(class, [b'!' | b'^', ..]);
    let (mut rest, mut is_member) = (&class[is_negated.into()..], false);
    loop {
        let low;
        (low, rest) = literal(rest)?;
        let mut high = low;
        if matches!(rest, [b'-', next, ..] if *next != b']') {
            (high, rest) = literal(&rest[1..])?;
        }
        is_member |= (low..=high).contains(&byte);
        if let [b']', rest @ ..] = rest {
            return Some((is_member != is_negated, rest));
        }
    }
}

fn literal(pattern: &[u8]) -> Option<(u8, &[u8])> {
    let (&byte, rest) = pattern
        .strip_prefix(b"\\")
        .unwrap_or(pattern)
        .split_first()?;
    Some((byte, rest))
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn matches_as_the_shell_does() {
        for (pattern, name, expected) in [
            ("*", "", true),
            ("a*b*c", "abxbbc", true),
            ("a*b*c", "abxbbcd", false),
            ("?", "", false),
            ("[a-c][!0-9][^x]", "bzy", true),
            ("[a-c]", "-", false),
            ("[]a-]*", "-]", true),
            ("[ab", "[ab", true),
            ("\\*", "*", true),
            ("\\*", "a", false),
            ("a\\", "a\\", false),
        ] {
            let got = matches(pattern.as_bytes(), name.as_bytes());
            assert_eq!(got, expected, "{pattern} on {name}");
        }
    }
}

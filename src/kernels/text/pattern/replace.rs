//! Replacing a pattern's matches.

use millrace_exec::Context;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, Tensor};
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta::Regex};
use regex_syntax::hir::{Class, Hir, HirKind};

use super::{compile, parse};
use crate::each::rewrite;

/// A rewrite can name the groups 0 to 9, and each has a start and an end.
const MOST_SLOTS: usize = 20;

/// What takes the place of a match.
#[derive(Default)]
struct Template {
    /// Text, and the group that follows it.
    parts: Vec<(Vec<u8>, usize)>,
    tail: Vec<u8>,
    highest_group: usize,
    /// It has an unknown escape. RE2 writes what comes before that.
    is_cut: bool,
}

impl Template {
    fn new(rewrite: &[u8]) -> Result<Self> {
        let (mut template, mut bytes) = (Self::default(), rewrite.iter().copied());
        while let Some(byte) = bytes.next() {
            match if byte == b'\\' {
                Err(bytes.next())
            } else {
                Ok(byte)
            } {
                Err(Some(digit @ b'0'..=b'9')) => {
                    let group = usize::from(digit - b'0');
                    template.highest_group = template.highest_group.max(group);
                    if !template.is_cut {
                        (template.parts).put((std::mem::take(&mut template.tail), group))?;
                    }
                }
                _ if template.is_cut => {}
                Ok(byte) | Err(Some(byte @ b'\\')) => template.tail.put(byte)?,
                Err(_) => template.is_cut = true,
            }
        }
        Ok(template)
    }
}

enum Search {
    /// RE2 leaves the text alone if it cannot use the rewrite.
    Nothing,
    /// One of a set of ASCII bytes, or a run of them. Stripping punctuation and squeezing white
    /// space have so many short matches that starting an engine for each would be most of the cost.
    Bytes {
        set: Box<[bool; 256]>,
        runs: bool,
    },
    Regex(Regex),
}

pub(super) struct Replacer {
    search: Search,
    template: Template,
    is_global: bool,
}

impl Replacer {
    pub(super) fn new(pattern: &[u8], rewrite: &[u8], is_global: bool) -> Result<Self> {
        let ((tree, groups), template) = (parse(pattern)?, Template::new(rewrite)?);
        let search = match byte_search(&tree) {
            _ if template.highest_group > groups || template.is_cut && !is_global => {
                Search::Nothing
            }
            Some(search) if is_global && template.parts.is_empty() => search,
            _ => Search::Regex(compile(&tree)?),
        };
        Ok(Self {
            search,
            template,
            is_global,
        })
    }

    pub(super) fn run(&self, cx: &Context<'_>, input: &Tensor) -> Result<Tensor> {
        match &self.search {
            Search::Nothing => Ok(input.clone()),
            Search::Bytes { set, runs } => rewrite(cx, input, 2, |text, out| {
                self.replace_bytes(set, *runs, text, out)
            }),
            Search::Regex(regex) => rewrite(cx, input, 12, |text, out| {
                self.replace_matches(regex, text, out)
            }),
        }
    }

    fn replace_bytes(
        &self,
        set: &[bool; 256],
        runs: bool,
        text: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let is_member = |byte: &u8| set[usize::from(*byte)];
        if self.template.tail.is_empty() {
            // Deleting needs no branch: each byte is written, and kept by moving on.
            out.put_all(text)?;
            let mut kept = 0;
            for byte in text {
                out[kept] = *byte;
                kept += usize::from(!is_member(byte));
            }
            out.truncate(kept);
            return Ok(());
        }
        let mut rest = text;
        while let Some(start) = rest.iter().position(is_member) {
            out.put_all(&rest[..start])?;
            out.put_all(&self.template.tail)?;
            rest = &rest[start + 1..];
            if runs {
                rest = &rest[rest.iter().take_while(|byte| is_member(byte)).count()..];
            }
        }
        out.put_all(rest)
    }

    fn replace_matches(&self, regex: &Regex, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut slots = [None::<NonMaxUsize>; MOST_SLOTS];
        let slots = &mut slots[..2 * (self.template.highest_group + 1)];
        let (mut done, mut last_end) = (0, None);
        while (regex.search_slots(&Input::new(text).range(done..), slots)).is_some() {
            let group = |index: usize| match (slots[2 * index], slots[2 * index + 1]) {
                (Some(start), Some(end)) => start.get()..end.get(),
                _ => 0..0,
            };
            let found = group(0);
            if found.is_empty() && last_end == Some(found.start) {
                // An empty match does not count where the last match ended.
                if done == text.len() {
                    break;
                }
                let next = done + first_character_len(&text[done..]);
                out.put_all(&text[done..next])?;
                done = next;
                continue;
            }
            out.put_all(&text[done..found.start])?;
            for (before, index) in &self.template.parts {
                out.put_all(before)?;
                out.put_all(&text[group(*index)])?;
            }
            out.put_all(&self.template.tail)?;
            (done, last_end) = (found.end, Some(found.end));
            if !self.is_global {
                break;
            }
        }
        out.put_all(&text[done..])
    }
}

/// A byte that starts no valid character counts as one.
fn first_character_len(text: &[u8]) -> usize {
    let chunk = text[..text.len().min(4)].utf8_chunks().next();
    (chunk.and_then(|chunk| chunk.valid().chars().next())).map_or(1, char::len_utf8)
}

fn byte_search(tree: &Hir) -> Option<Search> {
    let (item, runs) = match tree.kind() {
        HirKind::Repetition(run) if run.min == 1 && run.max.is_none() && run.greedy => {
            (&*run.sub, true)
        }
        _ => (tree, false),
    };
    let HirKind::Class(Class::Unicode(class)) = item.kind() else {
        return None;
    };
    let mut set = Box::new([false; 256]);
    for range in class.to_byte_class()?.ranges() {
        set[usize::from(range.start())..=usize::from(range.end())].fill(true);
    }
    Some(Search::Bytes { set, runs })
}

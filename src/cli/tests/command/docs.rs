//! Code in the docs is copied from files that the tests build, so it cannot go stale.

use std::fs;
use std::path::{Path, PathBuf};

use crate::ROOT;

const LANGUAGES: [&str; 6] = ["c", "cpp", "go", "js", "python", "rust"];
const FRAGMENTS: &str = "capi-tests/docs/fragments.c";

/// Lines without their indentation, each with a line end on both sides.
fn unindented(text: &str) -> String {
    text.lines()
        .flat_map(|line| ["\n", line.trim()])
        .chain(["\n"])
        .collect()
}

/// Counts a page's blocks of code. Each must be from the file that was last linked to, or from the fragments.
fn check(page: &Path) -> usize {
    let text = fs::read_to_string(page).unwrap();
    let parts: Vec<_> = text.split("```").collect();
    let (mut link, mut count) = (None, 0);
    for [prose, block] in parts.as_chunks().0 {
        let targets = prose
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split([')', '#']).next());
        link = targets
            .filter(|target| !target.ends_with(".md"))
            .last()
            .or(link);
        let (language, code) = block.split_once('\n').unwrap();
        if !LANGUAGES.contains(&language) {
            continue;
        }
        let sources = [
            page.with_file_name(link.unwrap_or_default()),
            Path::new(ROOT).join(FRAGMENTS),
        ];
        let holds_code = |source: &PathBuf| {
            let file = unindented(&fs::read_to_string(source).unwrap_or_default());
            code.split("\n\n")
                .all(|paragraph| file.contains(&unindented(paragraph)))
        };
        assert!(
            sources.iter().any(holds_code),
            "{page:?} shows code that is in neither of {sources:?}:\n{code}"
        );
        count += 1;
    }
    count
}

#[test]
fn code_in_the_docs_is_from_files_that_are_built() {
    let folders = ["", "docs", "docs/languages"].map(|folder| Path::new(ROOT).join(folder));
    for folder in folders {
        let files = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let pages = files.filter(|file| file.extension().is_some_and(|kind| kind == "md"));
        assert!(
            pages.map(|page| check(&page)).sum::<usize>() > 0,
            "{folder:?} shows no code"
        );
    }
}

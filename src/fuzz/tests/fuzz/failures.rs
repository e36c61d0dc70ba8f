//! A file system that fails at each call of a load and of a save in turn.

use std::cell::Cell;
use std::sync::Once;

use millrace_files::{self as files, Checkpoint, File, FileSystem, Reader, Saved, Stat, Writer};
use millrace_fuzz::{Answers, Folder, Model, Scratch, checkpoint_contents, sandbox};
use millrace_session::SaveOptions;
use millrace_tensor::{Code, Result, Tensor, bail};

use crate::watch::Watch;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Failure {
    /// One call fails.
    Once,
    /// One call is carried out, but its answer is lost.
    Unanswered,
    /// One call fails, and so do all after this many more.
    ForGoodAfter(isize),
}

const FAILURES: [Failure; 3] = [Failure::Once, Failure::Unanswered, Failure::ForGoodAfter(0)];

thread_local! {
    /// How many calls are left before the failure, which is negative after it.
    static PLAN: Cell<Option<(isize, Failure)>> = const { Cell::new(None) };
}

fn unless_failing<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some((left, failure)) = PLAN.get() else {
        return call();
    };
    PLAN.set(Some((left - 1, failure)));
    match (left, failure) {
        (0, Failure::Unanswered) => _ = call(),
        (0, _) => {}
        (_, Failure::ForGoodAfter(spared)) if left < -spared => {}
        _ => return call(),
    }
    bail!(Unavailable, "injected")
}

/// `ram://` under another scheme. A remote one is read in other pieces, and cannot exchange names.
struct Flaky {
    is_remote: bool,
}

const SCHEMES: [(&str, bool); 2] = [("near", false), ("far", true)];

fn in_ram(name: &[u8]) -> Vec<u8> {
    [b"ram://", files::name::split_scheme(name).1].concat()
}

impl FileSystem for Flaky {
    fn open(&self, name: &[u8]) -> Result<(Box<dyn Reader>, u64)> {
        let file = unless_failing(|| File::open(in_ram(name)))?;
        let size = file.size();
        Ok((Box::new(Input(file)), size))
    }

    fn create(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Output(unless_failing(|| {
            files::create(in_ram(name))
        })?)))
    }

    fn open_to_append(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Output(unless_failing(|| {
            files::open_to_append(in_ram(name))
        })?)))
    }

    fn stat(&self, name: &[u8]) -> Result<Stat> {
        unless_failing(|| files::stat(in_ram(name)))
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        unless_failing(|| files::list(in_ram(folder)))
    }

    fn create_folder(&self, name: &[u8]) -> Result<()> {
        unless_failing(|| files::create_folder(in_ram(name)))
    }

    fn delete_file(&self, name: &[u8]) -> Result<()> {
        unless_failing(|| files::delete_file(in_ram(name)))
    }

    fn delete_folder(&self, name: &[u8]) -> Result<()> {
        unless_failing(|| files::delete_folder(in_ram(name)))
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        unless_failing(|| files::rename(in_ram(from), in_ram(to)))
    }

    fn exchange(&self, first: &[u8], second: &[u8]) -> Result<()> {
        if self.is_remote {
            bail!(Unimplemented, "names cannot be exchanged");
        }
        unless_failing(|| files::exchange(in_ram(first), in_ram(second)))
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }
}

struct Input(File);

impl Reader for Input {
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        unless_failing(|| self.0.read_some(offset, target))
    }
}

struct Output(Box<dyn Writer>);

impl Writer for Output {
    /// A write that fails has written a part.
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let (first, second) = bytes.split_at(bytes.len() / 2);
        self.0.append(first)?;
        unless_failing(|| self.0.append(second))
    }

    fn close(self: Box<Self>) -> Result<()> {
        unless_failing(|| self.0.close())
    }
}

/// Has `work` fail at each of its calls in each way, each time in a fresh copy of `before`.
/// `judge` then sees the outcome and the folder. It gives the complaints.
fn sweep<T>(
    scratch: &Scratch,
    failures: &[Failure],
    before: &Folder,
    work: impl Fn(&[u8]) -> Result<T>,
    judge: impl Fn(Result<T>, &[u8]) -> Result<(), String>,
) -> Vec<String> {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let system =
            |(scheme, is_remote): (&str, _)| (scheme.into(), Box::new(Flaky { is_remote }) as _);
        files::register(SCHEMES.map(system).into()).unwrap();
    });
    sandbox();
    let (mut watch, mut complaints) = (Watch::new("failures"), Vec::new());
    for (scheme, _) in SCHEMES {
        let sound = scratch.at("it");
        let flaky = [scheme.as_bytes(), &sound[b"ram".len()..]].concat();
        for &failure in failures {
            for call in 0.. {
                _ = files::delete_tree(&sound);
                before.write(&sound);
                let case = format!("{scheme}://, {failure:?} at call {call}");
                PLAN.set(Some((call, failure)));
                let outcome = watch.run(case.as_bytes(), || work(&flaky)).unwrap();
                let has_failed = PLAN.take().is_some_and(|(left, _)| left < 0);
                let error = outcome.as_ref().err().cloned();
                let verdict = judge(outcome, &sound);
                complaints.extend(verdict.err().map(|fault| format!("{case}: {fault}")));
                if !has_failed {
                    assert!(call > 2 && error.is_none(), "{case}: {error:?}");
                    break;
                }
            }
        }
    }
    complaints
}

fn expect(holds: bool, complaint: impl std::fmt::Debug) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| format!("{complaint:?}"))
}

/// After a write, `now` is the new contents or, if the write has reported a failure, the old.
fn whole(
    outcome: Result<()>,
    now: Result<Answers>,
    old: Option<&Answers>,
    new: &Answers,
) -> Result<(), String> {
    let is_old = match &now {
        Ok(now) => Some(now) == old,
        Err(error) => old.is_none() && error.code() == Code::NotFound,
    };
    let is_new = now.as_ref() == Ok(new);
    expect(
        is_new || (is_old && outcome.is_err()),
        (outcome, now.map(|_| "other contents")),
    )
}

#[test]
fn a_load_fails_with_the_cause_or_gives_the_right_model() {
    let (scratch, folder) = (
        Scratch::default(),
        Folder::of_repository("capi-tests/models/tagged"),
    );
    let load = |name: &[u8]| Model::load(name, &scratch.options());
    folder.write(&scratch.at("sound"));
    let right = load(&scratch.at("sound")).unwrap().answers();
    let judge = |outcome: Result<Model>, _: &[u8]| match outcome {
        Ok(model) => expect(model.answers() == right, model.answers()),
        Err(error) => expect(error.message().contains("injected"), error),
    };
    assert_eq!(sweep(&scratch, &FAILURES, &folder, load, judge), [""; 0]);
}

#[test]
fn a_save_leaves_the_old_model_or_the_new() {
    let scratch = Scratch::default();
    let save = |model: &Model, name: &[u8]| model.session.save_model(name, &SaveOptions::default());
    let variables =
        |folder: &[u8]| checkpoint_contents(&files::join(folder, "variables/variables"));
    Folder::of_repository("capi-tests/models/functions").write(&scratch.at("old"));
    let model = Model::load(&scratch.at("old"), &scratch.options()).unwrap();
    // One of its signatures counts its calls in a variable.
    model.answers().unwrap();
    save(&model, &scratch.at("new")).unwrap();
    let contents = |folder: &[u8]| {
        let graph = files::read(files::join(folder, "saved_model.pb"))?;
        let mut all = variables(folder).unwrap_or_default();
        all.insert("graph".into(), graph);
        Ok(all)
    };
    let [old, new] = ["old", "new"].map(|name| contents(&scratch.at(name)).unwrap());
    assert!(old != new);
    for (before, old) in [
        (Folder::default(), None),
        (Folder::read(&scratch.at("old")), Some(&old)),
    ] {
        let judge = |outcome, folder: &[u8]| whole(outcome, contents(folder), old, &new);
        assert_eq!(
            sweep(
                &scratch,
                &FAILURES,
                &before,
                |name| save(&model, name),
                judge
            ),
            [""; 0]
        );
    }
}

/// The complaints about a way to replace a checkpoint.
fn replace_checkpoint(write: fn(&[u8], &[Saved<'_>]) -> Result<()>) -> Vec<String> {
    let scratch = Scratch::default();
    let tensors = [1f32, 2.].map(|number| Tensor::from_slice(&[2], &[number; 2]).unwrap());
    let saved = tensors
        .each_ref()
        .map(|tensor| [Saved::new(b"w", None, tensor).unwrap()]);
    let [old, new] = [("old/it", &saved[0]), ("new/it", &saved[1])].map(|(prefix, saved)| {
        Checkpoint::write(&scratch.at(prefix), saved).unwrap();
        checkpoint_contents(&scratch.at(prefix)).unwrap()
    });
    let work = |folder: &[u8]| write(&files::join(folder, "it"), &saved[1]);
    let judge = |outcome, folder: &[u8]| {
        whole(
            outcome,
            checkpoint_contents(&files::join(folder, "it")),
            Some(&old),
            &new,
        )
    };
    let failures: Vec<_> = FAILURES
        .into_iter()
        .chain((1..12).map(Failure::ForGoodAfter))
        .collect();
    sweep(
        &scratch,
        &failures,
        &Folder::read(&scratch.at("old")),
        work,
        judge,
    )
}

#[test]
fn a_checkpoint_is_replaced_whole_or_not_at_all() {
    assert_eq!(replace_checkpoint(Checkpoint::write), [""; 0]);
}

#[test]
fn replacing_a_checkpoint_file_by_file_is_found_out() {
    let complaints = replace_checkpoint(|prefix, tensors| {
        let staged = Scratch::default();
        Checkpoint::write(&staged.at("it"), tensors)?;
        let copy = |end: &str| {
            files::copy(
                staged.at(&format!("it{end}")),
                [prefix, end.as_bytes()].concat(),
            )
        };
        copy(".data-00000-of-00001").and_then(|()| copy(".index"))
    });
    assert!(
        complaints
            .iter()
            .any(|complaint| complaint.contains("DataLoss")),
        "{complaints:?}"
    );
}

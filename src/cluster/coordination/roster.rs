//! What the leader knows of the tasks, and the barriers at which they meet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use millrace_tensor::{Error, Result, bail, ensure, error};
use tokio::sync::oneshot;

use super::Name;
use crate::messages::DeviceInfo;

#[derive(Clone, Default)]
pub(super) enum Health {
    #[default]
    Disconnected,
    /// With the time of its last heartbeat.
    Connected(Instant),
    Failed(Error),
}

#[derive(Default)]
pub(super) struct Entry {
    pub(super) health: Health,
    pub(super) incarnation: u64,
    /// Whether it may fail, and come back, without failing the others.
    pub(super) is_recoverable: bool,
    pub(super) devices: Option<DeviceInfo>,
}

/// One use of a barrier's name.
struct Barrier {
    /// How many came before it.
    counter: i64,
    tasks: BTreeSet<Name>,
    deadline: Option<Instant>,
    waiting: BTreeMap<Name, oneshot::Sender<Result<i64>>>,
    outcome: Option<Result<()>>,
}

impl Barrier {
    fn end(&mut self, outcome: Result<()>) {
        let outcome = self.outcome.get_or_insert(outcome);
        for waiter in std::mem::take(&mut self.waiting).into_values() {
            _ = waiter.send(outcome.clone().map(|()| self.counter));
        }
    }
}

/// A task's arrival at a barrier.
pub(super) struct Arrival<'a> {
    pub(super) id: &'a str,
    pub(super) counter: i64,
    pub(super) task: &'a Name,
    /// Who is to come. If that is empty, every task is.
    pub(super) tasks: BTreeSet<Name>,
    /// Only the first arrival's counts.
    pub(super) deadline: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Roster {
    pub(super) tasks: BTreeMap<Name, Entry>,
    barriers: BTreeMap<String, Barrier>,
}

impl Roster {
    pub(super) fn entry(&mut self, task: &Name) -> Result<&mut Entry> {
        (self.tasks.get_mut(task)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "{task} is not one of the coordinated tasks"
            )
        })
    }

    /// Marks a task as failed or gone, and ends the barriers that it will now never reach.
    pub(super) fn set_health(&mut self, task: &Name, health: Health) -> Result<()> {
        let entry = self.entry(task)?;
        let (may_return, reason) = (entry.is_recoverable, absence(task, &health));
        entry.health = health;
        let is_expected = |each: &&mut Barrier| each.outcome.is_none() && each.tasks.contains(task);
        for barrier in self.barriers.values_mut().filter(is_expected) {
            match may_return {
                true => drop(barrier.waiting.remove(task)),
                false => barrier.end(Err(reason.clone())),
            }
        }
        Ok(())
    }

    /// The result has the barrier's counter once all have come.
    pub(super) fn arrive(
        &mut self,
        arrival: Arrival<'_>,
    ) -> Result<oneshot::Receiver<Result<i64>>> {
        let Arrival {
            id,
            task,
            mut counter,
            mut tasks,
            deadline,
        } = arrival;
        if tasks.is_empty() {
            tasks.extend(self.tasks.keys().cloned());
        }
        tasks
            .iter()
            .try_for_each(|each| self.entry(each).map(drop))?;
        ensure!(
            tasks.contains(task),
            "{task} takes no part in the barrier '{id}'"
        );

        let latest = self.barriers.get(id);
        let open = latest.map_or(0, |each| each.counter + i64::from(each.outcome.is_some()));
        if counter == 0 && self.tasks[task].is_recoverable {
            // It may have restarted, and lost count.
            counter = open;
        }
        if counter == open && latest.is_none_or(|each| each.outcome.is_some()) {
            let barrier = self.new_barrier(counter, tasks.clone(), deadline);
            self.barriers.insert(id.to_owned(), barrier);
        }
        let Some(barrier) = (self.barriers.get_mut(id)).filter(|each| each.counter == counter)
        else {
            bail!(
                Internal,
                "{task} is at use #{counter} of the barrier '{id}', but the service at #{open}; \
                 one of them has restarted or fallen behind"
            );
        };
        let (sender, receiver) = oneshot::channel();
        barrier.waiting.insert(task.clone(), sender);
        if barrier.tasks != tasks {
            barrier.end(Err(error!(
                InvalidArgument,
                "the tasks at the barrier '{id}' disagree on who takes part"
            )));
        } else if barrier.outcome.is_some() || barrier.waiting.len() == tasks.len() {
            barrier.end(Ok(()));
        }
        Ok(receiver)
    }

    fn new_barrier(
        &self,
        counter: i64,
        tasks: BTreeSet<Name>,
        deadline: Option<Instant>,
    ) -> Barrier {
        let failed = tasks
            .iter()
            .map(|name| (name, &self.tasks[name]))
            .find(|(_, entry)| matches!(entry.health, Health::Failed(_)) && !entry.is_recoverable);
        Barrier {
            outcome: failed.map(|(name, entry)| Err(absence(name, &entry.health))),
            counter,
            tasks,
            deadline,
            waiting: BTreeMap::new(),
        }
    }

    /// When the barrier with this name gives up.
    pub(super) fn deadline(&self, id: &str) -> Option<Instant> {
        self.barriers.get(id)?.deadline
    }

    /// Ends the barriers whose time is up.
    pub(super) fn expire(&mut self, now: Instant) {
        for (id, barrier) in &mut self.barriers {
            if barrier.outcome.is_none() && barrier.deadline.is_some_and(|end| end <= now) {
                let late =
                    (barrier.tasks.iter()).filter(|task| !barrier.waiting.contains_key(task));
                let late: Vec<_> = late.map(Name::to_string).collect();
                let late = late.join(", ");
                barrier.end(Err(error!(
                    DeadlineExceeded,
                    "Barrier timed out: '{id}' still waits for {late}"
                )));
            }
        }
    }

    pub(super) fn cancel(&mut self, id: &str, counter: i64, task: &Name) -> Result<()> {
        if !self.barriers.contains_key(id) {
            let barrier = self.new_barrier(0, self.tasks.keys().cloned().collect(), None);
            self.barriers.insert(id.to_owned(), barrier);
        }
        let is_open = |each: &&mut Barrier| each.counter == counter && each.outcome.is_none();
        let Some(barrier) = self.barriers.get_mut(id).filter(is_open) else {
            bail!(
                FailedPrecondition,
                "use #{counter} of the barrier '{id}' is not open"
            );
        };
        barrier.end(Err(error!(
            Cancelled,
            "{task} cancelled the barrier '{id}'"
        )));
        Ok(())
    }
}

fn absence(task: &Name, health: &Health) -> Error {
    match health {
        Health::Failed(error) => error!(Internal, "the barrier fails because {task} has: {error}"),
        _ => error!(
            Internal,
            "the barrier fails because {task} has disconnected"
        ),
    }
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

    fn name(index: i32) -> Name {
        let job = "worker".into();
        Name { job, index }
    }

    fn roster() -> Roster {
        Roster {
            tasks: (0..3)
                .map(|index| (name(index), Entry::default()))
                .collect(),
            ..Roster::default()
        }
    }

    fn arrive(
        roster: &mut Roster,
        task: i32,
        counter: i64,
        tasks: &[i32],
    ) -> Result<oneshot::Receiver<Result<i64>>> {
        roster.arrive(Arrival {
            id: "b",
            counter,
            task: &name(task),
            tasks: tasks.iter().copied().map(name).collect(),
            deadline: None,
        })
    }

    fn code(mut answer: oneshot::Receiver<Result<i64>>) -> Code {
        (answer.try_recv().unwrap()).map_or_else(|error| error.code(), |_| Code::Ok)
    }

    #[test]
    fn a_subset_passes_and_must_agree() {
        let roster = &mut roster();
        let first = arrive(roster, 0, 0, &[0, 2]).unwrap();
        assert!(first.is_empty() && arrive(roster, 1, 0, &[0, 2]).is_err());
        assert_eq!(code(arrive(roster, 2, 0, &[2, 0]).unwrap()), Code::Ok);
        assert_eq!(code(first), Code::Ok);

        let first = arrive(roster, 0, 1, &[0, 2]).unwrap();
        assert_eq!(
            code(arrive(roster, 2, 1, &[]).unwrap()),
            Code::InvalidArgument
        );
        assert_eq!(code(first), Code::InvalidArgument);
        assert_eq!(
            arrive(roster, 0, 5, &[]).unwrap_err().code(),
            Code::Internal
        );
    }

    #[test]
    fn a_cancelled_barrier_fails_latecomers_too() {
        let roster = &mut roster();
        let first = arrive(roster, 0, 0, &[]).unwrap();
        roster.cancel("b", 0, &name(1)).unwrap();
        assert_eq!(code(first), Code::Cancelled);
        assert_eq!(code(arrive(roster, 2, 0, &[]).unwrap()), Code::Cancelled);
        assert!(roster.cancel("b", 0, &name(1)).is_err());
    }

    #[test]
    fn a_barrier_waits_for_a_recoverable_task_to_return() {
        let roster = &mut roster();
        roster.entry(&name(1)).unwrap().is_recoverable = true;
        let first = arrive(roster, 0, 0, &[0, 1]).unwrap();
        roster
            .set_health(&name(1), Health::Failed(error!(Unavailable, "lost")))
            .unwrap();
        assert!(first.is_empty());
        assert_eq!(code(arrive(roster, 1, 0, &[0, 1]).unwrap()), Code::Ok);
        assert_eq!(code(first), Code::Ok);
    }
}

//! Who is in a group, and what its members agree on before they exchange anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use millrace_tensor::{DType, Error, Result, Shape, bail, ensure, error};
use rustc_hash::FxHashMap;

use crate::Hub;
use crate::futures::{OnDrop, either};

/// How many instances are remembered before those are dropped that can be agreed on again. Some
/// programs use a new key for every op.
const MOST_INSTANCES: usize = 1 << 16;

/// A device in a group. Ranks follow this type's order, as TensorFlow's do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Member {
    /// The full name of its task.
    pub task: Arc<str>,
    /// Its number among that task's CPUs.
    pub cpu: u32,
    /// Tells it from the device of an earlier process that had its name.
    pub incarnation: u64,
}

impl Member {
    fn is_named_like(&self, other: &Self) -> bool {
        (&self.task, self.cpu) == (&other.task, other.cpu)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/device:CPU:{}", self.task, self.cpu)
    }
}

/// What a collective does. The numbers are TensorFlow's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Each gets the combination of all inputs.
    Reduce = 0,
    /// Each gets one member's input.
    Broadcast = 1,
    /// Each gets all inputs, joined.
    Gather = 2,
    /// Each gets one row of every input.
    AllToAll = 4,
}

/// One member's account of a collective.
#[derive(Clone)]
pub struct Instance {
    /// The group's key.
    pub group_key: i32,
    /// The number of its members.
    pub group_size: usize,
    /// Tells it from the group's other collectives.
    pub key: i32,
    /// What it does.
    pub kind: Kind,
    /// The type of the output.
    pub dtype: DType,
    /// The shape of the output.
    pub shape: Shape,
    /// Whether the member is the one that broadcasts.
    pub is_source: bool,
    /// For a reduction, how each of its rings is turned.
    pub ring_offsets: Vec<i32>,
}

enum Group {
    /// Each member, with the number of its ops that wait.
    Forming(usize, BTreeMap<Member, usize>),
    Formed(Result<Arc<[Member]>>),
}

struct Agreement {
    /// The first account of it.
    instance: Instance,
    /// For a broadcast, the ranks that have not been heard from.
    missing: BTreeSet<usize>,
    source: Result<Option<usize>>,
}

#[derive(Default)]
pub(crate) struct Roster {
    groups: FxHashMap<i32, Group>,
    agreements: FxHashMap<(i32, i32), Agreement>,
    /// How many agreements outlived the last purge.
    kept: usize,
    /// By group and CPU, the rank that a communicator claimed and its count of collectives.
    communicators: FxHashMap<(i32, u32), (usize, i32)>,
}

fn size_clash(key: i32, me: &Member, size: usize, actual: usize) -> Error {
    error!(
        Internal,
        "Device {me} is joining a group with size {size}, but that group has size {actual} \
         (group_key={key})"
    )
}

/// The rank of `me` in a whole group.
fn rank_in(members: &[Member], key: i32, size: usize, me: &Member) -> Result<usize> {
    if members.len() != size {
        return Err(size_clash(key, me, size, members.len()));
    }
    let Some(rank) = members.iter().position(|other| other.is_named_like(me)) else {
        bail!(
            Internal,
            "Device {me} is joining a group that is already full (group_key={key})"
        );
    };
    if members[rank].incarnation != me.incarnation {
        bail!(
            FailedPrecondition,
            "Device {me} has another incarnation than the one in group {key}: its task has \
             restarted, and the leader's collectives have not"
        );
    }
    Ok(rank)
}

impl Roster {
    fn formed(&self, key: i32) -> Option<Result<Arc<[Member]>>> {
        match self.groups.get(&key)? {
            Group::Formed(outcome) => Some(outcome.clone()),
            Group::Forming(..) => None,
        }
    }

    fn arrive(&mut self, key: i32, size: usize, me: &Member) {
        let group = (self.groups.entry(key)).or_insert(Group::Forming(size, BTreeMap::new()));
        let Group::Forming(wanted, waiting) = group else {
            return;
        };
        if *wanted != size {
            *group = Group::Formed(Err(size_clash(key, me, size, *wanted)));
            return;
        }
        // A restarted task takes the place of its former self.
        waiting.retain(|other, _| other == me || !other.is_named_like(me));
        *waiting.entry(me.clone()).or_default() += 1;
        if waiting.len() == size {
            *group = Group::Formed(Ok(waiting.keys().cloned().collect()));
        }
    }

    fn depart(&mut self, key: i32, me: &Member) {
        if let Some(Group::Forming(_, waiting)) = self.groups.get_mut(&key) {
            waiting.entry(me.clone()).and_modify(|ops| *ops -= 1);
            waiting.retain(|_, ops| *ops > 0);
            if waiting.is_empty() {
                self.groups.remove(&key);
            }
        }
    }

    /// The agreement on an instance, which is made if there is none, and must match it.
    fn agreement(&mut self, instance: &Instance) -> Result<&mut Agreement> {
        if self.agreements.len() >= MOST_INSTANCES + 2 * self.kept {
            (self.agreements).retain(|_, it| it.instance.kind == Kind::Broadcast);
            self.kept = self.agreements.len();
        }
        let (key, is_broadcast) = (instance.key, instance.kind == Kind::Broadcast);
        let agreement =
            (self.agreements.entry((instance.group_key, key))).or_insert_with(|| Agreement {
                instance: instance.clone(),
                missing: (0..if is_broadcast { instance.group_size } else { 0 }).collect(),
                source: Ok(None),
            });
        let first = &agreement.instance;
        if (first.kind, first.dtype) != (instance.kind, instance.dtype) {
            bail!(
                Internal,
                "Collective instance {key} expected {:?} of {}, but got {:?} of {}",
                first.kind,
                first.dtype,
                instance.kind,
                instance.dtype
            );
        }
        ensure!(
            first.shape == instance.shape,
            "Shape mismatch in the collective instance {key}: {} here, and {} at another member \
             or in an earlier run",
            instance.shape,
            first.shape
        );
        let rings = |it: &Instance| match &it.ring_offsets[..] {
            [] => vec![0],
            given => given.to_vec(),
        };
        ensure!(
            rings(first) == rings(instance),
            "the members of collective instance {key} have different subdiv_offsets"
        );
        Ok(agreement)
    }

    fn source(&self, instance: &Instance) -> Option<Result<Option<usize>>> {
        let Some(agreement) = self.agreements.get(&(instance.group_key, instance.key)) else {
            return Some(Ok(None));
        };
        (agreement.missing.is_empty()).then(|| agreement.source.clone())
    }
}

impl Agreement {
    fn hear(&mut self, rank: usize, is_source: bool) {
        let key = self.instance.key;
        if !self.missing.remove(&rank) {
            return;
        }
        self.source = match (&self.source, is_source) {
            (Ok(None), true) => Ok(Some(rank)),
            (Ok(Some(other)), true) => Err(error!(
                Internal,
                "Instance {key} already has source {other}, and rank {rank} sends too"
            )),
            (Ok(None), false) if self.missing.is_empty() => Err(error!(
                Internal,
                "Instance {key} found no source for broadcast: every member receives"
            )),
            (unchanged, _) => unchanged.clone(),
        };
    }
}

/// What a leader does, for its own members and for other tasks'.
impl Hub {
    /// Waits until `size` devices have asked for this group, and returns them by rank.
    pub async fn form_group(&self, key: i32, size: usize, me: &Member) -> Result<Arc<[Member]>> {
        self.check()?;
        self.change(|state| state.roster.arrive(key, size, me));
        let _waiting = OnDrop(|| self.change(|state| state.roster.depart(key, me)));
        let members = self.until(|state| state.roster.formed(key)).await??;
        rank_in(&members, key, size, me).map(|_| members)
    }

    /// Checks an account of an instance against the others'. For a broadcast it waits for all of
    /// them, and returns the source's rank.
    pub async fn agree(&self, instance: &Instance, me: &Member) -> Result<Option<usize>> {
        self.check()?;
        let key = instance.group_key;
        self.change(|state| {
            let unknown = || {
                Err(error!(
                    FailedPrecondition,
                    "group {key} has not been formed"
                ))
            };
            let members = state.roster.formed(key).unwrap_or_else(unknown)?;
            // A member does not say its incarnation again.
            let known = members.iter().find(|other| other.is_named_like(me));
            let rank = rank_in(&members, key, instance.group_size, known.unwrap_or(me))?;
            let agreement = state.roster.agreement(instance);
            agreement.map(|agreement| agreement.hear(rank, instance.is_source))
        })?;
        self.until(|state| state.roster.source(instance)).await?
    }

    /// Waits until this task knows the members of a group.
    pub async fn knows_group(&self, key: i32) -> Result<()> {
        self.until(|state| state.roster.formed(key).map(drop)).await
    }

    /// The incarnations that the devices of a task have in the groups formed so far.
    pub fn incarnations(&self, task: &str) -> Vec<u64> {
        self.read(|state| {
            let groups =
                (state.roster.groups.keys()).filter_map(|&key| state.roster.formed(key)?.ok());
            let members = groups.flat_map(|members| members.to_vec());
            let of_task = members.filter(|member| *member.task == *task);
            of_task.map(|member| member.incarnation).collect()
        })
    }
}

/// What a member does. It asks the leader only once about each group and instance.
impl Hub {
    /// The members of a group, and the rank of `me`.
    pub(crate) async fn join(
        &self,
        key: i32,
        size: usize,
        me: &Member,
    ) -> Result<(Arc<[Member]>, usize)> {
        let members = match (self.read(|state| state.roster.formed(key)), self.leader()) {
            (Some(formed), _) => formed?,
            (None, None) => self.form_group(key, size, me).await?,
            (None, Some(leader)) => {
                let members: Arc<[_]> = leader.form_group(key, size, me).await?.into();
                let group = Group::Formed(Ok(members.clone()));
                self.change(|state| state.roster.groups.insert(key, group));
                members
            }
        };
        rank_in(&members, key, size, me).map(|rank| (members, rank))
    }

    /// Agrees on an instance, and returns the rank of its source if it is a broadcast.
    pub(crate) async fn settle(
        &self,
        instance: &Instance,
        members: &[Member],
        me: &Member,
        step: i64,
    ) -> Result<Option<usize>> {
        let id = (instance.group_key, instance.key);
        let is_known = self.read(|state| state.roster.agreements.contains_key(&id));
        let agreed = async {
            let Some(leader) = self.leader().filter(|_| !is_known) else {
                return self.agree(instance, me).await;
            };
            let source = leader.agree(instance, me).await?;
            self.change(|state| {
                let agreement = state.roster.agreement(instance)?;
                (agreement.missing, agreement.source) = (BTreeSet::new(), Ok(source));
                Ok(source)
            })
        };
        // Only a broadcast waits for the others here, and so would wait for one that is lost.
        let lost = async {
            let others = members.iter().filter(|_| instance.kind == Kind::Broadcast);
            let losses = others.filter_map(|other| {
                let loss = self
                    .network_to(other)?
                    .loss_of(other, instance.group_key, step);
                Some(Box::pin(async { Err(loss.await) }) as _)
            });
            crate::futures::all(losses.collect()).await?;
            std::future::pending().await
        };
        either(agreed, lost).await
    }

    /// Notes the rank that a communicator gives to one of this task's CPUs.
    pub(crate) fn claim_rank(&self, key: i32, cpu: u32, rank: usize) {
        self.change(|state| state.roster.communicators.entry((key, cpu)).or_default().0 = rank);
    }

    pub(crate) fn claimed_rank(&self, key: i32, cpu: u32) -> Option<usize> {
        self.read(|state| state.roster.communicators.get(&(key, cpu)).map(|it| it.0))
    }

    /// The instance key of a communicator's next collective.
    pub(crate) fn next_instance(&self, key: i32, cpu: u32) -> Result<i32> {
        self.change(|state| {
            let Some((_, count)) = state.roster.communicators.get_mut(&(key, cpu)) else {
                bail!(
                    FailedPrecondition,
                    "group {key} has no communicator on this device since collectives were enabled"
                );
            };
            Ok(std::mem::replace(count, count.wrapping_add(1)))
        })
    }
}

//! The course of one collective op, from joining its group to its output.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use millrace_exec::{Context, Outputs};
use millrace_tensor::{Result, Tensor, bail, ensure, error};

use crate::broadcast::broadcast;
use crate::exchange::Exchange;
use crate::futures::{OnDrop, either};
use crate::merge::Reduction;
use crate::{Collectives, Hub, Instance, Member, ring};

/// What a member contributes.
pub(crate) enum Work {
    /// With the most rings for each CPU of a task, which counts unless the instance lists rings.
    Reduce(Tensor, Reduction, usize),
    Gather(Tensor),
    /// Only the source has a tensor.
    Broadcast(Option<Tensor>),
    /// With a communicator, rows are placed by the ranks that the members claimed.
    AllToAll(Tensor, bool),
}

/// One device's op.
pub(crate) struct Participant {
    pub(crate) hub: Arc<Hub>,
    pub(crate) me: Member,
    step: i64,
}

impl Participant {
    /// The op of the CPU that its node names, or else of the one that the run is for.
    pub(crate) fn new(cx: &Context<'_>, cpu: Option<u32>) -> Result<Self> {
        let hub = Collectives::of(cx.services())?.hub();
        hub.check()?;
        Ok(Self {
            me: hub.member(cpu.unwrap_or(cx.resources().cpu())),
            step: cx.collective_step(),
            hub,
        })
    }

    /// Does a collective, with an output that it allocates now.
    pub(crate) fn start(
        self,
        cx: &Context<'_>,
        instance: Instance,
        work: Work,
        timeout: Option<Duration>,
    ) -> Result<Outputs> {
        let (hub, output) = (self.hub.clone(), cx.alloc(instance.dtype, &instance.shape)?);
        let course = async move { self.perform(&instance, work, output).await };
        Ok(supervised(hub, timeout, course))
    }

    async fn perform(&self, instance: &Instance, work: Work, output: Tensor) -> Result<Tensor> {
        let Self { hub, me, step } = self;
        let (members, rank) = (hub.join(instance.group_key, instance.group_size, me)).await?;
        let source = hub.settle(instance, &members, me, *step).await?;

        // Other tasks cannot tell that a cancelled member has gone, and would take the parts of
        // its next run for those of this one.
        let spans_tasks = members.iter().any(|other| other.task != me.task);
        let ended = std::sync::OnceLock::new();
        let _cancelled = OnDrop(|| {
            if spans_tasks && ended.get().is_none() {
                hub.abort(&error!(
                    Aborted,
                    "a collective on {me} was cancelled midway"
                ));
            }
        });
        let exchange = Exchange::new(hub, *step, instance, (&members, rank), output);
        let outcome = async {
            self.trade(&exchange, instance, &work, source).await?;
            exchange.finish().await
        };
        let outcome = outcome.await;
        ended.get_or_init(|| ());
        outcome
    }

    async fn trade(
        &self,
        exchange: &Exchange<'_>,
        instance: &Instance,
        work: &Work,
        source: Option<usize>,
    ) -> Result<()> {
        match work {
            &Work::Reduce(ref input, reduction, most_rings) => {
                let offsets = match &instance.ring_offsets[..] {
                    [] => ring::offsets(exchange, input.byte_len(), most_rings),
                    listed => listed.to_vec(),
                };
                ring::reduce(exchange, input, reduction, &offsets).await
            }
            Work::Gather(input) => ring::gather(exchange, input).await,
            Work::Broadcast(input) => {
                let fits = |&source: &usize| {
                    source < instance.group_size && (source == exchange.rank) == input.is_some()
                };
                let Some(source) = source.filter(fits) else {
                    let key = instance.key;
                    bail!(
                        InvalidArgument,
                        "the source of instance {key} cannot change"
                    );
                };
                broadcast(exchange, source, input.as_ref(), instance.shape.elements()).await
            }
            Work::AllToAll(input, has_communicator) => {
                let places = match has_communicator {
                    true => self.claimed_ranks(instance.group_key, exchange.members)?,
                    false => (0..instance.group_size).collect(),
                };
                exchange.all_to_all(input, &places).await
            }
        }
    }

    /// The rank that each member's communicator has. Tasks do not tell each other theirs.
    fn claimed_ranks(&self, key: i32, members: &[Member]) -> Result<Vec<usize>> {
        let is_here = |member: &Member| member.task == self.me.task;
        let claim = |(rank, member): (usize, &Member)| {
            let claimed = is_here(member).then(|| self.hub.claimed_rank(key, member.cpu));
            claimed.flatten().unwrap_or(rank)
        };
        let ranks: Vec<_> = members.iter().enumerate().map(claim).collect();
        let mut sorted = ranks.clone();
        sorted.sort_unstable();
        if !members.iter().all(is_here) && !ranks.iter().copied().eq(0..ranks.len()) {
            bail!(
                Unimplemented,
                "between tasks, an all-to-all needs ranks in the order of the devices"
            );
        }
        ensure!(
            sorted.into_iter().eq(0..ranks.len()),
            "Duplicate ranks specified for group members: {ranks:?}"
        );
        Ok(ranks)
    }

    /// Joins a group with a rank of its own choice, and then gives `communicator`.
    pub(crate) fn initialize(
        self,
        (key, size, rank): (i32, usize, usize),
        communicator: Tensor,
        timeout: Option<Duration>,
    ) -> Outputs {
        self.hub.claim_rank(key, self.me.cpu, rank);
        supervised(self.hub.clone(), timeout, async move {
            let (members, _) = self.hub.join(key, size, &self.me).await?;
            if members.iter().all(|member| member.task == self.me.task) {
                self.claimed_ranks(key, &members)?;
            }
            Ok(communicator)
        })
    }
}

/// Lets an abort or the timeout end an op. Its failure aborts the hub, or the others would wait.
fn supervised(
    hub: Arc<Hub>,
    timeout: Option<Duration>,
    course: impl Future<Output = Result<Tensor>> + Send + 'static,
) -> Outputs {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let expiry = std::future::poll_fn(move |_| match deadline {
        Some(deadline) if Instant::now() >= deadline => Poll::Ready(Err(error!(
            DeadlineExceeded,
            "Collective has timed out waiting for other workers, after {:?}",
            timeout.unwrap_or_default()
        ))),
        _ => Poll::Pending,
    });
    Outputs::pending_until(deadline, async move {
        let interruption = either(hub.until(|_| None), expiry);
        // Kept until the hub has been aborted for the true cause.
        let mut course = Box::pin(course);
        let outcome = either(&mut course, interruption).await;
        Ok(outcome.inspect_err(|cause| hub.abort(cause))?.into())
    })
}

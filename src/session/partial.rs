//! Runs whose feeds and fetches come in several calls.
//!
//! The whole run is one dataflow program on a thread of its own, in which a feed is a `Recv` and a
//! fetch a `Send`. So each node runs once, as soon as it can, whatever the order of the calls.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};

use millrace_compute::host::{self as host, Condvar, ProcessBound};
use millrace_exec::fork::left_behind;
use millrace_exec::{Callable, Rendezvous, Workspace};
use millrace_graph::{Graph, NodeId, NodeSpec, Output};
use millrace_tensor::{Bool, DType, Result, Tensor, bail, ensure, error};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Request, Session};

/// A session's unfinished partial runs, by handle.
#[derive(Default)]
pub(crate) struct PartialRuns {
    runs: Mutex<FxHashMap<String, ProcessBound<Arc<PartialRun>>>>,
    count: AtomicU64,
}

struct PartialRun {
    /// As it was before the sends and receives went in.
    graph: Graph,
    rendezvous: Arc<Rendezvous>,
    progress: Arc<Progress>,
    /// The feeds and fetches that have not been used yet.
    pending: Mutex<[FxHashSet<Output>; 2]>,
    feeds: FxHashSet<Output>,
    targets: FxHashSet<NodeId>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// Tells waiting callers that a tensor has arrived or the program has ended.
#[derive(Default)]
struct Progress {
    /// How many such events there have been, and the program's result once it has one.
    state: Mutex<(u64, Option<Result<()>>)>,
    changed: Condvar,
}

impl Wake for Progress {
    fn wake(self: Arc<Self>) {
        self.state.lock().0 += 1;
        self.changed.notify_all();
    }
}

impl Session {
    /// Starts a run with these feeds, fetches and targets, and returns its handle.
    pub fn start_partial_run(
        &self,
        feeds: &[Output],
        fetches: &[Output],
        targets: &[NodeId],
    ) -> Result<String> {
        self.check_open()?;
        ensure!(
            !(fetches.is_empty() && targets.is_empty()),
            "Must specify at least one target to fetch or execute."
        );
        if let Some(remote) = &self.remote {
            return (remote.master()?)
                .start_partial_run(remote.names(self, feeds, fetches, targets)?);
        }
        let graph = self.with_graph(Graph::fork);
        let (feeds, fetches) = (
            FxHashSet::from_iter(feeds.iter().copied()),
            FxHashSet::from_iter(fetches.iter().copied()),
        );
        let targets = FxHashSet::from_iter(targets.iter().copied());
        let mut wired = graph.fork();
        let ends = wire(&mut wired, &feeds, &fetches, &targets)?;
        let callable = Callable::from_graph(&self.runtime, &wired, &[], &[], &ends)?;

        let (runtime, control) = (self.runtime.clone(), self.control(None));
        let (rendezvous, progress) = (control.rendezvous().clone(), Arc::new(Progress::default()));
        let ending = Ending(progress.clone());
        let program = move || {
            let _inside = host::enter();
            let result = callable.run(
                &runtime,
                &control,
                &mut Workspace::default(),
                &[],
                &mut Vec::new(),
            );
            ending.report(result);
            drop((callable, runtime, control));
        };
        let builder = thread::Builder::new().name("millrace-partial".into());
        let thread = host::spawn(builder.stack_size(host::FULL_STACK), program)
            .map_err(|cause| error!(ResourceExhausted, "no thread for a partial run: {cause}"))?;
        let run = PartialRun {
            graph,
            rendezvous,
            progress,
            pending: Mutex::new([feeds.clone(), fetches]),
            feeds,
            targets,
            thread: Mutex::new(Some(thread)),
        };
        let handle = format!(
            "partial run {}",
            self.partial_runs.count.fetch_add(1, Ordering::Relaxed)
        );
        self.partial_runs
            .runs
            .lock()
            .insert(handle.clone(), ProcessBound::new(Arc::new(run)));
        Ok(handle)
    }

    /// Gives a partial run more of its feeds, and waits for the request's fetches and targets. The
    /// run ends when it fails, or when every feed and fetch has been used.
    pub fn continue_partial_run(&self, handle: &str, request: Request<'_>) -> Result<Vec<Tensor>> {
        self.check_open()?;
        if let Some(remote) = self.remote.as_ref().filter(|_| !handle.is_empty()) {
            return Ok(remote.run(self, request, None, handle)?.0);
        }
        let run = self
            .partial_runs
            .runs
            .lock()
            .get(handle)
            .map(|run| run.get().cloned());
        let run = run.ok_or_else(|| {
            error!(
                InvalidArgument,
                "Must run 'setup' before performing partial runs!"
            )
        })?;
        let run = run.ok_or_else(|| left_behind("the partial run"))?;
        let is_last = run.feed(request)?;
        let mut results = run.fetch(request);
        if is_last {
            results = run.progress.end().and(results);
        }
        if run
            .progress
            .state
            .lock()
            .1
            .as_ref()
            .is_some_and(|end| is_last || end.is_err())
        {
            self.partial_runs.runs.lock().remove(handle);
            run.join();
        }
        results
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
        self.partial_runs
            .runs
            .get_mut()
            .values()
            .filter_map(ProcessBound::get)
            .for_each(|run| run.join());
        // A partial run that a fork has left behind still has its share of the threads.
        self.runtime.pool().dismiss();
    }
}

impl PartialRun {
    /// Checks the whole request, sends its feeds, and says whether it uses the last feed and fetch.
    fn feed(&self, request: Request<'_>) -> Result<bool> {
        let mut pending = self.pending.lock();
        let mut left = pending.clone();
        let uses = [("feed", request.feeds), ("fetch", request.fetches)];
        for ((role, used), left) in uses.into_iter().zip(&mut left) {
            for &output in used {
                ensure!(
                    left.remove(&output),
                    "The {role} {} was not specified in partial_run_setup, or has been used already.",
                    self.name(output)
                );
            }
        }
        ensure!(
            request
                .targets
                .iter()
                .all(|target| self.targets.contains(target)),
            "A target was not specified in partial_run_setup."
        );
        self.check_computable(request, &left[0])?;
        let mut values = Vec::new();
        for (&feed, value) in request.feeds.iter().zip(request.values) {
            let dtype = self.graph.output_type(feed)?;
            ensure!(
                value.dtype() == dtype,
                "the feed {} must be {dtype}, but {} is provided",
                self.name(feed),
                value.dtype()
            );
            // The caller may free or change its tensor while the run goes on.
            values.push((key(&label("feed", feed)), value.copy()?));
        }
        (values.into_iter()).try_for_each(|(key, value)| self.rendezvous.send(key, value))?;
        *pending = left;
        Ok(pending.iter().all(FxHashSet::is_empty))
    }

    /// Refuses a request that would wait for ever, for one of the `missing` feeds.
    fn check_computable(&self, request: Request<'_>, missing: &FxHashSet<Output>) -> Result<()> {
        let (mut outputs, mut nodes) = (request.fetches.to_vec(), request.targets.to_vec());
        let mut visited = FxHashSet::default();
        loop {
            for output in outputs.drain(..) {
                ensure!(
                    !missing.contains(&output),
                    "The fetches can't be computed from the feeds that have been fed so far: they need {}.",
                    self.name(output)
                );
                nodes.extend((!self.feeds.contains(&output)).then_some(output.node));
            }
            let Some(id) = nodes.pop() else { return Ok(()) };
            if visited.insert(id) {
                let node = self.graph.node(id);
                outputs.extend(node.inputs());
                nodes.extend(node.control_inputs());
                // What waits for a fed placeholder waits for its value.
                outputs.extend(node.inputs().is_empty().then_some(id.output(0)));
            }
        }
    }

    fn fetch(&self, request: Request<'_>) -> Result<Vec<Tensor>> {
        for &target in request.targets {
            let key = key(&label("target", target.output(0)));
            // Put back, since a target may be asked for again.
            self.rendezvous.send(key.clone(), self.receive(key)?)?;
        }
        let fetch = |&output| {
            self.receive(key(&label("settled", output)))?;
            let mut value = pin!(
                self.rendezvous
                    .clone()
                    .receive(key(&label("fetch", output)))
            );
            match value
                .as_mut()
                .poll(&mut task::Context::from_waker(Waker::noop()))
            {
                Poll::Ready(value) => Ok(value?.tensor),
                Poll::Pending => bail!(
                    InvalidArgument,
                    "the fetch {} is in a branch that was not taken",
                    self.name(output)
                ),
            }
        };
        request.fetches.iter().map(fetch).collect()
    }

    fn receive(&self, key: Arc<str>) -> Result<Tensor> {
        let waker = Waker::from(self.progress.clone());
        let mut arrival = pin!(self.rendezvous.clone().receive(key));
        loop {
            let (events, end) = self.progress.state.lock().clone();
            if let Poll::Ready(value) = arrival
                .as_mut()
                .poll(&mut task::Context::from_waker(&waker))
            {
                return Ok(value?.tensor);
            }
            if let Some(end) = end {
                end?;
                bail!(
                    InvalidArgument,
                    "the partial run ended without computing a fetch"
                );
            }
            (self.progress.changed)
                .wait_while(&mut self.progress.state.lock(), |state| state.0 == events);
        }
    }

    fn join(&self) {
        // `Ending` has reported a panic already.
        let thread = self.thread.lock().take();
        _ = host::idle(|| thread.map(JoinHandle::join));
    }

    fn name(&self, output: Output) -> String {
        format!("'{}:{}'", self.graph.node(output.node).name(), output.index)
    }
}

impl Progress {
    fn end(&self) -> Result<()> {
        let mut state = self.state.lock();
        self.changed
            .wait_while(&mut state, |state| state.1.is_none());
        state.1.clone().unwrap_or(Ok(()))
    }
}

/// Reports the program's end, even if it panics.
struct Ending(Arc<Progress>);

impl Ending {
    fn report(self, result: Result<()>) {
        self.0.state.lock().1 = Some(result);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        (self.0.state.lock().1)
            .get_or_insert_with(|| Err(error!(Internal, "a bug in Millrace ended a partial run")));
        self.0.wake_by_ref();
    }
}

/// The name of an added node and of its tensor. No imported node can have it.
fn label(role: &str, output: Output) -> String {
    format!("<{role} {}.{}>", output.node.index(), output.index)
}

fn key(label: &str) -> Arc<str> {
    Rendezvous::key("", 0, "", label)
}

/// Adds the sends and receives, and returns the nodes that end the program.
fn wire(
    graph: &mut Graph,
    feeds: &FxHashSet<Output>,
    fetches: &FxHashSet<Output>,
    targets: &FxHashSet<NodeId>,
) -> Result<Vec<NodeId>> {
    let mut ends = Vec::new();
    for &fetch in fetches {
        graph.output_type(fetch)?;
        let send = graph.add_node(transfer("Send", &label("fetch", fetch)).input(fetch))?;
        ends.push(announce(graph, send, &label("settled", fetch))?);
    }
    for &target in targets {
        ends.push(announce(graph, target, &label("target", target.output(0)))?);
    }
    for &feed in feeds {
        let spec =
            transfer("Recv", &label("feed", feed)).attr("tensor_type", graph.output_type(feed)?);
        let received = graph.add_node(spec)?.output(0);
        graph.redirect(feed, received)?;
    }
    Ok(ends)
}

/// Sends a token once `node` has run, or has turned out to be in a branch that is not taken.
fn announce(graph: &mut Graph, node: NodeId, label: &str) -> Result<NodeId> {
    let trigger = graph.add_node(
        NodeSpec::new("ControlTrigger", &format!("{label}/trigger")).control_input(node),
    )?;
    let token = NodeSpec::new("Const", &format!("{label}/token"))
        .attr("dtype", DType::Bool)
        .attr("value", Tensor::scalar(Bool::from(true))?);
    let token = graph.add_node(token.control_input(trigger))?;
    graph.add_node(transfer("Send", label).input(token.output(0)))
}

fn transfer(op: &str, label: &str) -> NodeSpec {
    NodeSpec::new(op, label)
        .attr("tensor_name", label)
        .attr("send_device", "")
        .attr("send_device_incarnation", 0i64)
        .attr("recv_device", "")
}

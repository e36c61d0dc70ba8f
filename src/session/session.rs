//! Running parts of a graph.

use std::sync::Arc;
use std::time::Duration;

use millrace_compute::host::Birth;
use millrace_exec::fork::check_whole;
use millrace_exec::{
    Callable, Device, Lanes, Registry, RunControl, Runtime, RuntimeConfig, Workspace,
};
use millrace_graph::{Graph, NodeId, Output};
use millrace_proto::{RunMetadata, RunOptions, StepStats};
use millrace_tensor::{DType, Result, Tensor, ensure};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::options::timeout;
use crate::partial::PartialRuns;
use crate::remote::Remote;
use crate::save::Source;
use crate::seen::Seen;
use crate::{SessionOptions, reset};

/// The most sets of feeds, fetches and targets that stay planned.
const MOST_SIGNATURES: usize = 1024;

/// What one run is given and asked for. The nodes must be of the session's graph.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// The outputs whose values the caller supplies.
    pub feeds: &'a [Output],
    /// Those values, in the same order.
    pub values: &'a [&'a Tensor],
    /// The outputs to return.
    pub fetches: &'a [Output],
    /// Nodes to run for their effects.
    pub targets: &'a [NodeId],
}

/// A request without its values.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Signature {
    feeds: Vec<Output>,
    fetches: Vec<Output>,
    targets: Vec<NodeId>,
}

struct Planned {
    signature: Signature,
    feed_types: Vec<DType>,
    callable: Callable,
}

impl Planned {
    #[inline]
    fn serves(&self, request: &Request<'_>) -> bool {
        let Signature {
            feeds,
            fetches,
            targets,
        } = &self.signature;
        feeds == request.feeds && fetches == request.fetches && targets == request.targets
    }
}

#[derive(Default)]
struct Lane {
    workspace: Workspace,
    results: Vec<Tensor>,
    last: Option<Arc<Planned>>,
}

/// A graph with variables and plans of its own. Any number of threads may run it at once, and it
/// sees nodes that are added to the graph later, but not changes to those that it has seen.
pub struct Session {
    pub(crate) graph: Arc<RwLock<Graph>>,
    pub(crate) runtime: Arc<Runtime>,
    devices: Vec<&'static Device>,
    seen: Seen,
    pub(crate) partial_runs: PartialRuns,
    timeout: Option<Duration>,
    planned: RwLock<FxHashMap<Signature, Arc<Planned>>>,
    lanes: Lanes<Lane>,
    /// What it was loaded from.
    pub(crate) source: Option<Box<Source>>,
    /// Where it runs, if not here.
    pub(crate) remote: Option<Box<Remote>>,
    _enrolment: Option<reset::Enrolment>,
    birth: Birth,
}

impl Session {
    /// A session that runs `graph` with the kernels of `registry`.
    pub fn new(
        registry: Arc<Registry>,
        graph: Arc<RwLock<Graph>>,
        options: &SessionOptions,
    ) -> Result<Self> {
        let config = RuntimeConfig::new(&options.config)?;
        let runtime = Runtime::new(registry, options.runtime()).with_config(config);
        let runtime = Arc::new(runtime.confined_to(options.trust.confinement()));
        let remote = options.master()?.map(Remote::new);
        let enrolment = remote.is_none().then(|| reset::Enrolment::new(&runtime));
        let seen = Seen::new(&graph.read());
        Ok(Self {
            graph,
            runtime,
            devices: Device::configured(&options.config)?,
            seen,
            partial_runs: PartialRuns::default(),
            timeout: timeout(options.config.operation_timeout_in_ms),
            planned: RwLock::default(),
            lanes: Lanes::new(),
            source: None,
            remote,
            _enrolment: enrolment,
            birth: Birth::now(),
        })
    }

    /// The graph.
    pub fn graph(&self) -> &Arc<RwLock<Graph>> {
        &self.graph
    }

    /// The cluster's devices, or this process's logical CPUs. Those share the threads and the
    /// memory, so it does not matter on which a node is.
    pub fn devices(&self) -> Result<Vec<&'static Device>> {
        match &self.remote {
            Some(remote) => remote
                .extend(self)
                .and_then(|()| remote.master()?.devices()),
            None => Ok(self.devices.clone()),
        }
    }

    /// Runs with TensorFlow's options, and hands `fetched` each result with its index, but only
    /// if the whole run succeeds. If the options ask for a trace, it goes into `metadata`.
    #[inline]
    pub fn run(
        &self,
        request: Request<'_>,
        options: Option<&RunOptions>,
        metadata: Option<&mut RunMetadata>,
        mut fetched: impl FnMut(usize, Tensor),
    ) -> Result<()> {
        if let Some(remote) = &self.remote {
            let (results, reported) = remote.run(self, request, options, "")?;
            (results.into_iter().enumerate()).for_each(|(index, result)| fetched(index, result));
            if let Some(metadata) = metadata {
                *metadata = reported;
            }
            return Ok(());
        }
        let mut control = self.control(options);
        if metadata.is_some() && options.is_some_and(|options| options.trace_level != 0) {
            control.start_profile();
        }
        self.run_controlled(request, &control, fetched)?;
        if let Some((metadata, profile)) = metadata.zip(control.profile()) {
            let dev_stats = vec![profile.device_stats(Device::host())];
            metadata.step_stats = Some(StepStats { dev_stats });
        }
        Ok(())
    }

    /// Like [`Session::run`], under a control that the caller made, and always in this process.
    pub fn run_controlled(
        &self,
        request: Request<'_>,
        control: &RunControl,
        mut fetched: impl FnMut(usize, Tensor),
    ) -> Result<()> {
        self.check_open()?;
        if self.seen.is_behind() {
            self.extend();
        }
        self.lanes.with(
            |Lane {
                 workspace,
                 results,
                 last,
             }| {
                let serves = |last: &Arc<Planned>| {
                    last.serves(&request) && last.callable.is_current(&self.runtime)
                };
                let planned = match last.take().filter(serves) {
                    Some(planned) => last.insert(planned),
                    None => last.insert(self.planned(&request)?),
                };
                self.check_feeds(planned, &request)?;
                results.clear();
                planned
                    .callable
                    .run(&self.runtime, control, workspace, request.values, results)?;
                results
                    .drain(..)
                    .enumerate()
                    .for_each(|(index, result)| fetched(index, result));
                Ok(())
            },
        )
    }

    /// Makes the plan for a request with values of these shapes, and runs nothing.
    pub fn prepare(&self, request: Request<'_>) -> Result<()> {
        if self.remote.is_some() {
            millrace_tensor::bail!(Unimplemented, "a remote session cannot be prepared");
        }
        self.check_open()?;
        let planned = self.planned(&request)?;
        self.check_feeds(&planned, &request)?;
        planned.callable.prepare(&self.runtime, request.values)
    }

    /// Runs targets that will not be run again, such as a model's restore op, and keeps no plan.
    pub(crate) fn run_once(
        &self,
        request: Request<'_>,
        options: Option<&RunOptions>,
    ) -> Result<()> {
        if let Some(remote) = &self.remote {
            return remote.run(self, request, options, "").map(drop);
        }
        let planned = self.plan(&request)?;
        self.check_feeds(&planned, &request)?;
        planned.callable.run(
            &self.runtime,
            &self.control(options),
            &mut Workspace::default(),
            request.values,
            &mut Vec::new(),
        )
    }

    /// Fails all later runs, and stops those that are looping or waiting.
    pub fn close(&self) {
        reset::close(&self.runtime);
        if let Some(Ok(master)) = self.remote.as_ref().map(|remote| remote.master()) {
            master.close();
        }
    }

    /// Fails once it is closed, or if a fork has left it unfit to run.
    #[inline]
    pub(crate) fn check_open(&self) -> Result<()> {
        check_whole(self.birth, "the session")?;
        self.runtime.cancellation().check()
    }

    /// Takes in the graph's nodes as they are now, which the first run of a new request also does.
    /// Later changes to them have no effect on this session.
    pub fn extend(&self) {
        self.seen.with(&self.graph.read(), |_| ());
    }

    /// Like [`Session::extend`], and passes the nodes on to a remote session's master.
    pub fn publish(&self) -> Result<()> {
        check_whole(self.birth, "the session")?;
        self.extend();
        (self.remote.as_ref()).map_or(Ok(()), |remote| remote.extend(self))
    }

    /// Calls `read` with the graph as this session has seen it.
    pub(crate) fn with_graph<T>(&self, read: impl FnOnce(&Graph) -> T) -> T {
        self.seen.with(&self.graph.read(), read)
    }

    #[inline]
    pub(crate) fn control(&self, options: Option<&RunOptions>) -> RunControl {
        let mut control = RunControl::default();
        if let Some(timeout) = options
            .and_then(|o| timeout(o.timeout_in_ms))
            .or(self.timeout)
        {
            control.set_timeout(timeout);
        }
        control
    }

    fn planned(&self, request: &Request<'_>) -> Result<Arc<Planned>> {
        if let Some(planned) = self.planned.read().get(&signature(request))
            && planned.callable.is_current(&self.runtime)
        {
            return Ok(planned.clone());
        }
        let planned = Arc::new(self.plan(request)?);
        let mut all = self.planned.write();
        if all.len() == MOST_SIGNATURES {
            all.clear();
        }
        let known = (all.entry(planned.signature.clone())).or_insert(planned.clone());
        if !known.callable.is_current(&self.runtime) {
            *known = planned;
        }
        Ok(known.clone())
    }

    fn plan(&self, request: &Request<'_>) -> Result<Planned> {
        let Request {
            feeds,
            fetches,
            targets,
            ..
        } = *request;
        ensure!(
            !(fetches.is_empty() && targets.is_empty()),
            "Must specify at least one target to fetch or execute."
        );
        self.with_graph(|graph| {
            Ok(Planned {
                signature: signature(request),
                feed_types: feeds
                    .iter()
                    .map(|&feed| graph.output_type(feed))
                    .collect::<Result<_>>()?,
                callable: Callable::from_graph(&self.runtime, graph, feeds, fetches, targets)?,
            })
        })
    }

    /// Shapes are not checked: as in TensorFlow, a placeholder's shape does not limit its feed.
    #[inline]
    fn check_feeds(&self, planned: &Planned, request: &Request<'_>) -> Result<()> {
        for ((feed, value), &dtype) in request
            .feeds
            .iter()
            .zip(request.values)
            .zip(&planned.feed_types)
        {
            ensure!(
                value.dtype() == dtype,
                "the feed '{}:{}' must be {dtype}, but {} is provided",
                self.graph.read().node(feed.node).name(),
                feed.index,
                value.dtype()
            );
        }
        Ok(())
    }
}

fn signature(request: &Request<'_>) -> Signature {
    let Request {
        feeds,
        fetches,
        targets,
        ..
    } = *request;
    Signature {
        feeds: feeds.into(),
        fetches: fetches.into(),
        targets: targets.into(),
    }
}

//! A computation with fixed feeds and fetches, and its cache of plans.
//!
//! The first shapes that are fed get a plan of their own. Others share a general plan, which
//! knows only the sizes that have never varied, until they have come often enough to pay for
//! theirs. So a shape never seen before costs no planning.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use millrace_compute::FlushDenormals;
use millrace_graph::{Excerpt, FunctionLibrary, FunctionRef, Graph, NodeId, Output};
use millrace_tensor::{PartialShape, Result, Tensor};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHasher};

use crate::passes::{Freezer, Planner};
use crate::program::{Lowering, structured};
use crate::{Context, Plan, Program, RunControl, Runtime, Workspace};

/// The most plans for exact shapes; the least recently used goes first.
const MOST_PLANS: usize = 16;

/// How often shapes must come to get a plan. This also caps planning at a small share of the
/// time when more shapes take turns than there are plans.
const SIGHTINGS_TO_SPECIALIZE: u32 = 16;

/// The most shapes whose sightings are counted at once.
const MOST_SIGHTINGS: usize = 1024;

/// How many runs without a write let a variable that kept being written be frozen again.
const RUNS_TO_SETTLE: u64 = 64;

/// A plan and the arguments that it is for.
pub(crate) struct Specialized {
    owner: u64,
    shapes: Vec<PartialShape>,
    plan: Plan,
    /// The thaw count at which this may be run again without consulting the cache.
    current_at: AtomicU64,
}

impl Specialized {
    #[inline]
    fn accepts(&self, arguments: &[&Tensor]) -> bool {
        self.shapes
            .iter()
            .zip(arguments)
            .all(|(shape, argument)| shape.accepts(argument.shape()))
    }
}

/// The plans that rest on one set of frozen values.
struct Cache {
    frozen: Program,
    freezer: Freezer,
    checked_at: u64,
    runs: u64,
    /// The most recently used is last.
    exact: Vec<Arc<Specialized>>,
    general: Option<Arc<Specialized>>,
    sightings: FxHashMap<u64, u32>,
}

/// Something that can be run: a part of a graph, or a function.
pub struct Callable {
    id: u64,
    /// The registry's, from before the source was lowered.
    revision: u64,
    source: Program,
    cache: Mutex<Option<Cache>>,
}

impl Callable {
    /// The part of `graph` that computes `fetches` and runs `targets`, given `feeds`. It keeps
    /// nothing of the graph but shared attributes and functions.
    pub fn from_graph(
        runtime: &Runtime,
        graph: &Graph,
        feeds: &[Output],
        fetches: &[Output],
        targets: &[NodeId],
    ) -> Result<Self> {
        runtime.use_library(graph.functions());
        let optimized = runtime.plugin_switches().and_then(|switches| {
            let excerpt = || Excerpt::of_graph(graph, feeds, fetches, targets);
            switches.apply(&"a graph", graph.nodes().len(), &excerpt)
        });
        let (graph, (feeds, fetches, targets)) = match &optimized {
            Some(excerpt) => (excerpt.graph(), excerpt.request()),
            None => (graph, (feeds, fetches, targets)),
        };
        let mut lowering = Lowering::new(runtime, graph.functions());
        Self::new(runtime, || lowering.graph(graph, feeds, fetches, targets))
    }

    /// A function of `library`, which need not be the runtime's.
    pub fn from_function(
        runtime: &Runtime,
        library: &FunctionLibrary,
        function: &FunctionRef,
    ) -> Result<Self> {
        Self::new(runtime, || {
            Lowering::new(runtime, library).function(function)
        })
    }

    pub(crate) fn new(runtime: &Runtime, lower: impl FnOnce() -> Result<Program>) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let revision = runtime.registry().revision();
        let mut source = lower()?;
        if runtime.optimizes() && source.is_dataflow() {
            source = structured(runtime.registry(), &source).unwrap_or(source);
        }
        if runtime.optimizes() && !source.is_dataflow() {
            let _mode = FlushDenormals::new();
            Planner::new(runtime).simplify(&mut source)?;
            source.compact();
        }
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            revision,
            source,
            cache: Mutex::new(None),
        })
    }

    /// Whether no kernel has been registered since it was made. If one has, make it again.
    #[inline]
    pub fn is_current(&self, runtime: &Runtime) -> bool {
        self.revision == runtime.registry().revision()
    }

    /// Runs on the calling thread, and appends to `results`, which may share buffers with
    /// arguments, constants and variables.
    pub fn run(
        &self,
        runtime: &Runtime,
        control: &RunControl,
        workspace: &mut Workspace,
        arguments: &[&Tensor],
        results: &mut Vec<Tensor>,
    ) -> Result<()> {
        let _mode = FlushDenormals::new();
        workspace.begin_run();
        let remembered = workspace.last_plan.take().filter(|last| {
            last.owner == self.id
                && last.current_at.load(Relaxed) == runtime.resources().thaw_count()
                && last.accepts(arguments)
        });
        let chosen = remembered.map_or_else(|| self.choose(runtime, arguments, false), Ok)?;
        let cx = Context::new(runtime, control, workspace);
        chosen
            .plan
            .run_on(&cx, arguments.iter().copied(), results)?;
        workspace.last_plan = Some(chosen);
        Ok(())
    }

    /// Runs as a part of another run.
    pub(crate) fn call(&self, cx: &Context<'_>, mut values: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let chosen = self.choose(cx.runtime, &values.iter().collect::<Vec<_>>(), false)?;
        chosen.plan.run(cx, &mut values)?;
        Ok(values)
    }

    /// Gives the shapes of `arguments` a plan of their own now.
    pub fn prepare(&self, runtime: &Runtime, arguments: &[&Tensor]) -> Result<()> {
        let _mode = FlushDenormals::new();
        self.choose(runtime, arguments, true).map(drop)
    }

    /// Fails, naming them all, if ops lack a kernel. It needs no variable's value, so it also
    /// counts a branch that those would rule out.
    pub fn check_kernels(&self) -> Result<()> {
        crate::plan::require_kernels(&self.source)
    }

    fn choose(
        &self,
        runtime: &Runtime,
        arguments: &[&Tensor],
        must_be_exact: bool,
    ) -> Result<Arc<Specialized>> {
        // Read first: a write after this point must make the plan look old.
        let thaws = runtime.resources().thaw_count();
        let mut slot = self.cache.lock();
        slot.take_if(|cache| !cache.is_current(thaws));
        let cache = match &mut *slot {
            Some(cache) => cache,
            empty => empty.insert(Cache::new(runtime, &self.source, thaws)?),
        };

        let exact = match cache.exact.iter().rposition(|plan| plan.accepts(arguments)) {
            Some(index) => cache.exact.remove(index),
            None if must_be_exact || cache.exact.is_empty() || cache.is_frequent(arguments) => {
                let shapes = arguments
                    .iter()
                    .map(|argument| argument.shape().into())
                    .collect();
                self.specialize(runtime, &cache.frozen, shapes)?
            }
            None => return self.general(runtime, cache, arguments),
        };
        if cache.exact.len() == MOST_PLANS {
            cache.exact.remove(0);
        }
        cache.exact.push(exact.clone());
        if !cache.freezer.has_restless() {
            exact.current_at.store(thaws, Relaxed);
        }
        Ok(exact)
    }

    fn general(
        &self,
        runtime: &Runtime,
        cache: &mut Cache,
        arguments: &[&Tensor],
    ) -> Result<Arc<Specialized>> {
        let known = cache.general.as_ref().unwrap_or(&cache.exact[0]);
        if known.accepts(arguments) {
            return Ok(known.clone());
        }
        let shapes = (known.shapes.iter().zip(arguments))
            .map(|(shape, argument)| shape.generalize(&argument.shape().into()));
        let general = self.specialize(runtime, &cache.frozen, shapes.collect())?;
        Ok(cache.general.insert(general).clone())
    }

    fn specialize(
        &self,
        runtime: &Runtime,
        frozen: &Program,
        mut shapes: Vec<PartialShape>,
    ) -> Result<Arc<Specialized>> {
        let mut program = frozen.clone();
        if runtime.optimizes() && !program.is_dataflow() {
            for (index, shape) in shapes.iter().enumerate().take(program.arguments().len()) {
                program.assume(index, shape.clone(), None);
            }
            let planner = Planner::new(runtime);
            planner.simplify(&mut program)?;
            if runtime.fuses() {
                planner.rewrite(&mut program)?;
            }
        } else {
            shapes.clear();
        }
        let (plan, current_at) = (Plan::new(runtime, &program)?, AtomicU64::new(u64::MAX));
        Ok(Arc::new(Specialized {
            owner: self.id,
            shapes,
            plan,
            current_at,
        }))
    }
}

impl Cache {
    fn new(runtime: &Runtime, source: &Program, thaws: u64) -> Result<Self> {
        let (mut frozen, mut freezer) = (source.clone(), Freezer::default());
        if runtime.optimizes() && !frozen.is_dataflow() {
            freezer = Planner::new(runtime).freeze(&mut frozen)?;
            frozen.compact();
        }
        let (exact, general, sightings) = Default::default();
        Ok(Self {
            frozen,
            freezer,
            checked_at: thaws,
            runs: 0,
            exact,
            general,
            sightings,
        })
    }

    fn is_current(&mut self, thaws: u64) -> bool {
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_TO_SETTLE) && self.freezer.has_settled() {
            return false;
        }
        std::mem::replace(&mut self.checked_at, thaws) == thaws || self.freezer.still_holds()
    }

    /// Counts a sighting of these shapes, and says whether they have earned a plan.
    fn is_frequent(&mut self, arguments: &[&Tensor]) -> bool {
        let mut hasher = FxHasher::default();
        arguments
            .iter()
            .for_each(|argument| argument.shape().hash(&mut hasher));
        if self.sightings.len() == MOST_SIGHTINGS {
            self.sightings.clear();
        }
        let sightings = self.sightings.entry(hasher.finish()).or_default();
        *sightings = (*sightings + 1) % SIGHTINGS_TO_SPECIALIZE;
        *sightings == 0
    }
}

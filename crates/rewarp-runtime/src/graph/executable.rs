//! An instantiated graph: a snapshot in running order, from which each launch makes tasks.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Condition, Control, Graph, Node, Retained};
use crate::engine::{Job, Task, Then, dropping};
use crate::{Context, Error, Fill, Operation, Result, Stream, ensure, new_ids, valid};

pub struct Executable {
    pub id: u64,
    pub flags: u64,
    plan: Mutex<Arc<Plan>>,
    /// Launches of one executable never overlap.
    latest: Mutex<Option<Arc<Task>>>,
}

/// Why an executable cannot take its parameters from a graph, and at which node.
#[derive(Clone)]
pub struct Mismatch(pub Change, pub Option<Arc<Node>>);

/// What an update may not change, numbered as CUDA's `CUgraphExecUpdateResult`.
#[derive(Clone, Copy)]
pub enum Change {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Context = 7,
    Attributes = 8,
}

#[derive(Clone, Default)]
struct Plan {
    steps: Vec<Step>,
    /// Indices of steps, each after those that it follows.
    order: Vec<usize>,
    /// The steps that no other follows.
    leaves: Vec<usize>,
    conditions: Vec<Arc<Condition>>,
    retained: Vec<Retained>,
}

#[derive(Clone)]
struct Step {
    node: Arc<Node>,
    /// The id of the node that the program names this step by, which an update does not change.
    name: u64,
    operation: Operation,
    bodies: Vec<Arc<Plan>>,
    after: Vec<usize>,
    enabled: bool,
}

impl Executable {
    /// A launch frees what the one before allocated and nobody freed.
    pub const AUTO_FREE: u64 = 1;

    pub fn new(graph: &Graph, flags: u64) -> Result<Arc<Executable>> {
        let executable =
            Arc::new(Executable { id: new_ids(1), flags, plan: Plan::of(graph)?.into(), latest: Mutex::default() });
        let mut contents = graph.contents.lock();
        ensure(!contents.has_memory_nodes || contents.executable.strong_count() == 0, Error::NotSupported)?;
        contents.executable = Arc::downgrade(&executable);
        Ok(executable)
    }

    pub fn set_operation(&self, node: &Node, operation: Operation) -> Result {
        self.edit(node, |step| {
            let operation = operation.replacing(&step.operation)?;
            valid(forbidden_change(&step.operation, &operation).is_none())?;
            valid(match (&step.operation, &operation) {
                (Operation::Copy(old), Operation::Copy(new)) => {
                    new.extent[0] > 0 && old.extent[1..] == [1, 1] && new.extent[1..] == [1, 1]
                }
                (_, Operation::Fill(new)) => new.width > 0 && new.height > 0,
                _ => true,
            })?;
            let mut bodies = bodies_of(&operation)?;
            for (new, old) in bodies.iter_mut().zip(&step.bodies) {
                Arc::make_mut(new).inherit(old).map_err(|_| Error::InvalidValue)?;
            }
            (step.operation, step.bodies) = (operation, bodies);
            Ok(())
        })
    }

    /// Shows whether a node runs, and lets that be changed.
    pub fn enabled<T>(&self, node: &Node, visit: impl FnOnce(&mut bool) -> T) -> Result<T> {
        self.edit(node, |step| {
            valid(matches!(step.operation, Operation::Kernel(_) | Operation::Copy(_) | Operation::Fill(_)))?;
            Ok(visit(&mut step.enabled))
        })
    }

    /// Takes all parameters from a graph of the same shape.
    pub fn update(&self, graph: &Graph) -> Result<(), Mismatch> {
        let mut new = Plan::of(graph).map_err(|_| Mismatch(Change::Topology, None))?;
        let mut plan = self.plan.lock();
        Arc::make_mut(&mut new).inherit(&plan)?;
        *plan = new;
        Ok(())
    }

    fn edit<T>(&self, node: &Node, change: impl FnOnce(&mut Step) -> Result<T>) -> Result<T> {
        change(Plan::find(&mut self.plan.lock(), node.id).ok_or(Error::InvalidValue)?)
    }

    pub fn launch(&self, stream: &Stream) -> Result {
        let plan = self.plan.lock().clone();
        if stream.is_capturing()? {
            return stream.enqueue(Operation::Graph(plan.to_graph()?));
        }
        let mut latest = self.latest.lock();
        plan.check_memory(self.flags & Executable::AUTO_FREE != 0)?;
        let start = Task::held(stream.next_origin(), None);
        start.set_priority(stream.priority.load(Relaxed));
        let end = plan.spawn(&stream.context, &start)?;
        latest.replace(end.clone()).inspect(|previous| start.follow(previous));
        drop(latest);
        // A GPU queues many launches of even a large graph.
        stream.splice(&start, &end, 1 + plan.steps.len() / 8);
        Ok(())
    }
}

fn forbidden_change(old: &Operation, new: &Operation) -> Option<Change> {
    let rows = |fill: &Fill| (fill.height, (fill.height > 1).then_some((fill.width, fill.pitch, fill.element)));
    match (old, new) {
        (Operation::Kernel(old), Operation::Kernel(new)) => {
            let [from, to] = [old, new].map(|launch| launch.function().module.context.id);
            let attributes = (old.shape().cooperative != new.shape().cooperative).then_some(Change::Attributes);
            (from != to).then_some(Change::Context).or(attributes)
        }
        (Operation::Copy(old), Operation::Copy(new)) => {
            (old.memory_types() != new.memory_types()).then_some(Change::Parameters)
        }
        (Operation::Fill(old), Operation::Fill(new)) => (rows(old) != rows(new)).then_some(Change::Parameters),
        (Operation::Conditional(old), Operation::Conditional(new)) => {
            (old.control != new.control || old.bodies.len() != new.bodies.len()).then_some(Change::Parameters)
        }
        _ => (discriminant(old) != discriminant(new)).then_some(Change::NodeType),
    }
}

fn bodies_of(operation: &Operation) -> Result<Vec<Arc<Plan>>> {
    match operation {
        Operation::Graph(child) => Ok(vec![Plan::of(child)?]),
        Operation::Conditional(conditional) => {
            let bodies = conditional.bodies.iter().map(|body| Plan::of(body)).collect::<Result<Vec<_>>>()?;
            ensure(bodies.iter().all(|body| body.needs_no_host()), Error::NotSupported).map(|()| bodies)
        }
        _ => Ok(Vec::new()),
    }
}

impl Plan {
    fn of(graph: &Graph) -> Result<Arc<Plan>> {
        let contents = graph.contents.lock();
        let indices: HashMap<u64, usize> = contents.nodes.keys().copied().zip(0..).collect();
        let mut plan =
            Plan { conditions: contents.conditions.clone(), retained: contents.retained.clone(), ..Plan::default() };
        let mut followers = vec![Vec::new(); indices.len()];
        for (index, node) in contents.nodes.values().enumerate() {
            let after: Vec<usize> = contents.dependencies[&node.id].iter().map(|id| indices[id]).collect();
            after.iter().for_each(|&earlier| followers[earlier].push(index));
            let operation = node.operation();
            plan.steps.push(Step {
                node: node.clone(),
                name: node.id,
                bodies: bodies_of(&operation)?,
                operation,
                after,
                enabled: true,
            });
        }
        let mut blockers: Vec<usize> = plan.steps.iter().map(|step| step.after.len()).collect();
        let mut ready: Vec<usize> = (0..blockers.len()).rev().filter(|&index| blockers[index] == 0).collect();
        while let Some(index) = ready.pop() {
            plan.order.push(index);
            for &follower in &followers[index] {
                blockers[follower] -= 1;
                ready.extend((blockers[follower] == 0).then_some(follower));
            }
        }
        plan.leaves = (0..followers.len()).filter(|&index| followers[index].is_empty()).collect();
        let acyclic = plan.order.len() == plan.steps.len();
        valid(acyclic).map(|()| Arc::new(plan))
    }

    /// Whether a GPU could run it as the body of a conditional node.
    fn needs_no_host(&self) -> bool {
        use Operation::{Conditional, Copy, Empty, Fill, Graph, Kernel};
        self.steps.iter().all(|step| {
            matches!(step.operation, Empty | Kernel(_) | Copy(_) | Fill(_) | Graph(_) | Conditional(_))
                && step.bodies.iter().all(|body| body.needs_no_host())
        })
    }

    fn find(plan: &mut Arc<Plan>, name: u64) -> Option<&mut Step> {
        let steps = &mut Arc::make_mut(plan).steps;
        match steps.binary_search_by_key(&name, |step| step.name) {
            Ok(index) => Some(&mut steps[index]),
            Err(_) => steps.iter_mut().flat_map(|step| &mut step.bodies).find_map(|body| Plan::find(body, name)),
        }
    }

    /// Checks that this has the shape of `old`, and takes over what an update leaves alone.
    fn inherit(&mut self, old: &Plan) -> Result<(), Mismatch> {
        if self.steps.len() != old.steps.len() {
            return Err(Mismatch(Change::Topology, None));
        }
        for (step, old) in self.steps.iter_mut().zip(&old.steps) {
            let moved = (step.after != old.after).then_some(Change::Topology);
            if let Some(change) = moved.or_else(|| forbidden_change(&old.operation, &step.operation)) {
                return Err(Mismatch(change, Some(step.node.clone())));
            }
            (step.name, step.enabled) = (old.name, old.enabled);
            step.bodies.iter_mut().zip(&old.bodies).try_for_each(|(body, old)| Arc::make_mut(body).inherit(old))?;
        }
        Ok(())
    }

    fn to_graph(&self) -> Result<Arc<Graph>> {
        let (graph, mut nodes) = (Graph::new(), HashMap::<usize, Arc<Node>>::new());
        for &index in &self.order {
            let step = &self.steps[index];
            let operation = match &step.operation {
                _ if !step.enabled => Operation::Empty,
                Operation::Graph(_) => Operation::Graph(step.bodies[0].to_graph()?),
                Operation::Allocate(_) | Operation::Free(_) | Operation::Conditional(_) => {
                    return Err(Error::CaptureUnsupported);
                }
                operation => operation.clone(),
            };
            let after: Vec<_> = step.after.iter().map(|earlier| nodes[earlier].clone()).collect();
            nodes.insert(index, graph.add(operation, &after)?);
        }
        graph.retained(|retained| retained.clone_from(&self.retained));
        Ok(graph)
    }

    fn check_memory(&self, auto_free: bool) -> Result {
        self.steps.iter().try_for_each(|step| match &step.operation {
            Operation::Allocate(memory) if !auto_free => {
                let context = memory.allocation.context.upgrade().ok_or(Error::ContextIsDestroyed)?;
                ensure(!context.allocations.lock().contains_key(&memory.allocation.address), Error::InvalidValue)
            }
            _ => Ok(()),
        })
    }

    /// Makes the tasks of one run, which follow `start`. Returns the one that ends it.
    fn spawn(self: &Arc<Self>, context: &Arc<Context>, start: &Arc<Task>) -> Result<Arc<Task>> {
        let (origin, priority) = (start.origin, start.priority());
        // Kernels may fail to compile, and then nothing must have been started.
        let job = |step: &Step| match &step.operation {
            _ if !step.enabled => Ok(None),
            Operation::RecordEvent(_)
            | Operation::WaitEvent(_)
            | Operation::Allocate(_)
            | Operation::Free(_)
            | Operation::Graph(_) => Ok(None),
            Operation::Conditional(conditional) => Ok(Some(branch(
                conditional.control,
                conditional.condition.clone(),
                step.bodies.clone(),
                context.clone(),
                origin,
                priority,
            ))),
            operation => operation.job(context, origin.0),
        };
        let mut jobs = self.steps.iter().map(job).collect::<Result<Vec<_>>>()?;
        let conditions = self.conditions.clone();
        let reset = Then(move || {
            conditions
                .iter()
                .for_each(|condition| _ = condition.initial.map(|value| condition.value.store(value, Relaxed)));
            None
        });
        let start = if self.conditions.is_empty() {
            start.clone()
        } else {
            Task::spawn(origin, Some(Box::new(reset)), [start])
        };

        let mut tasks = vec![start.clone(); self.steps.len()];
        for &index in &self.order {
            let step = &self.steps[index];
            let task = match &step.operation {
                Operation::RecordEvent(event) => event.marker(origin),
                _ => Task::held(origin, jobs[index].take()),
            };
            step.after
                .iter()
                .map(|&earlier| &tasks[earlier])
                .chain(step.after.is_empty().then_some(&start))
                .for_each(|earlier| task.follow(earlier));
            task.set_priority(priority);
            tasks[index] = task.clone();
            match &step.operation {
                Operation::Graph(_) => tasks[index] = step.bodies[0].spawn(context, &task)?,
                Operation::WaitEvent(event) => event.task()?.iter().for_each(|recorded| task.follow(recorded)),
                Operation::Allocate(memory) => {
                    _ = memory.allocation.context.upgrade().map(|owner| owner.adopt(memory.allocation.clone()))
                }
                Operation::Free(address) => _ = Task::spawn(origin, Some(dropping(Context::disown(*address))), [&task]),
                _ => {}
            }
            task.release();
        }
        Ok(Task::spawn(
            origin,
            Some(dropping(self.clone())),
            self.leaves.iter().map(|&leaf| &tasks[leaf]).chain([&start]),
        ))
    }
}

/// The job of a conditional node, which makes the tasks of a body each time that it is to run.
fn branch(
    control: Control,
    condition: Arc<Condition>,
    bodies: Vec<Arc<Plan>>,
    context: Arc<Context>,
    origin: (u64, u64),
    priority: i32,
) -> Box<dyn Job> {
    let decided = AtomicBool::new(false);
    Box::new(Then(move || {
        let body = match control {
            _ if context.has_failed() => None,
            Control::While => bodies.first().filter(|_| condition.get() != 0),
            _ if decided.swap(true, Relaxed) => None,
            Control::If => bodies.get(usize::from(condition.get() == 0)),
            Control::Switch => bodies.get(condition.get()),
        }?;
        let start = Task::held(origin, None);
        start.set_priority(priority);
        let end = body.spawn(&context, &start).inspect_err(|&error| _ = context.fail_quietly(error)).ok()?;
        start.release();
        Some(end)
    }))
}

//! Adding nodes to graphs, and turning their parameters into operations and back.

use std::collections::BTreeMap;
use std::sync::Weak;

use parking_lot::Mutex;

use super::copy::Copy3D;
use super::function::FunctionObject;
use super::graph::{Edge, Nodes, dependencies};
use super::launch::{
    AttributeValue, COOPERATIVE, HostCallback, RawArguments, check_attribute, host_function, kernel_launch,
};
use super::pool::{PoolProperties, RawProperties};
use super::prelude::*;
use super::stream::{RawWordOperation, copy_attributes, describe_word, get_attribute, set_attribute, words};

/// The key of the note that holds the array which a node's parameters point to.
const LENT: u32 = 0x100;
const MEMORY_ALLOCATION: u32 = 10;
const CONDITIONAL: u32 = 13;

/// The conditions that have been made, by the number that kernels know them by.
static CONDITIONS: Mutex<BTreeMap<u64, Weak<Condition>>> = Mutex::new(BTreeMap::new());

#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelV1 {
    function: Handle<FunctionObject>,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    arguments: RawArguments,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct KernelV2 {
    first: KernelV1,
    kernel: Handle<FunctionObject>,
    context: Handle<Session>,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawFill {
    address: usize,
    pitch: usize,
    value: u32,
    element: u32,
    width: usize,
    height: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawHost {
    function: HostCallback,
    data: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawWords {
    context: Handle<Session>,
    count: u32,
    operations: Ptr<RawWordOperation>,
    flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawAllocation {
    pool: PoolProperties,
    accesses: [usize; 2],
    size: usize,
    address: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct RawConditional {
    condition: u64,
    control: u32,
    count: u32,
    bodies: usize,
}

/// A `CUgraphNodeParams`: the type in the first of these, and the parameters from the second on.
pub type AnyNode = Ptr<[u32; 4]>;

/// A record that describes what a node does.
pub trait Parameters: Copy {
    fn operation(self) -> Result<Operation>;
}

entry_points! {
    cuGraphAddEmptyNode 10000 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize) {
        add(node, graph, after, count, Operation::Empty)
    }
    cuGraphAddKernelNode 10000 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, kernel: Ptr<KernelV1>) {
        add(node, graph, after, count, read(kernel)?)
    }
    cuGraphAddKernelNode_v2 12000
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, kernel: Ptr<KernelV2>) {
        add(node, graph, after, count, read(kernel)?)
    }
    cuGraphAddMemcpyNode 10000 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, copy: Ptr<Copy3D>) {
        add(node, graph, after, count, read(copy)?)
    }
    cuGraphAddMemsetNode 10000 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, fill: Ptr<RawFill>) {
        add(node, graph, after, count, read(fill)?)
    }
    cuGraphAddHostNode 10000 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, host: Ptr<RawHost>) {
        add(node, graph, after, count, read(host)?)
    }
    cuGraphAddBatchMemOpNode 11070
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, batch: Ptr<RawWords>) {
        add(node, graph, after, count, read(batch)?)
    }
    cuGraphAddChildGraphNode 10000
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, child: Handle<Graph>) {
        add(node, graph, after, count, child.operation()?)
    }
    cuGraphAddEventRecordNode 11010
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, event: Handle<Event>) {
        add(node, graph, after, count, Operation::RecordEvent(event.get()?))
    }
    cuGraphAddEventWaitNode 11010
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, event: Handle<Event>) {
        add(node, graph, after, count, Operation::WaitEvent(event.get()?))
    }
    cuGraphAddMemAllocNode 11040
    (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, allocation: Ptr<RawAllocation>) {
        add(node, graph, after, count, allocate(allocation)?)
    }
    cuGraphAddMemFreeNode 11040 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, address: Address) {
        add(node, graph, after, count, free(address.address())?)
    }
    cuGraphAddNode 12020 (node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, any: AnyNode) {
        add_any(node, graph, after, count, any)
    }
    cuGraphAddNode_v2 12030
    (node: Nodes, graph: Handle<Graph>, after: Nodes, edges: Ptr<Edge>, count: usize, any: AnyNode) {
        dependencies(after, edges, count).and_then(|_| add_any(node, graph, after, count, any))
    }
    cuGraphConditionalHandleCreate 12030
    (handle: Ptr<u64>, graph: Handle<Graph>, _context: Handle<Session>, initial: u32, flags: u32) {
        let condition = valid(flags < 2).and(graph.get())?.new_condition((flags == 1).then_some(initial));
        let mut conditions = CONDITIONS.lock();
        conditions.retain(|_, condition| condition.strong_count() > 0);
        conditions.insert(condition.address() as u64, Arc::downgrade(&condition));
        handle.set(condition.address() as u64)
    }

    cuGraphKernelNodeSetParams 10000 (node: Handle<Node>, kernel: Ptr<KernelV1>) {
        node.get()?.set_operation(read(kernel)?)
    }
    cuGraphKernelNodeSetParams_v2 12000 (node: Handle<Node>, kernel: Ptr<KernelV2>) {
        node.get()?.set_operation(read(kernel)?)
    }
    cuGraphMemcpyNodeSetParams 10000 (node: Handle<Node>, copy: Ptr<Copy3D>) { node.get()?.set_operation(read(copy)?) }
    cuGraphMemsetNodeSetParams 10000 (node: Handle<Node>, fill: Ptr<RawFill>) { node.get()?.set_operation(read(fill)?) }
    cuGraphHostNodeSetParams 10000 (node: Handle<Node>, host: Ptr<RawHost>) { node.get()?.set_operation(read(host)?) }
    cuGraphBatchMemOpNodeSetParams 11070 (node: Handle<Node>, batch: Ptr<RawWords>) {
        node.get()?.set_operation(read(batch)?)
    }
    cuGraphEventRecordNodeSetEvent 11010 (node: Handle<Node>, event: Handle<Event>) {
        node.get()?.set_operation(Operation::RecordEvent(event.get()?))
    }
    cuGraphEventWaitNodeSetEvent 11010 (node: Handle<Node>, event: Handle<Event>) {
        node.get()?.set_operation(Operation::WaitEvent(event.get()?))
    }
    cuGraphNodeSetParams 12020 (node: Handle<Node>, any: AnyNode) { node.get()?.set_operation(replacement(any)?) }

    cuGraphNodeGetType 10000 (node: Handle<Node>, kind: Ptr<u32>) { kind.set(node_type(&node.get()?.operation()).0) }
    cuGraphKernelNodeGetParams 10000 (node: Handle<Node>, kernel: Ptr<KernelV1>) {
        kernel.set(describe_kernel(node)?.first)
    }
    cuGraphKernelNodeGetParams_v2 12000 (node: Handle<Node>, kernel: Ptr<KernelV2>) {
        kernel.set(describe_kernel(node)?)
    }
    cuGraphMemcpyNodeGetParams 10000 (node: Handle<Node>, copy: Ptr<Copy3D>) {
        let Operation::Copy(transfer) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        copy.set(Copy3D::of(&transfer))
    }
    cuGraphMemsetNodeGetParams 10000 (node: Handle<Node>, raw: Ptr<RawFill>) {
        let Operation::Fill(fill) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        let Fill { address, pitch, value, width, height, .. } = fill;
        raw.set(RawFill { address, pitch, value, element: fill.element as u32, width, height })
    }
    cuGraphHostNodeGetParams 10000 (node: Handle<Node>, host: Ptr<[usize; 2]>) {
        let Operation::Host(function) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        host.set(function.tag)
    }
    cuGraphBatchMemOpNodeGetParams 11070 (node: Handle<Node>, batch: Ptr<RawWords>) {
        let Operation::Words(words) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        let operations = Ptr::lend(node.set_note(LENT, words.iter().flat_map(describe_word).collect())?);
        batch.set(RawWords {
            context: crate::contexts::current_handle(),
            count: words.len() as u32,
            operations,
            flags: 0,
        })
    }
    cuGraphChildGraphNodeGetGraph 10000 (node: Handle<Node>, graph: Ptr<Handle<Graph>>) {
        let Operation::Graph(child) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        graph.set(Handle::lend(&child))
    }
    cuGraphEventRecordNodeGetEvent 11010 (node: Handle<Node>, handle: Ptr<Handle<Event>>) {
        let Operation::RecordEvent(event) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        handle.set(Handle::from_id(event.id))
    }
    cuGraphEventWaitNodeGetEvent 11010 (node: Handle<Node>, handle: Ptr<Handle<Event>>) {
        let Operation::WaitEvent(event) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        handle.set(Handle::from_id(event.id))
    }
    cuGraphMemAllocNodeGetParams 11040 (node: Handle<Node>, raw: Ptr<RawAllocation>) {
        let Operation::Allocate(memory) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        let pool = PoolProperties {
            memory: RawProperties::of(memory.properties),
            windows_security: 0,
            max_size: 0,
            reserved: [0; 7],
        };
        raw.set(RawAllocation {
            pool,
            accesses: [0; 2],
            size: memory.allocation.size,
            address: memory.allocation.address,
        })
    }
    cuGraphMemFreeNodeGetParams 11040 (node: Handle<Node>, address: Ptr<usize>) {
        let Operation::Free(freed) = node.get()?.operation() else { return Err(Error::InvalidValue) };
        address.set(freed)
    }

    cuGraphKernelNodeGetAttribute 11000 (node: Handle<Node>, id: u32, value: Ptr<AttributeValue>) {
        let cooperative = launch_of(node)?.shape().cooperative;
        get_attribute(node, id, value, (id == COOPERATIVE && cooperative).into())
    }
    cuGraphKernelNodeSetAttribute 11000 (node: Handle<Node>, id: u32, value: Ptr<AttributeValue>) {
        check_attribute(id, value.get()?)?;
        let cooperative =
            if id == COOPERATIVE { value.cast::<i32>().get()? != 0 } else { launch_of(node)?.shape().cooperative };
        set_cooperative(node, cooperative).and_then(|()| set_attribute(node, id, value))
    }
    cuGraphKernelNodeCopyAttributes 11000 (to: Handle<Node>, from: Handle<Node>) {
        set_cooperative(to, launch_of(from)?.shape().cooperative).and_then(|()| copy_attributes(to, from))
    }
}

impl Parameters for KernelV1 {
    fn operation(self) -> Result<Operation> {
        KernelV2 { first: self, kernel: Handle::default(), context: Handle::default() }.operation()
    }
}

impl Parameters for KernelV2 {
    fn operation(self) -> Result<Operation> {
        let KernelV1 { function, grid, block, shared, arguments } = self.first;
        let function = if function.is_null() {
            self.kernel.function_in(|| Session::given(self.context))
        } else {
            function.function()
        }?;
        let arguments = arguments.pack(&function)?;
        kernel_launch(function, Shape { grid, block, dynamic_shared: shared, cooperative: false }, arguments)
    }
}

impl Parameters for Copy3D {
    fn operation(self) -> Result<Operation> {
        self.transfer().map(Operation::Copy)
    }
}

impl Parameters for RawFill {
    fn operation(self) -> Result<Operation> {
        Fill::new(self.address, self.pitch, self.value, self.element as usize, self.width, self.height)
            .map(Operation::Fill)
    }
}

impl Parameters for RawHost {
    fn operation(self) -> Result<Operation> {
        host_function(self.function, self.data)
    }
}

impl Parameters for RawWords {
    fn operation(self) -> Result<Operation> {
        words(self.operations.slice(self.count as usize)?)
    }
}

impl Parameters for Handle<Graph> {
    fn operation(self) -> Result<Operation> {
        self.get()?.duplicate().map(Operation::Graph)
    }
}

pub fn read<T: Parameters>(parameters: Ptr<T>) -> Result<Operation> {
    Runtime::get().and(parameters.get())?.operation()
}

/// The number and name of a `CUgraphNodeType`.
pub fn node_type(operation: &Operation) -> (u32, &'static str) {
    match operation {
        Operation::Kernel(_) => (0, "KERNEL"),
        Operation::Copy(_) => (1, "MEMCPY"),
        Operation::Fill(_) => (2, "MEMSET"),
        Operation::Host(_) => (3, "HOST"),
        Operation::Graph(_) => (4, "GRAPH"),
        Operation::Empty => (5, "EMPTY"),
        Operation::WaitEvent(_) => (6, "WAIT_EVENT"),
        Operation::RecordEvent(_) => (7, "EVENT_RECORD"),
        Operation::Allocate(_) => (MEMORY_ALLOCATION, "MEM_ALLOC"),
        Operation::Free(_) => (11, "MEM_FREE"),
        Operation::Words(_) => (12, "BATCH_MEM_OP"),
        Operation::Conditional(_) => (CONDITIONAL, "CONDITIONAL"),
    }
}

/// The operation of any node whose parameters can be replaced.
pub fn replacement(any: AnyNode) -> Result<Operation> {
    let parameters = any.at(1);
    let event = || parameters.cast::<Handle<Event>>().get()?.get();
    match any.get()?[0] {
        0 => read(parameters.cast::<KernelV2>()),
        1 => read(any.at(2).cast::<Copy3D>()),
        2 => read(parameters.cast::<RawFill>()),
        3 => read(parameters.cast::<RawHost>()),
        4 if parameters.get()?[2] == 1 => parameters.cast::<Handle<Graph>>().get()?.release().map(|moved| {
            Handle::lend(&moved);
            Operation::Graph(moved)
        }),
        4 => read(parameters.cast::<Handle<Graph>>()),
        5 => Ok(Operation::Empty),
        6 => event().map(Operation::WaitEvent),
        7 => event().map(Operation::RecordEvent),
        8 | 9 => Err(refuse("a node for an external semaphore", "the device has no graphics")),
        12 => read(parameters.cast::<RawWords>()),
        _ => Err(Error::InvalidValue),
    }
}

fn add(node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, operation: Operation) -> Result {
    node.create(|| Ok(Handle::lend(&graph.get()?.add(operation, &dependencies(after, Ptr::NULL, count)?)?)))
}

fn add_any(node: Nodes, graph: Handle<Graph>, after: Nodes, count: usize, any: AnyNode) -> Result {
    let operation = match any.get()?[0] {
        MEMORY_ALLOCATION => allocate(any.at(1).cast())?,
        11 => free(any.at(1).cast().get()?)?,
        CONDITIONAL => {
            let raw: RawConditional = any.at(1).cast().get()?;
            let conditional = raw.conditional()?;
            let handles = conditional.bodies.iter().map(|body| Handle::lend(body).bits()).collect();
            add(node, graph, after, count, Operation::Conditional(conditional))?;
            return any.at(1).cast().set(RawConditional { bodies: node.get()?.set_note(LENT, handles)?, ..raw });
        }
        _ => replacement(any)?,
    };
    add(node, graph, after, count, operation)
}

impl RawConditional {
    fn conditional(self) -> Result<Conditional> {
        let condition = CONDITIONS.lock().get(&self.condition).and_then(Weak::upgrade).ok_or(Error::InvalidValue)?;
        let control = match (self.control, self.count) {
            (0, 1 | 2) => Control::If,
            (1, 1) => Control::While,
            (2, 1..=0xffff) => Control::Switch,
            _ => return Err(Error::InvalidValue),
        };
        Ok(Conditional { condition, control, bodies: (0..self.count).map(|_| Graph::new()).collect() })
    }
}

fn allocate(parameters: Ptr<RawAllocation>) -> Result<Operation> {
    let raw = parameters.get()?;
    let properties = valid(raw.size > 0).and(raw.pool.memory.get())?;
    let session = Session::on_device(properties.location)?;
    let memory = GraphMemory::new(&session.context, raw.size, properties)?;
    parameters.set(RawAllocation { address: memory.allocation.address, ..raw }).map(|()| Operation::Allocate(memory))
}

fn free(address: usize) -> Result<Operation> {
    let allocation = Allocation::holding(address, 1)?;
    valid(allocation.address == address && matches!(allocation.kind, Kind::Graph)).map(|()| Operation::Free(address))
}

fn launch_of(node: Handle<Node>) -> Result<KernelLaunch> {
    if let Operation::Kernel(launch) = node.get()?.operation() { Ok(launch) } else { Err(Error::InvalidValue) }
}

fn set_cooperative(node: Handle<Node>, cooperative: bool) -> Result {
    node.get()?.edit_launch(|launch| launch.set_cooperative(cooperative))
}

fn describe_kernel(node: Handle<Node>) -> Result<KernelV2> {
    let launch = launch_of(node)?;
    let (function, &Shape { grid, block, dynamic_shared, .. }) = (launch.function(), launch.shape());
    let start = launch.arguments().bytes().as_ptr() as u64;
    let each = node.set_note(
        LENT,
        function.interface().parameters.iter().map(|parameter| start + u64::from(parameter.offset)).collect(),
    )?;
    let arguments = RawArguments { each: Ptr::lend(each), extra: Ptr::NULL };
    let first = KernelV1 { function: FunctionObject::handle(function), grid, block, shared: dynamic_shared, arguments };
    Ok(KernelV2 { first, kernel: Handle::default(), context: Handle::from_id(function.module.context.id) })
}

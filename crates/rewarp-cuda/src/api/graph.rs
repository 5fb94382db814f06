//! Graphs and their edges, capture, and the objects that graphs keep alive.

use std::fmt::Write;

use parking_lot::Mutex;

use super::device::device;
use super::graph_node::node_type;
use super::launch::HostCallback;
use super::prelude::*;
use crate::handles::revoke;

const MODES: [CaptureMode; 3] = [CaptureMode::Global, CaptureMode::ThreadLocal, CaptureMode::Relaxed];
/// The keys of notes, above those of attributes.
const FRONTIER: u32 = 0x100;
const FRONTIER_EDGES: u32 = 0x101;

/// A `CUgraphEdgeData`. Only the default, zero, has a meaning before sm_90.
pub type Edge = u64;
pub type Nodes = Ptr<Handle<Node>>;

struct UserObject {
    id: u64,
    destructor: extern "C" fn(usize),
    data: usize,
    /// The program's count of references, and while that is above zero the object itself.
    held: Mutex<(u32, Option<Arc<UserObject>>)>,
}

objects!(Graph => InvalidValue, Node => InvalidValue, UserObject => InvalidValue);

entry_points! {
    cuGraphCreate 10000 (graph: Ptr<Handle<Graph>>, flags: u32) {
        Runtime::get().and(valid(flags == 0)).and_then(|()| graph.create(|| Ok(Handle::own(Graph::new(), None))))
    }
    cuGraphDestroy 10000 (graph: Handle<Graph>) { graph.release().map(drop) }
    cuGraphClone 10000 (clone: Ptr<Handle<Graph>>, graph: Handle<Graph>) {
        clone.create(|| Ok(Handle::own(graph.get()?.duplicate()?, None)))
    }
    cuGraphNodeFindInClone 10000 (found: Nodes, node: Handle<Node>, clone: Handle<Graph>) {
        let original = Some(node.get()?.id);
        found.set(Handle::lend(
            clone.get()?.nodes().iter().find(|node| node.original == original).ok_or(Error::InvalidValue)?,
        ))
    }
    cuGraphDestroyNode 10000 (node: Handle<Node>) {
        let node = node.get()?;
        node.remove().map(|()| revoke(node.id..node.id + 1))
    }
    cuGraphGetNodes 10000 (graph: Handle<Graph>, nodes: Nodes, count: Ptr<usize>) {
        list(nodes, Ptr::NULL, count, graph.get()?.nodes())
    }
    cuGraphGetRootNodes 10000 (graph: Handle<Graph>, nodes: Nodes, count: Ptr<usize>) {
        list(nodes, Ptr::NULL, count, graph.get()?.roots())
    }
    cuGraphGetEdges 10000 (graph: Handle<Graph>, from: Nodes, to: Nodes, count: Ptr<usize>) {
        list_edges(graph, from, to, Ptr::NULL, count)
    }
    cuGraphGetEdges_v2 12030 (graph: Handle<Graph>, from: Nodes, to: Nodes, edges: Ptr<Edge>, count: Ptr<usize>) {
        list_edges(graph, from, to, edges, count)
    }
    cuGraphNodeGetDependencies 10000 (node: Handle<Node>, nodes: Nodes, count: Ptr<usize>) {
        list(nodes, Ptr::NULL, count, node.get()?.dependencies()?)
    }
    cuGraphNodeGetDependencies_v2 12030 (node: Handle<Node>, nodes: Nodes, edges: Ptr<Edge>, count: Ptr<usize>) {
        list(nodes, edges, count, node.get()?.dependencies()?)
    }
    cuGraphNodeGetDependentNodes 10000 (node: Handle<Node>, nodes: Nodes, count: Ptr<usize>) {
        list(nodes, Ptr::NULL, count, node.get()?.dependents()?)
    }
    cuGraphNodeGetDependentNodes_v2 12030 (node: Handle<Node>, nodes: Nodes, edges: Ptr<Edge>, count: Ptr<usize>) {
        list(nodes, edges, count, node.get()?.dependents()?)
    }
    cuGraphAddDependencies 10000 (graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) {
        set_edges(graph, from, to, Ptr::NULL, count, true)
    }
    cuGraphAddDependencies_v2 12030 (graph: Handle<Graph>, from: Nodes, to: Nodes, edges: Ptr<Edge>, count: usize) {
        set_edges(graph, from, to, edges, count, true)
    }
    cuGraphRemoveDependencies 10000 (graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) {
        set_edges(graph, from, to, Ptr::NULL, count, false)
    }
    cuGraphRemoveDependencies_v2 12030 (graph: Handle<Graph>, from: Nodes, to: Nodes, edges: Ptr<Edge>, count: usize) {
        set_edges(graph, from, to, edges, count, false)
    }
    cuGraphDebugDotPrint 11030 (graph: Handle<Graph>, path: Text, _flags: u32) {
        std::fs::write(path.path()?, format!("digraph dot {{\n{}}}\n", dot(&*graph.get()?)))
            .map_err(|_| Error::OperatingSystem)
    }

    cuDeviceGetGraphMemAttribute 11040 (ordinal: i32, attribute: u32, value: Ptr<u64>) {
        let gauge = *GRAPH_MEMORY.lock().entry(device(ordinal)?.ordinal).or_default();
        valid(attribute < 4)
            .and_then(|()| value.set(if attribute.is_multiple_of(2) { gauge.current } else { gauge.high }))
    }
    cuDeviceSetGraphMemAttribute 11040 (ordinal: i32, attribute: u32, value: Ptr<u64>) {
        valid(matches!(attribute, 1 | 3) && value.get()? == 0)?;
        GRAPH_MEMORY.lock().entry(device(ordinal)?.ordinal).and_modify(|gauge| gauge.high = gauge.current);
        Ok(())
    }
    // A graph's memory goes back with the graph, so none is ever left to trim.
    cuDeviceGraphMemTrim 11040 (ordinal: i32) { device(ordinal).map(drop) }

    cuStreamBeginCapture 10000 | cuStreamBeginCapture_ptsz (stream: Handle<Stream>) {
        stream.stream()?.begin_capture(None, Vec::new(), CaptureMode::Global)
    }
    cuStreamBeginCapture_v2 10010 | cuStreamBeginCapture_v2_ptsz (stream: Handle<Stream>, mode: u32) {
        stream.stream()?.begin_capture(None, Vec::new(), capture_mode(mode)?)
    }
    cuStreamBeginCaptureToGraph 12030 | cuStreamBeginCaptureToGraph_ptsz
    (stream: Handle<Stream>, graph: Handle<Graph>, after: Nodes, edges: Ptr<Edge>, count: usize, mode: u32) {
        stream.stream()?.begin_capture(Some(graph.get()?), dependencies(after, edges, count)?, capture_mode(mode)?)
    }
    cuStreamEndCapture 10000 | cuStreamEndCapture_ptsz (stream: Handle<Stream>, handle: Ptr<Handle<Graph>>) {
        let stream = stream.stream()?;
        let is_new = stream.membership().is_some_and(|member| member.capture.made_graph);
        handle.offer(Handle::default());
        let graph = stream.end_capture()?;
        handle.offer(if is_new && !handle.is_null() { Handle::own(graph, None) } else { Handle::lend(&graph) });
        Ok(())
    }
    cuThreadExchangeStreamCaptureMode 10010 (mode: Ptr<u32>) {
        mode.set(Capture::exchange_thread_mode(capture_mode(mode.get()?)?) as u32)
    }
    cuStreamIsCapturing 10000 | cuStreamIsCapturing_ptsz (stream: Handle<Stream>, status: Ptr<u32>) {
        capture_info(stream, status, Ptr::NULL, Ptr::NULL, [Ptr::NULL; 3])
    }
    cuStreamGetCaptureInfo 10010 | cuStreamGetCaptureInfo_ptsz
    (stream: Handle<Stream>, status: Ptr<u32>, id: Ptr<u64>) {
        capture_info(stream, status, id, Ptr::NULL, [Ptr::NULL; 3])
    }
    cuStreamGetCaptureInfo_v2 11030 | cuStreamGetCaptureInfo_v2_ptsz (
        stream: Handle<Stream>, status: Ptr<u32>, id: Ptr<u64>, graph: Ptr<Handle<Graph>>, nodes: Ptr<usize>,
        count: Ptr<usize>
    ) {
        capture_info(stream, status, id, graph, [nodes, Ptr::NULL, count])
    }
    cuStreamGetCaptureInfo_v3 12030 | cuStreamGetCaptureInfo_v3_ptsz (
        stream: Handle<Stream>, status: Ptr<u32>, id: Ptr<u64>, graph: Ptr<Handle<Graph>>, nodes: Ptr<usize>,
        edges: Ptr<usize>, count: Ptr<usize>
    ) { capture_info(stream, status, id, graph, [nodes, edges, count]) }
    cuStreamUpdateCaptureDependencies 11030 | cuStreamUpdateCaptureDependencies_ptsz
    (stream: Handle<Stream>, nodes: Nodes, count: usize, flags: u32) {
        valid(flags < 2).and(stream.stream())?.extend_frontier(dependencies(nodes, Ptr::NULL, count)?, flags == 1)
    }
    cuStreamUpdateCaptureDependencies_v2 12030 | cuStreamUpdateCaptureDependencies_v2_ptsz
    (stream: Handle<Stream>, nodes: Nodes, edges: Ptr<Edge>, count: usize, flags: u32) {
        valid(flags < 2).and(stream.stream())?.extend_frontier(dependencies(nodes, edges, count)?, flags == 1)
    }

    cuUserObjectCreate 11030
    (handle: Ptr<Handle<UserObject>>, data: usize, destructor: HostCallback, count: u32, flags: u32) {
        Runtime::get().and(valid(flags == 1 && count as i32 > 0))?;
        let destructor = destructor.ok_or(Error::InvalidValue)?;
        handle.create(|| {
            let object = Arc::new(UserObject { id: new_ids(1), destructor, data, held: Mutex::default() });
            object.count(count.into()).map(|()| Handle::lend(&object))
        })
    }
    cuUserObjectRetain 11030 (object: Handle<UserObject>, count: u32) { object.get()?.count(count.into()) }
    cuUserObjectRelease 11030 (object: Handle<UserObject>, count: u32) { object.get()?.count(-i64::from(count)) }
    cuGraphRetainUserObject 11030 (graph: Handle<Graph>, object: Handle<UserObject>, count: u32, flags: u32) {
        let (graph, object) = (graph.get()?, object.get()?);
        valid(flags < 2 && (1..=1 << 24).contains(&count))?;
        if flags == 1 {
            object.count(-i64::from(count))?;
        }
        graph.retained(|retained| retained.extend(std::iter::repeat_n(object as Retained, count as usize)));
        Ok(())
    }
    cuGraphReleaseUserObject 11030 (graph: Handle<Graph>, object: Handle<UserObject>, count: u32) {
        let object: Retained = object.get()?;
        graph.get()?.retained(|retained| {
            valid(count > 0 && retained.iter().filter(|other| Arc::ptr_eq(other, &object)).count() >= count as usize)?;
            retained.extract_if(.., |other| Arc::ptr_eq(other, &object)).take(count as usize).for_each(drop);
            Ok(())
        })
    }
}

impl UserObject {
    fn count(self: &Arc<Self>, change: i64) -> Result {
        let mut held = self.held.lock();
        let count =
            u32::try_from(i64::from(held.0) + change).ok().filter(|_| change != 0).ok_or(Error::InvalidValue)?;
        *held = (count, (count > 0).then(|| self.clone()));
        Ok(())
    }
}

impl Drop for UserObject {
    fn drop(&mut self) {
        (self.destructor)(self.data);
    }
}

fn capture_mode(mode: u32) -> Result<CaptureMode> {
    MODES.get(mode as usize).copied().ok_or(Error::InvalidValue)
}

pub fn dependencies(nodes: Nodes, edges: Ptr<Edge>, count: usize) -> Result<Vec<Arc<Node>>> {
    if (0..count).any(|index| edges.at(index).get().is_ok_and(|edge| edge != 0)) {
        return Err(refuse("a programmatic edge", "it needs sm_90; use a default edge"));
    }
    nodes.slice(count)?.iter().map(|node| node.get()).collect()
}

fn set_edges(graph: Handle<Graph>, from: Nodes, to: Nodes, edges: Ptr<Edge>, count: usize, present: bool) -> Result {
    let (graph, from, to) = (graph.get()?, dependencies(from, edges, count)?, dependencies(to, edges, count)?);
    from.iter().zip(&to).try_for_each(|(from, to)| graph.set_edge(from, to, present))
}

fn list(handles: Nodes, edges: Ptr<Edge>, count: Ptr<usize>, nodes: Vec<Arc<Node>>) -> Result {
    valid(edges.is_null() || !handles.is_null())?;
    handles.list(count, nodes.iter().map(Handle::lend).collect())?;
    count.get().map(|count| (0..count).for_each(|index| edges.at(index).offer(0)))
}

fn list_edges(graph: Handle<Graph>, from: Nodes, to: Nodes, edges: Ptr<Edge>, count: Ptr<usize>) -> Result {
    valid(from.is_null() == to.is_null())?;
    let ((sources, targets), room) = (graph.get()?.edges().into_iter().unzip(), count.get()?);
    list(from, edges, count, sources)?;
    count.set(room).and_then(|()| list(to, edges, count, targets))
}

fn capture_info(
    stream: Handle<Stream>,
    status: Ptr<u32>,
    id: Ptr<u64>,
    graph: Ptr<Handle<Graph>>,
    [nodes, edges, count]: [Ptr<usize>; 3],
) -> Result {
    let stream = stream.stream()?;
    valid(edges.is_null() || !nodes.is_null())?;
    if stream.kind == StreamKind::Legacy {
        Capture::refuse_legacy(&stream.context, false)?;
    }
    let Some(Membership { capture, frontier, .. }) = stream.membership() else { return status.set(0) };
    id.offer(capture.id);
    graph.offer(Handle::lend(&capture.graph));
    count.offer(frontier.len());
    let owner = Handle::<Stream>::from_id(stream.id);
    if !nodes.is_null() {
        nodes.set(owner.set_note(FRONTIER, frontier.iter().map(|node| Handle::lend(node).bits()).collect())?)?;
        edges.offer(owner.set_note(FRONTIER_EDGES, vec![0; frontier.len()])?);
    }
    status.set(if capture.check().is_ok() { 1 } else { 2 })
}

fn dot(graph: &Graph) -> String {
    let mut text = String::new();
    for node in graph.nodes() {
        let operation = node.operation();
        let (label, children) = match &operation {
            Operation::Kernel(launch) => (launch.function().interface().name.as_str(), &[][..]),
            Operation::Graph(child) => (node_type(&operation).1, std::slice::from_ref(child)),
            Operation::Conditional(conditional) => (node_type(&operation).1, &conditional.bodies[..]),
            _ => (node_type(&operation).1, &[][..]),
        };
        let _ = writeln!(text, "node_{} [label={label:?}];", node.id);
        for child in children {
            let _ = writeln!(text, "subgraph cluster_{} {{\nlabel=\"node_{}\";\n{}}}", child.id, node.id, dot(child));
        }
    }
    text.extend(graph.edges().iter().map(|(from, to)| format!("node_{} -> node_{};\n", from.id, to.id)));
    text
}

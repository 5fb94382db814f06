//! Runs hand-written kernels through the whole runtime, with one worker and with several.

mod server;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use libtest_mimic::{Trial, run};
use rewarp_runtime::*;

macro_rules! cases {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}

type Case = fn(&Fixture);

const CASES: &[(&str, Case)] = cases![
    every_block_runs_once,
    code_may_call_the_c_library,
    streams_keep_their_order_under_many_threads,
    a_waiting_kernel_lets_other_streams_and_the_host_go_on,
    a_resident_grid_can_synchronise,
    a_fault_is_sticky_until_a_reset,
    a_crash_of_the_compiler_is_an_error,
    large_copies_and_fills_arrive_whole,
    a_graph_loops_while_its_condition_holds,
    a_pool_reuses_memory_in_stream_order,
];

/// Each case has a process of its own, since the number of workers is fixed for a process.
fn main() {
    let executable = std::env::current_exe().unwrap();
    let first = std::env::args().nth(1).unwrap_or_default();
    if first == "compile-server" {
        return server::serve();
    }
    if let Some((_, case)) = CASES.iter().find(|(name, _)| first.strip_prefix("--case=") == Some(name)) {
        let context = Context::new(&Runtime::start().unwrap().devices[0], 0);
        return case(&Fixture { stream: Stream::new(&context, StreamKind::Legacy, 0), context });
    }
    let trial = |name: &'static str, threads: &'static str| {
        let mut command = Command::new(&executable);
        command.arg(format!("--case={name}")).env("REWARP_COMPILER", &executable);
        command.envs([("REWARP_THREADS", threads), ("CUDA_CACHE_DISABLE", "1")]);
        Trial::test(format!("{name}::{threads}"), move || {
            let output = command.output()?;
            if output.status.success() { Ok(()) } else { Err(format!("{output:?}").into()) }
        })
    };
    let trials = CASES.iter().flat_map(|(name, _)| ["1", "2", "5"].map(|threads| trial(name, threads)));
    run(&libtest_mimic::Arguments::from_args(), trials.collect()).exit();
}

struct Fixture {
    context: Arc<Context>,
    stream: Arc<Stream>,
}

impl Fixture {
    fn kernel(&self, name: &str) -> impl Fn([u32; 3], usize, usize) -> Operation + Sync {
        let program = Program::new(Runtime::get().unwrap(), vec![name.into()]).unwrap();
        let function = Module::new(&self.context, &program).unwrap().function(0);
        move |grid, first, second| {
            let arguments = Arguments::new(&function, |bytes| {
                bytes.copy_from_slice([first, second].map(usize::to_le_bytes).as_flattened());
                Ok(())
            });
            let shape = Shape { grid, block: [1; 3], ..Shape::default() };
            // SAFETY: each case passes memory that outlives it, or an address at which nothing is mapped.
            Operation::Kernel(unsafe { KernelLaunch::new(function.clone(), shape, arguments.unwrap()) }.unwrap())
        }
    }

    fn new_stream(&self) -> Arc<Stream> {
        Stream::new(&self.context, StreamKind::NonBlocking, 0)
    }
}

const ONE: [u32; 3] = [1; 3];

fn words(count: usize) -> (&'static [AtomicU32], usize) {
    let words = (0..count).map(|_| AtomicU32::new(0)).collect::<Vec<_>>().leak();
    (words, words.as_ptr() as usize)
}

fn every_block_runs_once(fixture: &Fixture) {
    let count = fixture.kernel("count");
    for grid in [ONE, [2, 1, 1], [7, 5, 3], [1, 1, 999], [1001, 333, 2]] {
        let (words, address) = words(grid.iter().product::<u32>() as usize + 1);
        (1..=4).for_each(|step| fixture.stream.enqueue(count(grid, address, step)).unwrap());
        fixture.stream.synchronize().unwrap();
        let (beyond, counted) = words.split_last().unwrap();
        assert!(counted.iter().all(|word| word.load(SeqCst) == 10) && beyond.load(SeqCst) == 0);
    }
}

fn code_may_call_the_c_library(fixture: &Fixture) {
    let (words, address) = words(1);
    fixture.stream.enqueue(fixture.kernel("cosine")(ONE, address, 1)).unwrap();
    fixture.stream.synchronize().unwrap();
    assert_eq!(words[0].load(SeqCst), 540);
}

fn streams_keep_their_order_under_many_threads(fixture: &Fixture) {
    const LAUNCHES: u32 = 5000;
    let mix = fixture.kernel("mix");
    let work = |period: u32| {
        let (streams, (words, address)) = ([(); 4].map(|()| fixture.new_stream()), words(1));
        let event = Event::new(&fixture.context, false, false).unwrap();
        for step in 0..LAUNCHES {
            let stream = &streams[step as usize % 4];
            stream.wait_for(&event, false).unwrap();
            stream.enqueue(mix(ONE, address, step as usize)).unwrap();
            stream.record(&event, false).unwrap();
            if step.is_multiple_of(period) {
                stream.synchronize().unwrap();
            }
        }
        event.synchronize().unwrap();
        assert_eq!(
            words[0].load(SeqCst),
            (0..LAUNCHES).fold(0u32, |hash, step| hash.wrapping_mul(31).wrapping_add(step))
        );
    };
    std::thread::scope(|scope| (1..=16).for_each(|thread| _ = scope.spawn(move || work(thread * thread * thread))));
}

fn a_waiting_kernel_lets_other_streams_and_the_host_go_on(fixture: &Fixture) {
    let (wait, count, (words, address)) = (fixture.kernel("await"), fixture.kernel("count"), words(1));
    let (first, second) = (fixture.new_stream(), fixture.new_stream());
    first.enqueue(wait([3, 1, 1], address, 2)).unwrap();
    second.enqueue(wait(ONE, address, 1)).unwrap();
    second.enqueue(count(ONE, address, 1)).unwrap();
    fixture.stream.enqueue(count(ONE, self::words(1).1, 1)).unwrap();
    fixture.stream.synchronize().unwrap();
    assert_eq!((first.query(), second.query()), (Err(Error::NotReady), Err(Error::NotReady)));
    words[0].store(1, SeqCst);
    first.synchronize().unwrap();
    assert_eq!(words[0].load(SeqCst), 2);
}

fn a_resident_grid_can_synchronise(fixture: &Fixture) {
    let (gather, (words, address)) = (fixture.kernel("gather"), words(1));
    let blocks = 16 * fixture.context.device.multiprocessors;
    (1..=50)
        .for_each(|round| fixture.stream.enqueue(gather([blocks, 1, 1], address, (round * blocks) as usize)).unwrap());
    fixture.stream.synchronize().unwrap();
    assert_eq!(words[0].load(SeqCst), 50 * blocks);
}

fn a_fault_is_sticky_until_a_reset(fixture: &Fixture) {
    let (count, (words, address)) = (fixture.kernel("count"), words(1));
    let faults = [
        count([1000, 1, 1], 0, 1),
        fixture.kernel("shared")(ONE, 0, -4isize as usize),
        fixture.kernel("await")([99, 1, 1], 0, 1),
    ];
    for fault in faults {
        fixture.stream.enqueue(fault).unwrap();
        fixture.stream.enqueue(count(ONE, address, 100)).unwrap();
        assert_eq!(fixture.context.synchronize(), Err(Error::IllegalAddress));
        assert_eq!(fixture.context.check(), Err(Error::IllegalAddress));
        fixture.context.reset().unwrap();
        fixture.stream.enqueue(count(ONE, address, 1)).unwrap();
        fixture.context.synchronize().unwrap();
    }
    assert_eq!(words[0].load(SeqCst), 3);
}

fn a_crash_of_the_compiler_is_an_error(fixture: &Fixture) {
    assert_eq!(fixture.stream.enqueue(fixture.kernel("crash")(ONE, 0, 0)), Err(Error::Unknown));
    code_may_call_the_c_library(fixture);
    // SAFETY: `wait` takes a null pointer.
    assert_eq!(unsafe { libc::wait(std::ptr::null_mut()) }, -1, "the compiler must not be our child");
}

fn large_copies_and_fills_arrive_whole(fixture: &Fixture) {
    let size = Runtime::get().unwrap().settings.last_level_cache.min(64 << 20) + 12_346;
    let device = fixture.context.allocate(size, Kind::Device).unwrap();
    let copy = |to, from| {
        let [to, from] = [to, from].map(|address| Place::linear(address, Space::Either));
        // SAFETY: the host's buffer has this size.
        fixture.stream.copy(unsafe { Transfer::new(to, from, [size, 1, 1]) }.unwrap(), false).unwrap();
    };
    let mut host: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
    let mut expected = host.clone();
    fixture.stream.fill(Fill::new(device, 0, 0, 1, size, 1).unwrap(), false).unwrap();
    copy(device, host.as_ptr() as usize);
    host.fill(0);
    fixture.stream.fill(Fill::new(device + 2, 0, 0x0201, 2, size / 4, 1).unwrap(), false).unwrap();
    copy(host.as_mut_ptr() as usize, device);
    expected[2..].as_chunks_mut().0[..size / 4].fill([1, 2]);
    assert!(host == expected);
}

fn a_graph_loops_while_its_condition_holds(fixture: &Fixture) {
    let (graph, body, (words, address)) = (Graph::new(), Graph::new(), words(2));
    let (count, condition) = (fixture.kernel("count"), graph.new_condition(Some(1)));
    body.add(fixture.kernel("countdown")(ONE, address, condition.address()), &[]).unwrap();
    body.add(count(ONE, address + 4, 2), &[]).unwrap();
    let start = graph.add(count(ONE, address, 1000), &[]).unwrap();
    graph
        .add(Operation::Conditional(Conditional { condition, control: Control::While, bodies: vec![body] }), &[start])
        .unwrap();
    let executable = Executable::new(&graph, 0).unwrap();
    (0..3).for_each(|_| executable.launch(&fixture.new_stream()).unwrap());
    fixture.context.synchronize().unwrap();
    assert_eq!([words[0].load(SeqCst), words[1].load(SeqCst)], [0, 6000]);
}

fn a_pool_reuses_memory_in_stream_order(fixture: &Fixture) {
    let (pool, (words, address)) =
        (MemoryPool::new(&fixture.context.device, MemoryProperties::default(), usize::MAX), words(1));
    let (busy, other) = (fixture.new_stream(), fixture.new_stream());
    busy.enqueue(fixture.kernel("await")(ONE, address, 1)).unwrap();
    let first = busy.allocate(&pool, 1000).unwrap();
    busy.free(first).unwrap();
    assert_ne!(other.allocate(&pool, 1000), Ok(first));
    assert_eq!(busy.allocate(&pool, 1000), Ok(first));
    busy.free(first).unwrap();
    words[0].store(1, SeqCst);
    busy.synchronize().unwrap();
    assert_eq!(pool.gauges(|used, reserved| (used.current, reserved.current)), (1000, 1024));
}

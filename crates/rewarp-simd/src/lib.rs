//! Turns one thread's program into vector code for a whole thread block.
//!
//! 1. `prepare` leaves only arithmetic, host and shared memory, and the thread's linear index.
//! 2. `suspend` marks where threads may have to wait for each other.
//! 3. `segments` cuts the function there, and `extract` makes each segment a function of its own.
//! 4. `width` chooses how many threads run each segment together, and `widen` writes the vector code.
//! 5. `schedule` runs each segment over the block's threads, and goes from one segment to the next.
#![forbid(unsafe_code)]

mod alignment;
mod bystanders;
mod explain;
mod extract;
mod flow;
mod frame;
mod irregular;
mod late_loads;
mod order;
mod prepare;
mod remainders;
mod reroll;
mod roll_up;
mod schedule;
mod segments;
mod shape;
mod streaming;
mod strides;
mod suspend;
mod widen;
mod width;

use std::borrow::Cow;

use rewarp_abi::{Effort, FailureKind, MAX_SEGMENTS, MAX_THREADS, Sites, Variant, Vectors, Wait};
use rewarp_ir::analysis::{Cfg, Dominators, Loops};
use rewarp_ir::passes::{lower_calls, make_reducible, promote_variables, simplify};
use rewarp_ir::{Diagnostic, Function, FunctionId, Module, limits, verify};

pub use self::explain::Remark;
use self::extract::Body;
use self::frame::Frame;
use self::segments::Plan;

/// What the code is for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub variant: &'a Variant,
    pub vectors: Vectors,
}

impl Target<'_> {
    /// The number of threads in a block, if it is known.
    fn threads(&self) -> Option<usize> {
        self.variant.block.map(|shape| shape.iter().product::<u32>() as usize)
    }

    fn most_threads(&self) -> usize {
        self.threads().unwrap_or(MAX_THREADS)
    }
}

/// A [`KernelFn`](rewarp_abi::KernelFn), and what the runtime needs to know about it.
pub struct Vectorised {
    pub function: Function,
    pub frame_bytes: u32,
    pub local_bytes: u32,
    pub uses_stack: bool,
    pub waits: Vec<Wait>,
    pub sites: Option<Sites>,
}

/// A kernel cut into segments, each still one thread's code.
pub struct Segmented<'a> {
    module: Cow<'a, Module>,
    target: Target<'a>,
    plan: Plan,
    bodies: Vec<Body>,
    frame: Frame,
    local_bytes: u32,
    uses_stack: bool,
    sites: Option<Sites>,
}

/// `func` is the kernel's body, after `inline_calls`. Indirect calls may reach the functions in `addressed`.
pub fn segment<'a>(
    module: &'a Module,
    kernel: FunctionId,
    addressed: &[FunctionId],
    mut func: Function,
    target: Target<'a>,
) -> Result<Segmented<'a>, Diagnostic> {
    // Reports and debuggers name the very line.
    if !target.variant.check && !target.variant.debug {
        roll_up::roll_up(&mut func);
    }
    let stack = lower_calls(module, kernel, addressed, &mut func);
    let uses_stack = stack.is_some();
    target.variant.warp_order.into_iter().for_each(|order| order::reorder_warps(&mut func, order));
    let mut module = Cow::Borrowed(module);
    let stack_slot = stack.as_ref().map(|stack| stack.slot);
    let sites = target
        .variant
        .check
        .then(|| rewarp_check::instrument(module.to_mut(), &mut func, stack_slot, target.variant.effort));

    let mut prepared = prepare::prepare(&module, kernel, &mut func, stack, target)?;
    make_reducible(&mut func);
    check_nesting(&func)?;
    strides::share_strides(&mut func);
    let is_thorough = target.variant.effort == Effort::Full;
    if is_thorough {
        reroll::reroll(&mut func);
    }

    if !target.variant.check {
        alignment::check_alignment(&mut func, &prepared.inputs, target.variant.aligned);
    }
    if let Some(block) = target.variant.block.filter(|_| target.variant.streaming) {
        streaming::add_hints(&mut func, &prepared.inputs, block);
    }
    let points = suspend::mark_suspensions(&mut func, &mut prepared.inputs, target);

    let cut = is_thorough.then(|| irregular::separate_prelude(&mut func, target.most_threads())).flatten();
    let plan = Plan::new(&func, &points, cut);
    if plan.segments.len() > MAX_SEGMENTS {
        let message = format!("the kernel has more than {MAX_SEGMENTS} places at which threads wait for each other");
        return Err(Diagnostic::unsupported(message).help("split the kernel, or unroll its loops less"));
    }
    let mut frame = Frame::new(plan.waits().len());
    let mut bodies = extract::extract_segments(&func, &plan, &prepared.inputs, &mut frame, target);
    if is_thorough {
        bodies.iter_mut().for_each(|body| remainders::group_by_remainder(&mut body.func, target.most_threads()));
    }
    Ok(Segmented { module, target, plan, bodies, frame, local_bytes: prepared.local_bytes, uses_stack, sites })
}

/// The analyses take time cubic in the depth of loops.
fn check_nesting(func: &Function) -> Result<(), Diagnostic> {
    let cfg = Cfg::new(func);
    let loops = Loops::new(&cfg, &Dominators::new(&cfg));
    loops.all().try_for_each(|id| limits::LOOP_DEPTH.check(loops.depth(loops.header(id)) as u64))
}

impl Segmented<'_> {
    pub fn vectorise(self) -> Result<Vectorised, Diagnostic> {
        let Segmented { module, target, plan, bodies, mut frame, local_bytes, uses_stack, sites } = self;
        let mut function = schedule::block_program(&module, &plan, bodies, &mut frame, target);
        promote_variables(&mut function);
        simplify(&mut function);
        late_loads::delay_loads(&mut function);
        // LLVM does not check what it is given, and would make wrong code of it.
        verify(&function)
            .map_err(|fault| Diagnostic::new(FailureKind::Internal, format!("after vectorising: {fault}")))?;
        Ok(Vectorised { function, frame_bytes: frame.bytes(), local_bytes, uses_stack, waits: plan.waits(), sites })
    }

    /// What will not be plain vector code.
    pub fn explain(&self) -> Vec<Remark> {
        explain::remarks(&self.plan, &self.bodies, self.target)
    }
}

//! Turns the calls that inlining left into jumps, with a stack in local memory.
//!
//! Each function's body appears once. A call saves what is live and a number for the way back; a return dispatches on
//! that number. So a barrier in a recursive function is a barrier like any other.

use rustc_hash::FxHashMap;

use super::inline::copy_body;
use super::{demote_values, promote_variables, rewrite};
use crate::analysis::{Cfg, Liveness};
use crate::{
    Access, Block, Body, Builder, Edge, Function, FunctionId, Local, LocalData, Module, Odds, Op, Signature, Space,
    Symbol, Terminator, Trap, Type, Value, Values, Variable,
};

const FRAME_ALIGN: u32 = 16;

/// The stack that [`lower_calls`] added to a kernel.
pub struct Stack {
    /// Its size is enough for each function to be entered once. Recursion and `Alloca` need more.
    pub slot: Local,
    /// A new `I32` parameter of the kernel, for the target to fill in: the local address at which the stack ends.
    pub end: Value,
}

/// A function, as a place to jump to. Both blocks take the way back as their first parameter.
struct Routine {
    id: FunctionId,
    entry: Block,
    exit: Block,
    ways_back: Vec<(u64, Block)>,
}

struct Lowering<'m> {
    module: &'m Module,
    routines: Vec<Routine>,
    addressed: &'m [FunctionId],
    top: Variable,
    end: Value,
    sites: u64,
    largest_save: u32,
}

fn body_of(module: &Module, id: FunctionId) -> Option<&Function> {
    if let Body::Read(body) = &module.functions[id].body { Some(body) } else { None }
}

fn is_internal_call(module: &Module, op: Op) -> bool {
    op == Op::CallIndirect || matches!(op, Op::Call(id) if body_of(module, id).is_some())
}

/// Afterwards `func`, the body of `kernel`, calls only external functions and has no stack instructions. Its control
/// flow may be irreducible. Needs `inline_calls` first. An indirect call can reach the functions in `addressed`.
pub fn lower_calls(
    module: &Module,
    kernel: FunctionId,
    addressed: &[FunctionId],
    func: &mut Function,
) -> Option<Stack> {
    let needs_stack = |op| is_internal_call(module, op) || matches!(op, Op::Alloca(_) | Op::StackSave);
    if !func.instructions().any(|data| needs_stack(data.op)) {
        return None;
    }
    let roots = addressed.iter().chain([&kernel]).map(|&id| Symbol::Function(id));
    let callees = module.reach(roots).functions;
    let slot = func.locals.push(LocalData { size: 0, align: FRAME_ALIGN });
    let end = func.add_param(func.entry, Type::I32);
    let mut frames = 0;
    let mut routines = Vec::new();
    for (id, body) in callees.into_iter().filter(|&id| id != kernel).filter_map(|id| Some((id, body_of(module, id)?))) {
        let (body, frame) = with_frame_on_stack(body);
        let exit = func.add_block();
        for &ty in [Type::I32].iter().chain(&module.functions[id].signature.results) {
            func.add_param(exit, ty);
        }
        routines.push(Routine { id, entry: copy_body(func, &body, exit), exit, ways_back: Vec::new() });
        frames += frame;
    }
    let top = func.variables.push(Type::I32);
    let mut lowering = Lowering { module, routines, addressed, top, end, sites: 0, largest_save: 0 };
    lowering.link_calls(func);
    lowering.lower_stack(func, slot);
    promote_variables(func);
    func.locals[slot].size = frames + (lowering.routines.len() as u32 + 1) * (lowering.largest_save + 2 * FRAME_ALIGN);
    Some(Stack { slot, end })
}

/// A copy that takes and returns the way back, and allocates its slots on the stack. Also gives their size.
fn with_frame_on_stack(body: &Function) -> (Function, u32) {
    let mut func = body.clone();
    let start = func.split_block(func.entry, 0);
    let way_back = func.add_param(func.entry, Type::I32);
    func.blocks[func.entry].params.rotate_right(1);
    let entry = func.entry;
    let mut builder = Builder::new(&mut func, entry);
    let mark = builder.op(Op::StackSave, &[], Type::I32);
    let (mut offsets, mut size, mut align) = (FxHashMap::default(), 0u32, FRAME_ALIGN);
    for data in body.instructions() {
        if let Op::Address(Symbol::Local(local)) = data.op {
            offsets.entry(local).or_insert_with(|| {
                let slot = body.locals[local];
                align = align.max(slot.align);
                size = size.next_multiple_of(slot.align.max(1)) + slot.size;
                size - slot.size
            });
        }
    }
    let bytes = builder.constant(Type::I32, size);
    let frame = builder.op(Op::Alloca(align), &[bytes], Type::I32);
    builder.jump(start);
    rewrite(&mut func, |builder, data| match data.op {
        Op::Address(Symbol::Local(local)) => Some([builder.add(frame, offsets[&local])][..].into()),
        _ => None,
    });
    for block in func.reverse_postorder() {
        if let Terminator::Return(results) = &mut func.blocks[block].terminator {
            results.insert(0, way_back);
            Builder::new(&mut func, block).inst(Op::StackRestore, &[mark], &[]);
        }
    }
    (func, size + align)
}

impl Lowering<'_> {
    fn link_calls(&mut self, func: &mut Function) {
        // While the routines hang off a false root, each can be analysed as the function that it still is.
        let (entry, root) = (func.entry, func.add_block());
        let mut builder = Builder::new(func, root);
        for routine in &self.routines {
            let (next, condition) = (builder.func.add_block(), builder.func.undefined(Type::I1));
            let params = builder.func.blocks[routine.entry].params.clone();
            let args = params.into_iter().map(|param| builder.func.undefined(builder.func.ty(param))).collect();
            builder.branch(condition, Edge { target: routine.entry, args }, next);
            builder.block = next;
        }
        builder.jump(entry);
        func.entry = root;

        let mut sites = Vec::new();
        for block in func.reverse_postorder() {
            let is_call = |func: &Function, inst| is_internal_call(self.module, func.insts[inst].op);
            while let Some(index) = func.blocks[block].insts.iter().rposition(|&inst| is_call(func, inst)) {
                let after = func.split_block(block, index + 1);
                let site = func.split_block(block, index);
                sites.push((site, after));
            }
        }
        let cfg = Cfg::new(func);
        let liveness = Liveness::new(func, &cfg);
        let kernel_params = func.blocks[entry].params.clone();
        let crossing =
            |after: Block| liveness.live_in(after).iter().copied().filter(|value| !kernel_params.contains(value));
        let variables = demote_values(func, sites.iter().flat_map(|site| crossing(site.1)));
        for (site, after) in sites {
            let saved = crossing(after).filter(|&value| cfg.home(func, value) != Some(site));
            let saved: Vec<Variable> = saved.map(|value| variables[&value]).collect();
            self.link_call(func, site, &saved);
        }
        for routine in &self.routines {
            self.dispatch_return(func, routine);
        }
        func.entry = entry;
    }

    /// `site` holds one call, between the reads and writes of variables that demotion put there.
    fn link_call(&mut self, func: &mut Function, site: Block, saved: &[Variable]) {
        let index = func.blocks[site].insts.iter().position(|&inst| is_internal_call(self.module, func.insts[inst].op));
        let back = func.split_block(site, index.expect("each site has a call"));
        let call = func.blocks[back].insts.remove(0);
        let call = func.insts[call].clone();
        let after = func.split_block(back, 0);
        for &result in &call.results {
            func.values[result].definition = crate::Definition::Parameter(back);
        }
        func.blocks[back].params = call.results.to_vec();

        let size = 8 * saved.len() as u32;
        self.largest_save = self.largest_save.max(size);
        let mut builder = Builder { func, block: site, location: call.location };
        let bytes = builder.constant(Type::I32, size);
        let area = builder.op(Op::Alloca(8), &[bytes], Type::I32);
        for (index, &variable) in saved.iter().enumerate() {
            let (address, value) = (builder.add(area, 8 * index), builder.get(variable));
            let value = if builder.ty(value) == Type::I1 { builder.resize(value, Type::I32, false) } else { value };
            builder.store(Access::plain(Space::Local, builder.ty(value).bytes()), address, value);
        }
        self.jump_to_callee(&mut builder, call.op, &call.args, back);

        builder.block = back;
        let top = builder.op(Op::StackSave, &[], Type::I32);
        let area = builder.sub(top, size);
        for (index, &variable) in saved.iter().enumerate() {
            let (address, ty) = (builder.add(area, 8 * index), builder.func.variables[variable]);
            let stored = if ty == Type::I1 { Type::I32 } else { ty };
            let value = builder.load(Access::plain(Space::Local, stored.bytes()), address, stored);
            let value = builder.resize(value, ty, false);
            builder.set(variable, value);
        }
        builder.inst(Op::StackRestore, &[area], &[]);
        builder.jump(after);
    }

    fn jump_to_callee(&mut self, builder: &mut Builder, op: Op, args: &[Value], back: Block) {
        self.sites += 1;
        let way_back = builder.constant(Type::I32, self.sites);
        let (address, args) = match op {
            Op::Call(id) => (builder.constant(Type::I64, id.number()), args),
            _ => (args[0], &args[1..]),
        };
        let types = |values: &[Value]| values.iter().map(|&value| builder.ty(value)).collect();
        let signature = Signature { params: types(args), results: types(&builder.func.blocks[back].params) };
        let widths = |types: &[Type]| types.iter().map(|ty| ty.bits()).collect::<Vec<_>>();
        let (start, invalid) = (builder.block, builder.func.add_block());
        builder.func.blocks[invalid].terminator = Terminator::Trap(Trap::InvalidCall);
        let mut cases = Vec::new();
        for routine in &mut self.routines {
            let expected = &self.module.functions[routine.id].signature;
            let fits = || {
                widths(&expected.params) == widths(&signature.params)
                    && widths(&expected.results) == widths(&signature.results)
            };
            if op == Op::Call(routine.id) || op == Op::CallIndirect && self.addressed.contains(&routine.id) && fits() {
                builder.block = builder.func.add_block();
                let passed = args.iter().zip(&expected.params).map(|(&arg, &ty)| builder.bitcast(arg, ty));
                let args = [way_back].into_iter().chain(passed).collect();
                builder.jump(Edge { target: routine.entry, args });
                cases.push((routine.id.number(), builder.block));
                routine.ways_back.push((self.sites, back));
            }
        }
        builder.block = start;
        builder.switch(address, &cases, invalid);
    }

    fn dispatch_return(&self, func: &mut Function, routine: &Routine) {
        let params = func.blocks[routine.exit].params.clone();
        let mut builder = Builder::new(func, routine.exit);
        let mut cases = Vec::new();
        for &(number, back) in &routine.ways_back {
            builder.block = builder.func.add_block();
            let wanted = builder.func.blocks[back].params.clone();
            let args = params[1..]
                .iter()
                .zip(wanted)
                .map(|(&value, param)| builder.bitcast(value, builder.ty(param)))
                .collect();
            builder.jump(Edge { target: back, args });
            cases.push((number, builder.block));
        }
        if let Some((_, last)) = cases.pop() {
            builder.block = routine.exit;
            builder.switch(params[0], &cases, last);
        }
    }

    /// The top stays a multiple of eight, so that a save area ends exactly at it.
    fn lower_stack(&self, func: &mut Function, slot: Local) {
        let entry = func.entry;
        let start = func.split_block(entry, 0);
        let mut builder = Builder::new(func, entry);
        let bottom = builder.op(Op::Address(Symbol::Local(slot)), &[], Type::I32);
        builder.set(self.top, bottom);
        builder.jump(start);
        rewrite(func, |builder, data| match data.op {
            Op::StackSave => Some([builder.get(self.top)][..].into()),
            Op::StackRestore => {
                builder.set(self.top, data.args[0]);
                Some(Values::new())
            }
            Op::Alloca(align) => Some([self.allocate(builder, data.args[0], align)][..].into()),
            _ => None,
        });
    }

    fn allocate(&self, builder: &mut Builder, size: Value, align: u32) -> Value {
        let round_up = |builder: &mut Builder, value: Value, align: u32| {
            let sum = builder.add(value, align - 1);
            builder.and(sum, !(u64::from(align) - 1))
        };
        let mut start = builder.get(self.top);
        if align > 8 {
            start = round_up(builder, start, align);
        }
        let [wide_start, size, end] = [start, size, self.end].map(|value| builder.resize(value, Type::I64, false));
        let size = round_up(builder, size, 8);
        let top = builder.add(wide_start, size);
        let fits = builder.le_u(top, end);
        let [next, overflow] = [(); 2].map(|()| builder.func.add_block());
        builder.func.blocks[overflow].terminator = Terminator::Trap(Trap::StackOverflow);
        builder.terminate(Terminator::Branch(fits, [next.into(), overflow.into()], Odds::AlmostCertain));
        builder.block = next;
        let top = builder.resize(top, Type::I32, false);
        builder.set(self.top, top);
        start
    }
}

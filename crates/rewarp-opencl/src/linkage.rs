//! Functions that are called, or call, across the boundary of a module.

use std::sync::Arc;

use rewarp_ir::{
    Body, Builder, Declared, Function, FunctionData, FunctionId, Module, Op, Prototype, Role, Signature, Terminator,
    Value, Values,
};

/// The [`Linkage::feature`](rewarp_ir::Linkage::feature) of a module that keeps its imports and exports.
pub const LINKABLE: &str = "imports and exports";

fn record(module: &mut Module, id: FunctionId, role: Role, prototype: Prototype) {
    module.linkage.as_mut().expect("the reader has given the module a linkage").functions.insert(id, (role, prototype));
}

/// Declares a function that another module or the device provides.
pub fn import(module: &mut Module, name: &str, role: Role, prototype: Prototype) -> FunctionId {
    let params = prototype.params.iter().flat_map(Declared::leaves).collect();
    let signature = Signature { params, results: prototype.result.leaves() };
    let id =
        module.functions.push(FunctionData { name: name.to_owned(), signature, kernel: None, body: Body::External });
    record(module, id, role, prototype);
    id
}

pub(crate) fn call(b: &mut Builder, module: &Module, id: FunctionId, args: &[Value]) -> Values {
    b.inst(Op::Call(id), args, &module.functions[id].signature.results)
}

/// Gives the kernel `id` a body that calls `function` on behalf of the outside.
pub fn export(module: &mut Module, id: FunctionId, function: FunctionId, role: Role, prototype: Prototype) {
    let all = Declared::Struct { fields: prototype.params.clone(), is_packed: false };
    let arguments = import(module, "$arguments", Role::Arguments, Prototype { params: Vec::new(), result: all });
    let mut func = Function::new(&[]);
    let entry = func.entry;
    let mut b = Builder::new(&mut func, entry);
    // Older compilers pass a sampler as an `I32`.
    let args = call(&mut b, module, arguments, &[]).into_iter().zip(&module.functions[function].signature.params);
    let args: Values = args.map(|(arg, &ty)| b.resize(arg, ty, false)).collect();
    let results = call(&mut b, module, function, &args);
    if prototype.result != Declared::Void {
        let returned = Prototype { params: vec![prototype.result.clone()], result: Declared::Void };
        let result = import(module, "$result", Role::Result, returned);
        call(&mut b, module, result, &results);
    }
    b.terminate(Terminator::Return(Values::new()));
    module.functions[id].body = Body::Read(Arc::new(func));
    record(module, id, role, prototype);
}

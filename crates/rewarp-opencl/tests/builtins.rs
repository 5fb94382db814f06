//! The expansions against their definitions.

use rewarp_ir::{Access, Builder, Function, Module, Op, Space, Special, Terminator, Type, Values, verify};
use rewarp_opencl::{Passed, call_mangled};
use rewarp_testing::{Evaluator, Random, call};

/// The integer types' letters in mangled names, signed and unsigned.
const INTEGERS: [(Type, [char; 2]); 4] =
    [(Type::I8, ['c', 'h']), (Type::I16, ['s', 't']), (Type::I32, ['i', 'j']), (Type::I64, ['l', 'm'])];

fn mangle(name: &str, parameters: &str) -> String {
    format!("_Z{}{name}{parameters}", name.len())
}

/// A function of the lanes of all the operands.
fn function(symbol: &str, operands: &[&[Type]], results: &[Type]) -> Function {
    let mut func = Function::new(&operands.concat());
    let (entry, mut params) = (func.entry, func.blocks[func.entry].params.clone().into_iter());
    let passed: Vec<_> = operands
        .iter()
        .map(|lanes| Passed { lanes: params.by_ref().take(lanes.len()).collect(), space: None, class: None })
        .collect();
    let mut b = Builder::new(&mut func, entry);
    let values = call_mangled(&mut b, &mut Module::default(), symbol, &passed, results, None).unwrap();
    b.terminate(Terminator::Return(values));
    verify(&func).unwrap();
    func
}

fn range(ty: Type, signed: bool) -> (i128, i128) {
    if signed { (-(1 << (ty.bits() - 1)), (1 << (ty.bits() - 1)) - 1) } else { (0, ty.ones().into()) }
}

fn sample(random: &mut Random, (low, high): (i128, i128)) -> i128 {
    let (any, small) = (low + i128::from(random.bits()) % (high - low + 1), i128::from(random.below(12)));
    random.pick(&[any, any, any >> (small * 4), low + small, high - small, small, (-small).max(low)])
}

#[test]
fn integer_functions_match_exact_arithmetic() {
    type Definition = fn([i128; 3]) -> i128;
    let definitions: [(&str, usize, bool, Definition); 8] = [
        ("abs", 1, false, |[x, ..]| x.abs()),
        ("abs_diff", 2, false, |[x, y, _]| (x - y).abs()),
        ("add_sat", 2, true, |[x, y, _]| x + y),
        ("sub_sat", 2, true, |[x, y, _]| x - y),
        ("hadd", 2, false, |[x, y, _]| (x + y) >> 1),
        ("rhadd", 2, false, |[x, y, _]| (x + y + 1) >> 1),
        ("clamp", 3, false, |[x, low, high]| x.max(low).min(high)),
        ("mad_sat", 3, true, |[x, y, z]| x.saturating_mul(y).saturating_add(z)),
    ];
    let mut random = Random(1);
    for ((ty, letters), signed) in INTEGERS.into_iter().flat_map(|row| [(row, true), (row, false)]) {
        for (name, arity, saturates, definition) in definitions {
            let symbol = mangle(name, &letters[usize::from(!signed)].to_string().repeat(arity));
            let (func, limits) = (function(&symbol, &vec![&[ty][..]; arity], &[ty]), range(ty, signed));
            for _ in 0..500 {
                let operands = [(); 3].map(|()| sample(&mut random, limits));
                let exact =
                    if saturates { definition(operands).clamp(limits.0, limits.1) } else { definition(operands) };
                let got = call(&func, &operands.map(|operand| operand as u64 & ty.ones())[..arity]);
                assert_eq!(got, [exact as u64 & ty.ones()], "{symbol} of {operands:?}");
            }
        }
    }
}

#[test]
fn conversions_saturate_and_round() {
    let mut random = Random(2);
    let kinds =
        || INTEGERS.into_iter().zip(["char", "short", "int", "long"]).flat_map(|row| [(row, true), (row, false)]);
    for (((to, _), name), to_signed) in kinds() {
        let (name, (low, high)) =
            (format!("convert_{}{name}_sat", if to_signed { "" } else { "u" }), range(to, to_signed));
        for (((from, letters), _), signed) in kinds() {
            let func = function(&mangle(&name, &letters[usize::from(!signed)].to_string()), &[&[from]], &[to]);
            for x in [(); 100].map(|()| sample(&mut random, range(from, signed))) {
                assert_eq!(
                    call(&func, &[x as u64 & from.ones()]),
                    [x.clamp(low, high) as u64 & to.ones()],
                    "{name}({x})"
                );
            }
        }
        let roundings = [
            ("", f64::trunc as fn(f64) -> f64),
            ("_rte", f64::round_ties_even),
            ("_rtp", f64::ceil),
            ("_rtn", f64::floor),
        ];
        for (suffix, round) in roundings {
            let func = function(&mangle(&format!("{name}{suffix}"), "d"), &[&[Type::F64]], &[to]);
            for x in [2.5, -2.5, 3.5, 0.1, -0.1, 127.5, 255.1, -1e30, 1e30, f64::NAN] {
                assert_eq!(
                    call(&func, &[x.to_bits()]),
                    [(round(x) as i128).clamp(low, high) as u64 & to.ones()],
                    "{name}({x})"
                );
            }
        }
    }
}

#[test]
fn vectors_give_all_ones_for_true_and_scalars_one() {
    let operands = [1.0, f32::NAN].map(|x| u64::from(x.to_bits()));
    assert_eq!(call(&function("_Z5isnanDv2_f", &[&[Type::F32; 2]], &[Type::I32; 2]), &operands), [0, 0xffff_ffff]);
    assert_eq!(call(&function("_Z5isnanf", &[&[Type::F32]], &[Type::I32]), &operands[1..]), [1]);
}

#[test]
fn halves_are_computed_in_their_own_format() {
    let (half, one, two) = (&[Type::I16][..], 0x3c00, 0x4000);
    assert_eq!(call(&function("_Z9nextafterDhDh", &[half; 2], half), &[one, two]), [one + 1]);
    assert_eq!(call(&function("_Z3fmaDhDhDh", &[half; 3], half), &[two, two, one]), [0x4500]);
    assert_eq!(call(&function("_Z3maxDhDh", &[half; 2], half), &[0xc000, 0xbc00]), [0xbc00]);
}

#[test]
fn packed_dot_products_follow_their_signs() {
    let word = &[Type::I32][..];
    let dot = |name, operands: &[u64]| {
        call(&function(&mangle(name, "jj"), &vec![word; operands.len()], word), operands)[0] as i32
    };
    assert_eq!(dot("dot_4x8packed_uu_uint", &[0x02ff, 0x03fe]), 255 * 254 + 6);
    assert_eq!(dot("dot_4x8packed_us_int", &[0x02ff, 0x03fe]), 255 * -2 + 6);
    assert_eq!(dot("__spirv_SUDot", &[0x02ff, 0x03fe]), -254 + 6);
    assert_eq!(dot("__spirv_SDotAccSat", &[0x02ff, 0x03fe, 0x7fff_fffe]), i32::MAX);
}

#[test]
fn lengths_neither_overflow_nor_underflow() {
    let length = function("_Z6lengthDv2_f", &[&[Type::F32; 2]], &[Type::F32]);
    for scale in [1.0, 2f32.powi(100), 2f32.powi(-100)] {
        let [x, y, expected] = [3.0, 4.0, 5.0].map(|side: f32| u64::from((side * scale).to_bits()));
        assert_eq!(call(&length, &[x, y]), [expected]);
    }
}

#[test]
fn a_call_with_too_few_operands_is_an_error() {
    let mut func = Function::new(&[]);
    let entry = func.entry;
    let error =
        call_mangled(&mut Builder::new(&mut func, entry), &mut Module::default(), "_Z3powff", &[], &[Type::F32], None);
    assert!(error.unwrap_err().message.contains("`pow` has the wrong number"));
}

/// Each of the threads passes its own value, and then the constants.
fn collective(symbol: &str, values: &[u32], constants: &[u32]) -> Vec<u32> {
    let (mut module, mut func) = (Module::default(), Function::new(&[]));
    let (entry, access) = (func.entry, Access::plain(Space::Global, 4));
    let mut b = Builder::new(&mut func, entry);
    let thread = b.op(Op::Special(Special::Thread), &[], Type::I32);
    let index = b.resize(thread, Type::I64, false);
    let offset = b.shl(index, 2);
    let address = b.add(offset, Evaluator::GLOBAL);
    let mut operands = vec![b.load(access, address, Type::I32)];
    operands.extend(constants.iter().map(|&number| b.constant(Type::I32, number)));
    let passed: Vec<_> =
        operands.iter().map(|&lane| Passed { lanes: [lane][..].into(), space: None, class: None }).collect();
    let result = call_mangled(&mut b, &mut module, symbol, &passed, &[Type::I32], None).unwrap()[0];
    b.store(access, address, result);
    b.terminate(Terminator::Return(Values::new()));
    verify(&func).unwrap();
    let memory = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let mut evaluator = Evaluator { module: Some(&module), memory, parameters: Vec::new() };
    evaluator.launch(&func, [1; 3], [values.len() as u32 / 7, 7, 1]);
    evaluator.memory.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

#[test]
fn collectives_span_partial_warps() {
    let mut random = Random(3);
    let values: Vec<u32> = (0..77).map(|_| random.bits() as u32).collect();
    let expect = |each: &dyn Fn(usize) -> u32| Vec::from_iter((0..values.len()).map(each));
    let sum = |part: &[u32]| part.iter().copied().fold(0, u32::wrapping_add);
    let run = |name, parameters, constants| collective(&mangle(name, parameters), &values, constants);
    assert_eq!(run("work_group_reduce_add", "j", &[]), expect(&|_| sum(&values)));
    assert_eq!(run("work_group_scan_exclusive_add", "j", &[]), expect(&|at| sum(&values[..at])));
    let least = |at: usize| values[..=at].iter().copied().min_by_key(|&value| value as i32).unwrap();
    assert_eq!(run("work_group_scan_inclusive_min", "i", &[]), expect(&least));
    assert_eq!(run("sub_group_scan_inclusive_add", "j", &[]), expect(&|at| sum(&values[at & !31..=at])));
    assert_eq!(run("work_group_broadcast", "jmm", &[2, 5]), expect(&|_| values[5 * 11 + 2]));
    assert_eq!(run("sub_group_broadcast", "jj", &[3]), expect(&|at| values[(at & !31) + 3]));
    assert_eq!(run("work_group_all", "i", &[]), expect(&|_| 1));
}

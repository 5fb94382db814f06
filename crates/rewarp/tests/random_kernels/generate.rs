//! Writes random PTX kernels that are free of races, and so have one right answer.

use rewarp_testing::Random;

/// The words of the input, of the counters after it, and of each thread's output after those.
pub const INPUT_WORDS: u32 = 1024;
pub const COUNTERS: u32 = 16;
pub const SLOTS: u32 = 16;

/// Which threads agree on a value, or on the way through the program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Block,
    Warp,
    Thread,
}

const LEVELS: [Level; 4] = [Level::Block, Level::Warp, Level::Thread, Level::Thread];
const REGISTERS: [&[&str]; 3] = [&["%u0", "%u1", "%u2"], &["%w0", "%w1"], &["%r0", "%r1", "%r2", "%r3", "%r4"]];
const READ_ONLY: [&[&str]; 3] = [&["%cta", "%n"], &["%warp"], &["%t", "%t", "%x", "%y", "%lane", "%g"]];

/// Text that can be left out, with all that it holds, while the kernel stays valid.
#[derive(Clone)]
pub struct Statement {
    /// Each piece of text is followed by statements.
    pieces: Vec<(String, Vec<Statement>)>,
}

#[derive(Clone)]
pub struct Kernel {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    body: Vec<Statement>,
}

#[derive(Clone)]
struct Place {
    level: Level,
    depth: u32,
    /// The lanes of the warp that get here, if that is known.
    members: Option<String>,
    /// The innermost loop's number, and the level of its control.
    within: Option<(u32, Level)>,
}

struct Generator {
    random: Random,
    names: u32,
}

impl Generator {
    fn level_from(&mut self, least: Level) -> Level {
        self.random.pick(&LEVELS).max(least)
    }

    fn target(&mut self, level: Level) -> &'static str {
        self.random.pick(REGISTERS[level as usize])
    }

    fn register(&mut self, level: Level) -> &'static str {
        let lower = self.random.pick(&LEVELS).min(level);
        let level = self.random.pick(&[level, lower]);
        let registers = self.random.pick(&[REGISTERS, REGISTERS, READ_ONLY])[level as usize];
        self.random.pick(registers)
    }

    fn number(&mut self) -> i32 {
        self.random.pick(&[
            0,
            1,
            1,
            2,
            3,
            4,
            5,
            7,
            8,
            15,
            16,
            31,
            32,
            33,
            120,
            250,
            -1,
            -5,
            -16,
            0x7fff_fff5,
            0x1234_5679,
        ])
    }

    fn operand(&mut self, level: Level) -> String {
        if self.random.one_in(2) { self.number().to_string() } else { self.register(level).to_owned() }
    }

    /// Sets `%p`.
    fn condition(&mut self, level: Level) -> String {
        let (a, b) = (self.register(level), self.operand(level));
        match self.random.one_in(2) {
            true => format!("and.b32 %a, {a}, {}; setp.eq.u32 %p, %a, 0;", self.random.pick(&[1, 2, 3, 4, 8, 16])),
            false => format!(
                "setp.{} %p, {a}, {b};",
                self.random.pick(&["lt.s32", "lt.u32", "ge.u32", "le.s32", "gt.s32", "ne.u32"])
            ),
        }
    }

    fn arithmetic(&mut self, level: Level) -> String {
        const BINARY: &[&str] = &[
            "add.u32",
            "add.u32",
            "sub.u32",
            "mul.lo.u32",
            "mul.hi.s32",
            "and.b32",
            "or.b32",
            "xor.b32",
            "shl.b32",
            "shr.u32",
            "shr.s32",
            "min.s32",
            "max.u32",
            "div.u32",
            "div.s32",
            "rem.u32",
            "rem.s32",
        ];
        let (to, a, b, c) = (self.target(level), self.register(level), self.operand(level), self.operand(level));
        match self.random.below(10) {
            0 => format!("mad.lo.u32 {to}, {a}, {b}, {to};"),
            1 => format!("{} selp.b32 {to}, {b}, {c}, %p;", self.condition(level)),
            2 => format!("{} @%p add.u32 {to}, {a}, {b};", self.condition(level)),
            3 => {
                format!("cvt.s64.s32 %d, {a}; mad.wide.u32 %d, {a}, {b}, %d; shr.u64 %d, %d, 5; cvt.u32.u64 {to}, %d;")
            }
            4 => {
                format!("cvt.rn.f32.s32 %f, {a}; fma.rn.f32 %f, %f, 0f3F400000, 0f40400000; cvt.rzi.s32.f32 {to}, %f;")
            }
            _ => format!("{} {to}, {a}, {b};", self.random.pick(BINARY)),
        }
    }

    /// Reads the input at an index that is often consecutive, and often only nearly so.
    fn load(&mut self, level: Level) -> String {
        let (to, stride) = (self.target(level), self.random.pick(&[1, 1, 1, 2, 3, -1]));
        let index = format!("mad.lo.s32 %a, {}, {stride}, {};", self.register(level), self.operand(level));
        let (bytes, load) = self.random.pick(&[
            (4, "u32 %b"),
            (4, "u32 %b"),
            (4, "nc.u32 %b"),
            (1, "u8 %b"),
            (2, "s16 %b"),
            (8, "v2.u32 {%c, %b}"),
            (16, "v4.u32 {%a, %b, %c, %e}"),
        ]);
        let (address, guard) = match self.random.below(5) {
            0 => (format!("cvt.s8.s32 %a, %a; mad.wide.s32 %d, %a, {bytes}, %in; add.u64 %d, %d, 2048;"), ""),
            1 => (format!("rem.u32 %a, %a, 200; mad.wide.u32 %d, %a, {bytes}, %in;"), ""),
            2 => (format!("setp.lt.u32 %p, %a, 250; mad.wide.u32 %d, %a, {bytes}, %in;"), "@%p "),
            3 => (
                format!(
                    "setp.gt.s32 %p, %a, 0x7fffff00; mad.wide.s32 %d, %a, {bytes}, %in; sub.u64 %d, %d, {};",
                    0x7fff_ff00i64 * bytes
                ),
                "@%p ",
            ),
            _ => (format!("and.b32 %a, %a, 255; mad.wide.u32 %d, %a, {bytes}, %in;"), ""),
        };
        format!("{index} {address} mov.u32 %b, 9; {guard}ld.global.{load}, [%d]; xor.b32 {to}, {to}, %b;")
    }

    /// Reads neighbouring elements one at a time, in any order.
    fn neighbours(&mut self, level: Level) -> String {
        let (to, stride) = (self.target(level), self.random.pick(&[1, 2, 3, 4, 8, 9]));
        let index = match self.random.one_in(2) {
            true => format!("mul.lo.u32 %a, {}, {stride}; and.b32 %a, %a, 511;", self.register(level)),
            false => format!("and.b32 %a, {}, 63; mul.lo.u32 %a, %a, {stride};", self.register(level)),
        };
        let ((bytes, ty), count) =
            (self.random.pick(&[(4, "u32"), (4, "u32"), (2, "u16"), (1, "u8")]), 2 + self.random.below(8));
        let first = self.random.below(count);
        let read =
            |step| format!("ld.global.{ty} %b, [%d+{}]; mad.lo.u32 {to}, {to}, 3, %b;", (first + step) % count * bytes);
        format!("{index} mad.wide.u32 %d, %a, {bytes}, %in; {}", (0..count).map(read).collect::<String>())
    }

    /// Writes and reads this thread's own words, at fixed places.
    fn own_fields(&mut self) -> String {
        let access = |_| {
            let (register, offset) = (self.target(Level::Thread), 4 * self.random.below(4));
            match self.random.below(6) {
                0 => format!("ld.global.u32 {register}, [%own+{offset}];"),
                1 => format!("st.global.u16 [%own+{offset}], {register};"),
                _ => format!("st.global.u32 [%own+{offset}], {register};"),
            }
        };
        (0..6).map(access).collect()
    }

    /// Only the first threads work between two barriers.
    fn first_threads(&mut self) -> String {
        let (test, bound) = (self.random.pick(&["lt.s32", "lt.u32", "le.s32", "eq.u32"]), self.operand(Level::Block));
        let from = self.register(Level::Thread);
        format!("barrier.sync 0; setp.{test} %p, %t, {bound}; @%p st.global.u32 [%own+4], {from}; barrier.sync 0;")
    }

    /// Reads or writes one of four words that only this thread uses.
    fn own_memory(&mut self) -> String {
        let (level, register) = (self.level_from(Level::Block), self.target(Level::Thread));
        let slot = format!("and.b32 %a, {}, 3;", self.operand(level));
        let (address, space) = self.random.pick(&[
            ("mad.wide.u32 %d, %a, 4, %own;", ".global"),
            ("mad.lo.u32 %a, %a, %total, %g; mad.wide.u32 %d, %a, 4, %out;", ".global"),
            ("mov.u64 %d, frame; mad.wide.u32 %d, %a, 4, %d;", ".local"),
            ("mov.u64 %d, frame; cvta.local.u64 %d, %d; setp.lt.u32 %p, %lane, 9; selp.b64 %d, %d, %own, %p; mad.wide.u32 %d, %a, 4, %d;", ""),
        ]);
        let ty = self.random.pick(&["u32", "u32", "u16", "u8"]);
        match self.random.one_in(2) {
            true => format!("{slot} {address} st{space}.{ty} [%d], {register};"),
            false => format!("{slot} {address} ld{space}.{ty} %b, [%d]; add.u32 {register}, {register}, %b;"),
        }
    }

    fn count(&mut self) -> String {
        let level = self.level_from(Level::Block);
        let (index, amount) = (self.operand(level), self.operand(Level::Thread));
        format!(
            "and.b32 %a, {index}, {}; mad.wide.u32 %d, %a, 4, %in; red.global.add.u32 [%d+{}], {amount};",
            COUNTERS - 1,
            4 * INPUT_WORDS
        )
    }

    fn through_shared_memory(&mut self) -> String {
        let (from, to, index) =
            (self.register(Level::Thread), self.target(Level::Thread), self.register(Level::Thread));
        let read = format!(
            "add.u32 %a, {index}, {}; rem.u32 %a, %a, %n; mad.lo.u32 %a, %a, 4, %tile; ld.shared.u32 {to}, [%a];",
            self.number()
        );
        match self.random.below(5) {
            0 => {
                format!("{} barrier.red.popc.u32 {}, 0, %p;", self.condition(Level::Thread), self.target(Level::Block))
            }
            1 => format!(
                "rem.u32 %a, {index}, %n; mad.lo.u32 %a, %a, 4, %tile; red.shared.add.u32 [%a], {from}; barrier.sync 0; {read} barrier.sync 0;"
            ),
            2 => {
                let (name, condition) = (self.name(), self.condition(Level::Thread));
                format!(
                    "{condition} @%p bra A{name}; st.shared.u32 [%mine], {from}; barrier.sync 0; bra B{name};
                     A{name}: st.shared.u32 [%mine], %g; barrier.sync 0; add.u32 %r0, %r0, 1; B{name}: {read} barrier.sync 0;"
                )
            }
            _ => format!("st.shared.u32 [%mine], {from}; barrier.sync 0; {read} barrier.sync 0;"),
        }
    }

    fn collective(&mut self, place: &Place, members: &str) -> String {
        let (from, to) = (self.register(Level::Thread), self.target(place.level.max(Level::Warp)));
        let own = self.target(Level::Thread);
        match self.random.below(6) {
            0 => format!("{} vote.sync.ballot.b32 {to}, %p, {members};", self.condition(Level::Thread)),
            1 => {
                format!("redux.sync.{} {to}, {from}, {members};", self.random.pick(&["add.u32", "min.s32", "xor.b32"]))
            }
            2 => format!("and.b32 %a, {from}, 3; match.any.sync.b32 {own}, %a, {members};"),
            _ => {
                let (mode, clamp) =
                    self.random.pick(&[("idx", 31), ("up", 0), ("down", 31), ("bfly", 31), ("down", 0x181f)]);
                let level = self.level_from(Level::Block);
                // A lane that is absent gives anything, so the result is used only if the source lane is present.
                let lane = format!("and.b32 %a, {}, 31;", self.operand(level));
                let source = match mode {
                    "idx" => "mov.u32 %c, %a;",
                    "up" => "sub.u32 %c, %lane, %a;",
                    "down" => "add.u32 %c, %lane, %a;",
                    _ => "xor.b32 %c, %lane, %a;",
                };
                format!(
                    "{lane} {source} setp.eq.u32 %p, %a, %a; vote.sync.ballot.b32 %e, %p, {members};
                     shfl.sync.{mode}.b32 %b, {from}, %a, {clamp}, {members};
                     shr.u32 %e, %e, %c; and.b32 %e, %e, 1; mad.lo.u32 {own}, %b, %e, {own};"
                )
            }
        }
    }

    fn name(&mut self) -> u32 {
        self.names += 1;
        self.names
    }

    fn branch(&mut self, place: &Place) -> Vec<(String, Vec<Statement>)> {
        let (name, level) = (self.name(), self.random.pick(&LEVELS));
        let mut inner = Place { level: level.max(place.level), depth: place.depth + 1, ..place.clone() };
        let mut head = self.condition(level);
        let mut sides = [inner.members.clone(), inner.members.take()];
        if let (Level::Thread, Some(members)) = (level, &place.members) {
            head += &format!(
                " vote.sync.ballot.b32 %m{name}, %p, {members}; vote.sync.ballot.b32 %o{name}, !%p, {members};"
            );
            sides = [Some(format!("%m{name}")), Some(format!("%o{name}"))];
        }
        let [first, second] = sides.map(|members| self.statements(&Place { members, ..inner.clone() }));
        let second = if self.random.one_in(2) { second } else { Vec::new() };
        vec![
            (format!("{head} @!%p bra A{name};"), first),
            (format!("bra B{name}; A{name}:"), second),
            (format!("B{name}:"), Vec::new()),
        ]
    }

    /// A loop of a few turns, which may also be entered half way through.
    fn cycle(&mut self, place: &Place) -> Vec<(String, Vec<Statement>)> {
        let (name, level) =
            (self.name(), self.random.pick(&[Level::Block, Level::Block, Level::Warp, Level::Thread, Level::Thread]));
        let members = place.members.clone().filter(|_| level != Level::Thread);
        let inner =
            Place { level: level.max(place.level), depth: place.depth + 1, members, within: Some((name, level)) };
        let mut head = format!("and.b32 %m{name}, {}, 3;", self.operand(level));
        if self.random.one_in(3) {
            head += &format!(" {} @%p bra M{name};", self.condition(level));
        }
        let index = self.target(inner.level);
        let tail = format!(
            "C{name}: add.u32 {index}, {index}, {}; sub.u32 %m{name}, %m{name}, 1; setp.ge.s32 %p, %m{name}, 0; @%p bra A{name}; B{name}:",
            self.operand(Level::Block)
        );
        vec![
            (format!("{head} A{name}:"), self.statements(&inner)),
            (format!("M{name}:"), self.statements(&inner)),
            (tail, Vec::new()),
        ]
    }

    fn statement(&mut self, place: &Place) -> Statement {
        let level = self.level_from(place.level);
        let text = match (self.random.below(27), &place.members, place.within) {
            (0..3, ..) if place.depth < 3 => return Statement { pieces: self.branch(place) },
            (3..6, ..) if place.depth < 3 => return Statement { pieces: self.cycle(place) },
            (6..9, ..) => self.load(level),
            (9..11, ..) => self.own_memory(),
            (11, ..) => self.count(),
            (12..15, ..) if place.level == Level::Block => self.through_shared_memory(),
            (15..17, Some(members), _) => self.collective(place, members),
            (17..19, _, Some((name, level))) if level >= place.level => {
                format!("{} @%p bra {}{name};", self.condition(level), self.random.pick(&["B", "C"]))
            }
            (19, ..) if self.random.one_in(2) => {
                format!(
                    "rem.u32 %a, {}, 7; setp.eq.u32 %p, %a, 5; @%p st.global.u32 [%own], %r0; @%p ret;",
                    self.register(level)
                )
            }
            (20, ..) if self.random.one_in(4) => {
                format!("and.b32 %a, {}, 3; call ({}), recurse, (%a);", self.register(level), self.target(level))
            }
            (21, ..) => self.neighbours(level),
            (22, ..) => self.own_fields(),
            (23, ..) if place.level == Level::Block => self.first_threads(),
            _ => self.arithmetic(level),
        };
        Statement { pieces: vec![(text, Vec::new())] }
    }

    fn statements(&mut self, place: &Place) -> Vec<Statement> {
        let count = if place.depth == 0 { 6 + self.random.below(8) } else { self.random.below(4) };
        (0..count).map(|_| self.statement(place)).collect()
    }
}

const HEAD: &str = "\
.version 8.0
.target sm_86
.address_size 64
.func (.reg .b32 %result) recurse(.reg .b32 %depth) {
.reg .pred %p; .reg .b32 %less;
mov.u32 %result, 5; setp.eq.u32 %p, %depth, 0; @%p ret;
sub.u32 %less, %depth, 1; call (%less), recurse, (%less); mad.lo.u32 %result, %less, 3, %depth; ret;
}
.entry test(.param .u64 memory) {
.reg .pred %p; .reg .f32 %f; .reg .b64 %d, %in, %out, %own;
.reg .b32 %u<3>, %w<2>, %r<5>, %m<999>, %o<999>, %a, %b, %c, %e, %t, %x, %y, %g, %n, %cta, %warp, %lane, %total, %tile, %mine;
.shared .align 4 .b32 tile[1024]; .local .align 8 .b32 frame[4];
mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %lane, %laneid; mov.u32 %a, %tid.z; mov.u32 %b, %ntid.y; mov.u32 %c, %ntid.x;
mad.lo.u32 %t, %a, %b, %y; mad.lo.u32 %t, %t, %c, %x; shr.u32 %warp, %t, 5;
mov.u32 %n, %ntid.z; mul.lo.u32 %n, %n, %b; mul.lo.u32 %n, %n, %c;
mov.u32 %cta, %ctaid.x; mad.lo.u32 %g, %cta, %n, %t; mov.u32 %total, %nctaid.x; mul.lo.u32 %total, %total, %n;
ld.param.u64 %in, [memory]; add.u64 %out, %in, 4160; mad.wide.u32 %own, %total, 48, %out; mad.wide.u32 %own, %g, 16, %own;
mov.u32 %tile, tile; mad.lo.u32 %mine, %t, 4, %tile; st.shared.u32 [%mine], %t;
st.local.v2.u32 [frame], {%t, %g}; st.local.v2.u32 [frame+8], {%x, %y};
ld.global.u32 %u0, [%in]; mov.u32 %u1, %cta; mov.u32 %u2, 3; mov.u32 %w0, %warp; add.u32 %w1, %warp, %u0;
mov.u32 %r0, %t; mov.u32 %r1, %g; add.u32 %r2, %x, %u0; mul.lo.u32 %r3, %g, 0x9e3779b9; shr.u32 %r4, %r3, 7;
barrier.sync 0;
";

const TAIL: &str = "\
mad.lo.u32 %u0, %u0, 31, %u1; mad.lo.u32 %u0, %u0, 31, %u2; mad.lo.u32 %w0, %w0, 31, %w1;
mad.wide.u32 %d, %total, 16, %out; mad.wide.u32 %d, %g, 32, %d;
st.global.v2.u32 [%d], {%r0, %r1}; st.global.v2.u32 [%d+8], {%r2, %r3}; st.global.v4.u32 [%d+16], {%r4, %u0, %w0, %t};
ret;
}
";

fn write(statements: &[Statement], depth: usize, text: &mut String) {
    for (piece, inner) in statements.iter().flat_map(|statement| &statement.pieces) {
        *text += &format!("{}{piece}\n", "  ".repeat(depth));
        write(inner, depth + 1, text);
    }
}

/// Each way of leaving out one statement.
fn shorter(statements: &[Statement]) -> Vec<Vec<Statement>> {
    let mut ways: Vec<_> =
        (0..statements.len()).map(|at| [&statements[..at], &statements[at + 1..]].concat()).collect();
    for (at, statement) in statements.iter().enumerate() {
        for (piece, (_, inner)) in statement.pieces.iter().enumerate() {
            ways.extend(shorter(inner).into_iter().map(|inner| {
                let mut way = statements.to_vec();
                way[at].pieces[piece].1 = inner;
                way
            }));
        }
    }
    ways
}

impl Kernel {
    pub fn random(seed: u64) -> Kernel {
        const SHAPES: &[[u32; 3]] = &[
            [1, 1, 1],
            [5, 1, 1],
            [32, 1, 1],
            [33, 1, 1],
            [64, 1, 1],
            [100, 1, 1],
            [128, 1, 1],
            [256, 1, 1],
            [16, 16, 1],
            [8, 8, 1],
            [32, 4, 1],
            [7, 9, 1],
            [4, 4, 4],
            [3, 5, 7],
            [1, 48, 1],
            [24, 4, 1],
        ];
        let mut generator = Generator { random: Random(seed), names: 0 };
        let body = generator.statements(&Place {
            level: Level::Block,
            depth: 0,
            members: Some("-1".to_owned()),
            within: None,
        });
        Kernel { grid: [generator.random.pick(&[1, 2, 5]), 1, 1], block: generator.random.pick(SHAPES), body }
    }

    pub fn ptx(&self) -> String {
        let mut text = format!("// grid {:?}, block {:?}\n{HEAD}", self.grid, self.block);
        write(&self.body, 1, &mut text);
        text + TAIL
    }

    /// The kernels that have one statement less.
    pub fn simpler(&self) -> impl Iterator<Item = Kernel> {
        shorter(&self.body).into_iter().map(|body| Kernel { body, ..*self })
    }
}

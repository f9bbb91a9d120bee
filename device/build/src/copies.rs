//! Makes the loops that copy or fill memory byte by byte move whole words.
//!
//! For a GPU, LLVM turns each `memcpy`, `memmove` and `memset` that is long, or of a length that it does not know, into such a
//! loop. This pass puts loops over words in front of it, which run if both addresses turn out to be aligned. The byte loop does
//! the rest, and always at least its last pass: to repeat that one changes nothing, and leaves its registers as they were.
//!
//! Each word is stored before the next is loaded. Aligned ranges that overlap are a whole number of words apart, so the words
//! then give the same result as the bytes.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::ops::Range;

use warpring_ptx::Operand;

use crate::program::{Flow, Function, Instruction, Program};

/// The size of a word, and how many of them one pass moves, for each of the loops in turn.
const LOOPS: [(i64, i64); 3] = [(8, 4), (4, 4), (4, 1)];

/// A 64-bit value on some pass of a loop: multiples of what registers held when the pass began, plus a constant.
#[derive(Clone, Default, PartialEq)]
struct Sum<'a>(BTreeMap<&'a str, i64>, i64);

impl<'a> Sum<'a> {
    fn of(register: &'a str) -> Self {
        Self([(register, 1)].into(), 0)
    }

    fn plus(mut self, other: &Self, factor: i64) -> Self {
        for (&register, times) in &other.0 {
            *self.0.entry(register).or_default() += times * factor;
        }
        self.0.retain(|_, times| *times != 0);
        Self(self.0, self.1.wrapping_add(other.1.wrapping_mul(factor)))
    }

    /// Instructions that compute it in a register.
    fn code(&self, register: &str) -> String {
        let (mut code, mut so_far) = (String::new(), self.1.to_string());
        for (term, times) in &self.0 {
            _ = match times {
                1 => write!(code, "add.s64 {register}, {term}, {so_far}; "),
                -1 => write!(code, "sub.s64 {register}, {so_far}, {term}; "),
                _ => write!(code, "mad.lo.s64 {register}, {term}, {times}, {so_far}; "),
            };
            so_far = register.into();
        }
        if self.0.is_empty() { format!("mov.b64 {register}, {so_far}; ") } else { code }
    }
}

/// An access of one byte.
struct Access<'a> {
    /// The state space with its dot, or nothing for a generic address.
    space: String,
    address: Sum<'a>,
}

/// Where the stored byte comes from.
enum Source<'a> {
    Load(Access<'a>),
    /// A number, or a 16-bit register that the loop does not write.
    Number(u8),
    Register(&'a str),
}

/// A loop of one block that stores one byte on each pass.
struct ByteLoop<'a> {
    source: Source<'a>,
    store: Access<'a>,
    /// 1 if it goes upwards, and else -1.
    direction: i64,
    /// The two sides of its test on the first pass. It goes on while they differ, or if it `is_ordered` while the first is less.
    sides: [Sum<'a>; 2],
    is_ordered: bool,
    /// How many passes follow the first.
    later_passes: Sum<'a>,
    /// The registers that each pass adds to, with the amounts.
    counters: Vec<(&'a str, i64)>,
}

/// What one pass of a loop has done so far.
#[derive(Default)]
struct Pass<'a> {
    values: HashMap<&'a str, Sum<'a>>,
    /// The byte's register with its access.
    load: Option<(&'a str, Access<'a>)>,
    store: Option<(Source<'a>, Access<'a>)>,
    /// The predicate, its relation, and the two sides.
    test: Option<(&'a str, &'a str, [Sum<'a>; 2])>,
}

impl<'a> Pass<'a> {
    fn register(&self, name: &'a str) -> Option<Sum<'a>> {
        name.starts_with("%rd")
            .then(|| self.values.get(name).cloned().unwrap_or_else(|| Sum::of(name)))
    }

    fn operand(&self, instruction: &Instruction<'a>, index: usize) -> Option<Sum<'a>> {
        match instruction.integer(index) {
            Some(number) => Some(Sum(BTreeMap::new(), number)),
            None => self.register(instruction.name(index)?),
        }
    }

    fn access(&self, instruction: &Instruction<'a>) -> Option<Access<'a>> {
        let space = match instruction.modifiers[..] {
            ["b8" | "u8"] => String::new(),
            [space @ ("local" | "global" | "shared"), "b8" | "u8"] => format!(".{space}"),
            _ => return None,
        };
        let (address, none) = (instruction.address()?, BTreeMap::new());
        Some(Access {
            space,
            address: self.register(address.base)?.plus(&Sum(none, address.offset), 1),
        })
    }

    /// `None` if a byte loop cannot have this instruction here.
    fn follow(&mut self, instruction: &Instruction<'a>) -> Option<()> {
        let operand = |index| self.operand(instruction, index);
        let value = match (instruction.opcode, &instruction.modifiers[..]) {
            _ if instruction.guard.is_some() => return None,
            ("mov", ["b64" | "u64"]) => operand(1)?,
            ("add", ["s64"]) => operand(1)?.plus(&operand(2)?, 1),
            ("sub", ["s64"]) => operand(1)?.plus(&operand(2)?, -1),
            ("setp", &[relation, "b64" | "u64"]) if self.test.is_none() => {
                self.test = Some((instruction.name(0)?, relation, [operand(1)?, operand(2)?]));
                return Some(());
            }
            ("ld", _) if self.load.is_none() && self.store.is_none() => {
                let byte = instruction.name(0).filter(|name| name.starts_with("%rs"))?;
                self.load = Some((byte, self.access(instruction)?));
                return Some(());
            }
            ("st", _) if self.store.is_none() => {
                let source = match (self.load.take(), instruction.name(1)) {
                    (Some((byte, load)), stored) if stored == Some(byte) => Source::Load(load),
                    (None, Some(register)) if register.starts_with("%rs") => {
                        Source::Register(register)
                    }
                    (None, None) => Source::Number(instruction.integer(1)? as u8),
                    _ => return None,
                };
                self.store = Some((source, self.access(instruction)?));
                return Some(());
            }
            _ => return None,
        };
        self.values.insert(instruction.name(0).filter(|name| name.starts_with("%rd"))?, value);
        Some(())
    }

    /// How much each pass adds to a sum. `None` if it has a register that changes in another way.
    fn step(&self, sum: &Sum<'a>) -> Option<i64> {
        let step = |register| match self.values.get(register) {
            Some(after) => Some(after.clone().plus(&Sum::of(register), -1))
                .filter(|it| it.0.is_empty())
                .map(|it| it.1),
            None => Some(0),
        };
        sum.0.iter().try_fold(0i64, |total, (&register, times)| {
            total.checked_add(step(register)?.checked_mul(*times)?)
        })
    }
}

impl<'a> ByteLoop<'a> {
    /// The loop that these instructions are, of which the last branches to the first.
    fn of(body: &[Instruction<'a>]) -> Option<Self> {
        let ((branch, body), mut pass) = (body.split_last()?, Pass::default());
        body.iter().try_for_each(|instruction| pass.follow(instruction))?;
        let ((predicate, relation, sides), (source, store)) =
            (pass.test.take()?, pass.store.take()?);
        let is_ordered = match (branch.guard.as_ref()?, relation) {
            (Operand::Not(name), "eq") if *name == predicate => false,
            (guard, "ne" | "lt") if guard.name() == Some(predicate) => relation == "lt",
            _ => return None,
        };
        let direction = pass.step(&store.address).filter(|step| step.abs() == 1)?;
        let test_step =
            pass.step(&sides[0]).filter(|&step| step == 1 || step == -1 && !is_ordered)?;
        let is_parallel = match &source {
            Source::Load(load) => pass.step(&load.address) == Some(direction),
            _ => true,
        };
        // Every other register that it writes must be one that the last pass computes anew from the counters.
        let has_steps = pass.values.values().all(|value| pass.step(value).is_some());
        if !is_parallel || !has_steps || pass.step(&sides[1]) != Some(0) {
            return None;
        }
        let later_passes = Sum::default().plus(&sides[1], test_step).plus(&sides[0], -test_step);
        let mut counters = Vec::from_iter(
            pass.values.keys().filter_map(|&it| Some((it, pass.step(&Sum::of(it))?))),
        );
        counters.sort_unstable();
        Some(Self { source, store, direction, sides, is_ordered, later_passes, counters })
    }

    /// The loops over words, and what moves the counters past the bytes that those have done. `label` is unique.
    fn words(&self, label: &str) -> String {
        let Self { source, store, direction, .. } = self;
        let mut code =
            "{ .reg .b64 %from, %to, %bits, %all, %left, %end, %word; .reg .pred %test;\n\t"
                .to_owned();
        if self.is_ordered {
            code += &(self.sides[0].code("%from") + &self.sides[1].code("%to"));
            _ = write!(code, "setp.gt.u64 %test, %from, %to; @%test bra {label}_done;\n\t");
        }
        // Downwards, each pointer is just past the bytes that are left.
        let past = Sum(BTreeMap::new(), (*direction < 0).into());
        code += &store.address.clone().plus(&past, 1).code("%to");
        match source {
            Source::Load(load) => {
                code += &(load.address.clone().plus(&past, 1).code("%from")
                    + "or.b64 %bits, %from, %to;")
            }
            Source::Number(byte) => {
                _ = write!(
                    code,
                    "mov.b64 %bits, %to; mov.b64 %word, {};",
                    u64::from_le_bytes([*byte; 8]).cast_signed()
                )
            }
            Source::Register(byte) => {
                _ = write!(
                    code,
                    "mov.b64 %bits, %to; cvt.u64.u16 %word, {byte}; and.b64 %word, %word, 255; mul.lo.s64 %word, %word, 0x0101010101010101;"
                )
            }
        }
        _ = write!(
            code,
            "\n\tand.b64 %end, %bits, 3; setp.ne.b64 %test, %end, 0; @%test bra {label}_done;\n\t"
        );
        code += &self.later_passes.clone().plus(&Sum(BTreeMap::new(), 1), 1).code("%all");
        code += "mov.b64 %left, %all;\n\t";
        _ = write!(
            code,
            "and.b64 %end, %bits, 4; setp.ne.b64 %test, %end, 0; @%test bra {label}_after_0;\n\t"
        );
        for (number, (size, count)) in LOOPS.into_iter().enumerate() {
            let (span, bits, towards) =
                (size * count, 8 * size, if *direction > 0 { "add" } else { "sub" });
            _ = write!(
                code,
                "and.b64 %end, %left, {}; setp.eq.b64 %test, %end, 0; @%test bra {label}_after_{number};\n\t",
                -span
            );
            _ = write!(
                code,
                "sub.s64 %left, %left, %end; {towards}.s64 %end, %to, %end;\n{label}_{number}: .pragma \"nounroll\";\n\t"
            );
            for offset in
                (0..count).map(|word| if *direction > 0 { word * size } else { -(word + 1) * size })
            {
                if let Source::Load(load) = source {
                    _ = write!(code, "ld{}.b{bits} %word, [%from+{offset}]; ", load.space);
                }
                _ = write!(code, "st{}.b{bits} [%to+{offset}], %word;\n\t", store.space);
            }
            if let Source::Load(_) = source {
                _ = write!(code, "add.s64 %from, %from, {}; ", span * direction);
            }
            _ = writeln!(
                code,
                "add.s64 %to, %to, {}; setp.ne.b64 %test, %to, %end; @%test bra {label}_{number};",
                span * direction
            );
            _ = write!(code, "{label}_after_{number}:\n\t");
        }
        code += "max.u64 %left, %left, 1; sub.s64 %all, %all, %left;\n\t";
        for (counter, step) in &self.counters {
            _ = write!(code, "mad.lo.s64 {counter}, %all, {step}, {counter}; ");
        }
        code + &format!("\n{label}_done:\n\t}}\n{label}: .pragma \"nounroll\";\n\t")
    }
}

/// The loops of one block that control enters only at the top.
fn simple_loops<'f>(function: &'f Function<'_>) -> impl Iterator<Item = Range<usize>> + 'f {
    let mut is_target = vec![false; function.body.len() + 1];
    for instruction in &function.body {
        if let Flow::Jump(targets) = &instruction.flow {
            targets.iter().for_each(|&target| is_target[target] = true);
        }
    }
    function.body.iter().enumerate().filter_map(move |(last, branch)| match &branch.flow {
        Flow::Jump(targets)
            if let &[first] = &targets[..]
                && first < last
                && branch.opcode == "bra" =>
        {
            (!is_target[first + 1..=last].contains(&true)).then_some(first..last + 1)
        }
        _ => None,
    })
}

/// Adds the loops over words to `ptx`, which `program` was parsed from. All else stays, comments too.
pub(crate) fn widen(ptx: &str, program: &Program) -> String {
    let (mut widened, mut copied) = (String::new(), 0);
    for body in
        program.functions.iter().flat_map(|it| simple_loops(it).map(|range| &it.body[range]))
    {
        if let (Some(found), [first, .., branch]) = (ByteLoop::of(body), body)
            && let Some(old) = branch.name(0)
            && let Some(offset) = ptx[branch.start..].find(old)
        {
            let (label, target) = (format!("$L__bytes{}", first.start), branch.start + offset);
            widened.extend([
                &ptx[copied..first.start],
                &found.words(&label),
                &ptx[first.start..target],
                &label,
            ]);
            copied = target + old.len();
        }
    }
    widened + &ptx[copied..]
}

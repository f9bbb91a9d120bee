//! The syntax tree of small texts.

use warpring_ptx::Operand::{Address, List, Name, Not, Other, Pair, Vector};
use warpring_ptx::{Initial, Instruction, Item, Number, Operand, Statement, parse};

/// The instructions of a module's last function.
fn instructions(source: &str) -> Vec<Instruction<'_>> {
    let Some(Item::Function(function)) = parse(source).unwrap().items.pop() else {
        panic!("no function");
    };
    let instruction = |statement| match statement {
        Statement::Instruction(instruction) => Some(instruction),
        _ => None,
    };
    function.body.unwrap().into_iter().filter_map(instruction).collect()
}

#[test]
fn each_form_of_operand_is_read() {
    let source = ".func f() { op -2, 0f3F800000, a+-4, a-4, !%p, %r|%p, [a+0x10], {a, _}, (),
                                 [a, {b}], 1<<4; }";
    let expected = [
        Operand::Number(Number::Integer(-2_i64 as u64)),
        Operand::Number(Number::Single(1.0)),
        Name("a", -4),
        Name("a", -4),
        Not("%p"),
        Pair("%r", "%p"),
        Address(Box::new(Name("a", 16))),
        Vector(vec![Name("a", 0), Name("_", 0)]),
        List(vec![]),
        Other(vec!["a", "b"]),
        Other(vec![]),
    ];
    assert_eq!(instructions(source)[0].operands, expected);
}

#[test]
fn comments_may_be_anywhere_and_an_instruction_knows_its_place() {
    let source = "// é { \"
        .func /* ; */ f( // )
        ) {
            // warpring-mark step; }
            @!%p /* two
            lines */ ld.acquire .gpu.u32 %r, // a, b
                [%rd]; // order: NAME
            ret;// }
        }";
    let [load, ret] = &instructions(source)[..] else { panic!("not two instructions") };
    assert_eq!((load.line, ret.line), (5, 8));
    assert!(source[load.start..].starts_with("@!%p") && source[ret.start..].starts_with("ret;"));
    assert_eq!((&*load.mnemonic(), &load.guard), ("ld.acquire.gpu.u32", &Some(Not("%p"))));
    assert_eq!(load.operands.len(), 2);
}

#[test]
fn variables_have_their_shape_and_their_values() {
    let source = ".shared .align 16 .v2 .b32 tile[4][8];
                  .global .u8 bytes[] = {7, 0xFF00(0x1234), 0xFF(generic(tile)+4)};";
    let [Item::Variable(tile), Item::Variable(bytes)] = &parse(source).unwrap().items[..] else {
        panic!("not two variables");
    };
    assert_eq!((tile.space, tile.align, tile.ty, tile.length), ("shared", Some(16), "b32", 64));
    let number = |value| Initial::Number(Number::Integer(value));
    let address = Initial::Address { name: "tile", generic: true, offset: 4, mask: 0xFF };
    assert_eq!((bytes.length, &*bytes.initializer), (3, &[number(7), number(0x12), address][..]));
}

#[test]
fn an_error_has_its_line() {
    for (body, complaint) in [
        ("mov.b32 %r1, 0\ntrap;", "operands of `mov.b32` are malformed"),
        ("add.s32 %r1, , 2;", "malformed"),
        ("ld.b32 %r1, [%rd1;", "malformed"),
        (".reg %r;", "expected a type"),
        (".mystery 1;", "expected an instruction"),
        ("#include <x>", "stray"),
        ("/* open", "unterminated"),
    ] {
        let error = parse(&format!(".func f()\n{{\n{body}\n}}")).unwrap_err();
        assert!(error.line == 3 && error.message.contains(complaint), "{body}: {error:?}");
    }
}

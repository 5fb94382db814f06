//! Writes the manual's page on PTX from the reader's own tables.

use super::FAMILIES;
use super::later::LATER;

const INTRODUCTION: &str = "\
# PTX

<!-- Generated from the tables in crates/rewarp-ptx. To update: UPDATE_DOCS=1 cargo test -p rewarp-ptx -->

rewarp reads PTX versions 1.4 to 9 with 64-bit addresses, and every instruction that an `sm_86` GPU runs. It finds
PTX as text, in a fatbin (zstd, LZ4 or plain), in a cubin built with line information, and in an executable. It never
reads GPU machine code.

Modules link as they do with NVIDIA's tools: `.extern`, `.visible`, `.weak`, `.common` and `.alias`. A function is
read when a kernel first needs it, so an instruction that is refused stops only the kernels that reach it.

Separate samplers (`.samplerref`), multisample textures and depth comparison are refused, as are `istypep` on an
object, an initial value for a `.texref`, and a range of variables (`.global .u32 x<4>`). CUDA C++ has none of them.
";

fn quoted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(" ")
}

/// The text of `docs/ptx.md`.
pub fn reference() -> String {
    let mut page =
        format!("{INTRODUCTION}\n## Instructions\n\n| family | instructions | notes |\n| --- | --- | --- |\n");
    for family in FAMILIES {
        let opcodes = quoted(family.instructions.iter().flat_map(|meaning| meaning.opcodes.split(' ')));
        page += &format!("| {} | {opcodes} | {} |\n", family.title, family.notes);
    }
    page += "\n## Later architectures\n\nThese are refused by name. Build with `-arch=sm_86`, and the program takes \
             its path for that architecture.\n\n| needs | instructions and modifiers |\n| --- | --- |\n";
    for (architecture, forms) in LATER.iter().rev() {
        page += &format!("| `sm_{architecture}` | {} |\n", quoted(forms.iter().copied()));
    }
    page
}

//! Links LLVM 22 statically, with only the targets that rewarp writes.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const COMPONENTS: &[&str] = &["x86", "aarch64", "nvptx", "amdgpu", "passes", "irreader", "linker", "bitwriter"];

fn ask(config: &PathBuf, arguments: &[&str]) -> Option<String> {
    let output = Command::new(config).args(arguments).output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

fn main() {
    println!("cargo::rerun-if-env-changed=LLVM_SYS_221_PREFIX");
    let chosen = env::var_os("LLVM_SYS_221_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin/llvm-config"));
    // `cargo xtask` fetches LLVM into the build folder, wherever that is.
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let fetched =
        out.ancestors().nth(4).expect("it is four levels below the build folder").join("llvm/bin/llvm-config");
    let config = (chosen.into_iter().chain(["llvm-config-22".into(), "llvm-config".into(), fetched]))
        .find(|config| ask(config, &["--version"]).is_some_and(|version| version.starts_with("22.")))
        .expect("LLVM 22 was not found: `cargo xtask build` installs it, or set LLVM_SYS_221_PREFIX");

    let folder = ask(&config, &["--libdir"]).expect("llvm-config should name its library folder");
    println!("cargo::rustc-link-search=native={}", folder.trim());
    let libraries = ask(&config, &[&["--link-static", "--libs"], COMPONENTS].concat());
    for flag in libraries.expect("LLVM's static libraries should be installed").split_whitespace() {
        println!("cargo::rustc-link-lib=static:-bundle={}", flag.trim_start_matches("-l"));
    }
    for library in ["static:-bundle=zstd", "static:-bundle=z", "dylib=stdc++"] {
        println!("cargo::rustc-link-lib={library}");
    }
}

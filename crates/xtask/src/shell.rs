//! Running other programs, and the folders that chores work in.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// It is read at run time, since checkouts that share a build folder share this program too.
pub fn root() -> &'static Path {
    static CRATE: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("CARGO_MANIFEST_DIR").expect("run this as `cargo xtask`").into());
    CRATE.ancestors().nth(2).expect("the crate is two levels below the root")
}

pub fn target() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), |folder| root().join(folder))
}

pub fn cargo() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(root());
    // Build scripts watch these, so passing on xtask's own values would rebuild what plain `cargo` has built.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            command.env_remove(name);
        }
    }
    command
}

pub fn announce(step: &str) {
    eprintln!("==> {step}");
}

pub fn run(command: &mut Command) -> Result {
    command.stdout(Stdio::inherit());
    output(command).map(drop)
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stderr(Stdio::inherit()).output().map_err(|error| format!("cannot run `{program}`: {error}"))?;
    if !output.status.success() {
        return Err(format!("`{program}` failed ({})", output.status).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

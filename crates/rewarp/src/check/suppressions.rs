//! The file of known faults. Each line has a kind, or `*`, and then a place: `FILE`, `FILE:LINE` or a function.

use std::path::Path;

use anyhow::{Context, Result};

use super::KINDS;
use super::report::Report;

#[derive(Default)]
pub struct Suppressions(Vec<(String, String)>);

impl Suppressions {
    pub fn read(path: &Path) -> Result<Suppressions> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let (text, kinds) = (String::from_utf8_lossy(&bytes).replace("\r\n", "\n"), KINDS.map(|(_, name, _)| name));
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim).zip(1..);
        let rule = |(line, number): (&str, u32)| match line.split_once(char::is_whitespace) {
            Some((kind, place)) if kind == "*" || kinds.contains(&kind) => {
                Ok((kind.to_owned(), place.trim().to_owned()))
            }
            _ => fail!("{}:{number}: expected a kind of fault and a place, as in `race scan.cu:41`", path.display();
                help: "the kinds are {}, and `*` is any", kinds.join(", ")),
        };
        lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .map(rule)
            .collect::<Result<_>>()
            .map(Suppressions)
    }

    /// Whether a rule names any line, function or kernel that the report mentions.
    pub fn cover(&self, report: &Report) -> bool {
        let is_function = |name: &str, wanted: &str| name == wanted || name.split('<').next() == Some(wanted);
        let mut rules = self.0.iter().filter(|(kind, _)| kind == "*" || kind == report.kind);
        rules.any(|(_, wanted)| {
            let (file, line) = wanted
                .rsplit_once(':')
                .and_then(|(file, line)| Some((file, Some(line.parse().ok()?))))
                .unwrap_or((wanted, None));
            report.places.iter().any(|place| {
                place.kernel.iter().any(|kernel| is_function(kernel, wanted))
                    || place.stack.iter().any(|frame| {
                        is_function(&frame.function, wanted)
                            || Path::new(&frame.file).ends_with(file) && line.is_none_or(|line: u32| line == frame.line)
                    })
            })
        })
    }
}

//! Finds the PTX in an image: plain text, a fatbin, a cubin, or a host executable.

mod elf;
mod fatbin;

use rewarp_abi::FailureKind;
use rewarp_ir::Diagnostic;

use crate::{Result, Source, limits};

/// Gives the PTX in `image`. Of a fatbin's entries it takes the latest that is for `architecture` (86 is `sm_86`)
/// or an earlier one. An executable gives a source for each of its fatbins that has such an entry.
pub fn extract(image: &[u8], architecture: u32) -> Result<Vec<Source>> {
    let mut search = Search { architecture, sources: Vec::new(), too_late: None, unpacked_bytes: 0 };
    if image.starts_with(&fatbin::MAGIC) {
        fatbin::search(&mut search, image, true)?;
    } else if image.starts_with(&object::elf::ELFMAG) {
        elf::search(&mut search, image)?;
    } else {
        limits::IMAGE_BYTES.check(image.len() as u64)?;
        let text = trim_padding(image);
        if text.contains(&0) {
            return Err(Diagnostic::new(FailureKind::InvalidImage, "the image is not PTX, a fatbin or an ELF file"));
        }
        search.found(None, text.to_vec());
    }
    search.finish()
}

struct Search {
    architecture: u32,
    sources: Vec<Source>,
    /// The earliest architecture of the PTX that was passed over.
    too_late: Option<u32>,
    unpacked_bytes: u64,
}

impl Search {
    /// Counts bytes against the limit, before they are allocated.
    fn reserve(&mut self, bytes: u64) -> Result<()> {
        limits::IMAGE_BYTES.add(&mut self.unpacked_bytes, bytes)
    }

    fn found(&mut self, origin: Option<&str>, mut bytes: Vec<u8>) {
        bytes.truncate(trim_padding(&bytes).len());
        // Comments and file names may be in any encoding.
        let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let name = origin.map_or_else(|| "<ptx>".to_owned(), |origin| format!("<ptx of {origin}>"));
        self.sources.push(Source::new(name, text));
    }

    fn finish(self) -> Result<Vec<Source>> {
        if !self.sources.is_empty() {
            return Ok(self.sources);
        }
        let wanted = self.architecture;
        let message = match self.too_late {
            Some(found) => format!("the binary's PTX is for sm_{found} or later, and the device is sm_{wanted}"),
            None => "the binary holds no PTX, and rewarp does not read GPU machine code".to_owned(),
        };
        Err(Diagnostic::new(FailureKind::NoUsableCode, message).help(format!(
            "rebuild with `nvcc -arch=sm_{wanted}`, or with `clang --cuda-gpu-arch=sm_{wanted} --cuda-include-ptx=all`"
        )))
    }
}

fn trim_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn damaged(container: &str, problem: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(FailureKind::InvalidImage, format!("the {container} is damaged: {problem}"))
}

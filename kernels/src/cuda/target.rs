//! Which NVRTC compiles for a GPU and its driver, to what, and what to install if none can.

use super::devices::{OLDEST_CUDA, Version, unavailable};
use super::nvrtc::{self, Architecture, Compiler, advice};
use crate::base::Result;
use std::ffi::CStr;

/// Volta's. The kernels need its memory model, and threads of a warp that are scheduled independently.
const OLDEST_CAPABILITY: u32 = 70;

/// A compiler, and the code that it makes for one GPU.
pub struct Target {
    compiler: &'static Compiler,
    architecture: Architecture,
}

impl Target {
    /// The first NVRTC that can serve a GPU of this compute capability under this driver.
    pub fn choose(capability: u32, driver: Version) -> Result<Self> {
        if capability < OLDEST_CAPABILITY {
            return Err(unavailable(format!(
                "this GPU has the compute capability {}.{}, and 7.0 (Volta) or later is needed; use the cpu backend",
                capability / 10,
                capability % 10
            )));
        }
        let mut first_problem = None;
        for compiler in nvrtc::installed() {
            match architecture(compiler.version, &compiler.capabilities, capability, driver) {
                Ok(architecture) => return Ok(Self { compiler, architecture }),
                Err(problem) => _ = first_problem.get_or_insert(format!("NVRTC {} {problem}", compiler.version)),
            }
        }
        let problem = first_problem.unwrap_or("the NVRTC compiler (libnvrtc.so) was not found".to_owned());
        Err(unavailable(format!("{problem}; {}", advice(capability, Some(driver)))))
    }

    /// All that decides what a source compiles to.
    pub fn recipe(&self) -> String {
        format!("{} {:?} {}", self.compiler.version, nvrtc::OPTIONS, self.architecture)
    }

    pub fn warm_up(&self, threads: usize) {
        self.compiler.warm_up(threads, self.architecture);
    }

    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.compiler.compile(source, self.architecture)
    }

    /// Whether compiled code has a kernel of this name.
    pub fn defines(&self, image: &[u8], entry: &CStr) -> bool {
        let mark = match self.architecture {
            Architecture::Real(_) => entry.to_bytes_with_nul().to_vec(),
            Architecture::Virtual(_) => [b".entry ", entry.to_bytes(), b"("].concat(),
        };
        image.windows(mark.len()).any(|bytes| bytes == mark)
    }
}

/// What an NVRTC that knows some compute capabilities should make for a GPU, or why it cannot serve.
fn architecture(nvrtc: Version, known: &[u32], capability: u32, driver: Version) -> Result<Architecture, String> {
    let too_new = || format!("is newer than the driver, which supports CUDA {driver}");
    match known.iter().copied().filter(|&known| known <= capability).max() {
        _ if nvrtc.0 < OLDEST_CUDA => Err(format!("is too old, since {OLDEST_CUDA} or later is needed")),
        // A driver loads the machine code of its whole major version, but no PTX that is newer than itself.
        _ if nvrtc.0 > driver.0 => Err(too_new()),
        Some(nearest) if nearest == capability => Ok(Architecture::Real(capability)),
        Some(_) if nvrtc > driver => Err(format!("does not know this GPU (sm_{capability}), and {}", too_new())),
        Some(nearest) => Ok(Architecture::Virtual(nearest)),
        None => Err(format!("no longer compiles for this GPU (sm_{capability})")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Architecture::{Real, Virtual};

    #[test]
    fn the_architecture_follows_the_compiler_the_driver_and_the_gpu() {
        let of_12_4 = |gpu, driver| architecture(Version(12, 4), &[60, 70, 75, 80, 86, 89, 90], gpu, driver);
        let of_13_0 = |gpu, driver| architecture(Version(13, 0), &[75, 80, 86, 89, 90, 100, 120], gpu, driver);
        assert_eq!(of_12_4(70, Version(12, 0)), Ok(Real(70)));
        assert_eq!(of_12_4(90, Version(13, 0)), Ok(Real(90)));
        assert_eq!(of_12_4(120, Version(12, 8)), Ok(Virtual(90)));
        assert_eq!(of_13_0(103, Version(13, 0)), Ok(Virtual(100)));
        assert!(of_12_4(87, Version(12, 2)).unwrap_err().contains("newer than the driver"));
        assert!(of_13_0(90, Version(12, 9)).unwrap_err().contains("newer than the driver"));
        assert!(of_13_0(70, Version(13, 0)).unwrap_err().contains("no longer"));
        assert!(architecture(Version(11, 8), &[90], 90, Version(12, 0)).unwrap_err().contains("too old"));
    }

    #[test]
    fn ptx_names_its_kernels_and_forbids_the_driver_to_fuse() {
        let source = r#"extern "C" __global__ void axpy(double* x) { x[0] = x[1] * x[2] + x[3]; }"#;
        let target = match Target::choose(999, Version(99, 0)) {
            Err(_) if std::env::var_os("OXSOLVE_REQUIRE_COMPILERS").is_none() => return,
            chosen => chosen.unwrap(),
        };
        let image = target.compile(source).unwrap();
        assert!(target.defines(&image, c"axpy") && !target.defines(&image, c"axp"));
        // Only an operation with no rounding mode may be fused.
        let ptx = CStr::from_bytes_with_nul(&image).unwrap().to_str().unwrap();
        assert!(ptx.contains("mul.rn.f64") && ptx.contains("add.rn.f64"), "{ptx}");
    }
}

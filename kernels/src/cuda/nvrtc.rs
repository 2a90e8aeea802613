//! Compiling CUDA C++ at run time.

use super::api::{Code, Nvrtc, written};
use super::devices::{OLDEST_CUDA, Version, unavailable};
use super::instances::Instances;
use crate::base::{Error, Result};
use cudarc::nvrtc::sys::nvrtcProgram;
use std::ffi::{CStr, CString, c_char};
use std::sync::OnceLock;
use std::{fmt, ptr};

/// No fused multiply-add unless a kernel asks for one: results must match the host's bits.
pub(super) const OPTIONS: [&CStr; 4] =
    [c"--std=c++17", c"--fmad=false", c"--device-as-default-execution-space", c"--disable-warnings"];

/// The first is that of the toolkit in use. A wheel from PyPI has only the name with its major version.
const FILES: [&CStr; 3] = [c"libnvrtc.so", c"libnvrtc.so.13", c"libnvrtc.so.12"];

/// Turing's. CUDA 13 has dropped those before it.
const OLDEST_IN_CUDA_13: u32 = 75;

/// One version of NVRTC.
pub(super) struct Compiler {
    library: Instances,
    pub version: Version,
    /// The compute capabilities that it knows.
    pub capabilities: Vec<u32>,
}

/// What to compile to, for a compute capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Architecture {
    /// Machine code.
    Real(u32),
    /// PTX, which the driver compiles for that GPU or any later one.
    Virtual(u32),
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Real(capability) => write!(formatter, "sm_{capability}"),
            Self::Virtual(capability) => write!(formatter, "compute_{capability}"),
        }
    }
}

/// Each NVRTC that answers, which a toolkit's stub does not. One is loaded only when it is asked for.
pub(super) fn installed() -> impl Iterator<Item = &'static Compiler> {
    static LOADED: [OnceLock<Option<Compiler>>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
    LOADED.iter().zip(FILES).filter_map(|(loaded, file)| loaded.get_or_init(|| Compiler::load(file)).as_ref())
}

/// The first that is recent enough and knows a compute capability, with no regard to any driver.
fn compiler_for(capability: u32) -> Result<&'static Compiler> {
    let suits = |nvrtc: &&Compiler| nvrtc.version.0 >= OLDEST_CUDA && nvrtc.capabilities.contains(&capability);
    installed().find(suits).ok_or_else(|| {
        let cure = advice(capability, None);
        unavailable(format!("no NVRTC compiler (libnvrtc.so) for sm_{capability} was found; {cure}"))
    })
}

/// How to get an NVRTC that suits a GPU and its driver.
pub fn advice(capability: u32, driver: Option<Version>) -> String {
    let needs_12 = capability < OLDEST_IN_CUDA_13 || driver.is_some_and(|driver| driver.0 < 13);
    let (major, wheel) = if needs_12 { (12, "nvidia-cuda-nvrtc-cu12") } else { (13, "'nvidia-cuda-nvrtc==13.*'") };
    format!("load a CUDA {major} toolkit module, or `pip install {wheel}` and add its lib folder to LD_LIBRARY_PATH")
}

/// Compiles CUDA C++ to machine code for a compute capability, such as 90 for an H100.
///
/// # Errors
/// [`Error::Unavailable`] without NVRTC, and [`Error::Device`] with the compiler's messages.
pub fn compile(source: &str, capability: u32) -> Result<Vec<u8>> {
    compiler_for(capability)?.compile(source, Architecture::Real(capability))
}

/// Finds the errors in CUDA C++ several times faster than [`compile`], but for those of the assembler.
pub fn check(source: &str, capability: u32) -> Result<()> {
    let compiler = compiler_for(capability)?;
    let haste = (compiler.version >= Version(12, 9)).then_some(c"--Ofast-compile=max");
    Program::compile(&compiler.library.original, source, Architecture::Virtual(capability), haste).map(drop)
}

impl Compiler {
    fn load(file: &CStr) -> Option<Self> {
        let mut version = Version(0, 0);
        // SAFETY: loading NVRTC has no side effects, and the list has the length that it asked for.
        unsafe {
            let (library, ()) = Nvrtc::load(file, |nvrtc| nvrtc.nvrtcVersion(&mut version.0, &mut version.1)).ok()?;
            let count = written(|count| library.nvrtcGetNumSupportedArchs(count)).unwrap_or(0);
            let mut capabilities = vec![0_u32; count as usize];
            if count > 0 {
                library.nvrtcGetSupportedArchs(capabilities.as_mut_ptr().cast()).ok()?;
            }
            Some(Self { library: Instances::new(library), version, capabilities })
        }
    }

    /// Gets ready for so many `threads`. An instance's first compilation is slow, so each is given an empty kernel.
    pub fn warm_up(&self, threads: usize, architecture: Architecture) {
        let source = "__global__ void nothing() {}";
        self.library.for_each(threads, |nvrtc| drop(Program::compile(nvrtc, source, architecture, None)));
    }

    /// A cubin, or PTX that ends in a zero.
    pub fn compile(&self, source: &str, architecture: Architecture) -> Result<Vec<u8>> {
        self.library.with(|nvrtc| {
            let program = Program::compile(nvrtc, source, architecture, None)?;
            // SAFETY: each is a pair.
            unsafe {
                match architecture {
                    Architecture::Real(_) => program.fetch(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN),
                    Architecture::Virtual(_) => program.fetch(Nvrtc::nvrtcGetPTXSize, Nvrtc::nvrtcGetPTX),
                }
            }
        })
    }
}

struct Program<'a>(&'a Nvrtc, nvrtcProgram);

type Getter<T> = unsafe fn(&Nvrtc, nvrtcProgram, *mut T) -> Result<(), Code>;

impl<'a> Program<'a> {
    fn compile(nvrtc: &'a Nvrtc, source: &str, architecture: Architecture, extra: Option<&CStr>) -> Result<Self> {
        let source = CString::new(source).map_err(failure)?;
        let target = CString::new(format!("--gpu-architecture={architecture}")).map_err(failure)?;
        let options: Vec<_> = OPTIONS.into_iter().chain([&*target]).chain(extra).map(CStr::as_ptr).collect();
        // SAFETY: the program and the strings are alive.
        unsafe {
            let (name, none) = (c"kernel.cu".as_ptr(), ptr::null());
            let handle = written(|handle| nvrtc.nvrtcCreateProgram(handle, source.as_ptr(), name, 0, none, none));
            let program = Self(nvrtc, handle.map_err(numbered)?);
            if let Err(Code(code)) = nvrtc.nvrtcCompileProgram(program.1, options.len() as i32, options.as_ptr()) {
                let log = program.fetch(Nvrtc::nvrtcGetProgramLogSize, Nvrtc::nvrtcGetProgramLog)?;
                let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
                return Err(failure(format!("error {code}\n{log}")));
            }
            Ok(program)
        }
    }

    /// # Safety
    /// `size` gives the number of bytes that `contents` writes.
    unsafe fn fetch(&self, size: Getter<usize>, contents: Getter<c_char>) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        unsafe {
            let mut bytes = vec![0_u8; written(|bytes| size(self.0, self.1, bytes)).map_err(numbered)?];
            contents(self.0, self.1, bytes.as_mut_ptr().cast()).map_err(numbered)?;
            Ok(bytes)
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the only handle to the program.
        let _ = unsafe { self.0.nvrtcDestroyProgram(&mut self.1) };
    }
}

fn numbered(Code(code): Code) -> Error {
    failure(format!("error {code}"))
}

fn failure(reason: impl ToString) -> Error {
    Error::Device { operation: "compiling a kernel with NVRTC".to_owned(), reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Calls `work` while `others` compilations are under way.
    fn amid<T>(compiler: &Compiler, others: usize, work: &dyn Fn() -> T) -> Result<T> {
        if others == 0 { Ok(work()) } else { compiler.library.with(|_| amid(compiler, others - 1, work)) }
    }

    #[test]
    fn a_copy_of_the_compiler_gives_the_same_code_and_the_same_errors() {
        let compiler = match compiler_for(90) {
            Err(_) if std::env::var_os("OXSOLVE_REQUIRE_COMPILERS").is_none() => return,
            found => found.unwrap(),
        };
        let sources = [r#"extern "C" __global__ void f(double* x) { *x = exp(*x); }"#, "nonsense"];
        let compile = || {
            sources.map(|source| compiler.compile(source, Architecture::Real(90)).map_err(|error| error.to_string()))
        };
        let alone = compile();
        assert!(alone[0].is_ok() && alone[1].as_ref().is_err_and(|message| message.contains("nonsense")));
        assert_eq!(amid(compiler, 3, &compile).unwrap(), alone);
        // Here no original steps in for a copy that fails.
        compiler.library.for_each(8, |nvrtc| {
            let program = Program::compile(nvrtc, sources[0], Architecture::Real(90), None).unwrap();
            // SAFETY: they are a pair.
            let image = unsafe { program.fetch(Nvrtc::nvrtcGetCUBINSize, Nvrtc::nvrtcGetCUBIN) };
            assert_eq!(image.ok().as_ref(), alone[0].as_ref().ok());
        });
    }
}

//! Compiling CUDA C++ at run time.

use super::driver::{OLDEST_CUDA, unavailable};
use crate::{Error, Result};
use cudarc::nvrtc::{result, sys};
use std::ffi::{CStr, CString};
use std::sync::OnceLock;

/// No fused multiply-add unless a kernel asks for one: results must match the host's bits.
pub(super) const OPTIONS: [&str; 3] = ["--std=c++17", "--fmad=false", "--disable-warnings"];

/// NVRTC's version, loading it on first use. cudarc would panic on a missing library or symbol.
pub(super) fn version() -> Result<(i32, i32)> {
    static VERSION: OnceLock<Option<(i32, i32)>> = OnceLock::new();
    let version = VERSION.get_or_init(|| {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: loading NVRTC has no side effects, and every version has this function.
        let found = unsafe { sys::is_culib_present() && sys::nvrtcVersion(&mut major, &mut minor).result().is_ok() };
        found.then_some((major, minor))
    });
    let problem = match *version {
        Some(version) if version.0 >= OLDEST_CUDA => return Ok(version),
        Some((major, minor)) => format!("is version {major}.{minor}, and {OLDEST_CUDA} or later is needed"),
        None => "was not found".to_owned(),
    };
    Err(unavailable(format!(
        "the NVRTC compiler (libnvrtc.so) {problem}; load a CUDA toolkit module, \
         or `pip install nvidia-cuda-nvrtc` and add its lib folder to LD_LIBRARY_PATH"
    )))
}

/// Fails unless NVRTC can compile for this compute capability, to code that this driver can load.
pub(super) fn require(capability: u32, driver_major: i32) -> Result<()> {
    let (major, minor) = version()?;
    if major > driver_major {
        return Err(unavailable(format!(
            "NVRTC {major}.{minor} is newer than the driver, which supports CUDA {driver_major}; load a CUDA {driver_major} toolkit"
        )));
    }
    let mut count = 0;
    // SAFETY: `version` has loaded the library, and the list has the length that it asked for.
    let supported = unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result().map_err(failure)?;
        let mut supported = vec![0; count as usize];
        sys::nvrtcGetSupportedArchs(supported.as_mut_ptr()).result().map_err(failure)?;
        supported
    };
    if !supported.contains(&(capability as i32)) {
        return Err(unavailable(format!(
            "NVRTC {major}.{minor} cannot compile for this GPU (sm_{capability}); load a CUDA toolkit that supports it"
        )));
    }
    Ok(())
}

/// Compiles CUDA C++ to machine code for a compute capability, such as 90 for an H100.
///
/// # Errors
/// [`Error::Unavailable`] without NVRTC, and [`Error::Device`] with the compiler's messages.
pub fn compile(source: &str, capability: u32) -> Result<Vec<u8>> {
    let program = Program::compile(source, &[&format!("--gpu-architecture=sm_{capability}")])?;
    // SAFETY: the program is alive, and the buffer has the size that NVRTC gave.
    unsafe {
        let mut bytes = 0;
        sys::nvrtcGetCUBINSize(program.0, &mut bytes).result().map_err(failure)?;
        let mut cubin = vec![0_u8; bytes];
        sys::nvrtcGetCUBIN(program.0, cubin.as_mut_ptr().cast()).result().map_err(failure)?;
        Ok(cubin)
    }
}

/// Finds the errors in CUDA C++ several times faster than [`compile`], but for those of the assembler.
pub fn check(source: &str, capability: u32) -> Result<()> {
    let target = format!("--gpu-architecture=compute_{capability}");
    let options = [&target, "--Ofast-compile=max"];
    Program::compile(source, if version()? >= (12, 9) { &options } else { &options[..1] }).map(drop)
}

struct Program(sys::nvrtcProgram);

impl Program {
    fn compile(source: &str, options: &[&str]) -> Result<Self> {
        version()?;
        let source = CString::new(source).map_err(failure)?;
        let program = Self(result::create_program(&source, Some(c"kernel.cu")).map_err(failure)?);
        // SAFETY: the program and its source are alive, and NVRTC ends its log with a zero.
        unsafe {
            if let Err(error) = result::compile_program(program.0, &[&OPTIONS, options].concat()) {
                let log = result::get_program_log(program.0).map_err(failure)?;
                return Err(failure(format!("{:?}\n{}", error.0, CStr::from_ptr(log.as_ptr()).to_string_lossy())));
            }
        }
        Ok(program)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the only handle to the program.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}

fn failure(reason: impl ToString) -> Error {
    Error::Device { operation: "compiling a kernel with NVRTC".to_owned(), reason: reason.to_string() }
}

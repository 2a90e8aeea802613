//! The functions of the CUDA driver and of NVRTC, from a library of our choosing.
//!
//! cudarc has the types, and the signatures here are checked against its own. But its loader takes `libcuda.so` first,
//! which in a toolkit is a stub, and it cannot choose among several versions of NVRTC.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "these are CUDA's names and signatures")]

use cudarc::driver::sys::{self as cu, CUcontext, CUdevice, CUdeviceptr, CUevent, CUfunction, CUmodule, CUstream};
use cudarc::driver::sys::{CUgraph, CUgraphExec, CUgraphNode};
use cudarc::nvrtc::sys::{self as nv, nvrtcProgram};
use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// An error code. It is a number and no enum, since a newer library has codes that we do not know.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Code(pub c_int);

impl Code {
    pub const STUB_LIBRARY: Self = Self(cu::CUresult::CUDA_ERROR_STUB_LIBRARY as _);
    pub const NO_DEVICE: Self = Self(cu::CUresult::CUDA_ERROR_NO_DEVICE as _);
    pub const NOT_READY: Self = Self(cu::CUresult::CUDA_ERROR_NOT_READY as _);
    /// Stands for a function that the library lacks, too.
    pub const NOT_FOUND: Self = Self(cu::CUresult::CUDA_ERROR_NOT_FOUND as _);
}

/// The value that a call writes through a pointer.
///
/// # Safety
/// `call` writes it if it succeeds.
pub unsafe fn written<T>(call: impl FnOnce(*mut T) -> Result<(), Code>) -> Result<T, Code> {
    let mut value = MaybeUninit::uninit();
    // SAFETY: the caller's promise.
    call(value.as_mut_ptr()).map(|()| unsafe { value.assume_init() })
}

macro_rules! library {
    ($(#[$doc:meta])* $library:ident like $sys:ident { $($name:ident $($unchecked:ident)? ($($arg:ident: $ty:ty),*);)* }) => {
        $(#[$doc])*
        pub struct $library {
            $($name: Option<unsafe extern "C" fn($($ty),*) -> c_int>,)*
        }

        impl $library {
            /// The library and what `ask` gets from it. One that answers stays loaded until the process ends. Any other is
            /// closed, since the loader would hand out a toolkit's stub again under the real library's name.
            ///
            /// # Safety
            /// A library of this name is the one that it should be.
            pub unsafe fn load<T>(file: &CStr, ask: impl FnOnce(&Self) -> Result<T, Code>) -> Result<(Self, T), Code> {
                $(library!(@check $($unchecked)? [$sys::$name] $($ty),*);)*
                // SAFETY: the caller's promise. A missing symbol is null, which is `None`.
                unsafe {
                    let handle = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
                    let find = |name: &str| libc::dlsym(handle, name.as_ptr().cast());
                    if handle.is_null() {
                        return Err(Code::NOT_FOUND);
                    }
                    let library = Self {
                        $($name: transmute::<*mut c_void, Option<unsafe extern "C" fn($($ty),*) -> c_int>>(
                            find(concat!(stringify!($name), "\0"))
                        ),)*
                    };
                    ask(&library).map(|answer| (library, answer)).inspect_err(|_| _ = libc::dlclose(handle))
                }
            }

            $(pub unsafe fn $name(&self, $($arg: $ty),*) -> Result<(), Code> {
                // SAFETY: the caller keeps to CUDA's rules for this function.
                match unsafe { self.$name.ok_or(Code::NOT_FOUND)?($($arg),*) } {
                    0 => Ok(()),
                    code => Err(Code(code)),
                }
            })*
        }
    };
    (@check unchecked $($rest:tt)*) => {};
    (@check [$declared:path] $($ty:ty),*) => { let _: unsafe fn($($ty),*) -> _ = $declared; };
}

library! {
    /// `libcuda`.
    Driver like cu {
        cuDriverGetVersion(version: *mut c_int);
        cuInit(flags: c_uint);
        // cudarc declares the code as an enum.
        cuGetErrorName unchecked(code: c_int, name: *mut *const c_char);
        cuGetErrorString unchecked(code: c_int, text: *mut *const c_char);

        cuDeviceGetCount(count: *mut c_int);
        cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
        cuDeviceGetName(name: *mut c_char, room: c_int, device: CUdevice);
        cuDeviceGetUuid_v2(uuid: *mut cu::CUuuid, device: CUdevice);
        cuDeviceGetAttribute(value: *mut c_int, which: cu::CUdevice_attribute, device: CUdevice);
        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
        cuDevicePrimaryCtxRelease_v2(device: CUdevice);
        cuCtxGetCurrent(context: *mut CUcontext);
        cuCtxSetCurrent(context: CUcontext);
        cuCtxSynchronize();

        cuStreamCreate(stream: *mut CUstream, flags: c_uint);
        cuStreamQuery(stream: CUstream);
        cuStreamSynchronize(stream: CUstream);
        cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
        cuStreamDestroy_v2(stream: CUstream);
        cuEventCreate(event: *mut CUevent, flags: c_uint);
        cuEventRecord(event: CUevent, stream: CUstream);
        cuEventQuery(event: CUevent);
        cuEventSynchronize(event: CUevent);
        // cudarc declares only the second version, which needs a driver of CUDA 12.8.
        cuEventElapsedTime unchecked(milliseconds: *mut f32, start: CUevent, end: CUevent);
        cuEventDestroy_v2(event: CUevent);

        cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
        cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
        cuMemFree_v2(address: CUdeviceptr);
        cuMemHostAlloc(first: *mut *mut c_void, bytes: usize, flags: c_uint);
        cuMemFreeHost(first: *mut c_void);
        cuMemHostRegister_v2(first: *mut c_void, bytes: usize, flags: c_uint);
        cuMemHostUnregister(first: *mut c_void);
        cuMemsetD8Async(address: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream);
        cuMemcpyHtoDAsync_v2(to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream);
        cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream);

        cuModuleLoadData(module: *mut CUmodule, image: *const c_void);
        cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
        cuModuleUnload(module: CUmodule);
        cuFuncGetAttribute(value: *mut c_int, which: cu::CUfunction_attribute, function: CUfunction);
        cuOccupancyMaxActiveBlocksPerMultiprocessor(
            blocks: *mut c_int, function: CUfunction, threads: c_int, shared_bytes: usize
        );
        cuLaunchKernel(
            function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
            shared_bytes: c_uint, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void
        );
        cuLaunchCooperativeKernel(
            function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, x: c_uint, y: c_uint, z: c_uint,
            shared_bytes: c_uint, stream: CUstream, parameters: *mut *mut c_void
        );

        cuGraphCreate(graph: *mut CUgraph, flags: c_uint);
        cuGraphAddKernelNode_v2(
            node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
            description: *const cu::CUDA_KERNEL_NODE_PARAMS
        );
        cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
        cuGraphUpload(executable: CUgraphExec, stream: CUstream);
        cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
        cuGraphExecDestroy(executable: CUgraphExec);
        cuGraphDestroy(graph: CUgraph);
    }
}

library! {
    /// `libnvrtc`.
    Nvrtc like nv {
        nvrtcVersion(major: *mut c_int, minor: *mut c_int);
        nvrtcGetNumSupportedArchs(count: *mut c_int);
        nvrtcGetSupportedArchs(capabilities: *mut c_int);
        nvrtcCreateProgram(
            program: *mut nvrtcProgram, source: *const c_char, name: *const c_char, count: c_int,
            headers: *const *const c_char, names: *const *const c_char
        );
        nvrtcCompileProgram(program: nvrtcProgram, count: c_int, options: *const *const c_char);
        nvrtcGetProgramLogSize(program: nvrtcProgram, bytes: *mut usize);
        nvrtcGetProgramLog(program: nvrtcProgram, log: *mut c_char);
        nvrtcGetCUBINSize(program: nvrtcProgram, bytes: *mut usize);
        nvrtcGetCUBIN(program: nvrtcProgram, cubin: *mut c_char);
        nvrtcGetPTXSize(program: nvrtcProgram, bytes: *mut usize);
        nvrtcGetPTX(program: nvrtcProgram, ptx: *mut c_char);
        nvrtcDestroyProgram(program: *mut nvrtcProgram);
    }
}

impl Nvrtc {
    /// Where it was loaded from.
    pub fn file(&self) -> Option<&Path> {
        // SAFETY: the description is plain data, and its name lasts as long as the library, which is never closed.
        unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(self.nvrtcVersion? as *const c_void, &mut found) != 0 && !found.dli_fname.is_null())
                .then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes())))
        }
    }
}

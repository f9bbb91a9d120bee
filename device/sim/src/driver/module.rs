//! Modules, and the kernels and variables in them.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::{fs, ptr, slice};

use super::{Handle, despite_failure, in_context, info, put, required, text, write_text};
use crate::device::{DEVICE, Module};
use crate::memory::{Home, Region};
use crate::queue::NULL_STREAM;
use crate::{Code, ptx, report};

/// The `CUjit_option`s that name a log's buffer. The next option after each is its size.
const INFO_LOG: c_uint = 3;
const ERROR_LOG: c_uint = 5;

/// Loads a module, or says in `log` why not.
fn load(image: &CStr, log: &mut String) -> Result<Handle, Code> {
    DEVICE.synchronize("cuModuleLoadData")?;
    let source = image.to_str().map_err(|_| Code::INVALID_IMAGE)?;
    if let Some(folder) = &DEVICE.settings.modules {
        let name = BuildHasherDefault::<DefaultHasher>::default().hash_one(source);
        if let Err(error) = fs::write(folder.join(format!("{name:016x}.ptx")), source) {
            report(format_args!("cannot save a module in {}: {error}", folder.display()));
        }
    }
    let base = DEVICE.memory.reserve().ok_or(Code::OUT_OF_MEMORY)?;
    let counts = DEVICE.settings.costs.is_some();
    let parse = if counts { ptx::notes::parse_with_notes } else { ptx::parse };
    let mut program = parse(source, base).map_err(|error| {
        *log = format!("{}: {}", ptx::quote(source, error.line), error.message);
        report(&log);
        Code::INVALID_PTX
    })?;
    match DEVICE.settings.weaken.as_deref() {
        Some("list") => report(ptx::weaken::list(&program)),
        Some(ordering) => ptx::weaken::weaken(&mut program, ordering),
        None => {}
    }
    let (version, newest) = (program.version, info::version().1);
    if version > newest {
        *log = format!(
            "PTX version {}.{} is newer than this driver's {}.{}",
            version.0, version.1, newest.0, newest.1
        );
        return Err(Code::UNSUPPORTED_PTX_VERSION);
    }
    if !program.image.is_empty() {
        let region = Region::new(base, program.image.len(), Home::Module);
        let region = region.ok_or(Code::OUT_OF_MEMORY)?;
        region.write(base, &program.image);
        DEVICE.memory.insert(region);
    }
    let module = Module { program: Arc::new(program), base, kernels: HashMap::new() };
    let mut state = DEVICE.state();
    let handle = state.new_handle();
    state.modules.insert(handle, module);
    Ok(handle)
}

/// Loads PTX text, after waiting for all work so far.
///
/// # Safety
/// `image` is null or a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadData(out: Option<&mut Handle>, image: *const c_void) -> Code {
    // SAFETY: the caller vouches for `image`, and there are no options.
    unsafe { cuModuleLoadDataEx(out, image, 0, ptr::null(), ptr::null_mut()) }
}

/// Loads PTX text as [`cuModuleLoadData`] does, and fills the logs. Other options have no effect.
///
/// # Safety
/// `image` is null or a NUL-terminated string. `options` and `values` are null or hold `count`
/// entries, and each log buffer among the values is as large as its size option says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadDataEx(
    out: Option<&mut Handle>,
    image: *const c_void,
    count: c_uint,
    options: *const c_uint,
    values: *mut *mut c_void,
) -> Code {
    in_context(|| {
        let out = required(out)?;
        // SAFETY: the caller vouches for `image`.
        let image = unsafe { text(image.cast()) }?;
        let (options, values) = match count as usize {
            0 => (&[][..], &mut [][..]),
            _ if options.is_null() || values.is_null() => return Err(Code::INVALID_VALUE),
            // SAFETY: neither is null, and the caller vouches for their lengths.
            len => unsafe {
                (slice::from_raw_parts(options, len), slice::from_raw_parts_mut(values, len))
            },
        };
        let mut errors = String::new();
        let loaded = load(image, &mut errors);
        for (option, log) in [(INFO_LOG, ""), (ERROR_LOG, &errors)] {
            let find = |option| options.iter().position(|&it| it == option);
            if let Some((buffer, size)) = find(option).zip(find(option + 1)) {
                let capacity = values[size].addr() as c_uint as usize;
                // SAFETY: the caller vouches that the buffer has this capacity.
                let len = unsafe { write_text(values[buffer].cast(), capacity, log) };
                values[size] = ptr::without_provenance_mut(len);
            }
        }
        put(Some(out), loaded?)
    })
}

/// Unloads a module, after waiting for all work so far.
#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(module: Handle) -> Code {
    despite_failure(|| {
        DEVICE.state().queue.admit_unsafe_call(None)?;
        DEVICE.wait_for(NULL_STREAM, "cuModuleUnload");
        let module = DEVICE.state().modules.remove(&module);
        let base = module.ok_or(Code::INVALID_HANDLE)?.base;
        DEVICE.memory.free(|it| it.home == Home::Module && it.base == base);
        Ok(())
    })
}

/// Finds a kernel. The first time is its lazy load, which waits for all work so far.
///
/// # Safety
/// `name` is null or a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(
    out: Option<&mut Handle>,
    module: Handle,
    name: *const c_char,
) -> Code {
    in_context(|| {
        // SAFETY: the caller vouches for `name`.
        let name = unsafe { text(name) }?.to_bytes();
        let mut state = DEVICE.state();
        let handle = state.new_handle();
        let module = state.modules.get_mut(&module).ok_or(Code::INVALID_HANDLE)?;
        let mut functions = module.program.functions.iter();
        let index = functions
            .position(|it| it.is_kernel && it.start.is_some() && it.name.as_bytes() == name);
        let index = index.ok_or(Code::NOT_FOUND)?;
        if let Some((&loaded, _)) = module.kernels.iter().find(|&(_, &it)| it == index) {
            return put(out, loaded);
        }
        module.kernels.insert(handle, index);
        drop(state);
        DEVICE.synchronize("cuModuleGetFunction")?;
        put(out, handle)
    })
}

/// Gives the address and size of a module's variable. Either result may be left out.
///
/// # Safety
/// `name` is null or a NUL-terminated string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Option<&mut u64>,
    size: Option<&mut usize>,
    module: Handle,
    name: *const c_char,
) -> Code {
    in_context(|| {
        // SAFETY: the caller vouches for `name`.
        let name = unsafe { text(name) }?.to_string_lossy();
        let state = DEVICE.state();
        let module = state.modules.get(&module).ok_or(Code::INVALID_HANDLE)?;
        let global = module.program.globals.get(&*name).ok_or(Code::NOT_FOUND)?;
        put(address, global.0).or(put(size, global.1))
    })
}

/// Gives a `CUfunction_attribute`.
#[unsafe(no_mangle)]
pub extern "C" fn cuFuncGetAttribute(
    out: Option<&mut c_int>,
    attribute: c_uint,
    kernel: Handle,
) -> Code {
    in_context(|| {
        let (program, index) = DEVICE.state().kernel(kernel)?;
        let kernel = &program.functions[index];
        let value = match attribute {
            0 => super::launch::max_threads(kernel) as c_int,
            1 => program.shared_size as c_int,
            3 => kernel.frame_size as c_int,
            4 => kernel.registers.min(255) as c_int,
            5 => program.target as c_int,
            6 => 75,        // the binary's architecture
            2 | 7..=9 => 0, // constant memory and cache settings
            _ => return Err(Code::INVALID_VALUE),
        };
        put(out, value)
    })
}

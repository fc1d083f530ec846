//! Loads the ONNX Runtime library, once in a process, with telemetry off.
#![allow(unsafe_code)]

use std::env;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::sys::OrtApiBase;

use super::one_line;
use super::wheel::Wheel;
use crate::{Error, Result};

/// ort allows one environment in a process, ever.
static LOADED: Mutex<Option<Library>> = Mutex::new(None);

#[derive(Clone)]
pub(super) struct Library {
    pub environment: Environment,
    pub path: PathBuf,
    pub version: String,
}

/// The library that the user named, which is then the only one tried.
pub(super) fn named_by_user() -> Option<PathBuf> {
    env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The loaded library. The first call loads the user's, or else `wheel`'s.
pub(super) fn loaded(wheel: Option<Wheel>, notify: &dyn Fn(&str)) -> Result<Library> {
    let mut slot = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(library) = &*slot {
        return Ok(library.clone());
    }
    let library = match (named_by_user(), wheel) {
        (Some(path), _) => load(&path).map_err(|reason| {
            format!("ORT_DYLIB_PATH ({}) is not a usable ONNX Runtime library: {reason}", path.display())
        }),
        (None, Some(wheel)) => load(&wheel.library(notify)?).map_err(|reason| {
            format!("cannot load the cached ONNX Runtime (delete its folder to fetch it again): {reason}")
        }),
        (None, None) => Err("ONNX Runtime has no such build for this platform; set ORT_DYLIB_PATH to one".into()),
    };
    Ok(slot.insert(library.map_err(Error::Library)?).clone())
}

fn load(path: &Path) -> Result<Library, String> {
    // ort would take a relative path from the executable's folder, not the working one.
    let path = path.canonicalize().map_err(one_line)?;
    if !path.is_file() {
        return Err("it is not a file".into());
    }
    // The library reads this as it loads; turning telemetry off through its API comes too late.
    if env::var_os("ORT_DISABLE_TELEMETRY").is_none_or(|value| value != "1") {
        // SAFETY: Rust's own reads of the environment take the same lock, and the only foreign
        // code that we call is this library, which is not loaded yet.
        unsafe { env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    }
    let builder = ort::init_from(&path).map_err(|error| match error {
        ort::LoadDynamicError::Dlopen { error, .. } => {
            one_line(format_args!("{:#}", anyhow::Error::new(error)))
        }
        other => one_line(other),
    })?;
    let environment = builder.with_telemetry(false).build().map_err(one_line)?;
    // Every failure also comes back as an error, which we print once.
    environment.set_log_level(LogLevel::Fatal);
    Ok(Library { environment, version: version_of(&path).map_err(one_line)?, path })
}

/// ort checks the version, but does not give it.
fn version_of(path: &Path) -> Result<String, libloading::Error> {
    // SAFETY: ort has loaded this library already, and has made these same calls.
    unsafe {
        let library = libloading::Library::new(path)?;
        let base =
            library.get::<unsafe extern "system" fn() -> *const OrtApiBase>(b"OrtGetApiBase")?();
        Ok(CStr::from_ptr(((*base).GetVersionString)()).to_string_lossy().into())
    }
}

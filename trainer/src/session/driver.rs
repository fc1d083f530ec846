//! Asks NVIDIA's driver which GPUs there are.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};
use std::mem::ManuallyDrop;

use libloading::Library;

const NO_DEVICE: c_int = 100;

/// The name of each GPU that CUDA may use, or why there is none.
pub(crate) fn gpus() -> Result<Vec<String>, String> {
    let file = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
    // SAFETY: the driver is made to be loaded like this. It stays loaded, as it starts threads.
    let driver = unsafe { Library::new(file) }.map_err(|_| "no NVIDIA driver was found")?;
    let names = names(&ManuallyDrop::new(driver))
        .map_err(|error| format!("NVIDIA's driver is not usable: {error}"))?;
    if names.is_empty() { Err("NVIDIA's driver sees no GPU".into()) } else { Ok(names) }
}

fn names(driver: &Library) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let checked =
        |status: c_int| if status == 0 { Ok(()) } else { Err(format!("CUDA error {status}")) };
    // SAFETY: these are the signatures in cuda.h, and each pointer is to memory of the stated size.
    unsafe {
        let init = driver.get::<unsafe extern "system" fn(c_uint) -> c_int>(b"cuInit")?;
        let get_count =
            driver.get::<unsafe extern "system" fn(*mut c_int) -> c_int>(b"cuDeviceGetCount")?;
        let get =
            driver.get::<unsafe extern "system" fn(*mut c_int, c_int) -> c_int>(b"cuDeviceGet")?;
        let get_name = driver
            .get::<unsafe extern "system" fn(*mut u8, c_int, c_int) -> c_int>(b"cuDeviceGetName")?;
        let mut count = 0;
        match init(0) {
            NO_DEVICE => (),
            status => checked(status).and_then(|()| checked(get_count(&raw mut count)))?,
        }
        let name = |ordinal| {
            let (mut device, mut name) = (0, [0_u8; 256]);
            checked(get(&raw mut device, ordinal))?;
            checked(get_name(name.as_mut_ptr(), name.len() as c_int, device))?;
            Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
        };
        (0..count).map(name).collect()
    }
}

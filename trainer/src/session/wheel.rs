//! Fetches ONNX Runtime from Microsoft's Python wheel into a per-user cache.
//!
//! The wheel's library loads without Python. pip downloads it, and so honours the user's mirrors.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::{Error, Result};

const VERSION: &str = "1.32.0";

/// One build of ONNX Runtime for this platform.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wheel {
    package: &'static str,
    platform: &'static str,
    sha256: &'static str,
}

type Failure = Box<dyn std::error::Error>;

impl Wheel {
    pub fn cpu() -> Option<Self> {
        let (platform, sha256) = match (OS, ARCH) {
            ("linux", "x86_64") => (
                "manylinux_2_28_x86_64",
                "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8",
            ),
            ("linux", "aarch64") => (
                "manylinux_2_28_aarch64",
                "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054",
            ),
            ("macos", "aarch64") => (
                "macosx_14_0_arm64",
                "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e",
            ),
            ("windows", "x86_64") => {
                ("win_amd64", "efe7456952c243a05a53d5b8732953625144642c2f3989094277f6217f0c0c40")
            }
            _ => return None,
        };
        Some(Self { package: "onnxruntime", platform, sha256 })
    }

    pub fn cuda() -> Option<Self> {
        let sha256 = match (OS, ARCH) {
            ("linux", "x86_64") => {
                "09637f3e38a1addc308dec5ef825a36eeb786e9615f45ec76aa29909df5cdd36"
            }
            ("windows", "x86_64") => {
                "d8bc5d7668872889d605c1e7253581e021db7dea41a142ad2ab78d6d96f3f289"
            }
            _ => return None,
        };
        Some(Self { package: "onnxruntime-gpu", sha256, ..Self::cpu()? })
    }

    /// The path of the library, fetched if this is its first use.
    pub fn library(self, notify: &dyn Fn(&str)) -> Result<PathBuf> {
        let Self { package, platform, .. } = self;
        self.cached(notify).map_err(|reason| {
            Error::Library(format!(
                "cannot fetch ONNX Runtime: {reason}. By hand: download the {package} {VERSION} wheel \
                 for {platform}, unzip it, and set ORT_DYLIB_PATH to onnxruntime/capi/{}",
                library_name()
            ))
        })
    }

    fn cached(self, notify: &dyn Fn(&str)) -> Result<PathBuf, Failure> {
        let cache = dirs::cache_dir().ok_or("this user has no cache folder")?.join("deepframe");
        let folder = cache.join(format!("{}-{VERSION}-{}", self.package, self.platform));
        let library = folder.join(library_name());
        if library.is_file() {
            return Ok(library);
        }
        let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("lock")));
        let lock = lock.map_err(|error| format!("{}: {error}", cache.display()))?;
        lock.lock()?;
        // Another process may have fetched it while this one waited.
        if !library.is_file() {
            notify(&format!(
                "fetching {} {VERSION} with pip into {}, once",
                self.package,
                cache.display()
            ));
            let work = tempfile::tempdir_in(&cache)?;
            let unpacked = work.path().join("unpacked");
            self.unpack(&self.download(work.path())?, &unpacked)?;
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::rename(unpacked, folder)?;
        }
        Ok(library)
    }

    fn download(self, folder: &Path) -> Result<PathBuf, Failure> {
        let python = if OS == "windows" { "python" } else { "python3" };
        let output = Command::new(python)
            .args([
                "-m",
                "pip",
                "download",
                "--no-deps",
                "--only-binary=:all:",
                "--disable-pip-version-check",
            ])
            .args([
                "--implementation",
                "cp",
                "--python-version",
                "3.12",
                "--platform",
                self.platform,
            ])
            .args(["--dest", ".", &format!("{}=={VERSION}", self.package)])
            // `-m` would run a `pip.py` that lay in the user's working folder.
            .current_dir(folder)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("cannot run {python}: {error}"))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            return Err(format!(
                "pip failed ({})",
                log.trim().lines().last().unwrap_or("no message")
            )
            .into());
        }
        Ok(fs::read_dir(folder)?.next().ok_or("pip downloaded nothing")??.path())
    }

    fn unpack(self, wheel: &Path, folder: &Path) -> Result<(), Failure> {
        let mut hasher = Sha256::new();
        io::copy(&mut File::open(wheel)?, &mut hasher)?;
        let found = format!("{:x}", hasher.finalize());
        if found != self.sha256 {
            return Err(format!("the download's SHA-256 is {found}, not {}", self.sha256).into());
        }
        fs::create_dir(folder)?;
        let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            let name =
                entry.name().strip_prefix("onnxruntime/capi/").unwrap_or_default().to_owned();
            if name == library_name()
                || name.contains("_providers_shared.")
                || name.contains("_providers_cuda.")
            {
                let mut file = File::create(folder.join(name))?;
                io::copy(&mut entry, &mut file)?;
                file.sync_all()?;
            }
        }
        Ok(())
    }
}

fn library_name() -> String {
    match OS {
        "windows" => "onnxruntime.dll".into(),
        "macos" => format!("libonnxruntime.{VERSION}.dylib"),
        _ => format!("libonnxruntime.so.{VERSION}"),
    }
}

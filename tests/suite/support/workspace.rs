//! A temporary folder in which the two commands run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use deepframe_runtime::io::StoredArray;
use ndarray::ArrayD;
use serde_json::Value;
use tempfile::TempDir;

use super::Random;

pub fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../models").join(name)
}

pub fn exported_by_pytorch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("pytorch/files").join(name)
}

/// Holds `photo.png`, a small colour photo, and the trained models `bricks.onnx` and `gravel.onnx`.
pub struct Workspace(TempDir);

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self(TempDir::new().unwrap());
        image::open(shipped("bricks.png"))
            .unwrap()
            .crop_imm(0, 0, 99, 70)
            .save(workspace.path("photo.png"))
            .unwrap();
        for model in ["bricks.onnx", "gravel.onnx"] {
            workspace.write(model, fs::read(shipped(model)).unwrap());
        }
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// Writes a `.npy` file whose header says `descriptor`, `order` and `shape`.
    pub fn write_npy(
        &self,
        name: &str,
        descriptor: &str,
        is_fortran: bool,
        shape: &[usize],
        values: &[u8],
    ) {
        let sides: String = shape.iter().map(|side| format!("{side},")).collect();
        let order = if is_fortran { "True" } else { "False" };
        let header =
            format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': ({sides})}}");
        self.write(
            name,
            [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat(),
        );
    }

    pub fn write_array(&self, name: &str, array: &ArrayD<f32>) {
        let bytes: Vec<u8> = array.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.write_npy(name, "<f4", false, array.shape(), &bytes);
    }

    /// Adds `rows.npy`, a table of two clusters, and `stack.npy`, a few small images.
    pub fn with_arrays(self) -> Self {
        let mut rows = Random::new(1).normals(&[600, 2], 0.4);
        rows.outer_iter_mut().step_by(3).for_each(|mut row| row += 2.0);
        self.write_array("rows.npy", &rows);
        self.write_array("stack.npy", &(Random::new(2).normals(&[12, 8, 8], 0.1) + 0.5));
        self
    }

    pub fn array(&self, name: &str) -> ArrayD<f32> {
        StoredArray::read(&self.path(name)).unwrap().into_numbers()
    }

    pub fn image(&self, name: &str) -> image::DynamicImage {
        image::open(self.path(name)).unwrap()
    }

    /// A line such as `NAME=value trainer fit photo.png`, or `mpirun -n 2 trainer fit photo.png`.
    pub fn command(&self, line: &str) -> Command {
        let variables = Vec::from_iter(line.split(' ').map_while(|word| word.split_once('=')));
        let mut words = line.split(' ').skip(variables.len()).map(|word| match word {
            "runtime" => env!("CARGO_BIN_EXE_tested-runtime"),
            "trainer" => env!("CARGO_BIN_EXE_tested-trainer"),
            other => other,
        });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).envs(variables).current_dir(&self.0);
        command
    }

    /// Starts a fit, and returns once it has written a checkpoint other than any that was there.
    pub fn start_until_checkpoint(&self, line: &str) -> Child {
        let checkpoint = || fs::read(self.path("model.checkpoint")).ok();
        let before = checkpoint();
        let mut fit = self.command(line).stderr(Stdio::null()).spawn().unwrap();
        while checkpoint() == before && fit.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
        fit
    }

    pub fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn succeed(&self, line: &str) -> Outcome {
        let outcome = self.run(line);
        assert_eq!(outcome.status, Some(0), "{line}: {}", outcome.stderr);
        outcome
    }

    /// The command fails with one line that holds `cause`, and changes no file.
    #[track_caller]
    pub fn refuse(&self, line: &str, status: i32, cause: &str) {
        let before = self.files();
        let Outcome { status: actual, stdout, stderr } = self.run(line);
        assert_eq!(
            (actual, stdout.as_str(), stderr.lines().count()),
            (Some(status), "", 1),
            "{line}: {stderr}"
        );
        assert!(stderr.starts_with("error: ") && stderr.contains(cause), "{line}: {stderr}");
        assert!(self.files() == before, "{line} changed a file");
    }

    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths
            .filter(|path| path.is_file())
            .map(|path| (path.clone(), fs::read(path).unwrap()))
            .collect();
        files.sort();
        files
    }
}

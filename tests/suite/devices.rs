//! What can be known of CUDA training without a GPU.

use deepframe_trainer::data::{Exemplar, Scaling, Surface};
use deepframe_trainer::learn::{Ascent, Family, Fit, Recipe, Rule};
use deepframe_trainer::network::{Architecture, Texture};
use deepframe_trainer::session::{Device, DeviceChoice};

use crate::support::workspace::Workspace;

#[test]
fn only_the_finished_weights_return_to_the_host() {
    let surface = Surface::of_photos(&[Workspace::new().path("photo.png")], 1.0).unwrap();
    let data = Exemplar::new(surface, Some(3), Scaling::Whitened, true).unwrap();
    let network = Texture {
        channels: 3,
        architecture: Architecture { depth: 2, width: 2, ..Texture::DEFAULT },
    };
    for rule in [Rule::ShortRun, Rule::Persistent, Rule::Cd] {
        let recipe = Recipe { updates: 90, ..Family::Texture.recipe(rule, Ascent::Muon) };
        let device = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap();
        let fit = Fit::new(&network, &data, recipe).unwrap();
        let trained =
            fit.run("texture", &device, |_| assert_eq!(device.tensors_read_back(), 0)).unwrap();
        assert_eq!(device.tensors_read_back(), 3 * trained.weights.len());
    }
}

#[test]
fn the_doctor_names_the_library_and_each_device() {
    let workspace = Workspace::new();
    let report = workspace.succeed("trainer doctor").stdout;
    let line = |topic: &str| report.lines().find(|line| line.starts_with(topic)).unwrap();
    assert!(line("ONNX Runtime").contains(" 1.") && line("cpu").contains(" ms"), "{report}");
    assert!(
        line("cuda").contains("is not available: ") || line("cuda").contains("from the CPU's"),
        "{report}"
    );
    let broken = workspace.run("ORT_DYLIB_PATH=photo.png trainer doctor");
    assert!(broken.status == Some(1) && broken.stderr.contains("ORT_DYLIB_PATH (photo.png)"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_doctor_says_why_a_driver_is_of_no_use() {
    let workspace = Workspace::new();
    let library = Device::open(DeviceChoice::Cpu, &|_| ()).unwrap().library().0.to_owned();
    workspace.write(
        "driver.c",
        r#"#include <string.h>
        int cuInit(unsigned flags) { return STATUS; }
        int cuDeviceGetCount(int *count) { *count = 2; return 0; }
        int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
        int cuDeviceGetName(char *name, int room, int device) { strcpy(name, device ? "Two" : "One"); return 0; }"#,
    );
    for (status, gpus, why) in [
        (100, "none", "sees no GPU"),
        (803, "none", "CUDA error 803"),
        (0, "One, Two", "needs onnxruntime-gpu"),
    ] {
        workspace.succeed(&format!("cc -shared -fPIC -DSTATUS={status} -o libcuda.so.1 driver.c"));
        let line = format!("LD_LIBRARY_PATH=. ORT_DYLIB_PATH={} trainer doctor", library.display());
        let report = workspace.succeed(&line).stdout;
        assert!(report.contains(gpus) && report.lines().last().unwrap().contains(why), "{report}");
    }
}

#[cfg(not(feature = "mpi"))]
#[test]
fn a_build_without_mpi_does_not_fit_once_for_each_rank() {
    Workspace::new().refuse("OMPI_COMM_WORLD_SIZE=4 trainer fit photo.png", 1, "--features mpi");
}

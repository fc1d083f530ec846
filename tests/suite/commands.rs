//! The two commands, used as the README says.

use deepframe_trainer::graph::Onnx;
use image::{DynamicImage, GenericImageView, ImageEncoder};
use ndarray::{Array3, Axis};

use crate::support::workspace::Workspace;
use crate::support::{onnx_runtime, relative_error};

fn pixels(image: &DynamicImage) -> Array3<f32> {
    let shape = (image.height() as usize, image.width() as usize, 3);
    Array3::from_shape_vec(shape, image.to_rgb32f().into_raw()).unwrap()
}

/// The mean step across the wrap over the mean step inside, for the worse axis.
fn seam(image: &DynamicImage) -> f32 {
    let pixels = pixels(image);
    let ratio = |axis: Axis| {
        let wrap = &pixels.index_axis(axis, 0) - &pixels.index_axis(axis, pixels.len_of(axis) - 1);
        wrap.abs().mean().unwrap() / pixels.diff(1, axis).abs().mean().unwrap()
    };
    ratio(Axis(0)).max(ratio(Axis(1)))
}

#[test]
fn a_small_fit_learns_what_the_runtime_then_makes() {
    let workspace = Workspace::new();
    // Wavy upright stripes: they change fast across, and slowly down.
    let stripes = image::RgbImage::from_fn(96, 70, |x, y| {
        let phase = x as f32 / 8.0 + 0.15 * (y as f32 / 35.0 * std::f32::consts::TAU).sin();
        let light = (60.0 * (phase * std::f32::consts::TAU).sin()) as i8;
        image::Rgb([170_u8, 110, 70].map(|base| base.saturating_add_signed(light)))
    });
    stripes.save(workspace.path("stripes.png")).unwrap();
    let fit = workspace
        .succeed("trainer fit stripes.png -o stripes.onnx --updates 300 --save-graph graphs");
    assert!(
        fit.stderr.contains("device: ")
            && fit.stderr.contains("update 300/300")
            && !fit.stderr.contains('\r')
    );
    for name in ["step", "gradient", "update"] {
        onnx_runtime(&Onnx::from_bytes(&workspace.read(&format!("graphs/{name}.onnx"))).unwrap());
    }
    workspace.succeed("runtime synthesize stripes.onnx");
    assert_eq!(workspace.read("out.png"), workspace.read("stripes.sample.png"));

    let likeness = |name: &str| {
        let [photo, sample] = ["stripes.png", name].map(|name| pixels(&workspace.image(name)));
        let step = |image: &Array3<f32>, axis| image.diff(1, Axis(axis)).abs().mean().unwrap();
        let colour =
            |image: &Array3<f32>| image.mean_axis(Axis(0)).unwrap().mean_axis(Axis(0)).unwrap();
        (colour(&photo) - colour(&sample)).iter().all(|difference| difference.abs() < 0.05)
            && (step(&sample, 1) / step(&photo, 1) - 1.0).abs() < 0.3
            && step(&sample, 1) > 2.5 * step(&sample, 0)
    };
    assert!(likeness("out.png"));
    workspace.succeed("trainer fit stripes.png -o untrained.onnx --updates 1");
    assert!(!likeness("untrained.sample.png"));
}

#[test]
fn a_fit_repeats_and_ignores_how_the_photo_was_saved() {
    let workspace = Workspace::new();
    let grey = DynamicImage::from(workspace.image("photo.png").crop_imm(0, 0, 37, 21).to_luma8());
    let fit = |name: &str, flags: &str| {
        workspace.succeed(&format!("trainer fit {name} --updates 3{flags}"));
        workspace.read("model.onnx")
    };
    grey.save(workspace.path("clean.png")).unwrap();
    let clean = fit("clean.png", "");
    assert_eq!(workspace.image("model.sample.png").color(), image::ColorType::L8);
    assert_ne!(clean, fit("clean.png", " --seed 1"));

    grey.to_rgba8().save(workspace.path("opaque.tiff")).unwrap();
    grey.save_with_format(workspace.path("砂利.JPG"), image::ImageFormat::Png).unwrap();
    let (mut turned, sideways) = (Vec::new(), grey.rotate270());
    let mut encoder = image::codecs::png::PngEncoder::new(&mut turned);
    // EXIF with one entry: orientation 6, which says to turn right.
    encoder
        .set_exif_metadata(
            b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec(),
        )
        .unwrap();
    sideways.write_with_encoder(encoder).unwrap();
    workspace.write("turned.png", turned);
    for name in ["opaque.tiff", "砂利.JPG", "turned.png"] {
        assert!(clean == fit(name, ""), "{name}");
    }
}

#[test]
fn export_halves_the_file_and_keeps_the_model() {
    let workspace = Workspace::new();
    workspace.succeed("trainer fit photo.png --updates 4");
    workspace.succeed("trainer export model.onnx --f16 -o small.onnx");
    let ratio =
        workspace.read("small.onnx").len() as f64 / workspace.read("model.onnx").len() as f64;
    assert!((0.5..0.52).contains(&ratio), "{ratio}");
    let [mut full, mut small] = ["model", "small"].map(|name| {
        workspace.succeed(&format!("runtime info {name}.onnx --json")).json_lines().remove(0)
    });
    assert_eq!((full["storage"].take(), small["storage"].take()), ("f32".into(), "f16".into()));
    assert_eq!(full, small);
    assert_eq!(
        (&full["format"], &full["period"], &full["family"]),
        (&1.into(), &8.into(), &"texture".into())
    );
    workspace.succeed("trainer export small.onnx --f16 -o again.onnx");
    assert!(workspace.read("again.onnx") == workspace.read("small.onnx"));
}

#[test]
fn output_has_the_size_asked_for_and_says_when_it_will_not_tile() {
    let workspace = Workspace::new();
    // One short edge can fall on a crack between stones, so the seam is a mean over samples.
    let mean_seam = |size| {
        let images = (1..=8).map(|number| workspace.image(&format!("out-{number}.png")));
        images
            .inspect(|image| assert_eq!(image.dimensions(), size))
            .map(|image| seam(&image))
            .sum::<f32>()
            / 8.0
    };
    let tiling = workspace.succeed("runtime synthesize gravel.onnx --size 256x160 --count 8");
    assert!(
        !tiling.stderr.contains("note") && mean_seam((256, 160)) < 1.25,
        "{}",
        mean_seam((256, 160))
    );
    let cut = workspace.succeed("runtime synthesize gravel.onnx --size 250x150 --count 8");
    assert!(mean_seam((250, 150)) > 1.4);
    assert!(cut.stderr.contains("multiples of 16; 240x144 or 256x160 would"), "{}", cut.stderr);
    for extension in ["png", "JPG", "tif", "bmp", "webp"] {
        workspace
            .succeed(&format!("runtime synthesize bricks.onnx --size 1x3 -o tiny.{extension}"));
        assert_eq!(workspace.image(&format!("tiny.{extension}")).dimensions(), (1, 3));
    }
}

#[test]
fn a_count_gives_numbered_images_or_one_array() {
    let workspace = Workspace::new();
    workspace.succeed("runtime synthesize bricks.onnx --size 64x32 --count 2 -o wall.png");
    workspace.succeed("runtime synthesize bricks.onnx --size 64x32 --count 2 -o walls.npy");
    let array = workspace.read("walls.npy");
    let (header, values) = array.split_at(array.len() - 2 * 32 * 64 * 3 * 4);
    assert!(String::from_utf8_lossy(header).contains("(2, 32, 64, 3"));
    let bytes =
        values.as_chunks().0.iter().map(|&value| (f32::from_le_bytes(value) * 255.0).round() as u8);
    let images = ["wall-1.png", "wall-2.png"].map(|name| workspace.image(name).into_bytes());
    assert!(images[0] != images[1] && bytes.eq(images.concat()));
    assert_eq!(
        workspace
            .succeed("runtime score bricks.onnx walls.npy wall-1.png --json")
            .json_lines()
            .len(),
        3
    );
}

#[test]
fn recall_lowers_the_energy_that_score_gives() {
    let workspace = Workspace::new();
    let one = |line: &str| workspace.succeed(line).json_lines().remove(0);
    let score = one("runtime score bricks.onnx photo.png --json");
    let unmoved = one("runtime recall bricks.onnx photo.png --steps 0 -o same.png --json");
    assert_eq!((&unmoved["energy"], &unmoved["residual"]), (&score["energy"], &score["residual"]));
    assert!(workspace.image("same.png") == workspace.image("photo.png"));
    let recalled = one("runtime recall bricks.onnx photo.png --steps 5 -o recalled.png --json");
    assert_eq!((&recalled["status"], &recalled["steps"]), (&"step_limit".into(), &5.into()));
    assert!(recalled["energy"].as_f64().unwrap() < score["energy"].as_f64().unwrap());
    assert_eq!(workspace.image("recalled.png").dimensions(), (99, 70));
}

#[test]
fn bench_reports_a_step_and_what_ran_it() {
    let outcome = Workspace::new()
        .succeed("runtime bench gravel.onnx --size 32x32 --json --kernels stock --precision f16");
    let report = outcome.json_lines().remove(0);
    assert!(report["step_ms"].as_f64().unwrap() > 0.0);
    assert_eq!((&report["kernels"], &report["precision"]), (&"stock".into(), &"f16".into()));
}

#[cfg(unix)]
#[test]
fn a_replaced_file_keeps_its_link_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let workspace = Workspace::new();
    std::fs::set_permissions(workspace.path("photo.png"), PermissionsExt::from_mode(0o640))
        .unwrap();
    symlink("photo.png", workspace.path("link.png")).unwrap();
    workspace.succeed("runtime synthesize gravel.onnx --size 16x16 -o link.png");
    assert!(workspace.path("link.png").is_symlink());
    assert_eq!(workspace.image("photo.png").dimensions(), (16, 16));
    assert_eq!(workspace.path("photo.png").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(workspace.files().len(), 4);
}

#[test]
fn a_model_from_the_first_release_gives_the_sample_that_it_gave_then() {
    let workspace = Workspace::new();
    workspace.write("old.onnx", include_bytes!("../stored/gravel-0.1.0.onnx"));
    workspace.write("old.npy", include_bytes!("../stored/gravel-0.1.0.npy"));
    workspace
        .succeed("runtime synthesize old.onnx --size 32x32 --steps 1 --precision f32 -o new.npy");
    assert!(relative_error(&workspace.array("new.npy"), &workspace.array("old.npy")) < 1e-2);
}

#[test]
fn both_commands_give_their_version_and_completions() {
    let workspace = Workspace::new();
    for (name, flag) in [("trainer", "resume"), ("runtime", "make-tile")] {
        assert_eq!(
            workspace.succeed(&format!("{name} --version")).stdout,
            format!("{name} {}\n", env!("CARGO_PKG_VERSION"))
        );
        for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
            let script = workspace.succeed(&format!("{name} completions {shell}")).stdout;
            assert!(script.contains(name) && script.contains(flag), "{shell}");
        }
    }
}

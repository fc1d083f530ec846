//! Textures of several maps or several photos, with 16 bits or with alpha.

use std::sync::{Arc, Mutex};

use deepframe_runtime::model::{Card, Map};
use deepframe_runtime::{Model, Options, Sampler, Size, Synthesis};
use deepframe_trainer::export::model_file;
use deepframe_trainer::network::{Network, Texture};
use image::{ColorType, GrayImage, ImageBuffer, Luma, LumaA, Rgb, Rgba};
use ndarray::Array1;

use crate::support::workspace::{Workspace, shipped};
use crate::support::{Random, card, level};

fn correlation([a, b]: [Vec<f32>; 2]) -> f32 {
    let [a, b] =
        [a, b].map(Array1::from).map(|values| (&values - values.mean().unwrap()) / values.std(0.0));
    (a * b).mean().unwrap()
}

fn gravel(left: u32, side: u32) -> GrayImage {
    image::open(shipped("gravel.png")).unwrap().crop_imm(left, 0, side, side).to_luma8()
}

#[test]
fn a_material_gives_aligned_files_of_its_maps_own_kinds() {
    let (workspace, stones, other) = (Workspace::new(), gravel(0, 96), gravel(200, 96));
    let at = |image: &GrayImage, x, y| u16::from(image.get_pixel(x, y)[0]);
    let colour = ImageBuffer::from_fn(96, 96, |x, y| {
        Rgb([at(&stones, x, y), at(&stones, x, y) / 2, 40].map(|v| v as u8))
    });
    // It is faint beside the colour, and only partly follows it.
    let height = ImageBuffer::from_fn(96, 96, |x, y| {
        Luma([30_000 + 4 * at(&other, x, y) - 6 * at(&stones, x, y)])
    });
    colour.save(workspace.path("colour.png")).unwrap();
    height.save(workspace.path("height.png")).unwrap();
    GrayImage::from_pixel(96, 96, Luma([77])).save(workspace.path("metal.bmp")).unwrap();
    workspace
        .succeed("trainer fit --maps colour.png height.png metal.bmp --levels 2 --updates 160");
    workspace.succeed("runtime synthesize model.onnx --size 192x128 --count 2");

    let made =
        ["colour", "height", "metal"].map(|name| workspace.image(&format!("out-2-{name}.png")));
    assert_eq!(
        made.each_ref().map(|image| image.color()),
        [ColorType::Rgb8, ColorType::L16, ColorType::L8]
    );
    assert!(made[2].as_bytes().iter().all(|&value| value == 77));
    assert!(made[1].as_luma16().unwrap().iter().any(|value| value % 257 != 0));
    let sampled = correlation([0, 1].map(|map| made[map].to_luma32f().into_raw()));
    let own = correlation(
        ["colour.png", "height.png"].map(|name| workspace.image(name).to_luma32f().into_raw()),
    );
    assert!(own < -0.7 && (sampled - own).abs() < 0.1, "{sampled} for {own}");

    workspace.succeed("runtime synthesize model.onnx --size 32x16 -o all.npy");
    assert_eq!(workspace.array("all.npy").shape(), [1, 16, 32, 5]);
    assert!(
        workspace
            .succeed("runtime synthesize model.onnx --size 32x16 -o small.jpg")
            .stderr
            .contains("only 8 bits")
    );
    workspace.succeed("runtime synthesize model.onnx --init colour.png height.png metal.bmp --make-tile -o tile.png");
    assert_eq!(
        workspace.image("tile-height.png").as_luma16().unwrap().get_pixel(48, 48),
        height.get_pixel(48, 48)
    );
    workspace.succeed("runtime synthesize model.onnx --init colour.png -o sketched.png");
    workspace.refuse(
        "runtime synthesize model.onnx --init colour.png --make-tile",
        1,
        "needs 3: colour, height, metal",
    );
    workspace.refuse(
        "trainer fit --maps colour.png photo.png",
        1,
        "photo.png is 99x70, but colour.png is 96x96",
    );
}

#[test]
fn sixteen_bits_and_alpha_go_from_a_photo_to_its_samples() {
    let (workspace, stones) = (Workspace::new(), gravel(0, 64));
    let light = |x, y| stones.get_pixel(x, y)[0];
    let deep = ImageBuffer::from_fn(64, 64, |x, y| {
        Rgba([200, 150, 90, 255].map(|gain| gain * u16::from(light(x, y))))
    });
    deep.save(workspace.path("deep.png")).unwrap();
    ImageBuffer::from_fn(64, 64, |x, y| LumaA([light(x, y), !light(x, y)]))
        .save(workspace.path("grey.png"))
        .unwrap();
    for (name, kind, sign) in [("grey", ColorType::La8, -1.0), ("deep", ColorType::Rgba16, 1.0)] {
        workspace.succeed(&format!("trainer fit {name}.png --levels 1 --updates 40"));
        workspace.succeed("runtime synthesize model.onnx --size 64x64");
        workspace.succeed("runtime synthesize model.onnx --size 64x64 -o out.tif");
        workspace.succeed("runtime score model.onnx out.png");
        let made = workspace.image("out.png");
        assert_eq!(
            (made.color(), made.to_rgba16()),
            (kind, workspace.image("out.tif").to_rgba16())
        );
        let channel = |index: usize| made.to_rgba32f().pixels().map(|pixel| pixel[index]).collect();
        assert!(sign * correlation([channel(0), channel(3)]) > 0.8);
        workspace.refuse(
            "runtime synthesize model.onnx -o out.jpg",
            1,
            "JPEG cannot hold transparency",
        );
    }
}

#[test]
fn several_photos_of_any_size_and_exposure_are_one_texture() {
    let workspace = Workspace::new();
    let stripes = |name: &str, side: u32, light: f32, is_upright: bool| {
        let wave = |at: u32| (at as f32 * std::f32::consts::TAU / 16.0).sin();
        let pixel =
            |x, y| Luma([(light * (1.0 + 0.3 * wave(if is_upright { x } else { y }))) as u8]);
        GrayImage::from_fn(side, side, pixel).save(workspace.path(name)).unwrap();
    };
    stripes("a.png", 128, 90.0, true);
    stripes("b.png", 160, 160.0, false);
    let fit = workspace
        .succeed("trainer fit a.png b.png --model texture --scale 0.5 --levels 1 --updates 150");
    assert!(fit.stderr.contains("2 grey photos"), "{}", fit.stderr);
    workspace.succeed("runtime synthesize model.onnx --size 128x128 -o out.npy");
    let made = workspace.array("out.npy");
    let [down, across] = [1, 2].map(|axis| made.diff(1, ndarray::Axis(axis)).abs().mean().unwrap());
    // Both directions of stripe, at half their size, and no patches of the two exposures.
    assert!(down.min(across) > 0.4 * down.max(across) && down + across > 0.055, "{down}, {across}");
    assert!(made.std(0.0) < 0.14, "{}", made.std(0.0));
    workspace.refuse("trainer fit a.png b.png", 2, "--model texture or --maps");
    workspace.refuse(
        "trainer fit a.png --model frame --quality draft",
        2,
        "--quality applies only to texture",
    );
}

#[test]
fn a_maps_name_cannot_lead_to_another_folder() {
    let network = Texture { channels: 2, architecture: Texture::DEFAULT };
    let weights =
        [network.parameters().iter().map(|p| Random::new(0).normals(&p.shape, 0.1)).collect()];
    let export = |names: [&str; 2]| {
        let maps = names.map(|name| Map { name: name.into(), channels: 1, bits: 8 }).into();
        model_file(&network, &weights, &Card { maps, ..card(2, vec![level(1.0)]) })
    };
    assert!(export(["a", "b"]).is_ok());
    for name in ["../b", "b\\c", "", "A", "b\n"] {
        assert!(export(["a", name]).unwrap_err().to_string().contains("no plain name"), "{name}");
    }
}

#[test]
fn progress_rises_to_the_whole() {
    let shares = Arc::new(Mutex::new(Vec::new()));
    let (model, seen) = (Model::load(shipped("gravel.onnx")).unwrap(), shares.clone());
    let sampler = Sampler::new(&model, Options::default())
        .unwrap()
        .with_progress(move |share| seen.lock().unwrap().push(share));
    let request = Synthesis {
        size: Some(Size::new(32, 32).unwrap()),
        steps: Some(2),
        ..Synthesis::default()
    };
    sampler.synthesize::<f32>(&request).unwrap();
    assert_eq!(*shares.lock().unwrap(), [1.0, 2.0, 6.0, 10.0, 26.0, 42.0].map(|work| work / 42.0));
}

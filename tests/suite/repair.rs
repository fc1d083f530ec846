//! Starting from a picture: inpainting, making a tile, and following a sketch.

use image::{DynamicImage, GrayImage, ImageBuffer, Luma, Rgb, Rgba};
use ndarray::{Array2, Axis, s};

use crate::support::workspace::{Workspace, shipped};

fn greys(image: &DynamicImage) -> Array2<f32> {
    Array2::from_shape_vec(
        (image.height() as usize, image.width() as usize),
        image.to_luma32f().into_raw(),
    )
    .unwrap()
}

fn is_hole(x: u32, y: u32) -> bool {
    (41..110).contains(&x) && (30..121).contains(&y)
}

/// Holds 151x150 of gravel as `gravel.png`, and a mask of `is_hole`.
fn workspace() -> Workspace {
    let workspace = Workspace::new();
    image::open(shipped("gravel.png"))
        .unwrap()
        .crop_imm(0, 0, 151, 150)
        .save(workspace.path("gravel.png"))
        .unwrap();
    mask(&workspace, "mask.png", [151, 150], is_hole);
    workspace
}

fn mask(
    workspace: &Workspace,
    name: &str,
    [width, height]: [u32; 2],
    is_white: impl Fn(u32, u32) -> bool,
) {
    GrayImage::from_fn(width, height, |x, y| Luma([255 * u8::from(is_white(x, y))]))
        .save(workspace.path(name))
        .unwrap();
}

#[test]
fn a_hole_is_filled_without_a_border_and_the_rest_is_kept() {
    let workspace = workspace();
    let mut photo = workspace.image("gravel.png").to_luma8();
    // The photo is darker than the model's, and the fill has to follow it.
    photo.pixels_mut().for_each(|pixel| pixel[0] = pixel[0].saturating_sub(25));
    for (name, paint) in [("black", 0), ("white", 255)] {
        photo
            .enumerate_pixels_mut()
            .filter(|(x, y, _)| is_hole(*x, *y))
            .for_each(|(.., pixel)| pixel[0] = paint);
        photo.save(workspace.path(&format!("{name}.png"))).unwrap();
        workspace.succeed(&format!("runtime synthesize gravel.onnx --init {name}.png --mask mask.png --count 4 -o from-{name}.png"));
    }
    assert_eq!(
        workspace.read("from-black-1.png"),
        workspace.read("from-white-1.png"),
        "what the hole held must not matter"
    );
    assert_ne!(workspace.read("from-black-1.png"), workspace.read("from-black-2.png"));

    let (before, mut borders) = (greys(&workspace.image("white.png")), 0.0);
    let step = |image: &Array2<f32>| image.diff(1, Axis(1)).abs().mean().unwrap();
    let around = before.slice(s![..30, ..]).to_owned();
    for number in 1..=4 {
        let after = greys(&workspace.image(&format!("from-white-{number}.png")));
        assert!(
            after
                .indexed_iter()
                .all(|((y, x), &value)| is_hole(x as u32, y as u32) || value == before[[y, x]])
        );
        let inside = after.slice(s![30..121, 41..110]).to_owned();
        assert!((inside.mean().unwrap() - around.mean().unwrap()).abs() < 0.04);
        assert!((step(&inside) / step(&around) - 1.0).abs() < 0.25);
        borders += [40, 109]
            .map(|x| step(&after.slice(s![30..121, x..x + 2]).to_owned()))
            .iter()
            .sum::<f32>()
            / 8.0;
    }
    assert!(
        borders < 1.2 * step(&around),
        "{borders} across the border, {} elsewhere",
        step(&around)
    );
}

#[test]
fn a_black_mask_gives_the_photo_and_a_white_one_a_fresh_sample() {
    let workspace = workspace();
    for (name, is_white) in [("black.png", false), ("white.png", true)] {
        mask(&workspace, name, [151, 150], |_, _| is_white);
        workspace.succeed(&format!(
            "runtime synthesize gravel.onnx --init gravel.png --mask {name} -o from-{name}"
        ));
    }
    workspace.succeed("runtime synthesize gravel.onnx --size 151x150");
    assert_eq!(workspace.image("from-black.png"), workspace.image("gravel.png"));
    assert_eq!(workspace.image("from-white.png"), workspace.image("out.png"));
}

#[test]
fn a_photo_keeps_the_bits_and_the_alpha_that_the_model_lacks() {
    let workspace = workspace();
    let photo = ImageBuffer::from_fn(151, 150, |x, y| {
        let alpha = if is_hole(x, y) { 0 } else { 65_535 - 7 * x };
        Rgba([30_001 + 3 * x, 25_000 + y, 17_003, alpha].map(|value| value as u16))
    });
    photo.save(workspace.path("deep.png")).unwrap();
    workspace.succeed("runtime synthesize bricks.onnx --init deep.png --mask mask.png");
    let result = workspace.image("out.png");
    for (x, y, pixel) in result.as_rgba16().unwrap().enumerate_pixels() {
        assert!(
            if is_hole(x, y) { pixel[3] == u16::MAX } else { pixel == photo.get_pixel(x, y) },
            "{x},{y}"
        );
    }
}

#[test]
fn a_photo_of_any_size_is_made_to_tile_and_keeps_its_middle() {
    let workspace = workspace();
    workspace.succeed("runtime synthesize gravel.onnx --init gravel.png --make-tile");
    let [before, after] = ["gravel.png", "out.png"].map(|name| greys(&workspace.image(name)));
    assert_eq!(before.slice(s![30..120, 30..120]), after.slice(s![30..120, 30..120]));
    for axis in [Axis(0), Axis(1)] {
        let seam = |image: &Array2<f32>| {
            let wrap = &image.index_axis(axis, 0) - &image.index_axis(axis, image.len_of(axis) - 1);
            wrap.abs().mean().unwrap() / image.diff(1, axis).abs().mean().unwrap()
        };
        assert!(
            seam(&before) > 2.0 && seam(&after) < 1.3,
            "{} became {}",
            seam(&before),
            seam(&after)
        );
    }
}

#[test]
fn a_sketch_is_followed_as_strongly_as_asked() {
    let workspace = Workspace::new();
    image::RgbImage::from_fn(64, 32, |x, _| Rgb([if x < 32 { 0 } else { 255 }; 3]))
        .save(workspace.path("sketch.png"))
        .unwrap();
    let contrast = |strength: f32| {
        workspace.succeed(&format!("runtime synthesize bricks.onnx --init sketch.png --size 256x128 --strength {strength} -o {strength}.png"));
        let image = greys(&workspace.image(&format!("{strength}.png")));
        image.slice(s![.., 128..]).mean().unwrap() - image.slice(s![.., ..128]).mean().unwrap()
    };
    let [none, some, full] = [0.0, 0.4, 1.0].map(contrast);
    assert!(none + 0.02 < some && some + 0.02 < full, "{none}, {some}, {full}");
    workspace.succeed("runtime synthesize bricks.onnx --size 256x128");
    assert_eq!(workspace.read("0.png"), workspace.read("out.png"));
}

#[test]
fn pictures_that_do_not_fit_are_refused() {
    let workspace = workspace();
    for (flags, status, cause) in [
        (
            "bricks.onnx --init photo.png --mask mask.png",
            1,
            "mask.png is 151x150, but photo.png is 99x70",
        ),
        ("gravel.onnx --init photo.png --make-tile", 1, "photo.png is in colour"),
        (
            "gravel.onnx --init gravel.png --mask mask.png -o gravel.png",
            1,
            "would overwrite gravel.png",
        ),
        (
            "gravel.onnx --init gravel.png --mask mask.png -o mask.png",
            1,
            "would overwrite mask.png",
        ),
        (
            "gravel.onnx --init gravel.png gravel.png --make-tile",
            1,
            "names 2 photos, but this model needs 1",
        ),
        ("gravel.onnx --init none.png", 1, "none.png"),
        ("gravel.onnx --init gravel.png --sampler mala", 1, "needs the langevin sampler"),
        ("gravel.onnx --init gravel.png --strength 1.5", 2, "from 0 to 1"),
    ] {
        workspace.refuse(&format!("runtime synthesize {flags}"), status, cause);
    }
}

//! Aligned images give one model however they are stored, and bad sets are refused.

use std::fs;
use std::io::Write;

use deepframe_runtime::io::StoredArray;
use flate2::write::GzEncoder;
use image::{GrayImage, RgbImage};
use ndarray::{Array3, ArrayD};

use crate::support::workspace::Workspace;

fn pixels() -> Array3<u8> {
    Array3::from_shape_fn((5, 6, 4), |(n, y, x)| (n * 53 + y * 29 + x * x * 7 + n * x) as u8)
}

fn idx(shape: [u32; 3], values: &[u8]) -> Vec<u8> {
    [&[0, 0, 8, 3], shape.map(u32::to_be_bytes).as_flattened(), values].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_of_a_stack_gives_the_same_model() {
    let (workspace, pixels) = (Workspace::new(), pixels());
    let bytes = pixels.as_slice().unwrap();
    workspace.write("plain", idx([5, 6, 4], bytes));
    workspace.write("zipped.gz", gzip(&idx([5, 6, 4], bytes)));
    workspace.write_npy("bytes.npy", "|u1", false, &[5, 6, 4, 1], bytes);
    workspace.write_npy(
        "fortran.NPY",
        "|u1",
        true,
        &[5, 6, 4],
        &Vec::from_iter(pixels.t().iter().copied()),
    );
    workspace.write_npy(
        "words.npy",
        ">u2",
        false,
        &[5, 6, 4],
        &Vec::from_iter(bytes.iter().flat_map(|&b| [b, b])),
    );
    workspace.write_npy(
        "wide.npy",
        "<i8",
        false,
        &[5, 6, 4],
        &Vec::from_iter(bytes.iter().flat_map(|&b| i64::from(b).to_le_bytes())),
    );
    workspace.write_array("floats.npy", &pixels.mapv(|b| f32::from(b) / 255.0).into_dyn());
    fs::create_dir_all(workspace.path("folder/inner")).unwrap();
    for (index, image) in bytes.chunks(24).enumerate() {
        let image = image::DynamicImage::from(GrayImage::from_raw(4, 6, image.to_vec()).unwrap());
        image
            .to_rgb8()
            .save(workspace.path(&format!("folder/é {index}.{}", ["png", "BMP"][index % 2])))
            .unwrap();
    }
    ["README", "Thumbs.db", ".DS_Store", "._a.png"]
        .iter()
        .for_each(|name| workspace.write(&format!("folder/{name}"), "x"));

    let model = |data: &str| {
        let said =
            workspace.succeed(&format!("trainer fit {data} --model object --updates 2")).stderr;
        assert_eq!(said.contains("left out 3 entries"), data == "folder", "{said}");
        workspace.read("model.onnx")
    };
    let expected = model("plain");
    for data in
        ["zipped.gz", "bytes.npy", "fortran.NPY", "words.npy", "wide.npy", "floats.npy", "folder"]
    {
        assert!(model(data) == expected, "{data}");
    }
    assert!(matches!(StoredArray::read(&workspace.path("zipped.gz")), Ok(StoredArray::Bytes(_))));
}

#[test]
fn large_photos_are_shrunk_for_learning_and_for_recall() {
    let workspace = Workspace::new();
    for index in 0..3 {
        let photo = RgbImage::from_fn(200, 100, |x, y| {
            [x as u8, y as u8, if index == 0 { 0 } else { 80 * index }].into()
        });
        photo.save(workspace.path(&format!("{index}.png"))).unwrap();
    }
    let said = workspace
        .succeed("trainer fit 0.png 1.png 2.png --model object --updates 1 --width 4")
        .stderr;
    assert!(said.contains("3 colour images of 64x32, resized from 200x100"), "{said}");
    workspace.succeed("runtime recall model.onnx 1.png --steps 0 -o same.png");
    assert_eq!(workspace.image("same.png").to_rgb8().get_pixel(32, 16).0, [101, 51, 80]);
    workspace.refuse(
        "runtime score model.onnx photo.png",
        1,
        "photo.png: expected shape [N, 32, 64, 3], found [1, 70, 99, 3]",
    );
    workspace.refuse(
        "trainer fit 0.png photo.png --model object",
        1,
        "photo.png is 99x70, but expected 200x100, the size of 0.png",
    );
    workspace.refuse("trainer fit 0.png 1.png --model object -o 1.png", 1, "would overwrite");
    workspace.refuse(
        "trainer fit 0.png 1.png --model object --size 300x10",
        1,
        "past the limit of 256",
    );
}

#[test]
fn a_bad_stack_is_refused_by_name() {
    let (workspace, good) = (Workspace::new(), idx([5, 6, 4], pixels().as_slice().unwrap()));
    fs::create_dir(workspace.path("empty")).unwrap();
    workspace.write("short", &good[..100]);
    workspace.write("long", [&good[..], &[0]].concat());
    workspace.write("cut.gz", &gzip(&good)[..60]);
    workspace.write("huge", idx([u32::MAX; 3], &[]));
    workspace.write("text.gz", gzip(b"a,b\n1,2\n"));
    workspace.write_array("same.npy", &ArrayD::ones(vec![3, 4, 4]));
    workspace.write_array("first.npy", &ArrayD::ones(vec![3, 1, 28, 28]));
    workspace.write_array(
        "nan.npy",
        &ArrayD::from_shape_fn(vec![3, 4, 4], |at| if at[0] == 2 { f32::NAN } else { 0.0 }),
    );
    workspace.write_npy("complex.npy", "<c8", false, &[1], &[0; 8]);
    for (data, cause) in [
        ("empty", "the folder empty holds no"),
        ("short", "short: the file is shorter than its shape [5, 6, 4]"),
        ("long", "longer than its shape"),
        ("cut.gz", "cannot read cut.gz"),
        ("huge", "1 to 2^32 values"),
        ("text.gz", "not an IDX file"),
        ("same.npy", "same.npy: expected at least two images that differ"),
        ("first.npy", "first.npy: expected images as [N, H, W], or [N, H, W, C]"),
        ("nan.npy", "item 2 holds a value that is not finite"),
        ("complex.npy", "expected integers or floats"),
    ] {
        workspace.refuse(&format!("trainer fit {data}"), 1, cause);
    }
}

//! Files as people have them give the right values.

use std::io::Write;

use deepframe_runtime::io::read_image;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use half::f16;
use image::{GrayImage, Luma};
use ndarray::{Array2, Array3, Axis, arr2};

use crate::support::workspace::Workspace;

const SIDES: [usize; 2] = [11, 13];
/// Adam7's passes: the first row and column, and the steps down and across.
const PASSES: [[usize; 4]; 7] = [
    [0, 0, 8, 8],
    [0, 4, 8, 8],
    [4, 0, 8, 4],
    [0, 2, 4, 4],
    [2, 0, 4, 2],
    [0, 1, 2, 2],
    [1, 0, 2, 1],
];

/// A PNG of `[H, W, C]` samples, written here because the library's encoder has few of the forms.
fn png(
    samples: &Array3<u16>,
    [bits, kind]: [u8; 2],
    is_interlaced: bool,
    extras: &[(&[u8], Vec<u8>)],
) -> Vec<u8> {
    let mut lines = ZlibEncoder::new(Vec::new(), Compression::default());
    for &[top, left, down, across] in if is_interlaced { &PASSES[..] } else { &[[0, 0, 1, 1]] } {
        for row in samples.outer_iter().skip(top).step_by(down) {
            let values = row.outer_iter().skip(left).step_by(across).flatten();
            let digits = Vec::from_iter(
                values.flat_map(|value| (0..bits).rev().map(move |bit| (value >> bit & 1) as u8)),
            );
            let bytes = digits
                .chunks(8)
                .map(|byte| byte.iter().zip((0..8).rev()).map(|(digit, bit)| digit << bit).sum());
            lines.write_all(&Vec::from_iter([0].into_iter().chain(bytes))).unwrap();
        }
    }
    let [height, width] = SIDES.map(|side| (side as u32).to_be_bytes());
    let header = [&width[..], &height, &[bits, kind, 0, 0, is_interlaced.into()]].concat();
    let chunks = [
        &[(&b"IHDR"[..], header)],
        extras,
        &[(b"IDAT", lines.finish().unwrap()), (b"IEND", vec![])],
    ]
    .concat();
    chunks.into_iter().fold(b"\x89PNG\r\n\x1A\n".to_vec(), |file, (name, data)| {
        let (body, mut sum) = ([name, &data].concat(), Crc::new());
        sum.update(&body);
        [&file[..], &(data.len() as u32).to_be_bytes(), &body, &sum.sum().to_be_bytes()].concat()
    })
}

#[test]
fn every_kind_of_png() {
    let (workspace, [height, width]) = (Workspace::new(), SIDES);
    let kinds = [
        (0, 1, &[1, 2, 4, 8, 16][..]),
        (2, 3, &[8, 16]),
        (3, 1, &[1, 2, 4, 8]),
        (4, 2, &[8, 16]),
        (6, 4, &[8, 16]),
    ];
    for (kind, channels, depths) in kinds {
        for (&bits, is_interlaced) in depths.iter().flat_map(|bits| [(bits, false), (bits, true)]) {
            let levels = 1_usize << bits;
            let samples = Array3::from_shape_fn((height, width, channels), |(y, x, c)| {
                ((y * 7919 + x * 4999 + c * 30_011) % levels) as u16
            });
            let entry = |index: usize, channel: usize| (index * 37 + channel * 90) as u8;
            let table = |channels: &[usize]| {
                Vec::from_iter(
                    (0..levels).flat_map(|index| channels.iter().map(move |&c| entry(index, c))),
                )
            };
            let (extras, expected) = match kind {
                3 => (
                    vec![(&b"PLTE"[..], table(&[0, 1, 2])), (b"tRNS", table(&[3]))],
                    Array3::from_shape_fn((height, width, 4), |(y, x, c)| {
                        f32::from(entry(samples[[y, x, 0]].into(), c)) / 255.0
                    }),
                ),
                _ => (vec![], samples.mapv(|value| f32::from(value) / (levels - 1) as f32)),
            };
            workspace.write("a.png", png(&samples, [bits, kind], is_interlaced, &extras));
            let image = read_image(&workspace.path("a.png")).unwrap();
            let mut found = image.pixels;
            image.alpha.iter().for_each(|alpha| found.push(Axis(2), alpha.view()).unwrap());
            assert_eq!((found, image.bits), (expected, bits.max(8)), "kind {kind}, {bits} bits");
        }
    }
}

#[test]
fn every_orientation_of_a_jpeg() {
    let workspace = Workspace::new();
    let shade = |x: u32, y: u32| Luma([(20 + 40 * (x / 8 + 3 * (y / 8))) as u8]);
    GrayImage::from_fn(24, 16, shade).save(workspace.path("plain.jpg")).unwrap();
    let plain = workspace.read("plain.jpg");
    for (orientation, blocks) in (1..).zip([
        arr2(&[[0, 1, 2], [3, 4, 5]]),
        arr2(&[[2, 1, 0], [5, 4, 3]]),
        arr2(&[[5, 4, 3], [2, 1, 0]]),
        arr2(&[[3, 4, 5], [0, 1, 2]]),
        arr2(&[[0, 3], [1, 4], [2, 5]]),
        arr2(&[[3, 0], [4, 1], [5, 2]]),
        arr2(&[[5, 2], [4, 1], [3, 0]]),
        arr2(&[[2, 5], [1, 4], [0, 3]]),
    ]) {
        let exif = b"\xFF\xE1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0";
        workspace.write(
            "turned.jpg",
            [&plain[..2], exif, &[orientation], &[0; 6], &plain[2..]].concat(),
        );
        let pixels = read_image(&workspace.path("turned.jpg")).unwrap().pixels;
        let block =
            |(y, x): (usize, usize)| (pixels[[8 * y + 4, 8 * x + 4, 0]] * 255.0 / 40.0) as i32;
        assert_eq!(Array2::from_shape_fn((pixels.dim().0 / 8, pixels.dim().1 / 8), block), blocks);
    }
}

#[test]
fn any_name_in_a_cluttered_folder_gives_the_same_model() {
    let workspace = Workspace::new();
    let fit = |data: &str| {
        let arguments = [data, "--updates", "2", "--width", "2", "-o", "模型 1.onnx"];
        assert!(
            workspace.command("trainer fit").args(arguments).output().unwrap().status.success(),
            "{data}"
        );
        workspace.read("模型 1.onnx")
    };
    let clean = fit("photo.png");
    for (format, name) in
        [("png", "Стена 2.JPG"), ("tif", "حائط.TIFF"), ("webp", "mur é"), ("bmp", "壁.csv")]
    {
        let (folder, saved) =
            (format!("my {format}"), workspace.path("saved").with_extension(format));
        std::fs::create_dir(workspace.path(&folder)).unwrap();
        workspace.image("photo.png").save(&saved).unwrap();
        std::fs::rename(saved, workspace.path(&folder).join(name)).unwrap();
        for (clutter, bytes) in [
            (".DS_Store", &b"\0\0\0\x01Bud1"[..]),
            ("._a.jpg", b"\0\x05\x16\x07"),
            ("Thumbs.db", b"\xD0\xCF\x11\xE0"),
            ("README", b"BMP files"),
        ] {
            workspace.write(&format!("{folder}/{clutter}"), bytes);
        }
        assert!(fit(&folder) == clean, "{name}");
    }
}

#[test]
fn every_type_and_order_of_npy() {
    let (workspace, expected) =
        (Workspace::new(), arr2(&[[0.0_f32, 1.0, 2.0], [3.0, 100.0, 127.0]]));
    let little = |kind: &str, value: f32| match kind {
        "f2" => f16::from_f32(value).to_le_bytes().to_vec(),
        "f4" => value.to_le_bytes().to_vec(),
        "f8" => f64::from(value).to_le_bytes().to_vec(),
        _ => (value as u64).to_le_bytes()[..kind[1..].parse().unwrap()].to_vec(),
    };
    for kind in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"] {
        for (order, is_fortran) in [('<', false), ('<', true), ('>', false), ('>', true)] {
            let stored = if is_fortran { expected.t() } else { expected.view() };
            let bytes = stored.iter().flat_map(|&value| {
                let bytes = little(kind, value);
                if order == '<' { bytes } else { bytes.into_iter().rev().collect() }
            });
            workspace.write_npy(
                "a.npy",
                &format!("{order}{kind}"),
                is_fortran,
                &[2, 3],
                &Vec::from_iter(bytes),
            );
            assert_eq!(workspace.array("a.npy"), expected.clone().into_dyn(), "{order}{kind}");
        }
    }
}

//! Bad input gets one line that names the cause, and no file is changed.

use image::{GrayImage, Luma};

use crate::support::edited;
use crate::support::workspace::Workspace;

#[test]
fn a_missing_truncated_or_foreign_model() {
    let workspace = Workspace::new();
    let good = workspace.read("gravel.onnx");
    let card = |from: &str, to: &str| {
        edited(&good, |model| {
            model.metadata_props[0].value = model.metadata_props[0].value.replace(from, to)
        })
    };
    let weights = |edit: fn(&mut tract_onnx::pb::TensorProto)| {
        edited(&good, |model| edit(&mut model.graph.as_mut().unwrap().initializer[0]))
    };
    let cases = [
        (Vec::new(), "not an ONNX model"),
        (good[..good.len() / 2].to_vec(), "truncated"),
        (good[..good.len() - 1].to_vec(), "truncated"),
        (workspace.read("photo.png"), "not an ONNX model"),
        (edited(&good, |model| model.metadata_props.clear()), "without a deepframe card"),
        (card("\"format\":1", "\"format\":99"), "model format 99 is unknown"),
        (card("\"sigma\"", "\"stigma\""), "damaged card: missing field `sigma`"),
        (card("[\"grey\"]", "[\"a\",\"b\"]"), "damaged card"),
        (weights(|tensor| tensor.raw_data[..2].fill(0xFF)), "not finite"),
        (weights(|tensor| tensor.dims[0] = 1 << 40), "as many values as its shape says"),
        (weights(|tensor| tensor.external_data.push(Default::default())), "stored in another file"),
        (
            edited(&good, |model| model.graph.as_mut().unwrap().node.reverse()),
            "nothing before it defines",
        ),
    ];
    for (bytes, cause) in cases {
        workspace.write("bad.onnx", bytes);
        for command in [
            "runtime synthesize bad.onnx",
            "runtime info bad.onnx",
            "trainer export bad.onnx --f16 -o small.onnx",
        ] {
            workspace.refuse(command, 1, cause);
        }
    }
    for command in [
        "synthesize none.onnx",
        "recall none.onnx photo.png",
        "score none.onnx photo.png",
        "bench none.onnx",
    ] {
        workspace.refuse(&format!("runtime {command}"), 1, "cannot read none.onnx");
    }
}

#[test]
fn an_image_that_cannot_be_read_or_learned() {
    let workspace = Workspace::new();
    workspace.write("text.png", "not a picture");
    workspace.write("empty.png", "");
    for extension in ["png", "jpg", "tif", "bmp", "webp"] {
        let name = format!("cut.{extension}");
        workspace.image("photo.png").save(workspace.path(&name)).unwrap();
        workspace.succeed(&format!("runtime score bricks.onnx {name}"));
        let whole = workspace.read(&name);
        workspace.write(&name, &whole[..whole.len() * 3 / 4]);
        workspace.refuse(
            &format!("trainer fit {name} --updates 1"),
            1,
            &format!("cannot read {name}: damaged"),
        );
    }
    GrayImage::from_pixel(64, 64, Luma([90])).save(workspace.path("flat.png")).unwrap();
    GrayImage::from_fn(400, 5, |x, y| Luma([(x * y) as u8]))
        .save(workspace.path("thin.png"))
        .unwrap();
    GrayImage::new(20_000, 1).save(workspace.path("long.png")).unwrap();
    for (name, cause) in [
        ("none.png", "cannot read none.png"),
        ("text.png", "not a PNG, JPEG"),
        ("empty.png", "not a PNG, JPEG"),
        ("flat.png", "flat.png: the image is too flat"),
        ("thin.png", "400x5 is too small to learn from"),
        ("long.png", "each side must be from 1 to 16384"),
        ("photo.png --levels 5", "too small for 5 levels"),
    ] {
        workspace.refuse(&format!("trainer fit {name}"), 1, cause);
    }
    workspace.refuse("runtime score gravel.onnx text.png", 1, "cannot read text.png");
    workspace.refuse("runtime score gravel.onnx thin.png", 1, "sides of at least 8");
    workspace.refuse(
        "runtime recall gravel.onnx photo.png",
        1,
        "photo.png: expected shape [N, H, W, 1]",
    );
}

#[test]
fn a_request_out_of_range() {
    let workspace = Workspace::new();
    for size in ["0x64", "64x0", "16385x64", "99999999999999999999x1", "64", "axb"] {
        workspace.refuse(
            &format!("runtime synthesize gravel.onnx --size {size}"),
            2,
            "from 1 to 16384",
        );
    }
    workspace.refuse("runtime synthesize gravel.onnx --count 0", 2, "--count");
    workspace.refuse("runtime synthesize gravel.onnx --threads 0", 2, "--threads");
    workspace.refuse(
        "runtime synthesize gravel.onnx --count 99999",
        1,
        "limit of 10000 image files",
    );
    workspace.refuse(
        "runtime synthesize gravel.onnx --count 99999 -o out.npy",
        1,
        "from 1 to 3072",
    );
    workspace.refuse("runtime synthesize gravel.onnx --step-size 1", 1, "unstable");
    workspace.refuse("runtime synthesize gravel.onnx --step-size NaN", 1, "must be above 0");
    workspace.refuse("trainer fit photo.png --updates 0", 2, "--updates");
    workspace.refuse("trainer fit photo.png --learning-rate inf", 2, "a number above 0");
}

#[test]
fn an_output_that_is_unwritable_or_an_input() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("folder.png")).unwrap();
    workspace.write("a.sample.png", workspace.read("photo.png"));
    workspace.write("locked.png", "precious");
    let mut permissions = workspace.path("locked.png").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(workspace.path("locked.png"), permissions).unwrap();
    std::fs::hard_link(workspace.path("photo.png"), workspace.path("alias.png")).unwrap();
    for (command, cause) in [
        ("trainer fit photo.png -o none/model.onnx", "there is no folder none"),
        ("trainer fit photo.png -o new/", "names a folder"),
        ("trainer fit photo.png -o folder.png", "it is a folder"),
        ("trainer fit photo.png -o folder.png/../photo.png", "would overwrite photo.png"),
        ("trainer fit a.sample.png -o a.onnx", "would overwrite a.sample.png"),
        ("trainer fit photo.png --save-graph photo.png", "cannot make the folder"),
        ("trainer fit photo.png --save-graph . -o step.onnx", "both the model and a graph"),
        ("trainer export gravel.onnx --f16 -o ./gravel.onnx", "would overwrite gravel.onnx"),
        ("runtime synthesize gravel.onnx -o gravel.onnx", "would overwrite gravel.onnx"),
        ("runtime synthesize gravel.onnx -o locked.png", "read-only"),
        ("runtime synthesize gravel.onnx -o out.gif", "extension must be"),
        ("runtime recall bricks.onnx photo.png -o alias.png", "would overwrite photo.png"),
    ] {
        workspace.refuse(command, 1, cause);
    }
}

#[test]
fn a_bad_library() {
    let workspace = Workspace::new();
    for path in ["none.so", "photo.png", "."] {
        for device in ["auto", "cpu", "cuda"] {
            workspace.refuse(
                &format!("ORT_DYLIB_PATH={path} trainer fit photo.png --device {device}"),
                1,
                "ORT_DYLIB_PATH",
            );
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_fetch_gives_the_route_by_hand() {
    let workspace = Workspace::new();
    let cache = workspace.path("cache");
    let outcome = workspace.run(&format!(
        "ORT_DYLIB_PATH= XDG_CACHE_HOME={} PATH=none trainer fit photo.png --device cpu",
        cache.display()
    ));
    let error = outcome.stderr.lines().last().unwrap();
    assert_eq!(outcome.status, Some(1));
    assert!(
        error.contains("cannot run python3") && error.contains("set ORT_DYLIB_PATH"),
        "{error}"
    );
}

#[test]
fn cuda_is_used_or_refused_and_never_quietly_replaced() {
    let outcome = Workspace::new().run("trainer fit photo.png --device cuda --updates 2");
    match outcome.status {
        Some(0) => assert!(outcome.stderr.contains("device: cuda")),
        status => assert!(
            status == Some(1) && outcome.stderr.contains("error: CUDA is not available: "),
            "{}",
            outcome.stderr
        ),
    }
}

#[test]
#[cfg(unix)]
fn data_from_a_pipe_is_refused_and_not_half_read() {
    let workspace = Workspace::new();
    workspace.refuse("runtime score bricks.onnx /dev/null", 1, "pipe or device");
    workspace.refuse("trainer fit /dev/null", 1, "pipe or device");
}

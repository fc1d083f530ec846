//! Input past a limit is refused by name, in less memory than taking it in would need.

use std::fs::File;

use prost::encoding::bytes;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};

use crate::support::edited;
use crate::support::workspace::Workspace;

fn refuse_in_400_mb(workspace: &Workspace, line: &str, cause: &str) {
    let outcome = workspace.run(&format!("RAYON_NUM_THREADS=2 prlimit --data=400000000 {line}"));
    let said = &outcome.stderr;
    assert!(
        outcome.status == Some(1) && said.lines().count() == 1 && said.contains(cause),
        "{line}: {said}"
    );
}

#[test]
fn files_that_claim_or_hold_too_much() {
    let workspace = Workspace::new();
    workspace.image("photo.png").save(workspace.path("huge.bmp")).unwrap();
    let mut huge = workspace.read("huge.bmp");
    huge[18..26].copy_from_slice([30_000_u32.to_le_bytes(); 2].as_flattened());
    workspace.write("huge.bmp", huge);
    workspace.write_npy("huge.npy", "<f4", false, &[1 << 20, 1 << 20], &[]);
    workspace.write("header.npy", b"\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF{");
    workspace.write_npy("nested.npy", &format!("', 'a': {}", "(".repeat(50)), false, &[1], &[]);
    for name in ["huge.csv", "huge.onnx"] {
        File::create(workspace.path(name)).unwrap().set_len(5 << 30).unwrap();
    }
    for (line, cause) in [
        ("trainer fit huge.bmp", "from 1 to 16384"),
        ("trainer fit photo.png --scale 1000", "from 1 to 16384"),
        ("trainer fit huge.npy", "1 to 2^32 values"),
        ("trainer fit header.npy", "its header is damaged"),
        ("trainer fit nested.npy", "expected integers or floats"),
        ("trainer fit huge.csv", "at most 4 GiB"),
        ("trainer fit photo.png --width 1024 --depth 8", "limit of 2^27"),
        ("runtime info huge.onnx", "at most 1 GiB"),
        (
            "runtime synthesize bricks.onnx --size 16384x16384 --count 2 -o out.npy",
            "from 1 to 1 at this size",
        ),
    ] {
        refuse_in_400_mb(&workspace, line, cause);
    }
}

#[test]
fn graphs_that_are_too_large_or_reach_outside() {
    let workspace = Workspace::new();
    let good = workspace.read("gravel.onnx");
    let graph =
        |edit: &dyn Fn(&mut GraphProto)| edited(&good, |model| edit(model.graph.as_mut().unwrap()));
    let attribute =
        |attribute: AttributeProto| graph(&|graph| graph.node[0].attribute.push(attribute.clone()));
    let outside = TensorProto { external_data: vec![Default::default()], ..TensorProto::default() };
    let mut empty_nodes = Vec::new();
    bytes::encode(7, &[0x0A, 0].repeat(5_000_000), &mut empty_nodes);
    let padded = graph(&|graph| {
        let pads = TensorProto {
            name: "wide".into(),
            data_type: 7,
            dims: vec![8],
            int64_data: vec![0, 0, 9000, 9000, 0, 0, 90_000, 90_000],
            ..TensorProto::default()
        };
        let pad = NodeProto {
            op_type: "Pad".into(),
            input: vec!["x".into(), "wide".into()],
            output: vec!["vast".into()],
            name: "vast".into(),
            ..NodeProto::default()
        };
        let gradient = graph.node.iter_mut().find(|node| node.output[0] == "gradient").unwrap();
        gradient.input[0] = "vast".into();
        graph.initializer.push(pads);
        graph.node.insert(0, pad);
    });
    for (file, cause) in [
        (empty_nodes.clone(), "limit of 1048576 nodes, names and attributes"),
        (
            graph(&|graph| graph.node.resize(100_001, NodeProto::default())),
            "100001 nodes is past the limit",
        ),
        (padded, "numbers, past the limit"),
        (
            attribute(AttributeProto { t: Some(outside), ..AttributeProto::default() }),
            "stored in another file",
        ),
        (
            attribute(AttributeProto {
                g: Some(GraphProto::default()),
                ..AttributeProto::default()
            }),
            "a graph of its own",
        ),
    ] {
        workspace.write("bad.onnx", file);
        for kernels in ["tuned", "stock"] {
            refuse_in_400_mb(
                &workspace,
                &format!("runtime synthesize bad.onnx --size 16x16 --kernels {kernels}"),
                cause,
            );
        }
    }
    workspace.write("bad.onnx", empty_nodes);
    refuse_in_400_mb(&workspace, "trainer import bad.onnx", "limit of 1048576");
}

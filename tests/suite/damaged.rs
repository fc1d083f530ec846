//! Each of our readers gives a value or an error for a damaged file, and never panics.

use std::io::Write;

use deepframe_runtime::io::{StoredArray, TableFile, read_image};
use deepframe_runtime::{Model, Options, Sampler, Size, Synthesis};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::support::workspace::Workspace;
use crate::support::{Random, damage, edited};

/// `DAMAGED_CASES` multiplies the cases, for a longer search.
fn cases(usual: u32) -> u32 {
    usual * std::env::var("DAMAGED_CASES").map_or(1, |times| times.parse().unwrap())
}

/// Overwrites, inserts, removes and cuts off bytes, as often in the header as in all the rest.
/// `is_read` must fail for some of the results.
fn survives_damage(good: &[u8], usual_cases: u32, is_read: impl Fn(&[u8]) -> bool) {
    assert!(is_read(good));
    let byte = prop_oneof![any::<u8>(), select(b"\0\x01\x7F\xFF9(,;\t\n\"-e.".to_vec())];
    let edits = vec((0..8, any::<bool>(), any::<Index>(), vec(byte, 1..5)), 1..4);
    let config = Config {
        cases: cases(usual_cases),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let refusals = std::cell::Cell::new(0);
    let outcome = runner.run(&edits, |edits| {
        let mut file = good.to_vec();
        for (kind, is_in_header, at, bytes) in edits {
            let at = at.index(if is_in_header { file.len().min(128) } else { file.len() } + 1);
            let end = file.len().min(at + bytes.len());
            match kind {
                0 => file.truncate(at),
                1 => drop(file.drain(at..end)),
                2 => drop(file.splice(at..at, bytes)),
                _ => drop(file.splice(at..end, bytes)),
            }
        }
        refusals.set(refusals.get() + u32::from(!is_read(&file)));
        Ok(())
    });
    outcome.unwrap();
    assert!(refusals.get() > usual_cases / 20);
}

fn is_sampled(file: &[u8]) -> bool {
    let sample = || {
        let model = Model::from_bytes(file)?;
        let size = model
            .card()
            .channels
            .first()
            .filter(|name| *name == "grey")
            .and(Size::new(16, 16).ok());
        let steps = model.card().sources().is_none().then_some(2);
        let sampler = Sampler::new(&model, Options { threads: 1, ..Options::default() })?;
        let sample =
            sampler.synthesize::<f32>(&Synthesis { size, steps, ..Synthesis::default() })?;
        sampler.score(sample.view())
    };
    sample().is_ok()
}

/// A texture, a table and an ica model, so small that most of their bytes are structure.
fn models() -> [Vec<u8>; 3] {
    let workspace = Workspace::new().with_arrays();
    workspace.image("photo.png").to_luma8().save(workspace.path("grey.png")).unwrap();
    [
        "grey.png --width 2",
        "rows.npy --width 2 --reference uniform",
        "rows.npy --clusters 2 --depth 1 --restarts 1",
    ]
    .map(|flags| {
        workspace.succeed(&format!("trainer fit {flags} --updates 2"));
        workspace.read("model.onnx")
    })
}

#[test]
fn images() {
    let workspace = Workspace::new();
    for extension in ["png", "jpg", "tif", "bmp", "webp"] {
        let name = format!("small.{extension}");
        workspace.image("photo.png").crop_imm(0, 0, 17, 9).save(workspace.path(&name)).unwrap();
        survives_damage(&workspace.read(&name), 300, |file| {
            workspace.write(&name, file);
            read_image(&workspace.path(&name)).is_ok()
        });
    }
}

#[test]
fn arrays() {
    let workspace = Workspace::new();
    workspace.write_npy("a", ">i2", true, &[3, 2, 2], &[1; 24]);
    workspace.write_npy("b", "<f4", false, &[4, 2], &[1; 32]);
    let idx = [&[0, 0, 8, 2, 0, 0, 0, 3, 0, 0, 0, 2][..], &[9; 6]].concat();
    let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzipped.write_all(&idx).unwrap();
    for good in [workspace.read("a"), workspace.read("b"), idx, gzipped.finish().unwrap()] {
        survives_damage(&good, 500, |file| {
            workspace.write("array", file);
            StoredArray::read(&workspace.path("array")).map(StoredArray::into_rows).is_ok()
        });
    }
}

#[test]
fn tables() {
    let workspace = Workspace::new();
    for good in [
        "a,b\n1.5,2\n3,-4e2\n",
        "\u{FEFF}Title\r\nid;day;\"a\";b\r\n1;2024-01-02;1,5;2\r\n\r\n2;2024-01-03;3;4\r\n",
        "1\t2\n3\t4",
    ] {
        survives_damage(good.as_bytes(), 1000, |file| {
            workspace.write("table", file);
            let open = || TableFile::open(&workspace.path("table"));
            let chosen =
                open().and_then(|file| file.select(&["B".into(), "a".into()])?.read(&|_| ()));
            let all = open().and_then(|file| file.without_ids().read(&|_| ()));
            for table in chosen.iter().chain(&all) {
                assert!(
                    table.names.len() == table.rows.ncols()
                        && table.rows.iter().all(|value| value.is_finite())
                );
            }
            all.is_ok()
        });
    }
}

#[test]
fn the_bytes_of_a_model() {
    models().iter().for_each(|good| survives_damage(good, 300, is_sampled));
}

#[test]
fn the_graph_of_a_model() {
    for good in models() {
        let is_refused = |seed: &u32| {
            !is_sampled(&edited(&good, |model| damage(model, &mut Random::new((*seed).into()))))
        };
        assert!((0..cases(150)).filter(is_refused).count() > 30);
    }
}

#[test]
fn each_field_of_a_card() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, own)| pointers(own, format!("{at}/{key}"), all))
            }
            Value::Array(items) => {
                items.iter().take(1).for_each(|own| pointers(own, format!("{at}/0"), all))
            }
            _ => (),
        }
        all.push(at);
    }
    for good in models() {
        let (card, mut all) =
            (serde_json::to_value(Model::from_bytes(&good).unwrap().card()).unwrap(), Vec::new());
        pointers(&card, String::new(), &mut all);
        let mut refusals = 0;
        for pointer in &all {
            let own = card.pointer(pointer).unwrap();
            let longer =
                own.as_array().map_or(json!("../x"), |items| json!([&items[..], items].concat()));
            for wrong in [
                json!(null),
                json!([]),
                json!(0),
                json!(-1),
                json!(1e38),
                json!(1e300),
                json!(u32::MAX),
                longer,
            ] {
                let mut card = card.clone();
                *card.pointer_mut(pointer).unwrap() = wrong;
                refusals += usize::from(!is_sampled(&edited(&good, |model| {
                    model.metadata_props[0].value = card.to_string()
                })));
            }
        }
        assert!(refusals > 4 * all.len());
    }
}

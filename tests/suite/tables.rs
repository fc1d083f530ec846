//! Tables as people save them give the right numbers, or a message that names the place.

use std::cell::RefCell;

use deepframe_runtime::io::{DataFile, FileKind, Table, TableFile};
use deepframe_runtime::model::Domain;
use ndarray::arr2;

use crate::support::workspace::Workspace;

/// The table without its ids and the notes on it, or the error.
fn read(workspace: &Workspace, bytes: impl AsRef<[u8]>) -> Result<(Table, String), String> {
    workspace.write("t.csv", bytes);
    assert_eq!(FileKind::of(&workspace.path("t.csv")).unwrap(), FileKind::Table);
    let notes = RefCell::new(String::new());
    let notify = |note: &str| notes.borrow_mut().push_str(note);
    let table =
        TableFile::open(&workspace.path("t.csv")).and_then(|file| file.without_ids().read(&notify));
    Ok((table.map_err(|error| error.to_string())?, notes.take()))
}

#[test]
fn every_form_gives_the_same_numbers_and_says_what_it_leaves_out() {
    let (workspace, expected) = (Workspace::new(), arr2(&[[1.5, -20.0], [0.25, 300.0]]));
    let utf16: Vec<u8> = "\u{FEFF}BMI\tb\r\n1.5\t-20\r\n.25\t300\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(read(&workspace, utf16).unwrap().0.rows, expected);
    for (text, note) in [
        ("BMI,b\n1.5,-20\n0.25,3e2", ""),
        ("\u{FEFF}\"BMI\", b \r\n\r\n\"1.5\", −20\r\n,\r\n0.25,+300\r\n", ""),
        ("BMI,b,\r1.5,-20,\r0.25,300,\r", ""),
        ("BMI;b\n1,5;-20\n0,25;300\n", ""),
        ("BMI\tb\n1,5\t-20\n0,25\t300\n", ""),
        ("Survey of 2024,\n\nBMI,b\n1.5,-20\n0.25,300\n", "title"),
        ("day,BMI,b\n2024-01-05,1.5,-20\n2024-01-06,0.25,300\n", "\"day\" holds no numbers"),
        ("ID,BMI,b\n17,1.5,-20\n4,0.25,300\n", "\"ID\" only numbers the rows"),
        (",BMI,b\n0,1.5,-20\n1,0.25,300\n", "\"index\" only numbers the rows"),
        ("BMI,b\nfirst,1.5,-20\nsecond,0.25,300\n", "column 1 holds no numbers"),
    ] {
        let (table, notes) =
            read(&workspace, text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(
            (table.names, table.rows),
            (vec!["BMI".into(), "b".into()], expected.clone()),
            "{text:?}"
        );
        assert!(notes.contains(note) && notes.is_empty() == note.is_empty(), "{text:?}: {notes}");
    }
    let (table, _) = read(&workspace, "1.5,-20\n0.25,300\n").unwrap();
    assert_eq!((table.names, table.rows), (vec!["x1".into(), "x2".into()], expected));
    assert_eq!(read(&workspace, "0,1\n1.5,2.5\n").unwrap().0.rows, arr2(&[[1.5, 2.5]]));
}

#[test]
fn a_fault_names_the_file_the_place_and_what_was_expected() {
    let workspace = Workspace::new();
    for (text, cause) in [
        (&b"a,b\r\n1,2\r\n\r\n3\r\n"[..], "line 4: expected 2 cells, found 1"),
        (b"a,b\n1,2\n3,4,5\n", "line 3: expected 2 cells, found 3"),
        (b"a\n1,5\n2,5\n", "line 2: expected 1 cells, found 2"),
        (b"a,b\n1,2\n3,four\n", "line 3, column \"b\": expected a number, found \"four\""),
        (b"a,b\nNA,NA\n3,4\n", "line 2, column \"a\": expected a number, found \"NA\""),
        (b"1,2\n3,\n", "line 2, column 2: expected a number, found \"\""),
        (b"a,b\n1,2\n3,inf\n", "found \"inf\""),
        (b"a,b\n1,$5\n2,$6\n", "line 2, column \"b\": expected a number, found \"$5\""),
        (b"a;b\n1,5;1.234\n", "line 2, column \"b\": \"1.234\" could mark decimals or thousands"),
        (b"a\tb\n1,234\t5\n", "\"1,234\" could mark decimals or thousands"),
        (b"a,a\n1,2\n", "two columns are called \"a\""),
        (b"a,b\n", "no rows of numbers"),
        (b"caf\xE9,b\n1,2\n", "expected a table in UTF-8"),
    ] {
        let error = read(&workspace, text).unwrap_err();
        assert!(error.contains("t.csv") && error.contains(cause), "{error}");
    }
    workspace.write("few.csv", "a,b\n1,2\n3,5\n");
    workspace.refuse("trainer fit few.csv", 1, "few.csv: expected at least 10 rows, found 2");
    workspace.write("flat.csv", "a,b\n".to_string() + &"1,7\n3,7\n".repeat(9));
    workspace.refuse("trainer fit flat.csv", 1, "column \"b\" is 7 in every row");
}

#[test]
fn columns_are_matched_by_name_in_any_order_and_case() {
    let workspace = Workspace::new();
    let names = ["depth".to_string(), "Rate".to_string()];
    let select = |text: &str| {
        workspace.write("t.csv", text);
        TableFile::open(&workspace.path("t.csv"))?
            .select(&names)?
            .read(&|_| ())
            .map(|table| table.rows)
    };
    for text in ["RATE,other,Depth\n2,9,1\n", "1,2\n", "depth,unused,Rate\n1,$5,2\n"] {
        assert_eq!(select(text).unwrap(), arr2(&[[1.0, 2.0]]));
    }
    assert!(
        select("depth,speed\n1,2\n")
            .unwrap_err()
            .to_string()
            .contains("expected a column of numbers called \"Rate\"")
    );
}

#[test]
fn names_that_we_write_stay_text_and_read_back() {
    let workspace = Workspace::new();
    let (names, rows) =
        (["=1+2", "2024", "a,\"b\""].map(String::from), arr2(&[[0.1_f32, -2.0, 3e-7]]));
    DataFile::reserve(&workspace.path("out.csv"), &[], Domain::Row, &names)
        .unwrap()
        .write(rows.view().into_dyn())
        .unwrap();
    assert_eq!(workspace.text("out.csv"), "'=1+2,'2024,\"a,\"\"b\"\"\"\n0.1,-2,0.0000003\n");
    let (table, _) = read(&workspace, workspace.read("out.csv")).unwrap();
    assert_eq!((table.names, table.rows), (names.to_vec(), rows));
}

#[test]
fn a_row_of_totals_is_not_data() {
    let workspace = Workspace::new();
    let rows = String::from_iter((1..=10).map(|n| format!("{n},{}.5,{}\n", n % 3, n * n)));
    let (clean, _) = read(&workspace, format!("no,a,b\n{rows}")).unwrap();
    let (table, said) = read(&workspace, format!("no,a,b\n{rows}Summe,15,385\n")).unwrap();
    assert!(table.rows == clean.rows && said.contains("the last row sums the others"), "{said}");
    assert_eq!(read(&workspace, format!("no,a,b\n{rows}11,16,385\n")).unwrap().0.rows.nrows(), 11);
}

#[test]
fn letter_case_is_ignored_in_any_script() {
    let workspace = Workspace::new();
    workspace.write("a.csv", "ΎΨΟΣ,GRÖSSE\n1,2\n");
    let file =
        TableFile::open(&workspace.path("a.csv")).unwrap().select(&["Größe".into(), "ύψος".into()]);
    assert_eq!(file.unwrap().read(&|_| ()).unwrap().rows, arr2(&[[2.0, 1.0]]));
}

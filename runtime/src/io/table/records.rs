//! A table's rows of cells, streamed from its file.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use csv::{ReaderBuilder, StringRecord, Trim};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::io::output::Failure;

const NOT_TEXT: &str = "expected a table in UTF-8, or in UTF-16 with a byte order mark";

fn text(path: &Path) -> io::Result<impl Read + use<>> {
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?))
}

/// The rows that are not blank, with their cells trimmed.
pub(super) fn rows(
    path: &Path,
    delimiter: u8,
) -> io::Result<impl Iterator<Item = Result<StringRecord, Failure>> + use<>> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let records = builder.from_reader(text(path)?).into_records().map(|row| match row {
        Ok(row) if !row.as_slice().contains('\0') => Ok(row),
        Err(error) if error.is_io_error() => Err(error.into()),
        _ => Err(NOT_TEXT.into()),
    });
    Ok(records.filter(|row| !row.as_ref().is_ok_and(|row| row.as_slice().is_empty())))
}

/// Where the reader began to look for a row, which is before any blank lines.
pub(super) fn offset(row: &StringRecord) -> usize {
    row.position().map_or(0, |position| position.byte() as usize)
}

/// The line of the row at `offset`, as an editor counts it.
pub(super) fn line(path: &Path, offset: usize) -> io::Result<usize> {
    let (mut line, mut last) = (1, 0);
    for (index, byte) in BufReader::new(text(path)?).bytes().enumerate() {
        let byte = byte?;
        if index >= offset && !matches!(byte, b'\r' | b'\n') {
            break;
        }
        line += usize::from(byte == b'\r' || byte == b'\n' && last != b'\r');
        last = byte;
    }
    Ok(line)
}

//! Counts the parts of an ONNX file before it is decoded. Two bytes of a file can stand for a
//! kilobyte of memory, so the limit on bytes does not bound this.

use prost::encoding::{WireType, decode_key, decode_varint};

/// Names, nodes, attributes and tensors. A node is about six.
pub(super) const MAX_PARTS: usize = 1 << 20;
/// The decoder goes no deeper.
const MAX_DEPTH: usize = 100;
/// The fields that lead to a tensor of weights, whose bytes might look like anything.
const WEIGHTS: [u32; 2] = [7, 5];

pub(super) fn is_within_limit(file: &[u8]) -> bool {
    let mut parts = 0;
    count(file, &mut Vec::new(), &mut parts);
    parts <= MAX_PARTS
}

/// It knows no schema: text is walked as a message too, which ends at its first impossible field.
fn count(mut message: &[u8], path: &mut Vec<u32>, parts: &mut usize) -> Option<()> {
    while !message.is_empty() && *parts <= MAX_PARTS {
        let (field, kind) = decode_key(&mut message).ok()?;
        let length = match kind {
            WireType::Varint => decode_varint(&mut message).ok().map(|_| 0)?,
            WireType::StartGroup | WireType::EndGroup => 0,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::LengthDelimited => decode_varint(&mut message).ok()?.try_into().ok()?,
        };
        let inner = message.split_off(..length)?;
        if kind == WireType::LengthDelimited {
            *parts += 1;
            if path.len() < MAX_DEPTH && *path != WEIGHTS {
                path.push(field);
                count(inner, path, parts);
                path.pop();
            }
        }
    }
    Some(())
}

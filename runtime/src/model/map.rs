//! How a model's channels are parted into image files.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

/// One image file's worth of channels. A material has several, such as colour and height.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Map {
    /// What its files are called by. See [`Map::is_name_character`].
    pub name: String,
    /// 1 for grey or 3 for colour, and one more with alpha.
    pub channels: usize,
    /// 8 or 16.
    pub bits: u8,
}

impl Map {
    /// The most bytes in a name.
    pub const MAX_NAME_BYTES: usize = 100;

    /// Whether its last channel is alpha.
    pub fn has_alpha(&self) -> bool {
        self.channels.is_multiple_of(2)
    }

    /// Its channels other than alpha.
    pub fn colours(&self) -> usize {
        self.channels - usize::from(self.has_alpha())
    }

    /// A name becomes part of a path, so it cannot hold what any system would take for more than a name.
    pub fn is_name_character(character: char) -> bool {
        !character.is_control() && !r#"/\:*?"<>|"#.contains(character)
    }
}

pub(super) fn check(maps: &[Map], channels: usize) -> Result<(), String> {
    let mut names = HashSet::new();
    for Map { name, channels, bits } in maps {
        let is_plain = (1..=Map::MAX_NAME_BYTES).contains(&name.len())
            && name.chars().all(Map::is_name_character);
        if !(is_plain && names.insert(name.to_lowercase())) {
            return Err(format!("the map {name:?} has no plain name of its own"));
        }
        if !((1..=4).contains(channels) && [8, 16].contains(bits)) {
            return Err(format!("the map {name:?} has {channels} channels of {bits} bits"));
        }
    }
    match maps.iter().map(|map| map.channels).sum::<usize>() {
        total if total == channels || maps.is_empty() => Ok(()),
        total => Err(format!("its maps have {total} channels, not {channels}")),
    }
}

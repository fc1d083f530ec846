//! Turns a dependency's panic on a damaged file into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// tract indexes by a node's operands and attributes without checking them. Whatever `work`
/// was changing must be dropped if it fails.
pub(crate) fn contained<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    let outer = IS_CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(outer);
    result.map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no reason was given").into()
    })
}

/// Keeps contained panics off stderr, where their error will be. The hook is the program's, so
/// only the commands set it.
#[cfg(feature = "cli")]
pub(crate) fn silence_contained_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |about| {
        if !IS_CONTAINED.get() {
            usual(about);
        }
    }));
}

//! Work that is only there to be looked at may panic without ending the daemon. A restart would meet the same event or
//! the same data again, and detection would never resume.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
};

thread_local!(static IS_CONTAINED: Cell<bool> = const { Cell::new(false) });

/// `None` if the work panicked. It must leave no lock poisoned that others rely on, and use no other thread.
pub(super) fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_CONTAINED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(false);
    outcome.ok()
}

/// Whether a panic of this thread would be survived.
pub(crate) fn is_panic_contained() -> bool {
    IS_CONTAINED.get()
}

//! Marks work that no caller is waiting for, so that it can leave capacity to work that one is.

tokio::task_local! {
    static IS_UNASKED: bool;
}

pub fn scope<F: Future>(work: F) -> impl Future<Output = F::Output> {
    IS_UNASKED.scope(true, work)
}

/// Takes the current mark along to another task.
pub fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    IS_UNASKED.scope(is_current(), work)
}

/// Whether the work that calls this is marked.
pub fn is_current() -> bool {
    IS_UNASKED.try_get().unwrap_or(false)
}

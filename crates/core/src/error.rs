use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Result<T> = std::result::Result<T, Error>;

/// Each message is shown to users as the reason for a fallback, so it names a cause and a remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// This machine has no such device. That is normal, and no cause for a warning.
    #[error("{0}")]
    Absent(String),
    /// A device or its software is there, and failed.
    #[error("{0}")]
    Device(String),
    #[error("{0}")]
    OutOfMemory(String),
    /// Rows that Spark refuses too.
    #[error("{0}")]
    BadInput(String),
    /// Valid input beyond a limit of the engine.
    #[error("{0}")]
    Unsupported(String),
    /// A stale handle or arguments that do not fit together.
    #[error("{0}")]
    Misuse(String),
    #[error("the engine panicked: {0}")]
    Panic(String),
}

/// Runs `body`, turning a panic into an error.
pub fn catch_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        Err(Error::Panic(text.unwrap_or("no message").to_owned()))
    })
}

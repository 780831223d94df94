//! Memory that recent steps of the algebra were given, for later ones once nothing else holds it. A fresh piece costs a
//! call to the driver, or a fault for each page, which is often more than the step itself.

use std::collections::VecDeque;
use std::sync::Arc;

use firesteel_core::Bytes;
use parking_lot::Mutex;

const MOST_PIECES: usize = 256;

/// The latest first.
pub struct Spares {
    pieces: Mutex<VecDeque<Arc<dyn Bytes>>>,
    most_bytes: usize,
}

impl Spares {
    pub fn within(budget: usize) -> Self {
        Self { pieces: Mutex::default(), most_bytes: (budget / 16).min(1 << 30) }
    }

    /// The smallest free piece whose size `suits`, which is then no longer one of these.
    pub fn take(&self, suits: impl Fn(usize) -> bool) -> Option<Arc<dyn Bytes>> {
        let mut pieces = self.pieces.lock();
        let free =
            pieces.iter().enumerate().filter(|(_, own)| Arc::strong_count(own) == 1 && suits(own.size()));
        let (at, _) = free.min_by_key(|(_, own)| own.size())?;
        pieces.remove(at)
    }

    pub fn add(&self, piece: Arc<dyn Bytes>) {
        self.pieces.lock().push_front(piece);
    }

    /// Between steps.
    pub fn trim(&self) {
        let (mut pieces, mut total) = (self.pieces.lock(), 0);
        pieces.truncate(MOST_PIECES);
        pieces.retain(|own| {
            total += own.size();
            total <= self.most_bytes
        });
    }

    /// Returns whether there were any.
    pub fn clear(&self) -> bool {
        self.pieces.lock().drain(..).count() > 0
    }
}

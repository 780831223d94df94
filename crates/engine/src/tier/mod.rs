//! The three memories in which chunks live, and what a table may take of each.

mod extent;
mod shelf;
mod storage;

use std::path::PathBuf;
use std::sync::Arc;

use firesteel_core::{Account, Bytes, Ledger, Location, Meter};

pub use extent::Extent;
pub use shelf::Shelf;
pub use storage::{Storage, Use};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tier {
    Device,
    Host,
    Disk,
}

impl Tier {
    pub const ALL: [Self; 3] = [Self::Device, Self::Host, Self::Disk];

    pub fn of(bytes: &dyn Bytes) -> Self {
        match bytes.location() {
            Location::Device(_) => Self::Device,
            Location::Host { .. } => Self::Host,
            Location::Disk => Self::Disk,
        }
    }

    /// This one, and those below it.
    pub fn and_below(self) -> &'static [Self] {
        &Self::ALL[self as usize..]
    }

    pub fn below(self) -> &'static [Self] {
        &self.and_below()[1..]
    }
}

/// Where rows may be written, or why they may not.
pub type Folders = Result<Vec<PathBuf>, String>;

/// What one table may use for the blocks of one station.
#[derive(Clone)]
pub struct Allowance {
    /// `None` on the CPU.
    pub device: Option<Account>,
    /// Without a budget from the user, rows also stop where the card itself is nearly full.
    pub minds_others: bool,
    pub host: Account,
    pub disk: Arc<Ledger>,
    pub folders: Arc<Folders>,
}

impl Allowance {
    pub fn meter(&self) -> &Meter {
        &self.host.meter
    }

    /// The fastest tier.
    pub fn top(&self) -> Tier {
        if self.device.is_some() { Tier::Device } else { Tier::Host }
    }

    pub fn account(&self, tier: Tier) -> Account {
        match (tier, &self.device) {
            (Tier::Device, Some(device)) => device.clone(),
            (Tier::Disk, _) => {
                Account { ledger: self.disk.clone(), budget: usize::MAX, meter: Arc::default() }
            }
            _ => self.host.clone(),
        }
    }

    /// Rows leave part of the budget to the passes over them.
    pub fn for_rows(&self, tier: Tier) -> Account {
        let account = self.account(tier);
        Account { budget: account.budget - (account.budget / 8).min(1 << 30), ..account }
    }
}

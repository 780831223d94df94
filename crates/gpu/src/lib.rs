//! The GPU backend. Everything above `driver` and the preludes in `kernels/` is free of CUDA.

pub mod cuda;
mod device;
pub mod driver;
mod passes;
pub mod program;
mod store;
mod writer;

use std::sync::Arc;

use firesteel_core::{Account, Backend, Result, Store};

use device::Device;
use driver::Driver;

pub struct Gpu(Arc<Device>);

impl Gpu {
    /// Also builds the kernels that every fit needs, which proves that the device can run ours.
    pub fn new(driver: Box<dyn Driver>) -> Result<Self> {
        let device = Device::new(driver);
        passes::prepare(&device)?;
        Ok(Self(device))
    }

    /// The error after which this device is no longer used.
    pub fn fault(&self) -> Option<firesteel_core::Error> {
        self.0.driver().fault()
    }
}

impl Backend for Gpu {
    fn describe(&self) -> String {
        self.0.driver().describe()
    }

    fn store(&self, account: Arc<Account>) -> Arc<dyn Store> {
        Arc::new(store::DeviceStore::new(device::Memory::new(self.0.clone(), account)))
    }
}

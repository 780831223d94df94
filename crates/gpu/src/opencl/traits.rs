//! What a device says about itself, and whether that is enough.

use firesteel_core::{Error, Result};
use opencl3::device::{CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, CL_DEVICE_TYPE_CPU, Device};

use crate::selection::Uuid;

/// The size of the kernels' work groups.
const GROUP_THREADS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Traits {
    pub name: String,
    pub platform: String,
    pub driver_version: String,
    pub uuid: Option<Uuid>,
    pub is_cpu: bool,
    pub shares_host_memory: bool,
    pub has_float64: bool,
    pub has_shared_virtual_memory: bool,
    pub reports_free_memory: bool,
    pub group_threads: usize,
    pub compute_units: usize,
    pub local_bytes: usize,
    pub total_bytes: usize,
    pub largest_allocation: usize,
    pub is_nvidia: bool,
}

impl Traits {
    /// A driver fails the queries that are newer than it, which counts as lacking the feature.
    pub fn of(device: Device, platform: &str) -> Self {
        let extensions = device.extensions().unwrap_or_default();
        let has = |extension| extensions.split_whitespace().any(|name| name == extension);
        let first_dimension = device.max_work_item_sizes().ok().and_then(|sizes| sizes.first().copied());
        Self {
            name: device.name().unwrap_or_default().trim().to_owned(),
            platform: platform.to_owned(),
            driver_version: device.driver_version().unwrap_or_default(),
            uuid: has("cl_khr_device_uuid").then(|| device.uuid_khr().ok()).flatten(),
            is_cpu: device.dev_type().unwrap_or(0) & CL_DEVICE_TYPE_CPU != 0,
            shares_host_memory: device.host_unified_memory().unwrap_or(false),
            has_float64: device.double_fp_config().unwrap_or(0) != 0,
            has_shared_virtual_memory: device.svm_mem_capability() & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER != 0,
            reports_free_memory: has("cl_amd_device_attribute_query"),
            group_threads: device.max_work_group_size().unwrap_or(0).min(first_dimension.unwrap_or(0)),
            compute_units: device.max_compute_units().unwrap_or(1) as usize,
            local_bytes: device.local_mem_size().unwrap_or(0) as usize,
            total_bytes: device.global_mem_size().unwrap_or(0) as usize,
            largest_allocation: device.max_mem_alloc_size().unwrap_or(0) as usize,
            is_nvidia: has("cl_nv_compiler_options"),
        }
    }

    pub fn check(&self) -> Result<()> {
        let lack = if !self.has_float64 {
            "has no float64 arithmetic".to_owned()
        } else if !self.has_shared_virtual_memory {
            "has no coarse-grained shared virtual memory (OpenCL 2.0)".to_owned()
        } else if self.group_threads < GROUP_THREADS {
            format!(
                "runs work groups of {} threads, and the kernels need {GROUP_THREADS}",
                self.group_threads
            )
        } else {
            return Ok(());
        };
        Err(Error::Device(format!("the OpenCL device {} ({}) {lack}", self.name, self.platform)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capable() -> Traits {
        let name = "Card".into();
        Traits {
            name,
            has_float64: true,
            has_shared_virtual_memory: true,
            group_threads: 256,
            ..Traits::default()
        }
    }

    #[test]
    fn a_device_is_declined_for_what_it_lacks() {
        assert_eq!(capable().check(), Ok(()));
        for (traits, lack) in [
            (Traits { has_float64: false, ..capable() }, "no float64"),
            (Traits { has_shared_virtual_memory: false, ..capable() }, "shared virtual memory"),
            (Traits { group_threads: 255, ..capable() }, "groups of 255 threads"),
        ] {
            let Err(Error::Device(reason)) = traits.check() else { panic!("{traits:?}") };
            assert!(reason.contains("Card") && reason.contains(lack), "{reason}");
        }
    }
}

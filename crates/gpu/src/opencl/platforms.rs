//! Chooses one platform, and its devices.

use std::env;

use firesteel_core::{Error, Result};
use opencl3::device::{CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::platform::{Platform, get_platforms};
use opencl3::types::cl_device_type;

use super::traits::Traits;
use crate::selection;

const PLATFORM_VARIABLE: &str = "FIRESTEEL_OPENCL_PLATFORM";

/// Parts of the names of platforms that run on the CPU.
const CPU_PLATFORMS: [&str; 4] =
    ["portable computing language", "oclgrind", "fpga emulation", "intel(r) cpu"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drivers {
    /// Leaves CPU drivers alone, unless `FIRESTEEL_OPENCL_PLATFORM` names one.
    GpuOnly,
    /// Takes a CPU driver where there is no GPU.
    Any,
}

pub fn choose_devices(addresses: &[String], drivers: Drivers) -> Result<Vec<(Device, Traits)>> {
    let wanted = env::var(PLATFORM_VARIABLE).ok().filter(|name| !name.is_empty());
    let installed = installed()?;
    let candidates: Vec<_> =
        installed.iter().filter(|(_, name)| admits(name, wanted.as_deref(), drivers)).collect();
    let offers = |kind| -> Vec<_> {
        let offers = candidates.iter().map(|(platform, name)| devices_of(platform, name, kind));
        offers.filter(|devices| !devices.is_empty()).collect()
    };
    // A GPU that is declined is reported, and not quietly replaced by the CPU.
    let mut found = offers(CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR);
    if found.is_empty() && (drivers == Drivers::Any || wanted.is_some()) {
        found = offers(CL_DEVICE_TYPE_CPU);
    }
    if found.is_empty() {
        let names = installed.iter().map(|(_, name)| name.as_str()).collect::<Vec<_>>().join(", ");
        return Err(match (wanted, drivers) {
            (Some(wanted), _) => Error::Device(format!(
                "{PLATFORM_VARIABLE} is {wanted:?}, which matches no platform with a device (installed: {names})"
            )),
            (None, Drivers::GpuOnly) => {
                Error::Absent(format!("no OpenCL platform has a GPU (installed: {names})"))
            }
            (None, Drivers::Any) => {
                Error::Absent(format!("no OpenCL platform has a device (installed: {names})"))
            }
        });
    }
    // A card wins over the graphics inside the processor.
    found.sort_by_key(|devices| devices.iter().all(|(_, traits)| traits.shares_host_memory));
    Ok(selection::usable(found.iter().map(|devices| select(addresses, devices)))?.swap_remove(0))
}

/// Loads the loader, which starts no driver yet.
pub fn find_loader() -> Result<()> {
    let absent = |_| Error::Absent("no OpenCL loader (libOpenCL.so.1) is installed".into());
    cl3::load_library().as_ref().map(drop).map_err(absent)
}

fn installed() -> Result<Vec<(Platform, String)>> {
    let platforms = get_platforms().unwrap_or_default();
    if platforms.is_empty() {
        return Err(Error::Absent("no OpenCL driver is registered in /etc/OpenCL/vendors".into()));
    }
    Ok(platforms.into_iter().map(|platform| (platform, platform.name().unwrap_or_default())).collect())
}

/// Goes by the name alone, because listing a platform's devices starts its driver.
fn admits(platform: &str, wanted: Option<&str>, drivers: Drivers) -> bool {
    let platform = platform.to_lowercase();
    // Intel's GPU platforms add words to this name of its CPU platform.
    let is_cpu = platform == "intel(r) opencl" || CPU_PLATFORMS.iter().any(|part| platform.contains(part));
    match wanted {
        Some(wanted) => platform.contains(&wanted.to_lowercase()),
        None => drivers == Drivers::Any || !is_cpu,
    }
}

fn devices_of(platform: &Platform, name: &str, kind: cl_device_type) -> Vec<(Device, Traits)> {
    let devices = platform.get_devices(kind).unwrap_or_default().into_iter().map(Device::new);
    devices.map(|device| (device, Traits::of(device, name))).collect()
}

/// Those of one platform's devices that the addresses name, and that can run the kernels.
fn select(addresses: &[String], devices: &[(Device, Traits)]) -> Result<Vec<(Device, Traits)>> {
    let variables = [("NVIDIA", "CUDA_VISIBLE_DEVICES"), ("AMD", "ROCR_VISIBLE_DEVICES")];
    let variable = variables.iter().find(|(vendor, _)| devices[0].1.platform.contains(vendor));
    let visible = variable.and_then(|(_, variable)| env::var(variable).ok());
    let uuids: Vec<_> = devices.iter().map(|(_, traits)| traits.uuid).collect();
    let chosen = selection::choose(addresses, visible.as_deref(), &uuids)?;
    selection::usable(
        chosen.into_iter().map(|index| devices[index].1.check().map(|()| devices[index].clone())),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const POCL: &str = "Portable Computing Language";

    #[test]
    fn cpu_platforms_are_known_by_name() {
        for name in [POCL, "Intel(R) OpenCL", "Intel(R) FPGA Emulation Platform for OpenCL(TM)"] {
            assert!(!admits(name, None, Drivers::GpuOnly) && admits(name, None, Drivers::Any), "{name}");
        }
        for name in ["NVIDIA CUDA", "AMD Accelerated Parallel Processing", "Intel(R) OpenCL Graphics"] {
            assert!(admits(name, None, Drivers::GpuOnly), "{name}");
        }
    }

    #[test]
    fn a_wanted_platform_is_the_only_one() {
        assert!(admits(POCL, Some("PORTABLE"), Drivers::GpuOnly));
        assert!(!admits("NVIDIA CUDA", Some("PORTABLE"), Drivers::Any));
    }
}

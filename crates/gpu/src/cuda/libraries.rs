//! Finds NVIDIA's libraries where the system's loader would not.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use libloading::Library;

/// A library is loaded once for the whole process, so where to look is the process's too.
static PACKAGES: OnceLock<PathBuf> = OnceLock::new();

/// Names Python's `site-packages`. It has no effect on a library that has been looked for.
pub fn search_packages(folder: &Path) {
    PACKAGES.get_or_init(|| folder.join("nvidia"));
}

/// The user's folders or NVIDIA's wheels, then a toolkit.
fn folders() -> Vec<PathBuf> {
    let wheels =
        |root: &PathBuf| ["cu13/lib", "cuda_nvrtc/lib", "cublas/lib"].map(|folder| root.join(folder));
    let mut folders: Vec<_> = match env::var_os("FIRESTEEL_CUDA_LIBRARIES") {
        Some(chosen) => env::split_paths(&chosen).collect(),
        None => PACKAGES.get().into_iter().flat_map(wheels).collect(),
    };
    let toolkits = env::var_os("CUDA_HOME").map(PathBuf::from).into_iter().chain(["/usr/local/cuda".into()]);
    folders.extend(toolkits.map(|toolkit| toolkit.join("lib64")));
    folders
}

/// Loads the files with these prefixes from the first folder that has them all. Later requests by name get these.
pub fn preload(prefixes: &[&str]) -> Option<Vec<Library>> {
    folders().iter().find_map(|folder| {
        let files: Vec<_> = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name()).collect();
        let load = |prefix: &&str| {
            let file = files.iter().find(|file| file.to_string_lossy().starts_with(prefix))?;
            // SAFETY: the initialisers of NVIDIA's libraries have no precondition.
            unsafe { Library::new(folder.join(file)) }.ok()
        };
        prefixes.iter().map(load).collect()
    })
}

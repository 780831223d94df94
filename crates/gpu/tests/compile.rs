//! Every kernel variant compiles for the oldest and for a current NVIDIA architecture. No GPU is needed.

use firesteel_gpu::cuda::nvrtc;
use firesteel_gpu::program::{Dialect, Program};

fn compile_all(architecture: i32) {
    for program in Program::all() {
        let cubin = nvrtc::compile(&program.source(Dialect::Cuda), architecture);
        let cubin = cubin.unwrap_or_else(|cause| panic!("{} {:?}: {cause}", program.file, program.defines));
        assert!(cubin.starts_with(b"\x7fELF"), "{} gave no machine code", program.file);
    }
}

#[test]
fn every_kernel_compiles_for_sm_75() {
    compile_all(75);
}

#[test]
fn every_kernel_compiles_for_sm_90() {
    compile_all(90);
}

#[test]
fn no_kernel_file_is_left_out() {
    let programs = Program::all();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        assert!(file.ends_with(".h") || programs.iter().any(|program| program.file == file), "{file}");
    }
}

#[test]
fn a_compile_error_carries_the_log() {
    let cause = nvrtc::compile("__global__ void broken() { undeclared_name; }", 90).unwrap_err();
    assert!(cause.to_string().contains("undeclared_name"), "{cause}");
}

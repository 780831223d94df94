//! Keeps OpenCL drivers from replacing the process's signal handlers.
//!
//! A JVM takes SIGSEGV and SIGFPE in normal running. PoCL and its LLVM install handlers for both, and
//! for a dozen other signals, when devices are first listed. A loader may list them just to sort the
//! platforms, and LLVM may also do it when it first compiles, so skipping PoCL by name is not enough.
//! Restoring the handlers afterwards would leave a gap in which the JVM's other threads meet the wrong
//! ones. So such calls run on a thread for which the kernel ignores changes to handlers, as it then does
//! for the threads that the driver starts from there.

use std::sync::OnceLock;
use std::{io, panic, thread};

use firesteel_core::{Error, Result};
use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_ulong, seccomp_data, sock_filter, sock_fprog,
};
use libloading::os::unix::Library;

/// Compilers recurse deeply, and expect at least a main thread's stack.
const STACK_BYTES: usize = 16 << 20;

/// Fails where a JVM runs in this process and nothing would protect its handlers.
pub fn check() -> Result<()> {
    static OBSTACLE: OnceLock<Option<io::Error>> = OnceLock::new();
    let obstacle = on_new_thread(|| Ok(OBSTACLE.get_or_init(|| freeze_handlers().err())))?;
    // The second symbol is that of libjsig, with which the JVM keeps its handlers by itself.
    match obstacle {
        Some(cause) if is_loaded("JNI_GetCreatedJavaVMs") && !is_loaded("JVM_begin_signal_setting") => {
            Err(Error::Device(format!(
                "an OpenCL driver could replace the JVM's signal handlers, and this system refuses the \
                 seccomp filter that prevents it ({cause}); set LD_PRELOAD, and on a cluster \
                 spark.executorEnv.LD_PRELOAD, to the path of the JDK's lib/libjsig.so"
            )))
        }
        _ => Ok(()),
    }
}

/// Runs `call` so that it cannot change a signal handler.
pub fn shielded<T: Send>(call: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    on_new_thread(|| {
        // Where this fails, `check` has found that the process can do without.
        let _ = freeze_handlers();
        call()
    })
}

fn on_new_thread<T: Send>(call: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("firesteel-cl".into()).stack_size(STACK_BYTES);
        let failed = |cause| Error::OutOfMemory(format!("no thread could be started for OpenCL: {cause}"));
        builder
            .spawn_scoped(scope, call)
            .map_err(failed)?
            .join()
            .unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

fn is_loaded(symbol: &str) -> bool {
    // SAFETY: the symbol is only looked up.
    unsafe { Library::this().get::<*const ()>(symbol) }.is_ok()
}

/// From now on, on this thread and its descendants, `sigaction` with a new action succeeds and does nothing.
fn freeze_handlers() -> io::Result<()> {
    let step = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip = |value, if_equal, otherwise| step(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, otherwise);
    let answer = |verdict| step(BPF_RET | BPF_K, verdict, 0, 0);
    let new_action = std::mem::offset_of!(seccomp_data, args) + size_of::<u64>();
    let mut steps = [
        load(std::mem::offset_of!(seccomp_data, nr)),
        skip(libc::SYS_rt_sigaction as u32, 0, 5),
        load(new_action),
        skip(0, 0, 2),
        load(new_action + size_of::<u32>()),
        skip(0, 1, 0),
        // With an error number of 0, the call is skipped and reports success.
        answer(libc::SECCOMP_RET_ERRNO),
        answer(libc::SECCOMP_RET_ALLOW),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let [on, unused, mode]: [c_ulong; 3] = [1, 0, libc::SECCOMP_MODE_FILTER.into()];
    // SAFETY: both calls affect only this thread, and the kernel copies the filter. The first is what
    // permits a filter without privileges.
    let installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter, unused, unused) == 0
    };
    if installed { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks for SIGURG, which nothing here uses, to be ignored, and tells whether it then is.
    fn ignoring_takes_effect() -> bool {
        // SAFETY: all zeros are a valid action, and the signal's default is to be ignored too.
        unsafe {
            assert_ne!(libc::signal(libc::SIGURG, libc::SIG_IGN), libc::SIG_ERR);
            let mut action: libc::sigaction = std::mem::zeroed();
            assert_eq!(libc::sigaction(libc::SIGURG, std::ptr::null(), &mut action), 0);
            action.sa_sigaction == libc::SIG_IGN
        }
    }

    #[test]
    fn only_a_shielded_thread_and_its_descendants_cannot_set_handlers() {
        assert_eq!(shielded(|| Ok(ignoring_takes_effect())), Ok(false));
        assert_eq!(shielded(|| Ok(thread::spawn(ignoring_takes_effect).join().unwrap())), Ok(false));
        assert!(ignoring_takes_effect());
        assert_eq!(shielded(|| Ok(ignoring_takes_effect())), Ok(true), "handlers can still be read");
    }
}

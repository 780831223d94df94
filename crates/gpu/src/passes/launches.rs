//! A pass: a recorded list of kernel launches, with the buffers that they use.
#![allow(unsafe_code)]

use bytemuck::Pod;
use firesteel_core::{Op, Result, Statistic};

use super::{THREADS, merge_program};
use crate::device::{Buffer, Stream};
use crate::driver::Arg::{self, Long, Pointer};
use crate::driver::Kernel;
use crate::program::Program;

pub struct Pass {
    launches: Vec<(Kernel, usize, Vec<Arg>)>,
    coefficients: Buffer,
    shift: Option<Buffer>,
    /// Zero where no kernel writes.
    pub result: Buffer,
    scratch: Vec<Buffer>,
}

impl Pass {
    pub fn build(
        stream: &Stream,
        op: &Op<'_>,
        plan: impl FnOnce(&mut Launches<'_>) -> Result<()>,
    ) -> Result<Self> {
        let doubles = |len| stream.memory.buffer::<f64>(len);
        let pass = Self {
            launches: Vec::new(),
            coefficients: doubles(op.coefficients.len())?,
            shift: op.shift.map(|shift| doubles(shift.len())).transpose()?,
            result: doubles(op.result_len())?,
            scratch: Vec::new(),
        };
        stream.zero(&pass.result)?;
        let (statistic, cols) = (op.statistic, op.cols);
        let mut launches = Launches { stream, pass, statistic, cols, width: statistic.width() };
        plan(&mut launches)?;
        Ok(launches.pass)
    }

    pub fn set_arguments(&self, stream: &Stream, op: &Op<'_>) -> Result<()> {
        if let Some((buffer, shift)) = self.shift.as_ref().zip(op.shift) {
            stream.write(buffer, shift)?;
        }
        stream.write(&self.coefficients, op.coefficients)
    }

    pub fn run(&self, stream: &Stream) -> Result<()> {
        for (kernel, groups, args) in &self.launches {
            // SAFETY: whoever called `Launches::add` vouched for the arguments. The buffers belong to
            // this pass, to its plan or to the plan's store.
            unsafe { stream.launch(*kernel, *groups, args) }?;
        }
        stream.finish()
    }
}

/// A pass under construction.
pub struct Launches<'a> {
    stream: &'a Stream,
    pass: Pass,
    pub statistic: Statistic,
    pub cols: usize,
    /// Sums per column.
    pub width: usize,
}

impl Launches<'_> {
    pub fn kernel(&self, program: &Program, name: &str) -> Result<Kernel> {
        self.stream.memory.kernel(program, name)
    }

    /// B from its `index`-th number on.
    pub fn coefficients(&self, index: usize) -> Arg {
        self.pass.coefficients.arg_from(index)
    }

    pub fn is_shifted(&self) -> bool {
        self.pass.shift.is_some()
    }

    /// Null without a shift.
    pub fn shift(&self) -> Arg {
        self.pass.shift.as_ref().map_or(Pointer(0), Buffer::arg)
    }

    pub fn result(&self) -> Arg {
        self.pass.result.arg()
    }

    /// Room for `len` doubles.
    pub fn scratch(&mut self, len: usize) -> Result<Arg> {
        Ok(self.keep(self.stream.memory.buffer::<f64>(len)?))
    }

    pub fn table<T: Pod>(&mut self, items: &[T]) -> Result<Arg> {
        Ok(self.keep(self.stream.buffer_of(items)?))
    }

    fn keep(&mut self, buffer: Buffer) -> Arg {
        let arg = buffer.arg();
        self.pass.scratch.push(buffer);
        arg
    }

    /// # Safety
    /// As for `Stream::launch`, whenever the pass runs.
    pub unsafe fn add(&mut self, kernel: Kernel, groups: usize, args: &[Arg]) {
        self.pass.launches.push((kernel, groups, args.to_vec()));
    }

    /// Allocates `count` partials of `length` sums for `fill` to compute, and then adds them up into
    /// the result from `start` on.
    pub fn merged(
        &mut self,
        count: usize,
        start: usize,
        length: usize,
        fill: impl FnOnce(&mut Self, Arg),
    ) -> Result<()> {
        assert!(8 * (start + length) <= self.pass.result.bytes());
        let partials = self.scratch(count * length)?;
        fill(self, partials);
        // Threads that the partials cannot occupy take more sums.
        let lanes = (THREADS / count.next_power_of_two()).max(4);
        let args = [partials, Long(count), Long(length), Long(lanes), self.pass.result.arg_from(start)];
        let kernel = self.kernel(&merge_program(), "merge")?;
        // SAFETY: the partials were allocated above, and the assertion covers the result.
        unsafe { self.add(kernel, length.div_ceil(lanes), &args) };
        Ok(())
    }
}

//! Compiles C and C++ for WASI.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{run, tools};

/// What `scripts/sysroot.sh` builds. The corpus's Lua with errors is made from it, and lies beside it.
fn sysroot() -> PathBuf {
    tools::corpus("lua-errors").with_file_name("sysroot")
}

/// One run of clang, with `fermata.h` on the include path. As for a user, it runs any `wasm-opt` on `PATH`.
///
/// ```no_run
/// let wasm = fermata_testkit::Clang::c().arg("-O2").source("main.c", "int main(void) {}").build();
/// ```
#[must_use]
pub struct Clang {
    command: Command,
    scratch: TempDir,
}

impl Clang {
    /// The C compiler.
    pub fn c() -> Self {
        Self::new("clang-19", "wasm32-wasi")
    }

    /// The C compiler for a program with pthreads. Its memory is shared, and both imported and exported.
    pub fn threads() -> Self {
        let memory = "-Wl,--import-memory,--export-memory,--max-memory=1073741824";
        Self::new("clang-19", "wasm32-wasi-threads").arg("--sysroot").arg(sysroot()).args(["-pthread", memory])
    }

    /// Provides `setjmp`, which clang makes from legacy exceptions.
    pub fn with_setjmp(self) -> Self {
        let folder = sysroot().join("setjmp");
        self.args(["-mllvm", "-wasm-enable-sjlj", "-I"]).arg(&folder).arg(folder.join("libsetjmp.a"))
    }

    /// The C++ compiler, without exceptions, which the WASI libraries lack.
    pub fn cxx() -> Self {
        Self::new("clang++-19", "wasm32-wasi").args(["-std=c++17", "-fno-exceptions"])
    }

    fn new(driver: &str, target: &str) -> Self {
        let mut command = Command::new(driver);
        command.arg(format!("--target={target}")).arg("-I").arg(tools::repository("runtime-wasm/include"));
        Self { command, scratch: tempfile::tempdir().expect("a temporary directory") }
    }

    /// Adds a flag, or the path of a source file.
    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    /// Adds flags, or the paths of source files.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    /// Adds a source file with this name and text.
    pub fn source(self, name: &str, text: &str) -> Self {
        let path = self.scratch.path().join(name);
        fs::write(&path, text).expect("a writable temporary directory");
        self.arg(path)
    }

    /// Sets an environment variable, such as `PATH`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Compiles and links, and returns the module. It panics with clang's messages if that fails.
    #[track_caller]
    pub fn build(mut self) -> Vec<u8> {
        let output = self.scratch.path().join("out.wasm");
        run(self.command.arg("-o").arg(&output)).success();
        fs::read(output).expect("clang's output")
    }
}

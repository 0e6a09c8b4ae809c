//! Builds with `emcc -sASYNCIFY`, through a root from `fermata setup` and through Binaryen's own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use fermata_testkit::{files_under, run, tempdir, tools};

use crate::cost::{self, Cost};
use crate::optimiser::gzipped;
use crate::setup::{Bench, Level};
use crate::table::{Table, bytes, milliseconds, ratio};

struct Program {
    name: &'static str,
    /// Under the corpus's vendored sources.
    folder: &'static str,
    defines: &'static [&'static str],
    /// Every function that is on the stack when it suspends, whichever of them the compiler has inlined.
    on_stack: &'static str,
}

const PROGRAMS: [Program; 2] = [
    Program {
        name: "lua",
        folder: "lua-src/lua-5.4.9",
        defines: &["-Dluai_makeseed(L)=1", "-Dl_randomizePivot()=0"],
        on_stack: "lua_pcallk,luaD_pcall,luaD_rawrunprotected,dynCall_vii,f_call,luaD_callnoyield,ccall,luaV_execute,\
                   luaD_precall,precallC,io_flush,sort,auxsort,partition,sort_comp,lua_callk,str_gsub,add_value",
    },
    Program {
        name: "sqlite",
        folder: "libsqlite3-sys/sqlite3",
        defines: &[
            "-DSQLITE_OS_OTHER=1",
            "-DSQLITE_THREADSAFE=0",
            "-DSQLITE_TEMP_STORE=3",
            "-DSQLITE_OMIT_LOAD_EXTENSION",
        ],
        on_stack: "sqlite3_exec,sqlite3_step,sqlite3Step,sqlite3VdbeExec,tick",
    },
];

const LINK: [&str; 5] =
    ["-sASYNCIFY", "-sASYNCIFY_STACK_SIZE=65536", "-sSTACK_SIZE=1MB", "-sALLOW_MEMORY_GROWTH", "-Wl,--wrap=fflush"];

pub fn measure(bench: &Bench) -> Result<()> {
    let (binaryen, scratch) = (tools::installed("binaryen"), tempdir()?);
    let ours = scratch.path().join("root");
    run(Command::new(&bench.fermata).args(["setup", "emscripten"]).arg(&ours).arg("--binaryen").arg(&binaryen))
        .success();

    for is_narrow in [false, true] {
        let title =
            format!("emcc -sASYNCIFY{}, over a stock build", if is_narrow { " with ASYNCIFY_ONLY" } else { "" });
        let mut table = Table::new(&title, ["", "Stock file", "File", "Gzipped", "Stock tools' CPU", "Tools' CPU"]);
        for program in PROGRAMS.iter().filter(|program| bench.programs.iter().any(|name| name == program.name)) {
            for level in bench.levels.iter().filter(|&&level| level != Level::Default).map(|level| level.flags()[0]) {
                let object = compile(bench, program, level)?;
                let only = format!("-sASYNCIFY_ONLY=main,*_main,__wrap_fflush,{}", program.on_stack);
                let flags: Vec<_> = [level].into_iter().chain(is_narrow.then_some(&*only)).collect();
                let kept = object.with_extension(if is_narrow { "narrow" } else { "stock" });
                let stock = Build::of(&object, &flags, &binaryen, &kept, bench.reuse)?;
                let ours = Build::of(&object, &flags, &ours, &scratch.path().join("build"), false)?;
                ensure!(ours.printed == stock.printed, "{} {level} prints something else", program.name);

                let (targets, size) = (&bench.targets, ours.wasm.len() as f64 / stock.wasm.len() as f64);
                let gzipped = gzipped(bench, &ours.wasm)? / gzipped(bench, &stock.wasm)?;
                table.row([
                    format!("{} {level}", program.name),
                    bytes(stock.wasm.len() as f64),
                    targets.at_most(size, if is_narrow { 1.02 } else { 0.8 }, ratio),
                    if is_narrow { ratio(gzipped) } else { targets.at_most(gzipped, 0.95, ratio) },
                    milliseconds(stock.cpu),
                    targets.at_most(ours.cpu / stock.cpu, 1.0 / 3.0, ratio),
                ]);
            }
        }
        table.print();
    }
    Ok(())
}

fn emcc(root: &Path) -> Result<Command> {
    let (bin, path) = (tools::installed("emscripten/bin"), env::var_os("PATH").unwrap_or_default());
    let mut command = Command::new(bin.join("emcc"));
    command
        .env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?)
        .env("EM_BINARYEN_ROOT", root);
    Ok(command)
}

/// The object is kept in the corpus.
fn compile(bench: &Bench, program: &Program, level: &str) -> Result<PathBuf> {
    let corpus = bench.corpus(program.name)?;
    let object = corpus.with_file_name(format!("emscripten/{}{level}.o", program.name));
    if !object.exists() {
        fs::create_dir_all(corpus.with_file_name("emscripten"))?;
        let folder = corpus.with_file_name("sources/vendor").join(program.folder);
        let mut command = emcc(&tools::installed("binaryen"))?;
        let sources = files_under(&folder, "c").into_iter().filter(|path| !path.ends_with("wasm32-wasi-vfs.c"));
        command.args([level, "-w", "-r"]).args(program.defines).arg("-I").arg(&folder).args(sources);
        run(command.arg(tools::repository(format!("bench/corpus/{}.c", program.name))).arg("-o").arg(&object))
            .success();
    }
    Ok(object)
}

struct Build {
    wasm: Vec<u8>,
    printed: String,
    /// Seconds in all the tools of the root.
    cpu: f64,
}

impl Build {
    fn of(object: &Path, flags: &[&str], root: &Path, directory: &Path, reuse: bool) -> Result<Self> {
        let [script, costs, printed] = ["app.js", "costs", "printed"].map(|name| directory.join(name));
        if !(reuse && printed.exists()) {
            fs::create_dir_all(directory.join("bin"))?;
            fs::write(&costs, "")?;
            // emcc gets a root of scripts, which add up what the real tools cost.
            for tool in ["wasm-emscripten-finalize", "wasm-opt", "wasm-metadce"] {
                let stand_in = directory.join("bin").join(tool);
                fs::write(&stand_in, cost::tallying_script(&root.join("bin").join(tool), &costs)?)?;
                fs::set_permissions(stand_in, fs::Permissions::from_mode(0o755))?;
            }
            let sleep = tools::repository("bench/corpus/sleep.c");
            run(emcc(directory)?.arg(object).arg(sleep).args(LINK).args(flags).arg("-o").arg(&script)).success();
            fs::write(&printed, run(tools::node().arg(&script)).success().stdout)?;
        }
        let costs: Vec<Cost> = fs::read_to_string(costs)?.lines().map(str::parse).collect::<Result<_>>()?;
        Ok(Self {
            wasm: fs::read(script.with_extension("wasm"))?,
            printed: fs::read_to_string(printed)?,
            cpu: costs.iter().map(|cost| cost.cpu).sum(),
        })
    }
}

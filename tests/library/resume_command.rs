//! `fermata run --checkpoint` and `fermata resume`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use fermata_testkit::{Clang, Outcome, TempDir, run, tempdir};

use crate::library::workers::{KINDS, Kind, flooded};

const SAVED: i32 = 120;

struct Job(TempDir);

impl Job {
    fn new(module: impl AsRef<[u8]>) -> Self {
        let job = Self(tempdir().unwrap());
        fs::write(job.0.path().join("app"), module).unwrap();
        job
    }

    fn of_c(body: &str) -> Self {
        let source = format!(
            "#include <fcntl.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\nint main() {{ {body} }}"
        );
        Self::new(Clang::c().arg("-O1").source("main.c", &source).build())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fermata"));
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    fn run(&self, line: &str) -> Outcome {
        run(&mut self.command(line))
    }

    /// Returns once the program has printed a line.
    fn spawn(&self, line: &str, input: impl Into<Stdio>) -> Child {
        let mut child = self.command(line).stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        child
    }

    #[track_caller]
    fn refuses(&self, line: &str, message: &str) {
        let outcome = self.run(line);
        assert!(outcome.code == 1 && outcome.stdout.is_empty() && outcome.stderr.contains(message), "{outcome:?}");
    }
}

#[track_caller]
fn save_by(signal: &str, child: &mut Child) {
    run(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id()))).success();
    let _open = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(SAVED));
}

#[test]
fn a_loop_without_calls_and_a_sleep_outlive_their_timeouts() {
    let job = Job::of_c(
        r#"puts("began"), fflush(stdout);
        unsigned x = 1;
        for (unsigned i = 0; i < 200000000; i++) x = (x ^ x >> 7) * 31 + i;
        puts("computed"), fflush(stdout);
        usleep(300000);
        printf("%u %s\n", x, getenv("KEPT"));
        return 7;"#,
    );
    let mut outcomes = vec![job.run("run --env KEPT=yes --timeout 80ms --checkpoint saved app")];
    assert_eq!((outcomes[0].code, &*outcomes[0].stdout), (SAVED, "began\n"));
    assert!(outcomes[0].stderr.contains("fermata resume saved"));
    assert_eq!(fs::metadata(job.0.path().join("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(job.run("resume --timeout 10ms saved").code, 124);
    // A sleep that began anew each time would never end.
    while outcomes.last().unwrap().code == SAVED && outcomes.len() < 200 {
        outcomes.push(job.run("resume --timeout 80ms --checkpoint saved saved"));
    }
    let plain = job.run("run --env KEPT=yes app");
    assert_eq!(outcomes.iter().map(|outcome| &*outcome.stdout).collect::<String>(), plain.stdout);
    assert_eq!((outcomes.last().unwrap().code, plain.code), (7, 7));
    assert_eq!(fs::read_dir(&job.0).unwrap().count(), 2);
}

#[test]
fn a_signal_interrupts_a_read_and_no_input_is_lost() {
    let job = Job::of_c(
        r#"char c; int sum = 0;
        for (puts("ready"), fflush(stdout); read(0, &c, 1) == 1; puts("more"), fflush(stdout)) {
            if (c == 'z') usleep(400000); else sum = sum * 10 + c - '0';
        }
        printf("%d\n", sum);"#,
    );
    let (pipe, mut feed) = std::io::pipe().unwrap();
    save_by("INT", &mut job.spawn("run --checkpoint saved app", pipe.try_clone().unwrap()));
    feed.write_all(b"1z23").unwrap();
    save_by("TERM", &mut job.spawn("resume --checkpoint saved saved", pipe.try_clone().unwrap()));
    drop(feed);
    assert!(run(job.command("resume saved").stdin(pipe)).success().stdout.ends_with("\n123\n"));

    fs::write(job.0.path().join("input"), "4z56").unwrap();
    let input = || File::open(job.0.path().join("input")).unwrap();
    save_by("TERM", &mut job.spawn("run --checkpoint saved app", input()));
    assert!(run(job.command("resume saved").stdin(input())).success().stdout.ends_with("\n456\n"));
}

#[test]
fn a_full_pipe_delays_no_checkpoint_and_no_output_is_repeated() {
    let job = Job::of_c(r#"for (int i = 0; i < 50000; i++) printf("%d\n", i);"#);
    let mut child = job.spawn("run --timeout 200ms --checkpoint saved app", Stdio::null());
    assert_eq!(child.wait().unwrap().code(), Some(SAVED));
    let mut output = String::from("0\n");
    child.stdout.unwrap().read_to_string(&mut output).unwrap();
    output += &job.run("resume saved").success().stdout;
    assert!(output == flooded());
}

#[test]
fn a_full_pipe_stalls_only_its_writer_whose_queued_output_is_saved() {
    for kind in KINDS {
        let job = Job::new(kind.build("flood"));
        for line in ["run app", "run --checkpoint saved app"] {
            let mut child = job.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let mut messages = BufReader::new(child.stderr.take().unwrap()).lines();
            assert!(messages.any(|message| message.unwrap() == "awake"), "{kind:?}: {line}");
            let is_saved = line.contains("saved");
            if is_saved {
                save_by("TERM", &mut child);
            }
            let mut output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
            if is_saved {
                assert!(output.len() < flooded().len());
                output += &job.run("resume saved").success().stdout;
            }
            assert!(output == flooded(), "{kind:?}: {line}");
        }
    }
}

#[test]
fn a_checkpoint_grants_no_directory_and_writes_its_files_once() {
    let job = Job::of_c(
        r#"FILE *log = fopen("/data/log", "a");
        puts("ready"), fflush(stdout), getchar();
        return fputs("once", log) < 0 || fclose(log);"#,
    );
    fs::create_dir(job.0.path().join("here")).unwrap();
    save_by("TERM", &mut job.spawn("run --dir here::/data --checkpoint saved app", Stdio::piped()));
    job.refuses("resume saved", "had the directory /data");
    fs::rename(job.0.path().join("here"), job.0.path().join("there")).unwrap();
    job.run("resume --dir there::/data saved").success();
    job.refuses("resume --dir there::/data saved", "/data/log has changed since it was saved\nhelp: ");
    assert_eq!(fs::read(job.0.path().join("there/log")).unwrap(), b"once");
}

#[test]
fn a_write_that_has_partly_gone_out_sends_only_its_rest() {
    let job = Job::of_c(
        r#"static char text[200000];
        for (int i = 0; i < sizeof text; i++) text[i] = i ? 'a' + i % 23 : '\n';
        return write(1, text, sizeof text) != sizeof text;"#,
    );
    let mut output = String::new();
    for line in ["run --timeout 300ms --checkpoint saved app", "resume --timeout 300ms --checkpoint saved saved"] {
        let mut child = job.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(SAVED));
        child.stdout.unwrap().read_to_string(&mut output).unwrap();
    }
    output += &job.run("resume saved").success().stdout;
    assert!(output == job.run("run app").success().stdout);
}

#[test]
fn input_from_a_file_may_differ_only_where_it_has_not_been_read() {
    let job = Job::of_c(
        r#"char text[9] = {0};
        read(0, text, 2), puts("ready"), fflush(stdout), sleep(1), read(0, text + 2, 6), puts(text);"#,
    );
    let input = |text| {
        fs::write(job.0.path().join("input"), text).unwrap();
        File::open(job.0.path().join("input")).unwrap()
    };
    save_by("TERM", &mut job.spawn("run --checkpoint saved app", input("abcd")));
    for changed in ["aBcd", "a"] {
        let outcome = run(job.command("resume saved").stdin(input(changed)));
        assert!(outcome.code == 1 && outcome.stderr.contains("standard input has changed"), "{outcome:?}");
    }
    assert_eq!(run(job.command("resume saved").stdin(input("abCDE"))).success().stdout, "abCDE\n");
}

/// Saves a program that can only write to `data/log`, once `meddle` has had that directory.
fn saved_logger(meddle: impl FnOnce(&std::path::Path)) -> Job {
    let job = Job::of_c(
        r#"int log = open("data/log", O_WRONLY | O_CREAT, 0644);
        write(log, "first", 5), puts("ready"), fflush(stdout), getchar();
        return write(log, " second", 7) != 7;"#,
    );
    fs::create_dir(job.0.path().join("data")).unwrap();
    let mut child = job.spawn("run --dir data --checkpoint saved app", Stdio::piped());
    meddle(&job.0.path().join("data"));
    save_by("TERM", &mut child);
    job
}

#[test]
fn a_file_that_has_left_is_asked_for_and_no_other_is_written() {
    for is_replaced in [false, true] {
        let job = saved_logger(|data| {
            fs::rename(data.join("log"), data.join("../old")).unwrap();
            if is_replaced {
                fs::write(data.join("log"), "first").unwrap();
            }
        });
        let path = |name| job.0.path().join(name);
        job.refuses("resume --dir data saved", "data/log.moved is missing\nhelp: a file that had left");
        fs::write(path("data/log.moved"), "another").unwrap();
        job.refuses("resume --dir data saved", "data/log.moved has changed");
        fs::rename(path("old"), path("data/log.moved")).unwrap();
        job.run("resume --dir data saved").success();
        assert_eq!(fs::read(path("data/log.moved")).unwrap(), b"first second");
        assert_eq!(fs::read_to_string(path("data/log")).ok().as_deref(), is_replaced.then_some("first"));
    }
}

#[test]
fn a_renamed_file_is_found_beside_a_name_that_is_not_unicode() {
    let job = saved_logger(|data| {
        fs::write(data.join(OsStr::from_bytes(b"caf\xe9")), "").unwrap();
        fs::rename(data.join("log"), data.join("log.1")).unwrap();
    });
    job.run("resume --dir data saved").success();
    assert_eq!(fs::read(job.0.path().join("data/log.1")).unwrap(), b"first second");
}

#[test]
fn an_unlinked_file_comes_back_in_its_own_directory_while_that_exists() {
    let job = Job::of_c(
        r#"int file = open("data/tmp/file", O_RDWR | O_CREAT, 0644); char kept = 0;
        unlink("data/tmp/file"), write(file, "k", 1), puts("ready"), fflush(stdout), getchar();
        return pread(file, &kept, 1, 0) != 1 || kept != 'k';"#,
    );
    let data = job.0.path().join("data");
    fs::create_dir_all(data.join("tmp")).unwrap();
    save_by("TERM", &mut job.spawn("run --dir data --checkpoint saved app", Stdio::piped()));
    // Permissions would not stop a superuser.
    File::open(&data).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    job.run("resume --dir data saved").success();
    assert_eq!(fs::metadata(&data).unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
    fs::remove_dir(data.join("tmp")).unwrap();
    job.run("resume --dir data saved").success();
}

#[test]
fn a_program_that_was_not_saved_never_exits_as_if_it_were() {
    let job = Job::of_c("return 120;");
    job.refuses("run --checkpoint saved app", "the program exited with 120");
    assert_eq!(job.run("run app").code, 120);
}

#[test]
fn an_endless_start_function_times_out() {
    let job = Job::new(r#"(func $spin (loop (br 0))) (start $spin) (func (export "_start"))"#);
    let outcome = job.run("run --timeout 200ms --checkpoint saved app");
    assert!(outcome.code == 124 && outcome.stderr.contains("start function"), "{outcome:?}");
}

#[test]
fn what_would_lose_the_work_is_refused_before_it_begins() {
    let job = Job::of_c(r#"puts("began");"#);
    job.refuses("run --checkpoint app app", "it holds something else");
    job.refuses("run --checkpoint missing/saved app", "cannot save a checkpoint to missing/saved");
    job.refuses("run --checkpoint . app", "no ordinary file");
    job.refuses("run --checkpoint - app", "no ordinary file");
    job.refuses("resume app", "not a snapshot");
    assert_eq!(job.run("run --checkpoint saved app").success().stdout, "began\n");
    assert_eq!(fs::read_dir(&job.0).unwrap().count(), 1);

    Job::new("(module)").refuses("run --checkpoint saved app", "`_start`");
    let changes_table = r#"(table 1 funcref) (func (export "_start") (table.set (i32.const 0) (ref.null func)))"#;
    Job::new(changes_table).refuses("run --checkpoint saved app", "it changes tables");
    assert_eq!(Job::new(r#"(func (export "_start") unreachable)"#).run("run --checkpoint saved app").code, 134);
}

#[test]
fn a_deadlock_shows_its_call_stacks() {
    let outcome = Job::new(Kind::Tasks.build("deadlock")).run("run --checkpoint saved app");
    assert!(outcome.code == 121 && outcome.stderr.contains("!join_next"), "{outcome:?}");
}

#[test]
fn whatever_fits_on_the_engines_stack_can_be_saved() {
    let (vectors, loads) =
        (" v128".repeat(16), (1..=16).map(|local| format!("(local.set {local} (v128.load (i32.const {local})))")));
    let stores = (1..=16).map(|local| format!("(v128.store (i32.const {local}) (local.get {local}))"));
    // Its frames take 25 MB.
    let job = Job::new(format!(
        r#"(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1)
        (data (i32.const 100) "\6c\00\00\00\01\00\00\00\n")
        (func $descend (param $depth i32) (local{vectors})
            {}
            (if (local.get $depth)
                (then (call $descend (i32.sub (local.get $depth) (i32.const 1))))
                (else
                    (drop (call $write (i32.const 1) (i32.const 100) (i32.const 1) (i32.const 200)))
                    (drop (call $read (i32.const 0) (i32.const 100) (i32.const 1) (i32.const 200)))))
            {})
        (func (export "_start") (call $descend (i32.const 100000)))"#,
        String::from_iter(loads),
        String::from_iter(stores),
    ));
    save_by("TERM", &mut job.spawn("run --engine-stack 64M --checkpoint saved app", Stdio::piped()));
    assert!(job.run("resume saved").stderr.contains("--engine-stack"));
    job.run("resume --engine-stack 64M saved").success();
}

#[test]
fn a_stored_checkpoint_of_format_3_resumes() {
    let job = Job::new(include_bytes!("saved/format-3.snapshot"));
    fs::write(job.0.path().join("kept"), "before").unwrap();
    assert_eq!(job.run("resume --dir .::/data app").success().stdout, "unlinked argument variable . .. kept ");
    assert_eq!(fs::read(job.0.path().join("kept")).unwrap(), b"before after");
}

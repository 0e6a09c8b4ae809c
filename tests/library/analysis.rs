//! The analysis on its own agrees with the transformation.

use fermata_testkit::{Clang, tools};
use wasm_fermata::{Options, Suspender, Verdict, explain, transform};

#[track_caller]
fn assert_agreement(module: &[u8], options: &Options) {
    let explanation = explain(module, options).unwrap();
    let instrumented = explanation.functions().iter().filter(|function| function.is_instrumented);
    let report = transform(module, options).unwrap().report;
    assert!(!report.instrumented.is_empty());
    assert_eq!(
        instrumented.map(|function| (function.index, &function.symbol)).collect::<Vec<_>>(),
        report.instrumented.iter().map(|function| (function.index, &function.name)).collect::<Vec<_>>(),
    );
    for function in explanation.functions() {
        let has_chain = matches!(explanation.verdict(function), Verdict::CanSuspend(_));
        assert_eq!(has_chain, function.can_suspend, "{}", function.symbol);
        assert!(function.can_suspend || !function.is_instrumented, "{}", function.symbol);
    }
}

#[test]
fn on_an_interpreter_under_each_kind_of_list() {
    let lua = std::fs::read(tools::corpus("lua")).unwrap();
    for options in [
        Options::new(),
        Options::new().blocking(["*.fd_write"]).ignore_indirect(true),
        Options::new().remove_functions(["luaV_execute", "__stdio_write"]),
        Options::new().only_functions(["luaD_*", "writev"]),
        Options::new().ignore_imports(true).add_functions(["luaD_precall"]).propagate_added(false),
    ] {
        assert_agreement(&lua, &options);
    }
}

#[test]
fn on_a_program_with_its_own_runtime() {
    let generator = Clang::c().arg("-O1").arg(tools::repository("tests/programs/generator.c")).build();
    let options = Options::new().ignore_imports(true);
    assert_agreement(&generator, &options);
    assert_eq!(explain(&generator, &options).unwrap().suspender(), Suspender::OwnRuntime);
}

#[test]
fn on_a_program_with_tasks_where_only_waits_block() {
    let source = r#"
        #include <fermata.h>
        #include <stdio.h>
        #include <unistd.h>
        void *nap(void *unused) { usleep(1); return 0; }
        int main(void) { printf("%p\n", fermata_join(fermata_spawn(nap, 0))); }
    "#;
    let program = Clang::c().arg("-O1").source("main.c", source).build();
    assert_agreement(&program, &Options::new());

    let explanation = explain(&program, &Options::new()).unwrap();
    assert_eq!(explanation.suspender(), Suspender::Scheduler);
    assert!(!explanation.find("printf")[0].can_suspend);
    let Verdict::CanSuspend(chain) = explanation.verdict(explanation.find("nap")[0]) else { panic!("`nap` sleeps") };
    assert_eq!(chain.links.last().unwrap().function.name(), "wasi_snapshot_preview1.poll_oneoff");
    let costs = explanation.import_costs();
    assert!(costs.iter().all(|cost| explanation.functions().contains(cost.import)), "{costs:?}");
}

//! Drops names and the custom sections that only tools read.

use super::Settings;
use crate::KeepNames;
use crate::ir::{Annotation, Definition, Module};

pub fn strip(module: &mut Module, settings: &Settings, awaits_instrumenting: bool) {
    let keeps_names = match settings.names {
        KeepNames::Always => true,
        KeepNames::UntilInstrumented => awaits_instrumenting,
        KeepNames::Never => false,
    };
    if !keeps_names {
        module.names = None;
    }
    module.customs.retain(|custom| match &*custom.name {
        "producers" => !settings.strip_producers,
        "target_features" => !settings.strip_target_features,
        _ => true,
    });
    if settings.strip_toolchain_annotations {
        let stays = |annotation: &Annotation| !annotation.section.starts_with("binaryen.");
        for function in module.functions.iter_mut() {
            function.annotations.retain(stays);
            if let Definition::Body(body) = &mut function.definition {
                body.retain_annotations(stays);
            }
        }
    }
}

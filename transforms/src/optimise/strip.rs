//! Drops names and the custom sections that only tools read.

use crate::KeepNames;
use crate::ir::{Annotation, Definition, Module};

#[derive(Clone, Debug, Default)]
pub struct StripSettings {
    pub names: KeepNames,
    pub producers: bool,
    pub target_features: bool,
    pub toolchain_annotations: bool,
}

pub fn strip(module: &mut Module, settings: &StripSettings, awaits_instrumenting: bool) {
    let keeps_names = match settings.names {
        KeepNames::Always => true,
        KeepNames::UntilInstrumented => awaits_instrumenting,
        KeepNames::Never => false,
    };
    if !keeps_names {
        module.names = None;
    }
    module.customs.retain(|custom| match &*custom.name {
        "producers" => !settings.producers,
        "target_features" => !settings.target_features,
        _ => true,
    });
    if settings.toolchain_annotations {
        let stays = |annotation: &Annotation| !annotation.section.starts_with("binaryen.");
        for function in module.functions.iter_mut() {
            function.annotations.retain(stays);
            if let Definition::Body(body) = &mut function.definition {
                body.retain_annotations(stays);
            }
        }
    }
}

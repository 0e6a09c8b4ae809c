//! The `target_features` section, which tells the tools that run after us what the module needs.

use wasm_encoder::Encode;
use wasmparser::BinaryReader;

use super::{Custom, Module, Place};

const SECTION: &str = "target_features";
const USED: u8 = b'+';

impl Module<'_> {
    /// Records a feature that added code uses.
    pub fn record_feature(&mut self, feature: &str) {
        self.set_feature(feature, true);
    }

    /// Takes out a feature that the module no longer uses.
    pub fn forget_feature(&mut self, feature: &str) {
        if self.custom(SECTION).is_some() {
            self.set_feature(feature, false);
        }
    }

    fn set_feature(&mut self, feature: &str, is_used: bool) {
        let existing = self.customs.iter().position(|custom| custom.name == SECTION);
        let Ok(mut features) = existing.map_or(Ok(Vec::new()), |index| parse(&self.customs[index].data)) else {
            return;
        };
        features.retain(|&(_, name)| name != feature);
        features.extend(is_used.then_some((USED, feature)));
        let mut data = Vec::new();
        features.len().encode(&mut data);
        for (prefix, name) in features {
            data.push(prefix);
            name.encode(&mut data);
        }
        match existing {
            Some(index) => self.customs[index].data = data.into(),
            None => self.customs.push(Custom { name: SECTION.into(), data: data.into(), place: Place::Names }),
        }
    }
}

fn parse(data: &[u8]) -> wasmparser::Result<Vec<(u8, &str)>> {
    let mut reader = BinaryReader::new(data, 0);
    (0..reader.read_var_u32()?).map(|_| Ok((reader.read_u8()?, reader.read_string()?))).collect()
}

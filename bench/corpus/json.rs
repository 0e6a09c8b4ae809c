//! Builds, prints and parses documents with serde_json.

mod print;

use serde_json::{Value, json};

fn tree(depth: u64, seed: u64) -> Value {
    let children: Vec<_> = (0..depth).map(|child| tree(depth - 1, seed.wrapping_mul(31) + child)).collect();
    json!({ "name": format!("node \"{seed:x}\""), "weight": seed as f64 / 7.0, "even": seed % 2 == 0, "children": children })
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    let mut checksum = 0u32;
    for round in 0..300 {
        let text = serde_json::to_string_pretty(&tree(5, round)).expect("a value has a text");
        let compact = serde_json::from_str::<Value>(&text).expect("it was just printed").to_string();
        checksum = compact.bytes().fold(checksum, |sum, byte| sum.wrapping_mul(33) ^ u32::from(byte));
        print::line(&format!("round {round}: {} bytes", compact.len()));
    }
    print::line(&format!("checksum {checksum}"));
}

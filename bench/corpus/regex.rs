//! Compiles regular expressions, and searches a generated text with them.

mod print;

use regex::Regex;

#[unsafe(no_mangle)]
extern "C" fn _start() {
    let words = (1..3000u64).map(|word| format!("w{:x}@host{}.org {} ", word.wrapping_mul(0x9e37_79b9), word % 17, word * word));
    let (text, mut checksum): (String, usize) = (words.collect(), 0);
    for round in 0..300 {
        let pattern = format!(r"(?i)(w[0-9a-f]*{:x})@(host\d+)\.org|\b(\d{{{}}})\b", round % 16, 2 + round % 5);
        let regex = Regex::new(&pattern).expect("the pattern is valid");
        let matched: usize = regex.captures_iter(&text).map(|groups| groups.iter().flatten().map(|group| group.len()).sum::<usize>()).sum();
        checksum = checksum.wrapping_mul(33) ^ matched;
        print::line(&format!("round {round}: {matched} bytes"));
    }
    print::line(&format!("checksum {checksum}"));
}

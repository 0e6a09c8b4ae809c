//! Rewrites the folded form of the legacy `try`, which the `wast` crate does not read, into the plain form.
//!
//! ```wat
//! (try (do A) (catch $e B))   ;; becomes: try A catch $e B end
//! (try (do A) (delegate 0))   ;; becomes: try A delegate 0
//! ```

use wast::lexer::{Lexer, TokenKind};

pub fn legacy_try(script: &str) -> String {
    let lexer = Lexer::new(script);
    let mut tokens = lexer.iter(0).map(Result::unwrap).peekable();
    // For each open parenthesis, what its partner becomes.
    let mut closers = Vec::new();
    let mut plain = String::new();
    while let Some(token) = tokens.next() {
        match token.kind {
            TokenKind::LParen => {
                let keyword = tokens.peek().map_or("", |next| next.src(script));
                let is_in_try = closers.last() == Some(&" end ");
                let (opener, closer) = match keyword {
                    "try" => (" ", " end "),
                    "do" | "catch" | "catch_all" | "delegate" if is_in_try => (" ", " "),
                    _ => ("(", ")"),
                };
                match keyword {
                    "do" if is_in_try => _ = tokens.next(),
                    "delegate" if is_in_try => *closers.last_mut().unwrap() = " ",
                    _ => {}
                }
                plain += opener;
                closers.push(closer);
            }
            TokenKind::RParen => plain += closers.pop().expect("balanced parentheses"),
            _ => plain += token.src(script),
        }
    }
    plain
}

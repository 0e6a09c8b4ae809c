//! The analysis on its own.

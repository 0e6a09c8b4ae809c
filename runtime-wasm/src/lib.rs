//! The scheduler and its C header.

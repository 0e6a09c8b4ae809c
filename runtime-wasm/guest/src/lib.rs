//! Tasks and channels.

//! Which memory each call of WASI preview 1 reads and writes.

/// Some bytes of the guest's memory. Each number is the position of an argument, unless it is a `size`.
#[derive(Clone, Copy)]
enum Region {
    Fixed {
        at: usize,
        size: usize,
    },
    Array {
        at: usize,
        count: usize,
        size: usize,
    },
    /// An array whose length the call writes to an address.
    Filled {
        at: usize,
        count_at: usize,
        size: usize,
    },
    /// The buffers of an array of `iovec`, whose length is the next argument.
    Gathered {
        at: usize,
    },
    /// The same, as far as the call filled them.
    Scattered {
        at: usize,
        total_at: usize,
    },
    /// Arguments or variables, whose size an earlier call gave.
    Strings {
        at: usize,
    },
}

use Region::*;

/// More than any system lets a process's arguments and environment take.
const STRINGS_LIMIT: usize = 8 << 20;

const fn path(at: usize) -> Region {
    Array { at, count: at + 1, size: 1 }
}

const fn word(at: usize) -> Region {
    Fixed { at, size: 4 }
}

fn read_by(import: &str) -> Vec<Region> {
    match import {
        "fd_write" | "fd_pwrite" | "sock_send" => vec![Gathered { at: 1 }],
        "path_create_directory" | "path_readlink" | "path_remove_directory" | "path_unlink_file" => vec![path(1)],
        "path_filestat_get" | "path_filestat_set_times" | "path_open" => vec![path(2)],
        "path_link" => vec![path(2), path(5)],
        "path_rename" => vec![path(1), path(4)],
        "path_symlink" => vec![path(0), path(3)],
        "poll_oneoff" => vec![Array { at: 0, count: 2, size: 48 }],
        _ => Vec::new(),
    }
}

fn written_by(import: &str) -> Vec<Region> {
    match import {
        "args_get" | "environ_get" => vec![Strings { at: 0 }, Strings { at: 1 }],
        "args_sizes_get" | "environ_sizes_get" => vec![word(0), word(1)],
        "clock_res_get" | "fd_prestat_get" | "fd_tell" => vec![Fixed { at: 1, size: 8 }],
        "clock_time_get" => vec![Fixed { at: 2, size: 8 }],
        "fd_fdstat_get" => vec![Fixed { at: 1, size: 24 }],
        "fd_filestat_get" => vec![Fixed { at: 1, size: 64 }],
        "fd_pread" => vec![Scattered { at: 1, total_at: 4 }, word(4)],
        "fd_prestat_dir_name" => vec![path(1)],
        "fd_pwrite" | "sock_send" => vec![word(4)],
        "fd_read" => vec![Scattered { at: 1, total_at: 3 }, word(3)],
        "fd_readdir" => vec![Filled { at: 1, count_at: 4, size: 1 }, word(4)],
        "fd_seek" => vec![Fixed { at: 3, size: 8 }],
        "fd_write" => vec![word(3)],
        "path_filestat_get" => vec![Fixed { at: 4, size: 64 }],
        "path_open" => vec![word(8)],
        "path_readlink" => vec![Filled { at: 3, count_at: 5, size: 1 }, word(5)],
        "poll_oneoff" => vec![Filled { at: 1, count_at: 3, size: 32 }, word(3)],
        "random_get" => vec![Array { at: 0, count: 1, size: 1 }],
        "sock_accept" => vec![word(2)],
        "sock_recv" => vec![Scattered { at: 1, total_at: 4 }, word(4), Fixed { at: 5, size: 2 }],
        _ => Vec::new(),
    }
}

/// The data that a call hands to the host: output, paths or subscriptions.
pub fn input(import: &str, arguments: &[u64], memory: &[u8]) -> Vec<u8> {
    let spans = read_by(import).into_iter().flat_map(|region| region.spans(arguments, memory));
    spans.flat_map(|span| span.of(memory)).copied().collect()
}

/// Where a call that is about to be made may write.
pub struct Watch(Vec<Watched>);

struct Watched {
    region: Region,
    /// Found beforehand, since a read may overwrite its own `iovec`.
    spans: Vec<Span>,
    /// The old contents, if only a comparison can show how much was written.
    before: Vec<u8>,
}

/// Bytes that the host put at an address.
pub type Write = (usize, Vec<u8>);

impl Watch {
    pub fn new(import: &str, arguments: &[u64], memory: &[u8]) -> Self {
        let watch = |region: Region| {
            let spans = region.spans(arguments, memory);
            let before = if matches!(region, Strings { .. }) { spans[0].of(memory).to_vec() } else { Vec::new() };
            Watched { region, spans, before }
        };
        Self(written_by(import).into_iter().map(watch).collect())
    }

    /// What the call wrote, given that it succeeded.
    pub fn writes(self, arguments: &[u64], memory: &[u8]) -> Vec<Write> {
        let mut writes = Vec::new();
        for Watched { region, spans, before } in self.0 {
            let mut remaining = match region {
                Filled { count_at, size, .. } => load(memory, arguments[count_at] as usize) * size,
                Scattered { total_at, .. } => load(memory, arguments[total_at] as usize),
                Strings { .. } => {
                    let last_changed = before.iter().zip(spans[0].of(memory)).rposition(|(old, new)| old != new);
                    last_changed.map_or(0, |last| last + 1)
                }
                _ => usize::MAX,
            };
            for span in spans {
                let bytes = Span { length: span.length.min(remaining), ..span }.of(memory);
                remaining -= bytes.len();
                writes.extend((!bytes.is_empty()).then(|| (span.start, bytes.to_vec())));
            }
        }
        writes
    }
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    length: usize,
}

impl Span {
    /// As much of it as exists. A bad pointer is for WASI to report.
    fn of(self, memory: &[u8]) -> &[u8] {
        let rest = memory.get(self.start..).unwrap_or_default();
        &rest[..self.length.min(rest.len())]
    }
}

impl Region {
    /// The most that the region can cover.
    fn spans(self, arguments: &[u64], memory: &[u8]) -> Vec<Span> {
        let argument = |position: usize| arguments[position] as usize;
        let span = |at, length| Span { start: argument(at), length };
        match self {
            Fixed { at, size } => vec![span(at, size)],
            Array { at, count, size } => vec![span(at, argument(count).saturating_mul(size))],
            Filled { at, .. } => vec![span(at, usize::MAX)],
            Strings { at } => vec![span(at, STRINGS_LIMIT)],
            Gathered { at } | Scattered { at, .. } => {
                let vectors = span(at, argument(at + 1).saturating_mul(8)).of(memory).chunks_exact(8);
                vectors.map(|vector| Span { start: load(vector, 0), length: load(vector, 4) }).collect()
            }
        }
    }
}

fn load(memory: &[u8], address: usize) -> usize {
    let word = memory.get(address..).and_then(<[u8]>::first_chunk);
    word.map_or(0, |&word| u32::from_le_bytes(word) as usize)
}

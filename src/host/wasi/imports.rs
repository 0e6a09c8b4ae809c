//! The functions of `wasi_snapshot_preview1`.

use std::convert::identity;

use wasmtime::{Caller, Result, WasmBacktrace, format_err};
use wasmtime_wasi::p1::types::{Ciovec, Clockid, Errno, Event};
use wasmtime_wasi::p1::wasi_snapshot_preview1::{self as abi, WasiSnapshotPreview1};
use wiggle::{GuestMemory, GuestPtr};

use super::calls::{DEADLOCK_WRITE, proc_exit, with_memory};
use super::descriptors::Origin;
use super::{Outcome, Wasi, complete};
use crate::host::{Data, Error, Linker, suspender};

pub const MODULE: &str = "wasi_snapshot_preview1";

/// A descriptor, the address and the number of its vectors, and the address of the result.
type Vectored = (i32, i32, i32, i32);

/// How a read or a write has gone.
enum Transfer<T> {
    /// It was no stream's, and is over, with this errno.
    Done(i32),
    Stream(Outcome<T>),
}

pub fn define<T>(linker: &mut Linker<T>) -> Result<(), Error> {
    define_passed_on(linker).and_then(|()| define_own(linker)).map_err(Error::Wasmtime)?;
    define_read(linker)?;
    define_write(linker)?;
    define_poll(linker)
}

fn define_passed_on<T>(linker: &mut Linker<T>) -> Result<()> {
    /// The arguments in brackets are descriptors.
    macro_rules! pass_on {
        ($finish:ident: $($name:ident($($argument:ident),*) [$($fd:ident),*];)*) => {$(
            linker.func_wrap(MODULE, stringify!($name), |mut caller: Caller<'_, Data<T>>, $($argument),*| {
                enter(&mut caller, |wasi, memory| {
                    $(let $fd = wasi.host($fd);)*
                    $finish(abi::$name(&mut wasi.context, memory, $($argument),*))
                })
            })?;
        )*};
    }
    pass_on! { identity:
        clock_res_get(clock, result) [];
        fd_allocate(fd, offset, length) [fd];
        fd_fdstat_set_flags(fd, flags) [fd];
        fd_fdstat_set_rights(fd, base, inheriting) [fd];
        fd_prestat_dir_name(fd, path, length) [fd];
        fd_prestat_get(fd, result) [fd];
        fd_tell(fd, result) [fd];
        proc_raise(signal) [];
        random_get(buffer, length) [];
        sched_yield() [];
        sock_accept(fd, flags, result) [fd];
        sock_recv(fd, vectors, count, flags, result, result_flags) [fd];
        sock_send(fd, vectors, count, flags, result) [fd];
        sock_shutdown(fd, how) [fd];
    }
    pass_on! { complete:
        fd_advise(fd, offset, length, advice) [fd];
        fd_datasync(fd) [fd];
        fd_fdstat_get(fd, result) [fd];
        fd_filestat_set_size(fd, size) [fd];
        fd_filestat_set_times(fd, accessed, modified, flags) [fd];
        fd_pread(fd, vectors, count, offset, result) [fd];
        fd_pwrite(fd, vectors, count, offset, result) [fd];
        fd_seek(fd, offset, whence, result) [fd];
        fd_sync(fd) [fd];
        path_create_directory(fd, path, length) [fd];
        path_filestat_set_times(fd, lookup, path, length, accessed, modified, flags) [fd];
        path_link(from, lookup, old, old_length, to, new, new_length) [from, to];
        path_readlink(fd, path, length, buffer, capacity, result) [fd];
        path_remove_directory(fd, path, length) [fd];
        path_rename(from, old, old_length, to, new, new_length) [from, to];
        path_symlink(old, old_length, fd, new, new_length) [fd];
        path_unlink_file(fd, path, length) [fd];
    }
    Ok(())
}

fn define_own<T>(linker: &mut Linker<T>) -> Result<()> {
    macro_rules! own {
        ($($name:ident($($argument:ident $(: $ty:ty)?),*) => |$wasi:ident, $memory:pat_param| $body:expr;)*) => {$(
            linker.func_wrap(MODULE, stringify!($name), |mut caller: Caller<'_, Data<T>>, $($argument $(: $ty)?),*| {
                enter(&mut caller, |$wasi, $memory| $body)
            })?;
        )*};
    }
    own! {
        args_get(pointers, buffer) => |wasi, memory| abi::args_get(wasi.process(), memory, pointers, buffer);
        args_sizes_get(count, size) => |wasi, memory| abi::args_sizes_get(wasi.process(), memory, count, size);
        environ_get(pointers, buffer) => |wasi, memory| abi::environ_get(wasi.process(), memory, pointers, buffer);
        environ_sizes_get(count, size) => |wasi, memory| abi::environ_sizes_get(wasi.process(), memory, count, size);
        clock_time_get(clock: i32, _precision: u64, result: u32) => |wasi, memory| {
            errno(|| Ok(memory.write(GuestPtr::new(result), wasi.now(Clockid::try_from(clock)?)?)?))
        };
        fd_close(fd) => |wasi, _| errno(|| wasi.close(fd));
        fd_renumber(from, to) => |wasi, _| errno(|| wasi.renumber(from, to));
        fd_readdir(fd, buffer: u32, length: u32, cookie, result: u32) => |wasi, memory| errno(|| {
            let used = wasi.read_directory(memory, fd, GuestPtr::new((buffer, length)), cookie)?;
            Ok(memory.write(GuestPtr::new(result), used)?)
        });
        fd_filestat_get(fd, result) => |wasi, memory| {
            let fd = wasi.host(fd);
            let code = complete(abi::fd_filestat_get(&mut wasi.context, memory, fd, result))?;
            on_success(code, || wasi.keep_inode(memory, result as u32))
        };
        path_filestat_get(fd, lookup, path, length, result) => |wasi, memory| {
            let fd = wasi.host(fd);
            let code = complete(abi::path_filestat_get(&mut wasi.context, memory, fd, lookup, path, length, result))?;
            on_success(code, || wasi.keep_inode(memory, result as u32))
        };
        path_open(fd, lookup, path, length, how, base, inheriting, flags, result) => |wasi, memory| {
            let (host, context) = (wasi.host(fd), &mut wasi.context);
            let open = abi::path_open(context, memory, host, lookup, path, length, how, base, inheriting, flags, result);
            let code = complete(open)?;
            on_success(code, || wasi.opened(memory, fd, GuestPtr::new((path as u32, length as u32)), result as u32))
        };
    }
    linker.func_wrap(MODULE, "proc_exit", proc_exit).map(drop)
}

fn define_read<T>(linker: &mut Linker<T>) -> Result<(), Error> {
    let start = |caller: &mut Caller<'_, Data<T>>, (fd, vectors, count, result): Vectored| {
        transfer(enter(caller, |wasi, memory| {
            if stream(wasi, fd) != Some(0) {
                let fd = wasi.host(fd);
                return complete(abi::fd_read(&mut wasi.context, memory, fd, vectors, count, result))
                    .map(Transfer::Done);
            }
            let (buffer, input) = (first_buffer(memory, vectors, count), wasi.streams.input.clone());
            Ok(Transfer::Stream(
                buffer.map(|buffer| async move { Ok((buffer, input.read(buffer.len() as usize).await?)) }),
            ))
        }))
    };
    let finish = |caller: &mut Caller<'_, Data<T>>, (.., result): Vectored, transfer: Transfer<_>| {
        report(caller, transfer, result, |memory, (buffer, bytes): (GuestPtr<[u8]>, Vec<u8>)| {
            memory.copy_from_slice(&bytes, buffer.as_ptr().as_array(bytes.len() as u32))?;
            Ok(bytes.len() as u32)
        })
    };
    linker.blocking_then(MODULE, "fd_read", start, finish).map(drop)
}

fn define_write<T>(linker: &mut Linker<T>) -> Result<(), Error> {
    let start = |caller: &mut Caller<'_, Data<T>>, (fd, vectors, count, result): Vectored| {
        if let (DEADLOCK_WRITE, Some(show)) =
            ((fd, vectors, count), caller.data().wasi.as_ref().and_then(|wasi| wasi.show_stack))
        {
            show(&WasmBacktrace::capture(&caller));
        }
        transfer(enter(caller, |wasi, memory| {
            let Some(stream @ 1..) = stream(wasi, fd) else {
                let fd = wasi.host(fd);
                return complete(abi::fd_write(&mut wasi.context, memory, fd, vectors, count, result))
                    .map(Transfer::Done);
            };
            let bytes = first_buffer(memory, vectors, count).and_then(|buffer| Ok(memory.to_vec(buffer)?));
            Ok(Transfer::Stream(bytes.map(|bytes| wasi.streams.write(stream, [fd, vectors, count, result], bytes))))
        }))
    };
    let finish = |caller: &mut Caller<'_, Data<T>>, (.., result): Vectored, transfer| {
        report(caller, transfer, result, |_, (written, _writing)| Ok(written))
    };
    linker.blocking_then(MODULE, "fd_write", start, finish).map(drop)
}

fn define_poll<T>(linker: &mut Linker<T>) -> Result<(), Error> {
    let start = |caller: &mut Caller<'_, Data<T>>, (subscriptions, _, count, _): (u32, u32, u32, i32)| {
        let (tasks, is_snapshot_due) = (caller.data().tasks.clone(), caller.data().is_snapshot_due());
        transfer(enter(caller, |wasi, memory| {
            let events = wasi.poll(memory, GuestPtr::new((subscriptions, count)), tasks, is_snapshot_due);
            Ok(Transfer::Stream(events.map(|events| async { Ok(events.await) })))
        }))
    };
    let finish = |caller: &mut Caller<'_, Data<T>>, (_, array, _, result), transfer| {
        if let Some(tasks) = caller.data().tasks.clone() {
            tasks.wake_due(&mut *caller)?;
        }
        report(caller, transfer, result, |memory, events: Vec<Event>| {
            let count = events.len() as u32;
            for (place, event) in GuestPtr::<[Event]>::new((array, count)).iter().zip(events) {
                memory.write(place?, event)?;
            }
            Ok(count)
        })
    };
    linker.blocking_then(MODULE, "poll_oneoff", start, finish).map(drop)
}

fn stream(wasi: &mut Wasi, fd: i32) -> Option<u8> {
    if let Origin::Stream(stream) = wasi.descriptor(fd).ok()?.origin { Some(stream) } else { None }
}

/// The first that is not empty, as in wasmtime.
fn first_buffer(memory: &GuestMemory, vectors: i32, count: i32) -> Outcome<GuestPtr<[u8]>> {
    for vector in GuestPtr::<[Ciovec]>::new((vectors as u32, count as u32)).iter() {
        if let Ciovec { buf, buf_len: length @ 1.. } = memory.read(vector?)? {
            return Ok(buf.as_array(length));
        }
    }
    Ok(GuestPtr::new((0, 0)))
}

async fn transfer<T>(begun: Result<Transfer<impl Future<Output = Outcome<T>>>>) -> Result<Transfer<T>> {
    Ok(match begun? {
        Transfer::Done(code) => Transfer::Done(code),
        Transfer::Stream(waiting) => Transfer::Stream(async { waiting?.await }.await),
    })
}

/// Lets `deliver` hand over what a stream gave, and writes its count to `result`.
fn report<T, Given>(
    caller: &mut Caller<'_, Data<T>>,
    transfer: Transfer<Given>,
    result: i32,
    deliver: impl FnOnce(&mut GuestMemory, Given) -> Outcome<u32>,
) -> Result<i32> {
    match transfer {
        Transfer::Done(code) => Ok(code),
        Transfer::Stream(given) => enter(caller, |_, memory| {
            errno(|| {
                let count = deliver(memory, given?)?;
                Ok(memory.write(GuestPtr::new(result as u32), count)?)
            })
        }),
    }
}

fn enter<T, R>(
    caller: &mut Caller<'_, Data<T>>,
    call: impl FnOnce(&mut Wasi, &mut GuestMemory) -> Result<R>,
) -> Result<R> {
    suspender::hasten_interrupt(caller)?;
    with_memory(caller, |data, memory, fuel| {
        let missing = || format_err!("the store has no WASI: give it one with `Data::with_wasi`");
        let wasi = data.wasi.as_mut().ok_or_else(missing)?;
        wasi.context.set_hostcall_fuel(fuel);
        call(wasi, memory)
    })
}

fn errno(call: impl FnOnce() -> Outcome) -> Result<i32> {
    Ok(u16::from(call().map_or_else(|error| error.downcast(), |()| Ok(Errno::Success))?).into())
}

fn on_success(code: i32, then: impl FnOnce() -> Outcome) -> Result<i32> {
    if code == 0 { errno(then) } else { Ok(code) }
}

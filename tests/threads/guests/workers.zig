//! Zig's own threads, which use no libc.
const std = @import("std");

var mutex: std.Thread.Mutex = .{};
var changed: std.Thread.Condition = .{};
var started: u32 = 0;
var total: u64 = 0;
var released = std.atomic.Value(bool).init(false);
var room: [1 << 21]u8 = undefined;
threadlocal var own: u64 = 0;

fn work(number: u64) void {
    mutex.lock();
    started += 1;
    changed.broadcast();
    mutex.unlock();
    while (!released.load(.acquire)) {}
    for (0..300_000) |step| {
        own += number * (step % 7);
        std.mem.doNotOptimizeAway(&own);
    }
    mutex.lock();
    defer mutex.unlock();
    total += own;
}

pub fn main() !void {
    var stacks = std.heap.FixedBufferAllocator.init(&room);
    var threads: [4]std.Thread = undefined;
    for (&threads, 1..) |*thread, number| {
        thread.* = try std.Thread.spawn(.{ .allocator = stacks.allocator(), .stack_size = 1 << 18 }, work, .{number});
    }
    mutex.lock();
    while (started < threads.len) changed.wait(&mutex);
    mutex.unlock();
    released.store(true, .release);
    for (threads) |thread| thread.join();

    var line: [32]u8 = undefined;
    try std.fs.File.stdout().writeAll(try std.fmt.bufPrint(&line, "{d}\n", .{total}));
}

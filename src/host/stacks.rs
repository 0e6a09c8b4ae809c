//! Gives each call that can suspend a C stack of its own.
//!
//! An unwind leaves the C stack as it is, so two suspended calls on one stack would overwrite each
//! other as soon as the older resumed. The first call takes the linker's stack, and those that
//! overlap it get a block from the guest's `malloc`. A call that cannot suspend ends before any other
//! goes on, so it simply runs below whatever is on the linker's stack.
//!
//! A module whose calls can overlap checks its stack pointer against a limit, which is switched with it.

use wasmparser::{DataKind, Operator, Parser, Payload, TypeRef, ValType};
use wasmtime::{Global, Store, TypedFunc, Val, WasmResults};

use super::Error;
use super::snapshot::format::Stack;
use crate::driver_exports::{GLOBAL_PREFIX, OVERFLOWED, STACK_LIMIT, STACK_RESERVE, SUSPENDING_PREFIX, TASKS};

const ALIGNMENT: u32 = 16;

const NO_ALLOCATOR: &str = "another call is suspended, and the module does not export `malloc` and `free`; \
    link with -Wl,--export=malloc,--export=free, or use an instance for each call";
const NO_POINTER: &str = "another call is suspended, and no global is recognisable as the stack pointer; \
    export it as `__stack_pointer`, or call `Program::without_stack` if there is none";
const HAS_TASKS: &str = "a module with tasks runs one call at a time, and another is suspended or was dropped; \
    spawn tasks within one call, or use an instance for each";
const NO_MEMORY: &str = "the guest's `malloc` is out of memory; see `Program::stack_size`";
const LOST: &str = "a suspended call was dropped, and no global is recognisable as the stack pointer to reset; \
    export it as `__stack_pointer`, or call `Program::without_stack` if there is none";

#[derive(Debug, thiserror::Error)]
#[error("the C stack is full")]
pub struct Overflow;

/// What is known about a program's stack before it is instantiated.
#[derive(Clone)]
pub struct StackPlan {
    /// The index of the global.
    pub pointer: Option<u32>,
    pub may_have_stack: bool,
    /// Where the active data segments end.
    data_ends: Vec<u32>,
    pub size: Option<u32>,
}

impl StackPlan {
    pub fn new(input: &[u8], pointer: Option<u32>) -> wasmparser::Result<Self> {
        let could_point =
            |ty: wasmparser::GlobalType| ty.mutable && matches!(ty.content_type, ValType::I32 | ValType::I64);
        let (mut has_global, mut has_memory, mut data_ends) = (false, false, Vec::new());
        for payload in Parser::new(0).parse_all(input) {
            match payload? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        match import?.ty {
                            TypeRef::Global(ty) => has_global |= could_point(ty),
                            ty => has_memory |= matches!(ty, TypeRef::Memory(_)),
                        }
                    }
                }
                Payload::GlobalSection(globals) => {
                    has_global |= globals.into_iter().flatten().any(|global| could_point(global.ty));
                }
                Payload::MemorySection(memories) => has_memory |= memories.count() > 0,
                Payload::DataSection(segments) => data_ends.extend(segments.into_iter().flatten().filter_map(end_of)),
                _ => {}
            }
        }
        Ok(Self { pointer, may_have_stack: has_global && has_memory, data_ends, size: None })
    }
}

fn end_of(segment: wasmparser::Data) -> Option<u32> {
    let DataKind::Active { memory_index: 0, offset_expr } = segment.kind else { return None };
    let Ok(Operator::I32Const { value }) = offset_expr.get_operators_reader().read() else { return None };
    Some(value.cast_unsigned().saturating_add(segment.data.len() as u32))
}

pub struct Stacks {
    pointer: Option<Global>,
    pointer_index: Option<u32>,
    limit: Option<Global>,
    /// The linker's stack cannot reach further down than this, where the nearest data ends.
    floor: u32,
    may_have_stack: bool,
    /// `malloc` and `free`.
    allocator: Option<(TypedFunc<u32, u32>, TypedFunc<u32, ()>)>,
    size: u32,
    /// The scheduler then switches the stacks.
    has_tasks: bool,
    linkers_taken: bool,
    linkers_lost: bool,
    in_use: usize,
    /// Stays set if a panic in an import leaves the stack pointer in the middle of a call.
    pub is_running: bool,
}

impl Stacks {
    pub fn new<T>(plan: &StackPlan, instance: wasmtime::Instance, store: &mut Store<T>) -> Self {
        let has_tasks = instance.get_export(&mut *store, TASKS).is_some();
        let index = plan.pointer.filter(|_| plan.may_have_stack && !has_tasks);
        let pointer = index.and_then(|index| instance.get_global(&mut *store, &format!("{GLOBAL_PREFIX}{index}")));
        let mut stacks = Self {
            pointer,
            pointer_index: index,
            limit: instance.get_global(&mut *store, STACK_LIMIT),
            floor: 0,
            may_have_stack: plan.may_have_stack || has_tasks,
            has_tasks,
            allocator: export(instance, store, "malloc").zip(export(instance, store, "free")),
            size: 0,
            linkers_taken: false,
            linkers_lost: false,
            in_use: 0,
            is_running: false,
        };
        let top = stacks.position(store);
        stacks.floor = plan.data_ends.iter().copied().filter(|&end| end < top).max().unwrap_or(0);
        stacks.size = plan.size.unwrap_or(top - stacks.floor);
        set(stacks.limit, store, stacks.floor);
        stacks
    }

    pub fn pointer_index(&self) -> Option<u32> {
        self.pointer_index
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    pub fn acquire<T>(&mut self, store: &mut Store<T>) -> Result<Stack, Error> {
        let stack = match (self.may_have_stack, self.linkers_taken, self.pointer) {
            (_, is_taken, _) if self.has_tasks && (is_taken || self.linkers_lost) => {
                return Err(Error::NoStack(HAS_TASKS));
            }
            _ if self.linkers_lost => return Err(Error::NoStack(LOST)),
            (true, true, None) => return Err(Error::NoStack(NO_POINTER)),
            (true, true, Some(_)) => self.allocate(store)?,
            _ => {
                let base = self.position(store);
                Stack { block: None, base, pointer: base }
            }
        };
        self.adopt(stack);
        Ok(stack)
    }

    /// Counts a stack as in use.
    pub fn adopt(&mut self, stack: Stack) {
        self.linkers_taken |= stack.block.is_none();
        self.in_use += 1;
    }

    /// Takes back the stack of a call that has ended, or that was dropped while suspended.
    pub fn release<T>(&mut self, store: &mut Store<T>, stack: Stack, dropped: bool) -> Result<(), Error> {
        self.in_use -= 1;
        if let (Some(block), Some((_, free))) = (stack.block, self.allocator.clone()) {
            return self.run_on(store, None, |store| free.call(store, block)).map_err(Error::Trap);
        }
        self.linkers_taken = false;
        self.linkers_lost |= dropped && self.may_have_stack && self.pointer.is_none();
        if dropped {
            set(self.pointer, store, stack.base);
        }
        Ok(())
    }

    /// Runs guest code on a call's stack, or without one on the linker's.
    pub fn run_on<T, R>(
        &mut self,
        store: &mut Store<T>,
        stack: Option<&mut Stack>,
        guest: impl FnOnce(&mut Store<T>) -> wasmtime::Result<R>,
    ) -> wasmtime::Result<R> {
        let before = self.position(store);
        let mut borrowed = Stack { block: None, base: before, pointer: before };
        let stack = stack.unwrap_or(&mut borrowed);
        set(self.pointer, store, stack.pointer);
        set(self.limit, store, stack.block.map_or(self.floor, |block| block + STACK_RESERVE));
        self.is_running = true;
        let result = guest(store);
        self.is_running = false;
        let has_overflowed = self.limit.is_some_and(|limit| limit.get(&mut *store).unwrap_i32() == OVERFLOWED);
        // The embedder may call exports directly, on the linker's stack.
        set(self.limit, store, self.floor);
        stack.pointer = if result.is_ok() { self.position(store) } else { stack.base };
        set(self.pointer, store, if stack.block.is_some() { before } else { stack.pointer });
        result.map_err(|error| if has_overflowed { error.context(Overflow) } else { error })
    }

    fn allocate<T>(&mut self, store: &mut Store<T>) -> Result<Stack, Error> {
        let (malloc, _) = self.allocator.clone().ok_or(Error::NoStack(NO_ALLOCATOR))?;
        let size = self.size.saturating_add(STACK_RESERVE + ALIGNMENT);
        let block = self.run_on(store, None, |store| malloc.call(store, size)).map_err(Error::Trap)?;
        let end = block.checked_add(size).filter(|_| block != 0).ok_or(Error::NoStack(NO_MEMORY))?;
        let base = end - end % ALIGNMENT;
        Ok(Stack { block: Some(block), base, pointer: base })
    }

    fn position<T>(&self, store: &mut Store<T>) -> u32 {
        self.pointer.map_or(0, |pointer| pointer.get(store).unwrap_i32().cast_unsigned())
    }
}

fn set<T>(global: Option<Global>, store: &mut Store<T>, address: u32) {
    if let Some(global) = global {
        global.set(store, Val::I32(address.cast_signed())).expect("it is a mutable i32");
    }
}

/// An export that takes an address or a size. It may look able to suspend, if only to report an error.
fn export<T, R: WasmResults>(
    instance: wasmtime::Instance,
    store: &mut Store<T>,
    name: &str,
) -> Option<TypedFunc<u32, R>> {
    let plain = instance.get_typed_func(&mut *store, name);
    plain.or_else(|_| instance.get_typed_func(store, &format!("{SUSPENDING_PREFIX}{name}"))).ok()
}

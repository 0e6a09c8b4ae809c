//! Calls a module's exports, and writes down all that a host can see.

use std::hash::{DefaultHasher, Hasher};

use fastrand::Rng;
use fermata_testkit::inject::BUFFER_MEMORY;
use fermata_testkit::pause::{Buffer, Host, Schedule, State};
use fermata_testkit::wasmtime::{
    self, AnyRef, Extern, ExternRef, GcHeapOutOfMemory, HeapType, I31, Instance, Memory, Module, Rooted, Store,
    ThrownException, Trap, Val, ValType,
};

/// The digest of the probes comes before it.
const BUFFER: Buffer = Buffer { memory: BUFFER_MEMORY, range: 8..65536 };

/// How far into an object a description goes.
const DEPTH: usize = 2;

#[derive(Default)]
pub struct Observation {
    pub events: Vec<String>,
    pub suspensions: usize,
    /// Whether the heap ran out, which depends on the collector as well as on the module.
    pub out_of_heap: bool,
    /// Whether the native stack ran out, which depends on the engine's frames.
    pub out_of_stack: bool,
}

/// Runs `module` through the exports of `original`, with arguments that depend on `seed` alone.
pub fn observe(module: &Module, original: &Module, schedule: Schedule, seed: u64) -> Observation {
    let mut host = Host::new(module.engine(), schedule, BUFFER);
    host.limit(1 << 18, 10_000);
    let buffer_type = original.get_export(BUFFER_MEMORY).unwrap().unwrap_memory().clone();
    let buffers = Memory::new(&mut host.store, buffer_type).unwrap();
    host.linker.define(&host.store, "env", "buffers", buffers).unwrap();

    let mut observer = Observer { host, rng: Rng::with_seed(seed), seen: Observation::default() };
    match observer.host.instantiate(module) {
        Ok(instance) => observer.exercise(instance, original),
        Err(error) => observer.failure("instantiation", &error),
    }
    let store = &observer.host.store;
    observer.seen.events.push(format!("digest: {:?}", &buffers.data(store)[..BUFFER.range.start]));
    Observation { suspensions: store.data().suspensions, ..observer.seen }
}

struct Observer {
    host: Host,
    rng: Rng,
    seen: Observation,
}

impl Observer {
    fn exercise(&mut self, instance: Instance, original: &Module) {
        for export in original.exports().chain(original.exports()) {
            let Some(ty) = export.ty().func().cloned() else { continue };
            let Some(args) = ty.params().map(|ty| self.argument(&ty)).collect::<Option<Vec<_>>>() else { continue };
            let outcome = self.host.call(instance, export.name(), &args);
            self.seen.events.push(format!("pauses of {}: {:?}", export.name(), self.host.store.data().pauses));
            match outcome {
                Ok(results) => self.values(export.name(), results),
                Err(error) => self.failure(export.name(), &error),
            }
        }
        for name in original.exports().map(|export| export.name()).filter(|&name| name != BUFFER_MEMORY) {
            let export = instance.get_export(&mut self.host.store, name).expect("the original's exports stay");
            self.contents(name, export);
        }
    }

    /// `None` for a type of which the host has no value at hand.
    fn argument(&mut self, ty: &ValType) -> Option<Val> {
        let (store, bits) = (&mut self.host.store, self.rng.u128(..));
        let small = if self.rng.bool() { bits % 4 } else { bits };
        Some(match ty {
            ValType::I32 => Val::I32(small as i32),
            ValType::I64 => Val::I64(small as i64),
            ValType::F32 => Val::F32(bits as u32),
            ValType::F64 => Val::F64(bits as u64),
            ValType::V128 => Val::V128(bits.into()),
            ValType::Ref(reference) => match reference.heap_type() {
                HeapType::Extern => ExternRef::new(store, bits as u32).ok()?.into(),
                HeapType::Any | HeapType::Eq | HeapType::I31 => {
                    AnyRef::from_i31(store, I31::wrapping_u32(bits as u32)).into()
                }
                _ => Val::default_for_ty(ty)?,
            },
        })
    }

    fn contents(&mut self, name: &str, export: Extern) {
        let store = &mut self.host.store;
        match export {
            Extern::Global(global) => {
                let value = global.get(store);
                self.values(name, vec![value]);
            }
            Extern::Table(table) => {
                let size = table.size(&*store);
                let first = (0..size.min(16)).filter_map(|index| table.get(&mut *store, index)).map(Val::from);
                let values = first.chain([Val::I64(size as i64)]).collect();
                self.values(name, values);
            }
            Extern::Memory(memory) => {
                let mut hasher = DefaultHasher::new();
                hasher.write(memory.data(&*store));
                self.seen.events.push(format!("memory {name}: {}", hasher.finish()));
            }
            // Its bytes are out of reach of safe code; loads from it still show in the digest.
            Extern::SharedMemory(memory) => self.seen.events.push(format!("memory {name}: {}", memory.size())),
            Extern::Func(_) | Extern::Tag(_) => {}
        }
    }

    fn failure(&mut self, name: &str, error: &wasmtime::Error) {
        self.seen.out_of_heap |= error.is::<GcHeapOutOfMemory<()>>();
        self.seen.out_of_stack |= error.downcast_ref() == Some(&Trap::StackOverflow);
        self.seen.events.push(format!("{name}: {}", error.root_cause()));
        if error.is::<ThrownException>() {
            let exception = self.host.store.take_pending_exception();
            self.values(name, vec![Val::ExnRef(exception)]);
        }
    }

    fn values(&mut self, name: &str, values: Vec<Val>) {
        self.seen.events.push(format!("{name}: {}", describe_all(&mut self.host.store, values, DEPTH)));
    }
}

fn describe_all(store: &mut Store<State>, values: Vec<Val>, depth: usize) -> String {
    let Some(depth) = depth.checked_sub(1) else { return "..".to_owned() };
    values.iter().map(|value| describe(store, value, depth) + " ").collect()
}

fn describe(store: &mut Store<State>, value: &Val, depth: usize) -> String {
    match *value {
        Val::FuncRef(Some(function)) => format!("func/{}", function.ty(store).params().len()),
        Val::AnyRef(Some(object)) => describe_object(store, object, depth),
        Val::ExternRef(Some(object)) => {
            format!("extern {:?}", object.data(&*store).unwrap().and_then(|data| data.downcast_ref::<u32>()))
        }
        Val::ExnRef(Some(exception)) => {
            let fields = exception.fields(&mut *store).unwrap().collect();
            format!("exception({})", describe_all(store, fields, depth))
        }
        number_or_null => format!("{number_or_null:?}"),
    }
}

fn describe_object(store: &mut Store<State>, object: Rooted<AnyRef>, depth: usize) -> String {
    let fields = if let Some(object) = object.as_struct(&*store).unwrap() {
        object.fields(&mut *store).unwrap().collect()
    } else if let Some(array) = object.as_array(&*store).unwrap() {
        array.elems(&mut *store).unwrap().take(8).collect()
    } else {
        return format!("{:?}", object.as_i31(&*store).unwrap());
    };
    format!("object({})", describe_all(store, fields, depth))
}

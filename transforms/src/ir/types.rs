//! The type section, with equivalence and subtyping.

use rustc_hash::FxHashMap;
use wasm_encoder::{
    AbstractHeapType, BlockType, CompositeInnerType, CompositeType, Encode, FuncType, HeapType, InstructionSink,
    RefType, SubType, TypeSection, ValType,
};

use super::{TypeId, VALIDATED};

#[derive(Default)]
pub struct Types<'a> {
    /// The input's recursion groups, which are copied as they are.
    input_groups: (u32, &'a [u8]),
    input_len: usize,
    types: Vec<SubType>,
    /// For each type, the first one that is equivalent to it.
    canonical: Vec<TypeId>,
    /// Function types that are final, have no supertype and stand alone in their group.
    plain: FxHashMap<FuncType, TypeId>,
    uses_gc: bool,
    /// The types to write, if not all in their present order.
    pub order: Option<Vec<TypeId>>,
}

/// The four families of references, which share no supertype.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hierarchy {
    Func,
    Extern,
    Any,
    Exn,
}

impl<'a> Types<'a> {
    /// Takes a validated section. `canonical` gives the first equivalent of each type.
    pub fn read(section: wasmparser::TypeSectionReader<'a>, input: &'a [u8], canonical: Vec<TypeId>) -> Self {
        let input_groups = (section.count(), &input[section.original_position()..section.range().end]);
        let mut this = Self { input_groups, input_len: canonical.len(), canonical, ..Self::default() };
        for group in section {
            let group = group.expect(VALIDATED);
            let alone = group.types().len() == 1;
            for ty in group.into_types() {
                let ty = SubType::try_from(ty).expect(VALIDATED);
                match &ty.composite_type.inner {
                    CompositeInnerType::Func(func) if alone && ty.is_final && ty.supertype_idx.is_none() => {
                        let key = this.canonical_signature(func.params(), func.results());
                        this.plain.entry(key).or_insert(TypeId(this.types.len() as u32));
                    }
                    _ => this.uses_gc = true,
                }
                this.types.push(ty);
            }
        }
        this
    }

    /// The contents of the type section.
    pub fn encode(&self) -> Vec<u8> {
        let mut added = TypeSection::new();
        let (input_count, input_bytes) = if let Some(order) = &self.order {
            order.iter().for_each(|id| added.ty().subtype(&self.types[id.0 as usize]));
            (0, &[][..])
        } else {
            self.types[self.input_len..].iter().for_each(|ty| added.ty().subtype(ty));
            self.input_groups
        };
        let mut framed = Vec::new();
        added.encode(&mut framed);
        let mut reader = wasmparser::BinaryReader::new(&framed, 0);
        let mut entries = reader.read_reader().expect(VALIDATED);
        let added_count = entries.read_var_u32().expect(VALIDATED);

        let mut contents = Vec::new();
        (input_count + added_count).encode(&mut contents);
        contents.extend(input_bytes);
        contents.extend(&framed[entries.original_position()..]);
        contents
    }

    pub fn all(&self) -> &[SubType] {
        &self.types
    }

    /// Notes that added code makes an object.
    pub fn require_gc(&mut self) {
        self.uses_gc = true;
    }

    /// Whether the module is known to need the garbage collection proposal.
    pub fn uses_gc(&self) -> bool {
        self.uses_gc
    }

    pub fn definition(&self, id: TypeId) -> &CompositeInnerType {
        &self.types[id.0 as usize].composite_type.inner
    }

    pub fn signature(&self, id: TypeId) -> &FuncType {
        match self.definition(id) {
            CompositeInnerType::Func(func) => func,
            _ => unreachable!("{VALIDATED}"),
        }
    }

    /// The parameters and results of a block.
    pub fn block_signature<'s>(&'s self, ty: &'s BlockType) -> (&'s [ValType], &'s [ValType]) {
        match ty {
            BlockType::Empty => (&[], &[]),
            BlockType::Result(result) => (&[], std::slice::from_ref(result)),
            BlockType::FunctionType(index) => {
                let func = self.signature(TypeId(*index));
                (func.params(), func.results())
            }
        }
    }

    /// The type of a block with these results and no parameters. One with several must have been interned.
    pub fn block_type(&self, results: &[ValType]) -> BlockType {
        match *results {
            [] => BlockType::Empty,
            [result] => BlockType::Result(result),
            _ => BlockType::FunctionType(self.plain[&self.canonical_signature(&[], results)].0),
        }
    }

    /// Prepares for [`block_type`](Self::block_type) of the results of `ty`.
    pub fn intern_results(&mut self, ty: TypeId) {
        let results = self.signature(ty).results().to_vec();
        if results.len() > 1 {
            self.intern(&[], &results);
        }
    }

    /// Whether other types may be subtypes of it.
    pub fn is_extensible(&self, id: TypeId) -> bool {
        !self.types[id.0 as usize].is_final
    }

    /// Finds or adds a function type.
    pub fn intern(&mut self, params: &[ValType], results: &[ValType]) -> TypeId {
        let key = self.canonical_signature(params, results);
        if let Some(&id) = self.plain.get(&key) {
            return id;
        }
        let id = self.add(CompositeInnerType::Func(key.clone()));
        self.plain.insert(key, id);
        id
    }

    /// Adds a final type. One that repeats an earlier type is not recognised as equivalent.
    pub fn add(&mut self, inner: CompositeInnerType) -> TypeId {
        let id = TypeId(self.types.len() as u32);
        self.uses_gc |= !matches!(inner, CompositeInnerType::Func(_));
        let composite_type = CompositeType { inner, shared: false, descriptor: None, describes: None };
        self.types.push(SubType { is_final: true, supertype_idx: None, composite_type });
        self.canonical.push(id);
        id
    }

    pub fn canonical(&self, id: TypeId) -> TypeId {
        self.canonical[id.0 as usize]
    }

    /// The same type, spelled so that equivalent types compare equal.
    pub fn canonical_value(&self, ty: ValType) -> ValType {
        match ty {
            ValType::Ref(RefType { nullable, heap_type: HeapType::Concrete(index) }) => {
                let heap_type = HeapType::Concrete(self.canonical(TypeId(index)).0);
                ValType::Ref(RefType { nullable, heap_type })
            }
            _ => ty,
        }
    }

    fn canonical_signature(&self, params: &[ValType], results: &[ValType]) -> FuncType {
        let canonical = |&ty| self.canonical_value(ty);
        FuncType::new(params.iter().map(canonical), results.iter().map(canonical))
    }

    /// The type and its supertypes, each in canonical form.
    pub fn ancestors(&self, id: TypeId) -> impl Iterator<Item = TypeId> {
        let parent = |id: &TypeId| self.types[id.0 as usize].supertype_idx.map(TypeId);
        std::iter::successors(Some(id), parent).map(|id| self.canonical(id))
    }

    /// The abstract type directly above a defined one; an abstract type itself.
    pub fn abstract_type(&self, heap: HeapType) -> AbstractHeapType {
        match heap {
            HeapType::Abstract { ty, .. } => ty,
            HeapType::Concrete(index) | HeapType::Exact(index) => match self.definition(TypeId(index)) {
                CompositeInnerType::Func(_) => AbstractHeapType::Func,
                CompositeInnerType::Array(_) => AbstractHeapType::Array,
                CompositeInnerType::Struct(_) => AbstractHeapType::Struct,
                CompositeInnerType::Cont(_) => unreachable!("{VALIDATED}"),
            },
        }
    }

    pub fn hierarchy(&self, heap: HeapType) -> Hierarchy {
        use AbstractHeapType as A;
        match self.abstract_type(heap) {
            A::Func | A::NoFunc => Hierarchy::Func,
            A::Extern | A::NoExtern => Hierarchy::Extern,
            A::Exn | A::NoExn => Hierarchy::Exn,
            A::Any | A::Eq | A::Struct | A::Array | A::I31 | A::None => Hierarchy::Any,
            A::Cont | A::NoCont => unreachable!("{VALIDATED}"),
        }
    }

    /// Whether only null has this heap type.
    pub fn is_bottom(&self, heap: HeapType) -> bool {
        use AbstractHeapType as A;
        matches!(self.abstract_type(heap), A::None | A::NoFunc | A::NoExtern | A::NoExn)
    }

    pub fn is_subtype(&self, sub: ValType, sup: ValType) -> bool {
        use AbstractHeapType as A;
        let (ValType::Ref(sub), ValType::Ref(sup)) = (sub, sup) else {
            return sub == sup;
        };
        if (sub.nullable && !sup.nullable) || self.hierarchy(sub.heap_type) != self.hierarchy(sup.heap_type) {
            return false;
        }
        match (sub.heap_type, sup.heap_type) {
            (sub, _) if self.is_bottom(sub) => true,
            (HeapType::Concrete(sub), HeapType::Concrete(sup)) => {
                self.ancestors(TypeId(sub)).any(|ancestor| ancestor == self.canonical(TypeId(sup)))
            }
            (sub, HeapType::Abstract { ty: sup, .. }) => match (self.abstract_type(sub), sup) {
                (_, A::Any) | (A::Struct | A::Array | A::I31, A::Eq) => true,
                (sub, sup) => sub == sup,
            },
            _ => false,
        }
    }
}

pub fn is_defaultable(ty: ValType) -> bool {
    !matches!(ty, ValType::Ref(RefType { nullable: false, .. }))
}

/// Whether it holds the index of a type.
pub fn names_type(ty: ValType) -> bool {
    matches!(ty, ValType::Ref(RefType { heap_type: HeapType::Concrete(_) | HeapType::Exact(_), .. }))
}

pub fn nullable(ty: ValType) -> ValType {
    match ty {
        ValType::Ref(reference) => ValType::Ref(RefType { nullable: true, ..reference }),
        _ => ty,
    }
}

/// Emits zero, or null.
pub fn push_default(code: &mut InstructionSink, ty: ValType) {
    match ty {
        ValType::I32 => code.i32_const(0),
        ValType::I64 => code.i64_const(0),
        ValType::F32 => code.f32_const(0.0.into()),
        ValType::F64 => code.f64_const(0.0.into()),
        ValType::V128 => code.v128_const(0),
        ValType::Ref(reference) => code.ref_null(reference.heap_type),
    };
}

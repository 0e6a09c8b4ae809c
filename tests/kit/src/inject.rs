//! Makes any valid module call `env.pause`, so that there is something to suspend.
//!
//! The module also gains a memory for the buffer, imported as `env.buffers` and exported as [`BUFFER_MEMORY`], which
//! keeps captures away from the memories under test. An [`Injector`] decides what goes where.

use wasm_encoder::reencode::{self, Reencode, utils};
use wasm_encoder::{
    CodeSection, EntityType, ExportKind, ExportSection, Function, ImportSection, InstructionSink, MemoryType, Module,
    SectionId, TypeSection, ValType,
};
use wasmparser::{
    FuncToValidate, FuncValidator, FunctionBody, Operator, Parser, Payload, TypeRef, ValidPayload, Validator,
    ValidatorResources, WasmFeatures,
};

/// The name under which the buffer's memory is exported.
pub const BUFFER_MEMORY: &str = "fermata:buffers";

/// The place just before an instruction.
pub struct Point<'a> {
    /// How many instructions of the function come before it.
    pub index: usize,
    /// How many the function has.
    pub length: usize,
    /// The instruction.
    pub next: &'a Operator<'a>,
    /// The types of the locals and operands here.
    pub validator: &'a FuncValidator<ValidatorResources>,
    /// The index of the memory `env.buffers`.
    pub buffer_memory: u32,
    pause: u32,
}

impl Point<'_> {
    /// Writes a call of `env.pause`, with an argument that tells this point from the others.
    pub fn call_pause<'a, 'b>(&self, code: &'a mut InstructionSink<'b>) -> &'a mut InstructionSink<'b> {
        code.i32_const((self.validator.index() as usize * 10_000 + self.index) as i32).call(self.pause)
    }
}

/// Decides what [`inject`] adds.
pub trait Injector {
    /// Locals for the injected code, which follow each function's own.
    const SCRATCH: &[ValType] = &[];

    /// Writes the code for one point. It has to leave the types on the operand stack as they are.
    fn at(&mut self, point: &Point, code: &mut InstructionSink);

    /// Whether the buffer's memory has 64-bit addresses.
    fn wide_buffer(&self) -> bool {
        false
    }

    /// Whether an export stays.
    fn keeps(&mut self, _export: &wasmparser::Export) -> bool {
        true
    }
}

/// Rewrites a valid binary module. Its custom sections are dropped.
pub fn inject(wasm: &[u8], injector: &mut impl Injector) -> anyhow::Result<Vec<u8>> {
    let mut rewriter = Rewriter { injector, types: 0, pause: 0, buffer_memory: 0, bodies: Vec::new(), has: Vec::new() };
    let mut validator = Validator::new_with_features(WasmFeatures::all());
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        rewriter.has.extend(payload.as_section().map(|(id, _)| id));
        match validator.payload(&payload)? {
            ValidPayload::Func(function, _) => rewriter.bodies.push(function),
            ValidPayload::End(types) => rewriter.types = types.as_ref().core_type_count_in_module(),
            _ => {}
        }
        if let Payload::ImportSection(section) = payload {
            for import in section.into_imports() {
                match import?.ty {
                    TypeRef::Func(_) => rewriter.pause += 1,
                    TypeRef::Memory(_) => rewriter.buffer_memory += 1,
                    _ => {}
                }
            }
        }
    }
    rewriter.bodies.reverse();
    let mut module = Module::new();
    rewriter.parse_core_module(&mut module, Parser::new(0), wasm)?;
    Ok(module.finish())
}

/// The new type and imports come after the module's own.
struct Rewriter<'a, I> {
    injector: &'a mut I,
    types: u32,
    pause: u32,
    buffer_memory: u32,
    /// Those that are still to be written, the next one last.
    bodies: Vec<FuncToValidate<ValidatorResources>>,
    /// The ids of the sections that exist.
    has: Vec<u8>,
}

type Result<T = ()> = std::result::Result<T, reencode::Error>;

impl<I: Injector> Rewriter<'_, I> {
    fn add_type(&self, types: &mut TypeSection) {
        types.ty().function([ValType::I32], [ValType::I32]);
    }

    fn add_imports(&self, imports: &mut ImportSection) {
        let memory64 = self.injector.wide_buffer();
        imports.import("env", "pause", EntityType::Function(self.types));
        let memory = MemoryType { minimum: 1, maximum: None, memory64, shared: false, page_size_log2: None };
        imports.import("env", "buffers", memory);
    }

    fn add_export(&self, exports: &mut ExportSection) {
        exports.export(BUFFER_MEMORY, ExportKind::Memory, self.buffer_memory);
    }

    /// Whether the section is missing, and has to be written now because `next` must follow it.
    fn is_due(&mut self, section: SectionId, next: Option<SectionId>) -> bool {
        use SectionId::{Code, Data, DataCount, Element, Export, Import, Start, Type};
        let follows = match section {
            Export => matches!(next, None | Some(Start | Element | DataCount | Code | Data)),
            Import => next != Some(Type),
            _ => true,
        };
        let is_due = follows && !self.has.contains(&section.into());
        self.has.extend(is_due.then_some(u8::from(section)));
        is_due
    }
}

impl<I: Injector> Reencode for Rewriter<'_, I> {
    type Error = std::convert::Infallible;

    fn function_index(&mut self, function: u32) -> Result<u32> {
        Ok(function + u32::from(function >= self.pause))
    }

    fn memory_index(&mut self, memory: u32) -> Result<u32> {
        Ok(memory + u32::from(memory >= self.buffer_memory))
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, section: wasmparser::TypeSectionReader) -> Result {
        utils::parse_type_section(self, types, section).map(|()| self.add_type(types))
    }

    fn parse_import_section(
        &mut self,
        imports: &mut ImportSection,
        section: wasmparser::ImportSectionReader,
    ) -> Result {
        utils::parse_import_section(self, imports, section).map(|()| self.add_imports(imports))
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: wasmparser::ExportSectionReader,
    ) -> Result {
        utils::parse_export_section(self, exports, section).map(|()| self.add_export(exports))
    }

    fn parse_export(&mut self, exports: &mut ExportSection, export: wasmparser::Export) -> Result {
        if self.injector.keeps(&export) { utils::parse_export(self, exports, export) } else { Ok(()) }
    }

    fn parse_custom_section(&mut self, _: &mut Module, _: wasmparser::CustomSectionReader) -> Result {
        Ok(())
    }

    fn intersperse_section_hook(
        &mut self,
        module: &mut Module,
        _: Option<SectionId>,
        next: Option<SectionId>,
    ) -> Result {
        if self.is_due(SectionId::Type, next) {
            let mut types = TypeSection::new();
            self.add_type(&mut types);
            module.section(&types);
        }
        if self.is_due(SectionId::Import, next) {
            let mut imports = ImportSection::new();
            self.add_imports(&mut imports);
            module.section(&imports);
        }
        if self.is_due(SectionId::Export, next) {
            let mut exports = ExportSection::new();
            self.add_export(&mut exports);
            module.section(&exports);
        }
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody) -> Result {
        let mut validator = self.bodies.pop().expect("one for each body").into_validator(Default::default());
        validator.read_locals(&mut body.get_binary_reader())?;
        let mut locals = Vec::new();
        for run in body.get_locals_reader()? {
            let (count, ty) = run?;
            locals.push((count, self.val_type(ty)?));
        }
        locals.extend(I::SCRATCH.iter().map(|&ty| (1, ty)));
        let mut function = Function::new(locals);

        let operators = body.get_operators_reader()?.into_iter().collect::<wasmparser::Result<Vec<_>>>()?;
        let (length, pause, buffer_memory) = (operators.len(), self.pause, self.buffer_memory);
        for (index, next) in operators.into_iter().enumerate() {
            let point = Point { index, length, next: &next, validator: &validator, buffer_memory, pause };
            self.injector.at(&point, &mut function.instructions());
            validator.op(body.range().start, &next)?;
            function.instruction(&self.instruction(next)?);
        }
        code.function(&function);
        Ok(())
    }
}

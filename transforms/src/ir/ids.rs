//! Index types, so that a function is never mistaken for a type.

use std::ops::{Deref, DerefMut, Index, IndexMut};

/// A function's place in [`Module::functions`](super::Module::functions).
///
/// It equals the function's index in the input, and stays fixed until the module is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FuncId(pub u32);

/// An index in the type section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u32);

/// One value for each function.
#[derive(Clone, Debug)]
pub struct PerFunction<T>(Vec<T>);

impl<T> PerFunction<T> {
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = FuncId> + ExactSizeIterator + use<T> {
        (0..self.0.len() as u32).map(FuncId)
    }

    pub fn entries(&self) -> impl Iterator<Item = (FuncId, &T)> {
        self.ids().zip(&self.0)
    }

    pub fn reserve(&mut self, more: usize) {
        self.0.reserve_exact(more);
    }

    pub fn push(&mut self, value: T) -> FuncId {
        self.0.push(value);
        FuncId(self.0.len() as u32 - 1)
    }

    pub fn map<U>(&self, convert: impl FnMut(&T) -> U) -> PerFunction<U> {
        self.0.iter().map(convert).collect()
    }
}

impl<T> Default for PerFunction<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<T> for PerFunction<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<T> Deref for PerFunction<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for PerFunction<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T> Index<FuncId> for PerFunction<T> {
    type Output = T;

    fn index(&self, id: FuncId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<FuncId> for PerFunction<T> {
    fn index_mut(&mut self, id: FuncId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}

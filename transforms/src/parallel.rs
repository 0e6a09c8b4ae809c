//! rayon's parallel iterators, or without the `parallel` feature ordinary ones under the same names.

#[cfg(feature = "parallel")]
pub use rayon::prelude::*;

#[cfg(not(feature = "parallel"))]
pub trait Sequential: IntoIterator + Sized {
    fn into_par_iter(self) -> Self::IntoIter {
        self.into_iter()
    }

    fn map_init<S, R>(self, init: impl Fn() -> S, map: impl Fn(&mut S, Self::Item) -> R) -> impl Iterator<Item = R> {
        let mut scratch = init();
        self.into_iter().map(move |item| map(&mut scratch, item))
    }
}

#[cfg(not(feature = "parallel"))]
impl<T: IntoIterator> Sequential for T {}

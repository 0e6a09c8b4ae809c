//! Sets of locals that cost in proportion to what they hold, not to how many locals there are.

use smallvec::SmallVec;

use crate::ir::Local;

/// Non-empty words of a bit set, each with its position, in ascending order.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct LocalSet(SmallVec<[(u32, u64); 2]>);

impl LocalSet {
    /// The word that holds a local, and its bit there.
    pub fn place(local: Local) -> (u32, u64) {
        (local.0 / 64, 1 << (local.0 % 64))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|(_, bits)| bits.count_ones() as usize).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = Local> {
        self.0.iter().flat_map(|&(word, bits)| {
            let remaining = std::iter::successors(Some(bits), |bits| Some(bits & (bits - 1)).filter(|&bits| bits != 0));
            remaining.map(move |bits| Local(word * 64 + bits.trailing_zeros()))
        })
    }

    pub fn contains(&self, local: Local) -> bool {
        let (word, bit) = Self::place(local);
        self.word(word) & bit != 0
    }

    pub fn insert(&mut self, local: Local) {
        let (word, bit) = Self::place(local);
        self.insert_word(word, bit);
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, local: Local) -> bool {
        let (word, bit) = Self::place(local);
        let Some(position) = self.find(word).ok().filter(|&position| self.0[position].1 & bit != 0) else {
            return false;
        };
        self.0[position].1 ^= bit;
        if self.0[position].1 == 0 {
            self.0.remove(position);
        }
        true
    }

    pub fn words(&self) -> &[(u32, u64)] {
        &self.0
    }

    pub fn insert_word(&mut self, word: u32, bits: u64) {
        match self.find(word) {
            Ok(position) => self.0[position].1 |= bits,
            Err(position) if bits != 0 => self.0.insert(position, (word, bits)),
            Err(_) => {}
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|&(word, bits)| self.insert_word(word, bits));
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.masked(|word| other.word(word))
    }

    pub fn without(&self, other: &Self) -> Self {
        self.masked(|word| !other.word(word))
    }

    pub fn shared_len(&self, other: &Self) -> usize {
        self.0.iter().map(|&(word, bits)| (bits & other.word(word)).count_ones() as usize).sum()
    }

    fn masked(&self, mask: impl Fn(u32) -> u64) -> Self {
        Self(self.0.iter().map(|&(word, bits)| (word, bits & mask(word))).filter(|&(_, bits)| bits != 0).collect())
    }

    fn word(&self, word: u32) -> u64 {
        self.find(word).map_or(0, |position| self.0[position].1)
    }

    fn find(&self, word: u32) -> Result<usize, usize> {
        self.0.binary_search_by_key(&word, |&(word, _)| word)
    }
}

impl Clone for LocalSet {
    /// The derived one would copy word by word.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl FromIterator<Local> for LocalSet {
    fn from_iter<I: IntoIterator<Item = Local>>(locals: I) -> Self {
        let mut set = Self::default();
        locals.into_iter().for_each(|local| set.insert(local));
        set
    }
}

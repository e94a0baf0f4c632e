//! A partition's name as a number carries it.

/// How many bytes lie in the name itself: enough for a UUID.
const SHORT: usize = 40;

/// A partition's name, or none. A copy shares nothing with its original, so threads that take
/// numbers write to no common reference count. Only a long name allocates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionName {
    /// A short name, and zeros after it.
    short: [u8; SHORT],
    length: usize,
    long: Option<Box<str>>,
}

impl PartitionName {
    /// A copy of `name`.
    pub fn new(name: Option<&str>) -> PartitionName {
        let (name, mut short) = (name.unwrap_or_default(), [0; SHORT]);
        let room = short.get_mut(..name.len()).map(|room| room.copy_from_slice(name.as_bytes()));
        PartitionName { short, length: name.len(), long: room.is_none().then(|| name.into()) }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_bytes()).ok().filter(|name| !name.is_empty())
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.long.as_ref().map_or_else(|| &self.short[..self.length], |long| long.as_bytes())
    }

    #[inline(always)]
    pub(crate) fn write_to(&self, out: &mut Vec<u8>) {
        match &self.long {
            Some(long) => out.extend_from_slice(long.as_bytes()),
            None => crate::format::append_start(out, &self.short, self.length),
        }
    }
}

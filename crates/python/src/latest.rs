//! A value that is made anew after a fork.
//!
//! It takes no lock, since a child could inherit that while it is held. Earlier values are kept:
//! a child must not drop what it shares with threads that it lacks.

use once_cell::race::OnceBox;

pub(crate) struct Latest<T>(OnceBox<(T, Latest<T>)>);

impl<T> Default for Latest<T> {
    fn default() -> Latest<T> {
        Latest(OnceBox::new())
    }
}

impl<T> Latest<T> {
    /// The last value, if there is any.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.end().0
    }

    /// The last value if it `is_usable`, and otherwise a new one. Of callers who make one at the
    /// same time, all get the first.
    pub async fn get_or_make<Error>(
        &self,
        is_usable: impl Fn(&T) -> bool,
        make: impl Future<Output = Result<T, Error>>,
    ) -> Result<&T, Error> {
        let (last, end) = self.end();
        if let Some(last) = last.filter(|last| is_usable(last)) {
            return Ok(last);
        }
        let made = make.await?;
        Ok(&end.0.get_or_init(|| Box::new((made, Latest::default()))).0)
    }

    #[inline]
    fn end(&self) -> (Option<&T>, &Latest<T>) {
        let (mut last, mut end) = (None, self);
        while let Some((value, later)) = end.0.get() {
            (last, end) = (Some(value), later);
        }
        (last, end)
    }
}

//! Checks billions of IDs for duplicates, by holding them as runs of consecutive IDs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Consecutive IDs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// IDs of different series, such as two periods, never collide.
    pub series: u64,
    /// The lowest ID.
    pub first: i64,
    /// How many there are; may be 0.
    pub count: u64,
}

impl Run {
    /// Appends `id`. If it does not follow on, this begins anew with it, and returns what it was.
    #[inline]
    pub fn extend(&mut self, series: u64, id: i64) -> Option<Run> {
        if self.series == series && self.first.wrapping_add_unsigned(self.count) == id {
            self.count += 1;
            return None;
        }
        Some(std::mem::replace(self, Run { series, first: id, count: 1 }))
    }
}

/// A set of IDs that counts those it is given again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Listed", into = "Listed")]
pub struct Runs {
    /// From series and first ID to last ID. No two runs overlap or adjoin.
    runs: BTreeMap<(u64, i64), i64>,
    duplicates: u64,
}

impl Runs {
    /// How many times an ID was added that was already there.
    pub fn duplicates(&self) -> u64 {
        self.duplicates
    }

    /// How many IDs were added, duplicates included.
    pub fn ids(&self) -> u64 {
        self.duplicates + self.iter().map(|run| run.count).sum::<u64>()
    }

    /// Adds another set, and its count of duplicates.
    pub fn merge(&mut self, other: &Runs) {
        self.duplicates += other.duplicates;
        self.extend(other.iter());
    }

    /// Adds a run.
    pub fn insert(&mut self, Run { series, first, count }: Run) {
        let Some(span) = count.checked_sub(1) else { return };
        let last = first.saturating_add_unsigned(span);
        let (mut low, mut high) = (first, last);
        let reach = (series, i64::MIN)..=(series, last.saturating_add(1));
        while let Some((&(_, start), &end)) = self.runs.range(reach.clone()).next_back()
            && end >= first.saturating_sub(1)
        {
            let (from, to) = (start.max(first), end.min(last));
            if from <= to {
                self.duplicates += from.abs_diff(to) + 1;
            }
            (low, high) = (low.min(start), high.max(end));
            self.runs.remove(&(series, start));
        }
        self.runs.insert((series, low), high);
    }

    fn iter(&self) -> impl Iterator<Item = Run> {
        self.runs.iter().map(|(&(series, first), &last)| Run {
            series,
            first,
            count: first.abs_diff(last) + 1,
        })
    }
}

impl Extend<Run> for Runs {
    fn extend<Each: IntoIterator<Item = Run>>(&mut self, runs: Each) {
        runs.into_iter().for_each(|run| self.insert(run));
    }
}

/// The form in which a set passes between processes.
#[derive(Serialize, Deserialize)]
struct Listed {
    runs: Vec<Run>,
    duplicates: u64,
}

impl From<Runs> for Listed {
    fn from(set: Runs) -> Listed {
        Listed { runs: set.iter().collect(), duplicates: set.duplicates }
    }
}

impl From<Listed> for Runs {
    fn from(Listed { runs, duplicates }: Listed) -> Runs {
        let mut set = Runs { duplicates, ..Runs::default() };
        set.extend(runs);
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn duplicates_are_counted_as_by_a_set_of_single_ids() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut halves, mut singles) = ([Runs::default(), Runs::default()], Vec::new());
            for _ in 0..random.usize(..30) {
                let (series, first, count) = (random.u64(..2), random.i64(0..99), random.u64(..12));
                halves[random.usize(..2)].insert(Run { series, first, count });
                singles.extend((first..).take(count as usize).map(|id| (series, id)));
            }
            let [mut all, other] = halves;
            all.merge(&serde_json::from_value(serde_json::to_value(other).unwrap()).unwrap());
            let repeated = singles.len() - singles.iter().collect::<HashSet<_>>().len();
            let expected = (singles.len() as u64, repeated as u64);
            assert_eq!((all.ids(), all.duplicates()), expected, "seed {seed}");
        }
    }

    #[test]
    fn interleaved_ids_end_up_as_one_run() {
        let mut set = Runs::default();
        let ids = (0..100).step_by(2).chain((1..100).step_by(2));
        set.extend(ids.map(|first| Run { series: 0, first, count: 1 }));
        assert_eq!(set.iter().collect::<Vec<_>>(), [Run { series: 0, first: 0, count: 100 }]);
    }
}

//! Where a message is kept, at a provider that addresses mail by folder and number.
//!
//! A message's id never changes. Its locations do: another client can move it, copy it or renumber its folder.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::Direction;

/// The flag of a message that is only in the junk folder.
pub const JUNK_FLAG: &str = "it is in the junk folder";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locator {
    pub folder: String,
    /// Changes when the folder is renumbered, which makes all its older locators void.
    pub generation: u32,
    pub number: u32,
}

/// One copy of a message, with its state at the provider.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub locator: Locator,
    pub filing: Filing,
    pub unread: bool,
    pub answered: bool,
}

/// A message with several copies counts as the first of these that any copy is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Filing {
    Kept,
    Junk,
    Trash,
}

/// A mirrored message, as its provider needs it named.
#[derive(Clone, Debug, Default)]
pub struct Remote {
    pub id: String,
    pub direction: Direction,
    /// Empty at a provider that finds mail by its id.
    pub locators: Vec<Locator>,
}

/// What a change of ours did to a message's locations.
#[derive(Debug, Default)]
pub struct Relocation {
    pub gone: Vec<Locator>,
    /// Locations that are new, or whose state is new.
    pub found: Vec<Location>,
}

/// The state of all mail in one folder.
#[derive(Debug)]
pub struct Census {
    pub folder: String,
    pub generation: u32,
    /// The census says nothing about this number and higher ones.
    pub below: u32,
    /// All of the folder has been listed in this generation, so locations of other generations can go.
    pub is_fully_listed: bool,
    /// A message that leaves this folder for no known one counts as deleted.
    pub leaving_deletes: bool,
    pub filing: Filing,
    pub present: Numbers,
    pub unread: Numbers,
    pub answered: Numbers,
    /// Mail that is marked for deletion, and so counts as trash.
    pub deleted: Numbers,
}

impl Census {
    /// What has become of `known`, which is a location in this folder; `None` if it is gone.
    pub fn update(&self, known: &Location) -> Option<Location> {
        let Locator { generation, number, .. } = known.locator;
        if generation != self.generation {
            return (!self.is_fully_listed).then(|| known.clone());
        }
        if number >= self.below {
            return Some(known.clone());
        }
        self.present.contains(number).then(|| Location {
            locator: known.locator.clone(),
            filing: if self.deleted.contains(number) { Filing::Trash } else { self.filing },
            unread: self.unread.contains(number),
            answered: self.answered.contains(number),
        })
    }
}

/// A set of message numbers. As text it is `1:5,9`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Numbers(Vec<RangeInclusive<u32>>);

impl Numbers {
    fn of_ranges(mut ranges: Vec<RangeInclusive<u32>>) -> Numbers {
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        Numbers(ranges)
    }

    pub fn contains(&self, number: u32) -> bool {
        let index = self.0.partition_point(|range| *range.end() < number);
        self.0.get(index).is_some_and(|range| range.contains(&number))
    }

    /// In rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }
}

impl FromIterator<u32> for Numbers {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Numbers {
        Numbers::of_ranges(numbers.into_iter().map(|number| number..=number).collect())
    }
}

impl FromStr for Numbers {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> Result<Numbers, Self::Err> {
        let range = |part: &str| {
            let (one, other) = part.split_once(':').unwrap_or((part, part));
            let (one, other): (u32, u32) = (one.parse()?, other.parse()?);
            Ok(one.min(other)..=one.max(other))
        };
        text.split(',').map(range).collect::<Result<_, _>>().map(Numbers::of_ranges)
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let part = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}:{last}"),
        };
        f.write_str(&self.0.iter().map(part).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_may_overlap_and_run_backwards() {
        assert_eq!("9,5:1,3:6,7".parse::<Numbers>().unwrap().to_string(), "1:7,9");
    }

    proptest! {
        #[test]
        fn a_set_holds_exactly_its_numbers_and_reads_back(list in prop::collection::vec(1..40u32, 1..30)) {
            let numbers: Numbers = list.iter().copied().collect();
            prop_assert!((0..42).all(|number| numbers.contains(number) == list.contains(&number)));
            prop_assert_eq!(numbers.to_string().parse::<Numbers>().unwrap(), numbers);
        }
    }
}

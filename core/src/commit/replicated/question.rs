//! A request's conditions on the leader: the indexes answer for what is committed, and the frames for the rest.

use std::sync::Arc;

use crate::batch::Preconditions;
use crate::commit::unique::Claims;
use crate::commit::{Doors, Judge, Outcome};
use crate::format::frame::Frame;
use crate::read::ReadView;
use crate::{Duplicate, Result};

/// A request's conditions.
#[derive(Clone, Debug)]
pub struct Question(Arc<Asked>);

#[derive(Debug)]
struct Asked {
    conditions: Preconditions,
    /// The numbers of the conditions on keys, in the order of the keys.
    by_key: Vec<u32>,
    claims: Claims,
    doors: Doors,
}

impl Question {
    pub(super) fn new(conditions: Preconditions, claims: Claims, doors: Doors) -> Self {
        let mut by_key: Vec<_> = (0..conditions.keys.len() as u32).collect();
        by_key.sort_unstable_by_key(|&number| &conditions.keys[number as usize].0);
        Self(Arc::new(Asked { conditions, by_key, claims, doors }))
    }
}

impl Asked {
    fn expecting<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = usize> {
        let key_of = |number: &u32| &self.conditions.keys[*number as usize].0[..];
        let from_key = self.by_key[self.by_key.partition_point(|number| key_of(number) < key)..].iter();
        from_key.take_while(move |number| key_of(number) == key).map(|&number| number as usize)
    }
}

/// What the records before an offset say to a question.
#[derive(Clone, Debug)]
pub struct Findings {
    asked: Arc<Asked>,
    judge: Box<Judge>,
    /// The archive has failed it.
    is_unanswerable: bool,
}

impl Findings {
    /// Of a log with no record.
    pub fn none(Question(asked): Question) -> Self {
        let judge = Judge::with_claims(&asked.conditions, asked.claims.clone(), asked.doors.clone()).into();
        Self { judge, asked, is_unanswerable: false }
    }

    /// Of all that is committed on this node.
    pub(crate) fn look_up(reads: &ReadView, question: Question) -> Result<Self> {
        let mut found = Self::none(question);
        match found.judge.search(reads, &found.asked.conditions, &[], &reads.visible()) {
            Err(error) if error.is_of_archive() => Ok(Self { is_unanswerable: true, ..found }),
            searched => searched.map(|()| found),
        }
    }

    /// The outcome, if no later frame can change it.
    pub fn failure(&self) -> Option<Outcome> {
        self.is_unanswerable.then_some(Outcome::Unanswerable)
    }

    pub fn as_of(&self) -> u64 {
        self.judge.as_of()
    }

    /// Takes in the frame that begins at [`Self::as_of`].
    pub fn absorb(&mut self, frame: &Frame<'_>) {
        let asked = &*self.asked;
        frame.each().for_each(|record| self.judge.take_in(&asked.conditions, record, |key| asked.expecting(key)));
    }

    /// Whether they have to be looked up again.
    pub fn is_outdated(&self) -> bool {
        self.judge.is_outdated()
    }

    /// Why the request is not to be written whole, if it is not.
    pub fn objection(&self) -> Option<Outcome> {
        match self.judge.objection(&self.asked.conditions)? {
            // It is shorter.
            Outcome::Thinned { duplicates, .. } if self.asked.claims.batch_len() == 1 => {
                duplicates.first().map(|&Duplicate { offset, .. }| Outcome::Duplicate { offset })
            }
            objection => Some(objection),
        }
    }
}

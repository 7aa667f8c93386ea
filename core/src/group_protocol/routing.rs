//! Which member a record belongs to. Every member computes this alike, so the rules are part of the format.

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::stored::{Generation, GroupPosition};

/// How a record was sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Route<'a> {
    /// From [`Self::hash`].
    pub key: Option<u64>,
    pub to: Option<&'a [u8]>,
    pub is_broadcast: bool,
}

pub(crate) trait Routed: Clone {
    fn offset(&self) -> u64;

    fn route(&self) -> Route<'_>;

    fn size_bytes(&self) -> usize;

    /// Whether it is a dead letter that was given back. Such a record has no place in its lane's order.
    fn is_redriven(&self) -> bool;
}

impl Route<'_> {
    #[inline]
    pub fn hash(key: &[u8]) -> u64 {
        xxh3_64(key)
    }

    /// Records of one lane are delivered one at a time, in order. Unless the group is ordered, they go to one member.
    #[inline]
    pub(super) fn lane(&self, is_ordered: bool) -> Option<u64> {
        if is_ordered { Some(0) } else { self.key.map(|key| self.to.map_or(key, |to| xxh3_64_with_seed(to, key))) }
    }
}

/// The active members of one generation, oldest first.
struct RoutingTable {
    places: Vec<Target>,
    /// The last place with each name.
    named: HashMap<Box<[u8]>, usize>,
}

struct Target {
    /// It follows from the name, so a member that restarts under its name gets the same keys.
    seed: u64,
    taken_before: u64,
}

impl RoutingTable {
    fn new<'a>(shares: impl Iterator<Item = (&'a str, u64)>) -> Self {
        let (mut places, mut named, mut counts) = (Vec::new(), HashMap::default(), HashMap::<&str, u64>::default());
        for (name, taken_before) in shares {
            let namesakes = counts.entry(name).or_default();
            let seed = xxh3_64_with_seed(name.as_bytes(), *namesakes);
            *namesakes += 1;
            named.insert(name.as_bytes().into(), places.len());
            places.push(Target { seed, taken_before });
        }
        Self { places, named }
    }

    /// With an `asker`, a key that is another's gives any other place, which takes far fewer hashes.
    #[inline]
    fn pick(&self, route: &Route<'_>, is_ordered: bool, turn: &mut u64, asker: Option<usize>) -> Option<usize> {
        if self.places.is_empty() {
            return None;
        }
        if let Some(&named) = route.to.and_then(|to| self.named.get(to)) {
            return Some(named);
        }
        // Rendezvous hashing: a change of members moves only the keys that it has to.
        let weight = |key: u64, at: usize| (xxh3_64_with_seed(&key.to_le_bytes(), self.places[at].seed), at);
        match (route.key, asker) {
            _ if is_ordered => Some(0),
            (Some(key), Some(asker)) => {
                let own = weight(key, asker);
                (0..self.places.len()).find(|&at| weight(key, at) > own).or(Some(asker))
            }
            (Some(key), None) => (0..self.places.len()).max_by_key(|&at| weight(key, at)),
            (None, _) => {
                let picked = *turn % self.places.len() as u64;
                *turn = picked + 1;
                Some(picked as usize)
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recipient {
    Assignee(usize),
    /// No assignee is active.
    Nobody,
    /// An earlier generation took the record.
    Predecessor,
    Everybody,
}

pub(super) struct Router {
    layers: Vec<RoutingTable>,
    layers_end: u64,
    present: RoutingTable,
    /// The assignee of each place in the present table.
    active: Vec<usize>,
    is_ordered: bool,
    turns_from: u64,
    out_of_turn: Vec<(u64, u64)>,
}

impl Router {
    pub fn new(generation: &Generation, is_ordered: bool) -> Self {
        let assignees = &generation.assignees;
        let active: Vec<_> = (0..assignees.len()).filter(|&assignee| assignees[assignee].is_active).collect();
        let layers = generation.layers.iter();
        Self {
            layers_end: layers.clone().flatten().map(|share| share.taken_before).max().unwrap_or(0),
            layers: layers
                .map(|layer| RoutingTable::new(layer.iter().map(|share| (&*share.name, share.taken_before))))
                .collect(),
            present: RoutingTable::new(active.iter().map(|&assignee| (&*assignees[assignee].config.name, 0))),
            active,
            is_ordered,
            turns_from: generation.turns_from,
            out_of_turn: generation.out_of_turn.clone(),
        }
    }

    pub fn active(&self) -> &[usize] {
        &self.active
    }

    /// Before this, only a record's route tells whether a member that was ahead has taken it.
    pub fn layers_end(&self) -> u64 {
        self.layers_end
    }

    #[inline]
    fn is_out_of_turn(&self, offset: u64) -> bool {
        offset < self.turns_from || self.out_of_turn.iter().any(|&(from, to)| (from..to).contains(&offset))
    }

    /// Finds the owner of the first record at or after a position, and moves the position past it.
    #[inline]
    pub fn pass(&self, position: &mut GroupPosition, offset: u64, route: &Route<'_>) -> Recipient {
        self.pass_for(None, position, offset, route)
    }

    /// The same for the assignee at a place among the active ones. It can be wrong about which of the others it is.
    #[inline]
    pub fn pass_for(
        &self,
        asker: Option<usize>,
        position: &mut GroupPosition,
        offset: u64,
        route: &Route<'_>,
    ) -> Recipient {
        position.offset = offset + 1;
        if route.is_broadcast {
            return Recipient::Everybody;
        }
        let key = route.key.or_else(|| self.is_out_of_turn(offset).then(|| Route::hash(&offset.to_le_bytes())));
        let route = &Route { key, ..*route };
        let Some((turn, earlier_turns)) = position.turns.split_last_mut() else { return Recipient::Nobody };
        for (layer, turn) in self.layers.iter().zip(earlier_turns).take_while(|_| offset < self.layers_end) {
            let place = layer.pick(route, self.is_ordered, turn, None);
            if place.is_some_and(|place| offset < layer.places[place].taken_before) {
                return Recipient::Predecessor;
            }
        }
        let place = self.present.pick(route, self.is_ordered, turn, asker);
        place.map_or(Recipient::Nobody, |place| Recipient::Assignee(self.active[place]))
    }

    /// The active assignee that gets a record when the round robin's count is `turn`.
    #[inline]
    pub fn assignee_for(&self, route: &Route<'_>, turn: &mut u64) -> Option<usize> {
        self.present.pick(route, self.is_ordered, turn, None).map(|place| self.active[place])
    }

    /// The assignee that a record has to go to. `None` if it can go to any, or none is active.
    pub fn owner_of(&self, route: &Route<'_>) -> Option<usize> {
        let mut turn = 0;
        self.assignee_for(route, &mut turn).filter(|_| turn == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(names: &[&str]) -> RoutingTable {
        RoutingTable::new(names.iter().map(|&name| (name, 0)))
    }

    /// The picks follow from the formula in `docs/internals/format.md`. Stored progress relies on them, so they never change.
    #[test]
    fn keys_go_to_the_members_that_format_1_gives_them() {
        let short = ["", "a", "k", "orders/1", "orders/2", "orders/3", "orders/42", "usérs/7"];
        // XXH3 treats each range of lengths in its own way.
        let long = [format!("customer-{:016}", 1), "x".repeat(200), "y".repeat(300), "z".repeat(4096)];
        let keys: Vec<_> = short.into_iter().chain(long.iter().map(String::as_str)).collect();
        for (names, expected) in [
            (&["a", "b"][..], [0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1]),
            (&["a", "b", "c"], [2, 1, 2, 2, 0, 1, 0, 0, 0, 1, 1, 1]),
            (&["c", "a", "b"], [0, 2, 0, 0, 1, 2, 1, 1, 1, 2, 2, 2]),
            (&["a", "c"], [1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1]),
            (&["w", "w", "w"], [0, 1, 1, 1, 0, 2, 1, 0, 2, 2, 1, 2]),
            (&["w", "a", "w", "é", "w"], [0, 2, 2, 2, 1, 4, 2, 0, 1, 1, 3, 1]),
        ] {
            let (table, mut turn) = (table(names), 7);
            let routes = keys.iter().map(|key| Route { key: Some(Route::hash(key.as_bytes())), ..Route::default() });
            let picks: Vec<_> = routes.map(|route| table.pick(&route, false, &mut turn, None).unwrap()).collect();
            for (key, owner) in keys.iter().zip(&picks) {
                let route = Route { key: Some(Route::hash(key.as_bytes())), ..Route::default() };
                let claims = |&asker: &usize| table.pick(&route, false, &mut 0, Some(asker)) == Some(asker);
                assert!((0..names.len()).filter(claims).eq([*owner]));
            }
            assert_eq!((picks, turn), (expected.to_vec(), 7), "among {names:?}");
        }
    }

    #[test]
    fn a_name_comes_before_order_and_order_before_a_key_and_only_the_rest_take_turns() {
        let table = table(&["w", "a", "w", "é", "w"]);
        for (to, is_ordered, key, expected) in [
            (Some("w"), true, Some("k"), (4, 7)),
            (Some("a"), false, Some("k"), (1, 7)),
            (Some("absent"), true, Some("k"), (0, 7)),
            (Some("absent"), false, Some("orders/2"), (1, 7)),
            (Some("absent"), false, None, (2, 3)),
            (None, false, None, (2, 3)),
        ] {
            let route =
                Route { key: key.map(str::as_bytes).map(Route::hash), to: to.map(str::as_bytes), is_broadcast: false };
            let mut turn = 7;
            let pick = table.pick(&route, is_ordered, &mut turn, None).unwrap();
            assert_eq!((pick, turn), expected, "to {to:?}, ordered {is_ordered}, key {key:?}");
        }
    }
}

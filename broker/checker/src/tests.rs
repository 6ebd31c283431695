use crate::{History, Outcome, Place, Violation};

fn at(offset: i64) -> Place {
    Place { partition: 0, offset }
}

/// One idempotent producer sent a, b, c and d: a and c were acknowledged, and d was refused.
fn history() -> History<char> {
    let mut history = History::default();
    for value in "abcd".chars() {
        history.sent(value, Some(1));
    }
    history.acknowledged(&'a', at(0)).unwrap();
    history.acknowledged(&'c', at(2)).unwrap();
    history.failed(&'d').unwrap();
    history
}

/// A log with one letter at each offset, or a space for none.
fn log(letters: &str) -> impl Iterator<Item = (i64, char)> {
    (0..).zip(letters.chars()).filter(|(_, value)| *value != ' ')
}

#[test]
fn an_unknown_write_may_be_stored_or_not() {
    assert_eq!(history().read_partition(0, log("abc")), Ok(()));
    assert_eq!(history().read_partition(0, log("a c")), Ok(()));
}

#[test]
fn each_bad_log_is_named() {
    let cases = [
        ("ab", Violation::Lost { value: 'c', place: at(2) }),
        ("a b", Violation::Replaced { place: at(2), first: 'c', second: 'b' }),
        ("abcc", Violation::Repeated { value: 'c', first: at(2), second: at(3) }),
        ("a cb", Violation::Reordered { earlier: 'b', later: 'c', partition: 0 }),
        ("abcd", Violation::RefusedYetStored { value: 'd', place: at(3) }),
        ("abcz", Violation::Invented { value: 'z', place: at(3) }),
    ];
    for (letters, violation) in cases {
        assert_eq!(history().read_partition(0, log(letters)), Err(violation));
    }
}

#[test]
fn what_was_read_must_stay() {
    let mut history = history();
    history.read(&'b', at(1)).unwrap();
    assert_eq!(history.failed(&'b'), Err(Violation::RefusedYetStored { value: 'b', place: at(1) }));
    let verdict = history.read_partition(0, log("a c"));
    assert_eq!(verdict, Err(Violation::Vanished { value: 'b', place: at(1) }));
}

#[test]
fn a_reader_must_move_forward() {
    let verdict = history().read_partition(0, [(0, 'a'), (2, 'c'), (2, 'c')]);
    assert_eq!(verdict, Err(Violation::ReadBackwards { place: at(2), previous: 2 }));
}

#[test]
fn a_partition_left_out_of_a_reading_is_lost() {
    assert_eq!(history().read_topic([]), Err(Violation::Lost { value: 'a', place: at(0) }));
}

#[test]
fn only_idempotent_writes_are_held_to_order_and_uniqueness() {
    let mut history = history();
    history.sent('x', None);
    history.sent('y', None);
    assert_eq!(history.read_partition(0, log("abcyxx")), Ok(()));
}

#[test]
fn retention_excuses_only_what_is_before_the_start() {
    let mut history = history();
    history.expired_before(at(2));
    assert_eq!(history.read_partition(0, log("  c")), Ok(()));
    assert_eq!(history.read_partition(0, []), Err(Violation::Lost { value: 'c', place: at(2) }));
}

#[test]
fn offsets_may_not_go_down() {
    let mut history = history();
    history.latest_offset(at(3)).unwrap();
    history.latest_offset(at(3)).unwrap();
    history.group_offset("one", at(2)).unwrap();
    history.group_offset("other", at(1)).unwrap();
    let message = history.latest_offset(at(2)).unwrap_err().to_string();
    assert_eq!(message, "the latest offset of partition 0 went down from 3 to 2");
    history.group_offset("one", at(1)).unwrap_err();
}

/// A plain write of p, then x and y in transaction 7, which ends as told.
fn transacted(outcome: Option<Outcome>) -> History<char> {
    let mut history = History::default();
    history.sent('p', None);
    history.sent_in('x', 1, 7);
    history.sent_in('y', 1, 7);
    for (offset, value) in log("pxy") {
        history.acknowledged(&value, at(offset)).unwrap();
    }
    outcome.inspect(|outcome| history.transaction(7, *outcome).unwrap());
    history
}

fn read_committed(history: &mut History<char>, letters: &str) -> Result<(), Violation<char>> {
    history.read_committed_topic(log(letters).map(|(offset, value)| (at(offset), value)))
}

#[test]
fn a_transaction_shows_whole_or_not_at_all() {
    let torn = |missing| Err(Violation::Torn { transaction: 7, missing });
    let uncommitted = || Err(Violation::Uncommitted { value: 'x', place: at(1) });
    let cases = [
        (Some(Outcome::Committed), "pxy", Ok(())),
        (Some(Outcome::Committed), "p", torn('x')),
        (Some(Outcome::Committed), " xy", Err(Violation::Lost { value: 'p', place: at(0) })),
        (Some(Outcome::Unknown), "pxy", Ok(())),
        (Some(Outcome::Unknown), "p", Ok(())),
        (Some(Outcome::Unknown), "px", torn('y')),
        (Some(Outcome::Aborted), "p", Ok(())),
        (Some(Outcome::Aborted), "pxy", uncommitted()),
        (None, "pxy", uncommitted()),
    ];
    for (outcome, letters, verdict) in cases {
        assert_eq!(read_committed(&mut transacted(outcome), letters), verdict, "{outcome:?}");
    }
}

#[test]
fn a_transaction_that_was_shown_has_committed_for_good() {
    let mut history = transacted(Some(Outcome::Unknown));
    history.read_committed(&'x', at(1)).unwrap();
    history.transaction(7, Outcome::Unknown).unwrap();
    assert!(read_committed(&mut history, "p").is_err());
    let verdict = history.transaction(7, Outcome::Aborted);
    assert_eq!(verdict, Err(Violation::Undecided { transaction: 7 }));
}

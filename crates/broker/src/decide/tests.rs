//! The table of `machine`, row by row. Each test sets a state up, and follows the steps from it.

use super::{
    LastLease, View,
    ceiling::Room,
    machine::next_step,
    record,
    step::{Event, Facts, Goal, Need, Notes, Place, Step},
};
use crate::{
    Alteration, Cause, Definition, Period, Rules,
    header::SqlHeader,
    record::{Record, StoredFloor},
    store::{
        AppendOnlyFile, Cell, CounterId, LedgerId, Lineage, Scan, Server, Snapshot, Timeline, Write,
    },
};

fn redis(process: &str, file: AppendOnlyFile) -> Option<Server> {
    let (replication, process) = (process.to_owned(), process.to_owned());
    let lineage = Lineage { replication, process, followed: 0, reloads: Some(0) };
    Some(Server { lineage, inherited: false, file, replaceable: false })
}

fn file_of(writers: &str) -> AppendOnlyFile {
    AppendOnlyFile::Trusted { writers: writers.into(), is_slow: false }
}

fn timeline(number: u64, is_synchronous: bool) -> Option<Timeline> {
    Some(Timeline { tables: "tables".to_owned(), number, is_synchronous, was_standby: true })
}

fn empty(server: Option<Server>) -> Snapshot {
    Snapshot {
        now: 0,
        server,
        timeline: None,
        record: None,
        registered: true,
        cell: Cell::default(),
    }
}

/// One counter in a store and perhaps a ledger, and one client.
#[derive(Clone)]
struct World {
    store: Snapshot,
    ledger: Option<Snapshot>,
    ledger_id: LedgerId,
    cached: Option<Record>,
    last_lease: Option<LastLease>,
    known_floor: Option<i64>,
    floor: Option<i64>,
}

impl World {
    /// A sequence from which this client has leased 1 to 10, and nothing more is granted.
    fn in_use(mut store: Snapshot, ledger: Option<Snapshot>) -> World {
        let mut record = Record::new(Definition::new("n")).revised();
        record.lineage = store.server.as_ref().map(|server| server.lineage.clone());
        store.record = Some(record);
        let mut world = World {
            store,
            ledger,
            ledger_id: LedgerId(1),
            cached: None,
            last_lease: None,
            known_floor: None,
            floor: None,
        };
        world.lease();
        world
    }

    fn lone(file: AppendOnlyFile) -> World {
        World::in_use(empty(redis("first", file)), None)
    }

    fn with_ledger() -> World {
        World::in_use(empty(redis("first", AppendOnlyFile::Off)), Some(empty(None)))
    }

    /// Leases ten IDs, and returns the first.
    fn lease(&mut self) -> i64 {
        assert_eq!(self.steps().last().map(String::as_str), Some("done"));
        let (after, guard) =
            (self.store.cell.value.unwrap(), self.store.cell.guard.clone().unwrap());
        let end = *self.store.cell.value.insert(after + 10);
        let floor_epoch = self.store.record.as_ref().unwrap().floor_epoch;
        self.last_lease = Some(LastLease {
            end,
            ceiling: end,
            run: Some(guard.run),
            floor_epoch,
            epoch_has_ended: false,
        });
        self.cached.clone_from(&self.store.record);
        after + 1
    }

    fn forget_client(&mut self) {
        (self.cached, self.last_lease) = (None, None);
    }

    /// The steps towards room for ten IDs, up to the one that ends the call. Reads are left out.
    fn steps(&mut self) -> Vec<String> {
        let (mut notes, mut names) = (Notes::default(), Vec::new());
        loop {
            assert!(names.len() < 30, "{names:?}");
            let step = self.step(&notes);
            let name = match &step {
                Step::Write(place, write, event) | Step::Create(place, write, event) => {
                    self.apply(*place, write);
                    if let Event::Joined(revision) | Event::Repaired { revision, .. } = *event {
                        notes.merged = Some(revision);
                    }
                    notes.is_fenced |= *event == Event::Fenced;
                    describe(*place, write, *event)
                }
                Step::TakeGrant(_, writes) => {
                    self.apply(Place::Ledger, &writes[0]);
                    self.apply(Place::Store, &writes[1]);
                    "take grant".to_owned()
                }
                Step::AwaitGrant(grant) => {
                    notes.awaited = Some((*grant, 1000));
                    "await grant".to_owned()
                }
                Step::Announce(epoch) => {
                    notes.announced = Some(*epoch);
                    "announce".to_owned()
                }
                Step::AwaitReports(wait) => {
                    self.ledger.iter_mut().chain([&mut self.store]).for_each(|at| at.now += wait);
                    "await reports".to_owned()
                }
                Step::Sync(synced) => {
                    notes.synced = Some(*synced);
                    "sync".to_owned()
                }
                Step::Done(view) => {
                    return [names, vec![if view.is_some() { "done" } else { "absent" }.into()]]
                        .concat();
                }
                Step::NeedFloor(stop) => {
                    return [names, vec![format!("need floor: {}", stop.cause.code())]].concat();
                }
                last => return [names, vec![format!("{last:?}")]].concat(),
            };
            names.push(name);
        }
    }

    fn step(&self, notes: &Notes) -> Step {
        let id = CounterId::of("n");
        let epoch =
            self.ledger.as_ref().unwrap_or(&self.store).record.as_ref().map(|r| r.floor_epoch);
        let room = Room { needed: 10, wanted: 10, step: 10, reserve: 0 };
        let goal = Goal {
            room,
            may_wait: true,
            floor: epoch.zip(self.floor.map(Some)),
            ..Goal::default()
        };
        let mut facts = Facts {
            id: id.clone(),
            has_ledger: self.ledger.is_some(),
            own_time: 0,
            cached: self.cached.clone(),
            last_lease: self.last_lease,
            known_floor: self.known_floor,
            compared: None,
            store: self.store.clone(),
            ledger_id: None,
            ledger: None,
            header: None,
            scans: None,
        };
        let scan = |at: &Snapshot| {
            let cells = at.cell.guard.iter().map(|_| (id.clone(), at.cell.clone())).collect();
            Scan { cells, whole: true }
        };
        loop {
            match next_step(&facts, &goal, notes).0 {
                Step::Read(Need::Header) => facts.header = Some(SqlHeader::default()),
                Step::Read(Need::Scans) => {
                    facts.scans = self.ledger.as_ref().map(|l| (scan(&self.store), scan(l)))
                }
                Step::Read(_) => {
                    (facts.ledger_id, facts.ledger) = (Some(self.ledger_id), self.ledger.clone())
                }
                step => return step,
            }
        }
    }

    fn apply(&mut self, place: Place, write: &Write) {
        let at =
            if place == Place::Ledger { self.ledger.as_mut().unwrap() } else { &mut self.store };
        for each in &write.counters {
            at.cell = each.change.apply(&at.cell).expect("nobody else writes");
        }
        at.record = write.record.clone().or(at.record.take());
    }
}

fn describe(place: Place, write: &Write, event: Event) -> String {
    let what = match event {
        Event::Doubted(cause) => format!("doubt {}", cause.code()),
        Event::Resumed(resumed) => format!("resume {}", resumed.cause.code()),
        Event::Fenced => "fence".to_owned(),
        Event::Joined(_) => "join".to_owned(),
        Event::Repaired { stopped_by, .. } => {
            format!("repair, stopped: {}", stopped_by.map_or("no", Cause::code))
        }
        Event::None | Event::MirroredAfterLoss if write.record.is_some() => "record".to_owned(),
        Event::None | Event::MirroredAfterLoss => "counter".to_owned(),
    };
    if place == Place::Ledger { format!("ledger {what}") } else { what }
}

#[test]
fn a_sound_counter_only_gets_room() {
    assert_eq!(World::in_use(empty(None), None).steps(), ["done"]);
    assert_eq!(World::lone(AppendOnlyFile::Off).steps(), ["counter", "done"]);
    assert_eq!(World::lone(file_of("")).steps(), ["counter", "sync", "counter", "done"]);
    assert_eq!(World::with_ledger().steps(), ["take grant", "done"]);
}

#[test]
fn a_flush_without_a_ledger_waits_for_reports_and_a_floor() {
    let mut world = World::lone(AppendOnlyFile::Off);
    (world.store.record, world.store.cell) = Default::default();
    let mut unremembered = world.clone();
    unremembered.forget_client();
    assert_eq!(unremembered.steps(), ["absent"]);

    assert_eq!(
        world.steps(),
        ["doubt keys_lost", "announce", "record", "counter", "need floor: keys_lost"]
    );
    world.floor = Some(3);
    assert_eq!(world.clone().steps(), ["await reports", "resume keys_lost", "counter", "done"]);
    assert_eq!(world.lease(), 11, "the report counts, since it lies above the floor");
}

#[test]
fn a_restart_resumes_only_from_the_servers_own_file() {
    for (file, first) in [
        (file_of("first"), "record"),
        (file_of("another"), "doubt new_lineage"),
        (AppendOnlyFile::Off, "doubt new_lineage"),
    ] {
        let mut world = World::lone(file_of(""));
        (world.store.server, world.store.cell.value) = (redis("second", file), Some(2));
        world.forget_client();
        assert_eq!(world.clone().steps()[0], first);
        if first == "record" {
            assert_eq!(world.lease(), 11);
        }
    }
}

#[test]
fn a_lost_registry_a_reload_and_a_lost_value_each_need_a_floor() {
    type Fault = fn(&mut World);
    let faults: [(Fault, &str); 3] = [
        (|world| world.store.cell.value = None, "need floor: keys_lost"),
        (
            |world| world.store.server.as_mut().unwrap().lineage.reloads = Some(1),
            "doubt new_lineage",
        ),
        (
            |world| {
                world.store.record.as_mut().unwrap().definition.partitioned = true;
                world.store.registered = false;
            },
            "doubt keys_lost",
        ),
    ];
    for (fault, first) in faults {
        let mut world = World::lone(AppendOnlyFile::Off);
        fault(&mut world);
        let name = match world.step(&Notes::default()) {
            Step::Write(place, write, event) => describe(place, &write, event),
            _ => world.steps().remove(0),
        };
        assert_eq!(name, first);
    }
}

#[test]
fn a_promotion_needs_a_floor_unless_commits_were_synchronous() {
    for (was_synchronous, first) in [(true, "record"), (false, "doubt new_lineage")] {
        let mut world =
            World::in_use(Snapshot { timeline: timeline(1, was_synchronous), ..empty(None) }, None);
        world.store.timeline = timeline(2, true);
        assert_eq!(world.steps()[0], first);
    }
}

#[test]
fn a_counter_behind_its_client_stops_the_sequence() {
    let mut world = World::in_use(empty(None), None);
    world.store.cell.value = Some(9);
    assert_eq!(world.steps()[0], "doubt rollback");
}

#[test]
fn a_counter_is_raised_to_its_floor() {
    let mut world = World::in_use(empty(None), None);
    world.store.record.as_mut().unwrap().floor =
        Some(StoredFloor { above: 500, through: Period::NONE });
    assert_eq!(world.lease(), 501);
}

#[test]
fn a_counter_is_raised_to_a_floor_that_only_its_client_remembers() {
    let sql = World::in_use(empty(None), None);
    for mut world in [sql, World::lone(file_of("")), World::with_ledger()] {
        world.known_floor = Some(500);
        assert_eq!(world.lease(), 501);
    }
}

#[test]
fn a_sequence_joins_a_ledger_without_a_gap() {
    let mut world = World::lone(AppendOnlyFile::Off);
    world.ledger = Some(empty(None));
    assert_eq!(world.clone().steps(), ["record", "ledger join", "record", "take grant", "done"]);
    assert_eq!(world.lease(), 11);
}

#[test]
fn a_failover_with_a_ledger_begins_a_new_run_above_every_grant() {
    let mut world = World::with_ledger();
    (world.store.server, world.store.cell.value) = (redis("second", AppendOnlyFile::Off), Some(2));
    world.forget_client();
    assert_eq!(world.clone().steps(), ["record", "resume new_lineage", "take grant", "done"]);
    assert_eq!(world.lease(), 11);
}

#[test]
fn only_the_right_ledger_may_grant() {
    let world = World::with_ledger();
    assert_eq!(World { ledger: None, ..world.clone() }.steps(), ["Refuse(NoLedger)"]);
    assert_eq!(World { ledger_id: LedgerId(2), ..world }.steps(), ["Refuse(OtherLedger)"]);
}

#[test]
fn a_grant_that_redis_has_forgotten_is_not_put_in_force_again() {
    let mut world = World::with_ledger();
    let backup = world.store.clone();
    world.lease();
    world.store = backup;
    world.forget_client();
    assert_eq!(world.clone().steps(), ["await grant", "resume rollback", "take grant", "done"]);
    assert_eq!(world.lease(), 21);
}

#[test]
fn a_ledger_that_went_back_is_raised_from_redis_only_if_that_is_whole() {
    let mut world = World::with_ledger();
    let backup = world.ledger.clone();
    world.lease();
    world.ledger = backup;
    world.forget_client();

    let mut restarted = world.clone();
    restarted.store.server = redis("second", AppendOnlyFile::Off);
    let steps = restarted.steps();
    assert!(steps.contains(&"ledger repair, stopped: rollback".to_owned()), "{steps:?}");
    assert_eq!(steps.last().unwrap(), "need floor: rollback");

    assert_eq!(
        world.clone().steps(),
        ["fence", "ledger repair, stopped: no", "record", "take grant", "done"]
    );
    assert_eq!(world.lease(), 21);
}

#[test]
fn a_grant_on_its_way_cannot_reach_redis_once_a_repair_reads_the_counters() {
    let mut world = World::with_ledger();
    let backup = world.ledger.clone();
    world.lease();
    let Step::TakeGrant(_, writes) = world.step(&Notes::default()) else { panic!("no grant") };
    let [_, late] = *writes;
    let can_arrive = |world: &World| world.store.record.as_ref().unwrap().revision == late.revision;
    assert!(can_arrive(&world));

    world.ledger = backup;
    world.forget_client();
    let Step::Write(place, write, _) = world.step(&Notes::default()) else { panic!("no write") };
    world.apply(place, &write);
    assert!(!can_arrive(&world));
}

#[test]
fn a_first_floor_leaves_a_period_in_doubt_that_has_begun_in_a_pending_zone() {
    let evening = Snapshot { now: 17 * 3_600_000, ..empty(None) };
    let daily =
        Rules::new(&Definition::new("n").format("{yyyyMMdd}-{seq}").timezone("UTC")).unwrap();
    let tokyo = Alteration::Timezone("Asia/Tokyo".to_owned());
    let altered = daily.altered(&tokyo, evening.now, daily.period(evening.now)).unwrap();
    for (rules, last) in [(daily, "1970-01-01"), (altered, "1970-01-02")] {
        let record = Record::new(rules.definition().clone());
        let view = View::new(&CounterId::of("n"), &evening, record).unwrap();
        let answered = record::answered(&view, record::doubted(&view, Cause::Rollback), 0);
        assert_eq!(answered.doubt.unwrap().through.to_string(), last);
    }
}

//! Altering a sequence that is in use.

use super::Broker;
use crate::{
    Alteration, Definition, Millis, Rules,
    decide::{View, record, step::Depth, succession},
    error::{Error, Result, invalid},
    record::Record,
};

/// How long before a period begins a client may lease from it, in milliseconds.
pub const LEAD: Millis = 5000;

impl Broker {
    /// Alters a sequence, and returns its new definition.
    pub async fn alter(&self, name: &str, alteration: Alteration) -> Result<Definition> {
        self.find(name).await?;
        let before = self.in_service(name, self.settle_record(name, Depth::LastWord).await?)?;
        self.check_room(&before, &altered(&before, &alteration)?).await?;
        let with = |view: &View, definition| {
            let original = view.record.original.clone();
            let original = original.or_else(|| Some(Box::new(view.record.definition.clone())));
            Record { definition, original, ..view.record.clone() }
        };
        let after = self
            .amend(name, |view| Ok(with(view, altered(view, &alteration)?.definition().clone())));
        let after = after.await?;
        // Leases went on between the check and the write. Those since then obey the new limit.
        let now = View { rules: before.rules.clone(), ..after.clone() };
        if let Err(refusal @ Error::Invalid(_)) = self.check_room(&now, &after.rules).await {
            let undo = match alteration {
                Alteration::Max(_) => Alteration::Max(before.record.definition.max),
                _ => Alteration::Format(before.record.definition.format.unwrap_or_default()),
            };
            self.amend(name, |view| Ok(with(view, altered(view, &undo)?.definition().clone())))
                .await?;
            return Err(refusal);
        }
        Ok(after.record.definition)
    }

    /// Refuses new rules that end beneath what a counter of an open period has leased.
    async fn check_room(&self, view: &View, new: &Rules) -> Result<()> {
        let is_lower = |period| new.limit(period) < view.rules.limit(period);
        if !is_lower(view.current_period()) {
            return Ok(());
        }
        let scan = self.scan(view).await?;
        if let Some(cause) =
            record::open_doubt(view).filter(|_| succession::is_in_doubt(view, &scan))
        {
            return Err(self.needs_floor(view, cause, None, None));
        }
        let (first, current) = (view.first_open(), view.current_period());
        let open = scan.cells.iter().filter(|(id, _)| id.period >= first && is_lower(id.period));
        let leased =
            open.map(|(id, cell)| (succession::last_leased(&view.record, cell), id.period));
        let floor = (view.record.floor_in(current), current);
        match leased.chain([floor]).filter(|&(value, period)| value > Some(new.limit(period))).max()
        {
            Some((Some(value), period)) => invalid!(
                "sequence \"{}\" has been leased up to {value}, so it cannot end at {}",
                view.id.sequence,
                new.limit(period)
            ),
            _ => Ok(()),
        }
    }
}

fn altered(view: &View, alteration: &Alteration) -> Result<Rules> {
    if view.record.manifest.is_some() {
        return Err(Error::conflict(
            &view.id.sequence,
            "has a manifest, which decides its maximum",
        ));
    }
    let rules = view.rules.altered(alteration, view.now, view.current_period())?;
    succession::check_altered(view, &rules).map(|()| rules)
}

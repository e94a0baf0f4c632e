//! How errors tell the way out: as a command that can be pasted, with this client's own store.

use idlease_broker::{Advice, Broker, DEFAULT_PREFIX, Definition};

/// The options of `idlease create` that give this definition, each after a space.
///
/// ```
/// let orders = idlease_client::Definition::new("orders").format("O-{seq:6}");
/// assert_eq!(idlease_client::options_of(&orders), " --format 'O-{seq:6}'");
/// ```
pub fn options_of(definition: &Definition) -> String {
    let Definition { start, max, format, timezone, reset, stride, offset, .. } = definition;
    let options = [
        (*start != 1).then(|| format!(" --start {start}")),
        (*max != i64::MAX).then(|| format!(" --max {max}")),
        format.as_ref().map(|format| format!(" --format {}", shell_word(format))),
        timezone.as_ref().map(|zone| format!(" --timezone {}", shell_word(zone))),
        reset.map(|reset| format!(" --reset {reset}")),
        definition.year_starts.as_ref().map(|day| format!(" --year-starts {}", shell_word(day))),
        definition.backdate.as_ref().map(|days| format!(" --backdate {}", shell_word(days))),
        definition.scrambled.then(|| " --scrambled".to_owned()),
        definition.partitioned.then(|| " --partitioned".to_owned()),
        (definition.folds_partitions() == Some(false)).then(|| " --exact-partitions".to_owned()),
        definition.strict.then(|| " --strict".to_owned()),
        (*stride != 1).then(|| format!(" --stride {stride} --offset {offset}")),
    ];
    options.into_iter().flatten().collect()
}

pub(crate) fn advise(advice: &Advice, broker: &Broker) -> String {
    let idlease = program(broker);
    match *advice {
        Advice::Describe(definition) => format!("{}{}", definition.name, options_of(definition)),
        Advice::GiveFloor { definition, partition, may_be_new } => {
            give_floor(&idlease, definition, partition, may_be_new)
        }
        Advice::Automate { can_add_ledger: false } => {
            "To recover automatically, add a floor hook".into()
        }
        Advice::Automate { can_add_ledger: true } => "To recover automatically next time, add a \
            floor hook or a ledger (--ledger URL). Recover first: a ledger that is added now knows \
            none of these IDs. If this Redis has a ledger already, pass that instead"
            .into(),
        Advice::PassLedger => {
            "pass --ledger URL (for the source of an import, --from-ledger), or call .ledger(url)"
                .into()
        }
        Advice::UseOtherLedger => format!(
            "use that one. Only if it is lost for good, or was replaced by this one before a \
             failover, stop its clients and run `{idlease} init`, which rebuilds it here from Redis"
        ),
        Advice::UseSqlStore => match broker.ledger() {
            Some(ledger) => format!("pass --store {}, and no --ledger", shell_word(ledger.url())),
            None => "pass --store with a sqlite:, postgres:// or mysql:// URL".into(),
        },
        Advice::SetUp => format!(
            "If it is new, run `{idlease} init` once, or call .init(). If it is not, check the URL, \
             the folder, the mount and the prefix. If it is lost, run `{idlease} recover \
             --restored`, which makes it anew and asks for floors"
        ),
        Advice::ExplainCopy if broker.ledger().is_none() => format!(
            "If it comes from a backup, run `{idlease} recover --restored`. If it has moved whole, or \
             is a copy for staging, run `{idlease} recover --nothing-lost`"
        ),
        Advice::ExplainCopy => format!(
            "A copy needs a Redis of its own: pass that as --store, and run `recover --nothing-lost`. \
             If the ledger has moved whole, run `{idlease} recover --nothing-lost`; if it comes from \
             a backup, `{idlease} recover --restored`"
        ),
        Advice::GoThroughRedis(name) => format!(
            "use that Redis, with this database as --ledger. If that Redis is out of use for good, \
             run `{idlease} recover {name} --from FILE`"
        ),
        Advice::GiveDefinition(name) => format!(
            "give `recover {name}` the options that it was created with, or --start 1 if it had \
             none (in the library, .start(1))"
        ),
        Advice::RecoverBeforeImport(name) => format!(
            "if it was, run `{idlease} recover {name} --from FILE` with its options. If not, run \
             `{idlease} recover --nothing-lost`. Then import again"
        ),
        Advice::GivePosition(name) => format!(
            "Find the position of the last code in use, counting from 1, and run `{idlease} recover \
             {name} --above POSITION`. If no draw is known, load the codes again with that --above"
        ),
        Advice::NamePartitions(name) => format!(
            "name one with --partition, give all numbers in use with `recover {name} --from FILE`, \
             or confirm with --all-partitions"
        ),
        Advice::GiveAllNumbers(name) => {
            format!("give all numbers in use, with `{idlease} recover {name} --from FILE`")
        }
    }
}

fn give_floor(
    idlease: &str,
    definition: &Definition,
    partition: Option<&str>,
    may_be_new: bool,
) -> String {
    let name = &definition.name;
    let (ids, highest) =
        if definition.format.is_some() { ("numbers", "NUMBER") } else { ("IDs", "ID") };
    let options = options_of(definition);
    let (if_new, spelled_out) = match may_be_new {
        true => (
            format!("If it is new, run `{idlease} create {name}{options}`. If not, list"),
            if options.is_empty() { " --start 1" } else { &options },
        ),
        false => ("List".to_owned(), ""),
    };
    let one = partition.map(|partition| format!(" --partition={}", shell_word(partition)));
    let one = one.unwrap_or_default();
    let by_list = format!(
        "{if_new} the {ids} in use, one a line, and run `{idlease} recover {name} --from \
         FILE{spelled_out}`"
    );
    if definition.scrambled || definition.backdate.is_some() {
        return by_list;
    }
    format!(
        "{by_list}; or give the highest, with `{idlease} recover {name} --above \
         {highest}{one}{spelled_out}`"
    )
}

/// The command, with the options that lead to this broker's store.
fn program(broker: &Broker) -> String {
    let ledger = broker.ledger().map(|ledger| format!(" --ledger {}", shell_word(ledger.url())));
    let prefix = Some(broker.prefix()).filter(|&prefix| prefix != DEFAULT_PREFIX);
    let prefix = prefix.map(|prefix| format!(" --prefix {prefix}"));
    let (ledger, prefix) = (ledger.unwrap_or_default(), prefix.unwrap_or_default());
    format!("idlease --store {}{ledger}{prefix}", shell_word(broker.store().url()))
}

/// `text` as one word of a POSIX shell command.
fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "_-.:/+,@".contains(c)) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_word_stays_one_word() {
        assert_eq!(shell_word("redis://host:1"), "redis://host:1");
        assert_eq!(shell_word("it's $(x)"), r"'it'\''s $(x)'");
    }
}

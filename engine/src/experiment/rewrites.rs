//! A side's own texts for some of the queries or scripts.

use super::script_source::ScriptSource;
use super::side::Side;
use super::workload::Workload;
use crate::script::{Action, Names, Script, words_of};
use crate::{bad_input, words};
use anyhow::Result;
use std::borrow::Cow;

/// A rewrite may add or drop these, and its other statements still pair up with the original's.
const UNPAIRED: [&str; 8] = ["set", "reset", "begin", "start", "commit", "end", "rollback", "abort"];

impl ScriptSource {
    /// A script goes by its file's name alone.
    fn stands_in_for(&self, original: &ScriptSource) -> bool {
        match (self.query.is_some(), original.query.is_some()) {
            (true, true) => self.name == original.name,
            (false, false) => self.file_name() == original.file_name(),
            _ => false,
        }
    }
}

impl Workload {
    /// With the side's own texts, and the original's names, weights and parameters.
    pub fn on(&self, side: &Side) -> Cow<'_, Workload> {
        let mut own = Cow::Borrowed(self);
        for (place, original) in self.scripts.iter().enumerate() {
            if let Some(rewrite) = side.rewrites.iter().find(|it| it.stands_in_for(original)) {
                own.to_mut().scripts[place].text.clone_from(&rewrite.text);
            }
        }
        own
    }

    pub fn is_rewritten_on(&self, side: &Side) -> bool {
        matches!(self.on(side), Cow::Owned(_))
    }

    /// For each command that the side runs, the original's that it stands for. Statements pair up from the last.
    pub fn originals_on(&self, side: &Side) -> Vec<Option<usize>> {
        let parse = |workload: &Workload| {
            Vec::from_iter(workload.scripts.iter().flat_map(|it| it.parse(&mut Names::new())))
        };
        let (mut all, mut first) = (Vec::new(), 0);
        let own = self.on(side);
        for ((original, rewritten), (a, b)) in
            parse(self).iter().zip(parse(&own)).zip(self.scripts.iter().zip(&own.scripts))
        {
            let mut places = Vec::from_iter(
                (0..rewritten.commands.len()).map(|place| (a.text == b.text).then_some(first + place)),
            );
            for (from, to) in paired(&rewritten).rev().zip(paired(original).rev()) {
                places[from] = Some(first + to);
            }
            all.extend(places);
            first += original.commands.len();
        }
        all
    }
}

fn paired(script: &Script) -> impl DoubleEndedIterator<Item = usize> {
    (0..script.commands.len()).filter(|place| match &script.commands[*place].action {
        Action::Sql(sql) => {
            words_of(sql.text()).next().is_some_and(|first| !UNPAIRED.contains(&first.as_str()))
        }
        _ => false,
    })
}

/// Refuses a rewrite that would replace nothing, or would not get the same values. A lone one needs no matching name.
pub(super) fn fit(side: &mut Side, workloads: &[Workload]) -> Result<()> {
    let originals = Vec::from_iter(workloads.iter().flat_map(|workload| &workload.scripts));
    if let ([rewrite], [original]) = (&mut side.rewrites[..], &originals[..]) {
        (rewrite.name, rewrite.query) =
            (original.name.clone(), original.query.as_ref().map(|_| Default::default()));
    }
    for rewrite in &side.rewrites {
        let name = &rewrite.name;
        let Some(original) = originals.iter().find(|it| rewrite.stands_in_for(it)) else {
            let meant = words::closest(name, originals.iter().map(|it| it.name.as_str()));
            let hint = meant.map_or("a rewrite has the name of the file that it replaces".to_owned(), |it| {
                format!("did you mean {it}?")
            });
            return Err(bad_input!("{name} replaces nothing in the workload\nhint: {hint}"));
        };
        let draws = |source: &ScriptSource| {
            let script = source.parse(&mut Names::new()).map_err(|error| bad_input!("{error}"))?;
            let sets = script
                .commands
                .iter()
                .filter(|it| matches!(it.action, Action::Set(..) | Action::SetDigits(..)));
            let sets = Vec::from_iter(sets.map(|it| it.first_line.split_whitespace().collect::<String>()));
            anyhow::Ok((script.parameters_to_draw().len(), sets))
        };
        match (draws(rewrite)?, draws(original)?) {
            ((own, _), (wanted, _)) if own != wanted => {
                return Err(bad_input!(
                    "the rewrite of {name} has {}, and the original has {wanted}\nhint: it gets the original's values, so use the same $1, $2 and so on",
                    words::count(own, "parameter")
                ));
            }
            (own, wanted) if own != wanted => {
                return Err(bad_input!(
                    "the rewrite of {name} has other \\set lines than the original\nhint: keep them as they are, so that both draw the same values"
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

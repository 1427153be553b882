//! In words, the place in a plan where the extra time goes.

use crate::analysis::culprit::Culprit;
use crate::analysis::{Analysis, ComparedStatement, JudgedCase};
use crate::store::{Execution, PlanNode};
use crate::words::{self, quoted};

/// Of a script's statements, those that changed most.
const MOST_STATEMENTS: usize = 2;

pub fn millis(ms: f64) -> String {
    words::micros(ms * 1e3)
}

/// For a side that is faster or slower.
pub fn sentences(analysis: &Analysis, case: &JudgedCase, side: usize) -> Vec<String> {
    let (mut statements, sides) = (case.statements(side), &analysis.run.header.experiment.sides);
    let is_alone = statements.len() == 1;
    statements.sort_by(|a, b| b.change_in_ms().abs().total_cmp(&a.change_in_ms().abs()));
    let largest = statements.first().map_or(0.0, |it| it.change_in_ms().abs());
    statements.retain(|it| it.change_in_ms().abs() >= largest / 4.0);
    let names = [0, side].map(|side| quoted(&sides[side].name));
    let told = statements.iter().filter_map(|it| sentence(it, &names, is_alone));
    told.take(MOST_STATEMENTS).collect()
}

fn sentence(statement: &ComparedStatement, names: &[String; 2], is_alone: bool) -> Option<String> {
    let (costly, culprit) = statement.culprit()?;
    let ([slow, quick], plans) = ([costly, 1 - costly].map(|it| &names[it]), statement.executions());
    let (own_plan, other_plan) = (&*plans[costly], &*plans[1 - costly]);
    let place = if is_alone { String::new() } else { format!("In {}, ", statement.place) };
    let beside = |what: &str, part: fn(&Execution) -> f64| {
        format!(
            "{place}{slow} spends the extra time {what}: {} against {}.",
            millis(part(own_plan)),
            millis(part(other_plan))
        )
    };
    Some(match culprit {
        Culprit::Planning => beside("on planning", |it| it.planning_ms),
        Culprit::Compiling => beside("on JIT compilation", |it| it.jit_ms),
        Culprit::Triggers => beside("in triggers", |it| it.trigger_ms),
        Culprit::Node { own, counterpart, is_on_both, by_buffers } => {
            let what = if by_buffers { "reads the extra buffers" } else { "spends the extra time" };
            let other = match counterpart.map(|it| (own_plan.name_of(own), other_plan.name_of(it), it)) {
                Some((.., it)) if is_on_both => {
                    let cache = cache_above(other_plan, it).filter(|_| cache_above(own_plan, own).is_none());
                    let how = cache
                        .map_or("has too".to_owned(), |cache| format!("runs less often, under a {cache}"));
                    format!("which {quick} {how} ({})", figures(other_plan, it, by_buffers))
                }
                Some((_, name, it)) => {
                    format!("where {quick} has {name} ({})", figures(other_plan, it, by_buffers))
                }
                None => format!("which {quick} does without"),
            };
            format!(
                "{place}{slow} {what} in {} ({}), {other}.",
                own_plan.name_of(own),
                figures(own_plan, own, by_buffers)
            )
        }
    })
}

/// A node that keeps the rows of those below it, and so spares them their repeats.
fn cache_above(plan: &Execution, place: usize) -> Option<&str> {
    let above = std::iter::successors(plan.parent(place), |it| plan.parent(*it)).map(|it| &plan.nodes[it]);
    let mut repeated =
        above.filter(|node| node.loops > plan.nodes[place].loops).map(|node| node.title.as_str());
    repeated.find(|title| ["Memoize", "Materialize"].contains(title))
}

fn figures(plan: &Execution, place: usize, by_buffers: bool) -> String {
    let node: &PlanNode = &plan.nodes[place];
    let inner = plan
        .children(place)
        .last()
        .filter(|_| node.title.starts_with("Nested Loop"))
        .map(|it| &plan.nodes[it]);
    let loops = inner.unwrap_or(node).loops.filter(|loops| *loops >= 10.0);
    let parts = [
        if by_buffers {
            Some(format!("{} buffers", words::whole(node.buffers as f64)))
        } else {
            node.ms.map(millis)
        },
        loops.map(|loops| format!("{} loops", words::whole(loops))),
        (node.temp_buffers > plan.children(place).map(|it| plan.nodes[it].temp_buffers).sum())
            .then(|| "on disk".to_owned()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

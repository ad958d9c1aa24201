//! Whether a device takes one op, and if not, why.

use super::facts::{Answer, Case};
use super::graph::Graph;
use super::profile::{Profile, Rule};
use super::requirement::{Atom, Each, Fact, Relation, Requirement, Subject, Term, Test};
use crate::ir::Op;
use crate::ops;
use rustc_hash::FxHashMap;

pub struct Support<'p> {
    pub profile: &'p Profile,
    pub has_followers: bool,
    /// By whether the op is custom, and its name.
    rules: FxHashMap<(bool, &'p str), Vec<&'p Rule>>,
}

fn either(choices: &[String]) -> String {
    match choices.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => format!("only {}", choices.concat()),
    }
}

fn key(op: &Op) -> (bool, &str) {
    match op.name == ops::CUSTOM {
        true => (true, ops::short_name(op)),
        false => (false, op.name.strip_prefix("tfl.").unwrap_or(&op.name)),
    }
}

fn subjects(op: &Op, each: Each) -> impl Iterator<Item = Subject> {
    let operands = if each == Each::Result { 0 } else { op.operands.len() };
    let results = if each == Each::Operand { 0 } else { op.results.len() };
    (0..operands).map(Subject::Operand).chain((0..results).map(Subject::Result))
}

impl<'p> Support<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let mut rules: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for rule in &profile.rules {
            for (is_custom, names) in [(false, &rule.ops), (true, &rule.custom_ops)] {
                for name in names {
                    rules.entry((is_custom, name.as_str())).or_default().push(rule);
                }
            }
        }
        Self {
            profile,
            rules,
            has_followers: profile.rules.iter().any(|rule| rule.follows_readers),
        }
    }

    pub fn follows_readers(&self, op: &Op) -> bool {
        self.rules.get(&key(op)).is_some_and(|rules| rules.iter().any(|rule| rule.follows_readers))
    }

    /// The reason is what was found, then `; ` and what the device takes.
    pub fn check(&self, graph: &Graph, op: &Op) -> Result<(), String> {
        let (device, (is_custom, name)) = (self.profile.title(), key(op));
        let Some(rules) = self.rules.get(&(is_custom, name)) else {
            let kind = if is_custom { "custom op" } else { "kernel for" };
            return Err(format!("{device} has no {kind} `{name}`"));
        };
        let case = Case { graph, op, each: Subject::Operand(0) };
        if !rules.iter().any(|rule| rule.exempt) {
            self.check_types(case, rules)?;
            self.check_all(case, &self.profile.require)?;
        }
        rules.iter().try_for_each(|rule| self.check_all(case, &rule.require))?;
        // The version comes last: it says only that some type or option is new to the device.
        let Some(most) = rules.iter().filter_map(|rule| rule.max_version).min() else {
            return Ok(());
        };
        let version = ops::version(graph.model, op);
        if version <= most {
            return Ok(());
        }
        graph.is_particular.set(true);
        let cause = match ops::required_version(graph.model, op) > most {
            true => "its types and options make it",
            false => "the file marks it as",
        };
        Err(format!("{cause} version {version} of `{name}`; {device} takes at most version {most}"))
    }

    fn check_types(&self, case: Case, rules: &[&Rule]) -> Result<(), String> {
        let types = &self.profile.types;
        for subject in subjects(case.op, Each::Tensor).filter(|_| !types.is_empty()) {
            // The runtime checks only the types of tensors that it allocates for each run.
            let value = case.value(subject).filter(|&value| !case.graph.is_known_early(value));
            let Some(value) = value else { continue };
            let element = case.graph.model[value].ty.element_label();
            let allowed = types.iter().chain(rules.iter().flat_map(|rule| match subject {
                Subject::Operand(_) => &rule.operand_types,
                _ => &rule.result_types,
            }));
            if !allowed.clone().any(|allowed| *allowed == element.as_str()) {
                let allowed = either(&allowed.cloned().collect::<Vec<_>>());
                let (name, device) = (case.name(subject), self.profile.title());
                return Err(format!("{name} is {element}; {device} takes {allowed}"));
            }
        }
        Ok(())
    }

    fn check_all(&self, case: Case, requirements: &[Requirement]) -> Result<(), String> {
        for requirement in requirements {
            match requirement.each {
                None => self.check_one(case, requirement)?,
                Some(each) => subjects(case.op, each)
                    .try_for_each(|each| self.check_one(Case { each, ..case }, requirement))?,
            }
        }
        Ok(())
    }

    fn check_one(&self, case: Case, requirement: &Requirement) -> Result<(), String> {
        if !requirement.when.iter().all(|test| holds(case, test) == Some(true)) {
            return Ok(());
        }
        let mut first_failed = None;
        for tests in &requirement.alternatives {
            let Some(failed) = tests.iter().find(|test| holds(case, test) == Some(false)) else {
                return Ok(());
            };
            first_failed.get_or_insert(failed);
        }
        first_failed.map_or(Ok(()), |failed| Err(self.reason(case, requirement, failed)))
    }

    fn reason(&self, case: Case, requirement: &Requirement, failed: &Test) -> String {
        let shown = |answer: Option<Answer>| answer.map(|a| a.to_string()).unwrap_or_default();
        if !requirement.reason.is_empty() {
            let pieces = requirement.reason.iter().map(|(text, atom)| {
                format!("{text}{}", shown(atom.as_ref().and_then(|atom| case.atom(atom))))
            });
            return pieces.collect();
        }
        let is_literal = |term: &Term| matches!(term[..], [(_, Atom::Number(_) | Atom::Word(_))]);
        let mut found = case.describe(&failed.left);
        for term in failed.right.iter().filter(|term| !is_literal(term)) {
            found = format!("{found} and {}", case.describe(term));
        }
        let limits: Vec<String> = failed.right.iter().map(|term| shown(case.term(term))).collect();
        let limit = limits.concat();
        let wanted = match (failed.relation, &failed.left[0].1) {
            (Relation::Holds, Atom::Tensor(_, Fact::Constant)) => "needs a constant".into(),
            (Relation::Holds | Relation::Fails | Relation::NotIn, _) => "does not take that".into(),
            (Relation::In, _) if !failed.right.iter().all(is_literal) => {
                "needs them to agree".into()
            }
            (Relation::In, _) => format!("takes {}", either(&limits)),
            (Relation::Below, _) => format!("takes less than {limit}"),
            (Relation::AtMost, _) => format!("takes at most {limit}"),
            (Relation::AtLeast, _) => format!("needs at least {limit}"),
            (Relation::Above, _) => format!("needs more than {limit}"),
        };
        let mut reason = format!("{found}; {} {wanted}", self.profile.title());
        for (index, test) in requirement.when.iter().enumerate() {
            let link = if index == 0 { "when" } else { "and" };
            reason = format!("{reason} {link} {}", case.describe(&test.left));
        }
        reason
    }
}

/// None where the op or the file does not say.
fn holds(case: Case, test: &Test) -> Option<bool> {
    let left = case.term(&test.left)?;
    let order = || match (&left, case.term(&test.right[0])?) {
        (Answer::Number(left), Answer::Number(right)) => left.partial_cmp(&right),
        _ => None,
    };
    Some(match test.relation {
        Relation::Holds => left != Answer::Number(0.0),
        Relation::Fails => left == Answer::Number(0.0),
        Relation::In | Relation::NotIn => {
            let mut is_listed = false;
            for term in &test.right {
                is_listed = match (&left, &term[..]) {
                    _ if is_listed => break,
                    (Answer::Text(text), [(_, Atom::Word(word))]) => text == word,
                    _ => case.term(term)? == left,
                };
            }
            is_listed == (test.relation == Relation::In)
        }
        Relation::Below => order()?.is_lt(),
        Relation::AtMost => order()?.is_le(),
        Relation::AtLeast => order()?.is_ge(),
        Relation::Above => order()?.is_gt(),
    })
}

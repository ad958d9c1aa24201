//! The one-line language in which a profile says what an op must be like, such as
//! `in0.type = int32 -> @fused_activation_function = NONE`. `docs/profiles.md` describes it.
//!
//! `build.rs` includes this file too, so it uses nothing else of the crate.

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Requirement {
    text: String,
    /// It applies only where all of these are known to hold.
    pub when: Vec<Test>,
    /// It is met unless each of these has a test that is known to fail.
    pub alternatives: Vec<Vec<Test>>,
    /// The tensors that it is repeated for, if it speaks of `ins`, `outs` or `tensors`.
    pub each: Option<Each>,
    /// The profile's own wording of a refusal: each piece of text, and the fact that follows it.
    pub reason: Vec<(String, Option<Atom>)>,
}

#[derive(Clone)]
pub struct Test {
    pub left: Term,
    pub relation: Relation,
    pub right: Vec<Term>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Holds,
    Fails,
    In,
    NotIn,
    Below,
    AtMost,
    AtLeast,
    Above,
}

/// Worked out from left to right. The first operator is `+`.
pub type Term = Vec<(char, Atom)>;

#[derive(Clone)]
pub enum Atom {
    Number(f64),
    Word(String),
    Attribute(String),
    Operands,
    RuntimeOperands,
    Results,
    Tensor(Subject, Fact),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Operand(usize),
    Result(usize),
    Each(Each),
    /// Of the first two operands, the one of higher rank.
    Longer,
    Shorter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Each {
    Operand,
    Result,
    Tensor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fact {
    Name,
    Present,
    Constant,
    Input,
    Sparse,
    Ranked,
    Type,
    Rank,
    Shape,
    /// Negative counts from the end.
    Dim(i32),
    SmallestDim,
    DynamicDims,
    Elements,
    Scales,
    Scale,
    ZeroPoint,
    Axis,
    Block,
    Min,
    Max,
    Last,
    Readers,
    Reader,
    ReaderType,
}

const FACTS: [(&str, Fact); 23] = [
    ("name", Fact::Name),
    ("present", Fact::Present),
    ("constant", Fact::Constant),
    ("input", Fact::Input),
    ("sparse", Fact::Sparse),
    ("ranked", Fact::Ranked),
    ("type", Fact::Type),
    ("rank", Fact::Rank),
    ("shape", Fact::Shape),
    ("smallest_dim", Fact::SmallestDim),
    ("dynamic_dims", Fact::DynamicDims),
    ("elements", Fact::Elements),
    ("scales", Fact::Scales),
    ("scale", Fact::Scale),
    ("zero_point", Fact::ZeroPoint),
    ("axis", Fact::Axis),
    ("block", Fact::Block),
    ("min", Fact::Min),
    ("max", Fact::Max),
    ("last", Fact::Last),
    ("readers", Fact::Readers),
    ("reader", Fact::Reader),
    ("reader_type", Fact::ReaderType),
];

const RELATIONS: [(&str, Relation); 8] = [
    ("=", Relation::In),
    ("in", Relation::In),
    ("!=", Relation::NotIn),
    ("not_in", Relation::NotIn),
    ("<", Relation::Below),
    ("<=", Relation::AtMost),
    (">=", Relation::AtLeast),
    (">", Relation::Above),
];

type Parsed<T> = Result<T, String>;

impl From<Requirement> for String {
    fn from(requirement: Requirement) -> Self {
        requirement.text
    }
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Parsed<Self> {
        let (condition, reason) = text.split_once(" else ").unwrap_or((&text, ""));
        let (when, then) = condition.split_once("->").unwrap_or(("", condition));
        let mut parser = Parser { each: None };
        let mut alternatives = Vec::new();
        for alternative in then.split(" or ") {
            alternatives.push(parser.tests(alternative)?);
        }
        let when = if when.is_empty() { Vec::new() } else { parser.tests(when)? };
        let reason = parser.reason(reason)?;
        Ok(Self { when, alternatives, each: parser.each, reason, text })
    }
}

struct Parser {
    each: Option<Each>,
}

impl Parser {
    fn tests(&mut self, text: &str) -> Parsed<Vec<Test>> {
        let mut tests = Vec::new();
        for test in text.split(" and ") {
            tests.push(self.test(test.trim_ascii())?);
        }
        Ok(tests)
    }

    fn test(&mut self, text: &str) -> Parsed<Test> {
        let (words, is_negated) = text.strip_prefix("not ").map_or((text, false), |w| (w, true));
        let mut relation = None;
        let mut terms: Vec<Term> = Vec::new();
        let mut operator = None;
        for word in words.split_ascii_whitespace() {
            let named = RELATIONS.iter().find(|(name, _)| *name == word);
            match (word, named, operator.take(), terms.last_mut()) {
                (_, Some(named), None, Some(_)) if relation.is_none() => {
                    relation = Some((named.1, terms.len()));
                }
                ("+" | "-" | "*" | "/" | "%", _, None, Some(_)) => operator = word.chars().next(),
                (_, _, Some(operator), Some(term)) => term.push((operator, self.atom(word)?)),
                _ => terms.push(vec![('+', self.atom(word)?)]),
            }
        }
        let is_list = matches!(relation, Some((Relation::In | Relation::NotIn, _)));
        let relation = match (relation, terms.first().map(Vec::as_slice), terms.len()) {
            _ if operator.is_some() => None,
            (_, Some([(_, Atom::Word(word)), ..]), _) => return Err(no_fact(word)),
            (
                None,
                Some(
                    [
                        (
                            _,
                            Atom::Tensor(
                                _,
                                Fact::Present
                                | Fact::Constant
                                | Fact::Input
                                | Fact::Sparse
                                | Fact::Ranked,
                            ),
                        ),
                    ],
                ),
                1,
            ) => Some(if is_negated { Relation::Fails } else { Relation::Holds }),
            (Some((relation, 1)), _, count @ 2..) if !is_negated && (count == 2 || is_list) => {
                Some(relation)
            }
            _ => None,
        };
        match relation {
            Some(relation) => Ok(Test { left: terms.remove(0), relation, right: terms }),
            None => Err(format!("`{text}` is not a test like `in0.rank <= 4` or `in1.constant`")),
        }
    }

    fn atom(&mut self, word: &str) -> Parsed<Atom> {
        if let Ok(number) = word.parse() {
            return Ok(Atom::Number(number));
        }
        Ok(match (word, word.strip_prefix('@'), word.split_once('.')) {
            ("operands", ..) => Atom::Operands,
            ("runtime_operands", ..) => Atom::RuntimeOperands,
            ("results", ..) => Atom::Results,
            (_, Some(name), _) => Atom::Attribute(name.into()),
            _ if word.starts_with('\'') => Atom::Word(word.trim_matches('\'').into()),
            (_, _, Some((subject, fact))) => {
                let named = FACTS.iter().find(|(name, _)| *name == fact).map(|(_, fact)| *fact);
                let fact =
                    named.or_else(|| Some(Fact::Dim(fact.strip_prefix("dim")?.parse().ok()?)));
                let (subject, fact) =
                    self.subject(subject).zip(fact).ok_or_else(|| no_fact(word))?;
                Atom::Tensor(subject, fact)
            }
            _ if word.starts_with(|first: char| first.is_ascii_alphabetic()) => {
                Atom::Word(word.into())
            }
            _ => return Err(no_fact(word)),
        })
    }

    fn subject(&mut self, word: &str) -> Option<Subject> {
        let each = match word {
            "longer" => return Some(Subject::Longer),
            "shorter" => return Some(Subject::Shorter),
            "ins" => Each::Operand,
            "outs" => Each::Result,
            "tensors" => Each::Tensor,
            _ => {
                let index = |prefix| word.strip_prefix(prefix)?.parse().ok();
                return index("in").map(Subject::Operand).or(index("out").map(Subject::Result));
            }
        };
        (*self.each.get_or_insert(each) == each).then_some(Subject::Each(each))
    }

    fn reason(&mut self, mut text: &str) -> Parsed<Vec<(String, Option<Atom>)>> {
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let (before, rest) = text.split_once('{').unwrap_or((text, "}"));
            let (fact, after) = rest.split_once('}').ok_or("a `{` is not closed")?;
            pieces
                .push((before.into(), if fact.is_empty() { None } else { Some(self.atom(fact)?) }));
            text = after;
        }
        Ok(pieces)
    }
}

fn no_fact(word: &str) -> String {
    format!("`{word}` is not a fact like `in0.rank`, `out0.type`, `@beta` or `operands`")
}

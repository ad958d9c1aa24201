//! The format's codes and fields, from `schema.txt`.

use crate::ir::{Scalar, Sign};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

pub struct Schema {
    tables: FxHashMap<&'static str, TableDef>,
    /// Enums and unions, with their cases in order.
    cases: FxHashMap<&'static str, Vec<&'static str>>,
}

pub struct TableDef {
    pub name: &'static str,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: &'static str,
    pub slot: usize,
    pub kind: Kind,
    pub default: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With the name of its enum, if it has one.
    Scalar(Scalar, Option<&'static str>),
    String,
    Scalars(Scalar),
    Table(&'static str),
    Tables(&'static str),
    /// Its tag is in the slot before.
    Union(&'static str),
}

/// The parts of a `.litertlm` header that lead to its models.
const LITERTLM: &str = "\
union LmValue NONE - - - - - - - - LmString
table LmString 0:value:string
table LmItem 0:key:string 2:value:LmValue
table LmSection 0:items:[LmItem] 1:begin:u64 2:end:u64 3:type:u8
table LmSections 0:objects:[LmSection]
table LmHeader 1:sections:LmSections
";

/// The parts of the `TFLITE_METADATA` entry that lead to an input's normalisation.
const METADATA: &str = "\
union MdOptions NONE MdNormalisation
table MdNormalisation 0:mean:[f32] 1:std:[f32]
table MdStep 1:options:MdOptions
table MdTensor 4:steps:[MdStep]
table MdSubgraph 2:inputs:[MdTensor]
table MdModel 3:subgraphs:[MdSubgraph]
";

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = Schema { tables: FxHashMap::default(), cases: FxHashMap::default() };
    for line in include_str!("schema.txt").lines().chain(LITERTLM.lines()).chain(METADATA.lines()) {
        let mut words = line.split(' ');
        match (words.next(), words.next()) {
            (Some("enum" | "union"), Some(name)) => _ = schema.cases.insert(name, words.collect()),
            (Some("table"), Some(name)) => {
                let fields = words.map(|word| schema.parse_field(word)).collect();
                schema.tables.insert(name, TableDef { name, fields });
            }
            _ => {}
        }
    }
    schema
});

impl Schema {
    fn parse_field(&self, text: &'static str) -> Field {
        let mut parts = text.split(':');
        let [slot, name, kind, default] = [(); 4].map(|()| parts.next().unwrap_or("0"));
        let (kind, cases) =
            kind.split_once('/').map_or((kind, None), |(kind, cases)| (kind, Some(cases)));
        let item = kind.trim_matches(['[', ']']);
        let kind = match (parse_scalar(item), item == kind) {
            (Some(scalar), true) => Kind::Scalar(scalar, cases),
            (Some(scalar), false) => Kind::Scalars(scalar),
            (None, false) => Kind::Tables(item),
            (None, true) if item == "string" => Kind::String,
            (None, true) if self.cases.contains_key(item) => Kind::Union(item),
            (None, true) => Kind::Table(item),
        };
        let number = "the schema table has numbers as slots and defaults";
        Field {
            name,
            slot: slot.parse().expect(number),
            kind,
            default: default.parse().expect(number),
        }
    }
}

fn parse_scalar(name: &str) -> Option<Scalar> {
    match name.strip_prefix('u') {
        Some(bits) => Some(Scalar::Int(bits.parse().ok()?, Sign::Unsigned)),
        None if name == "bool" => Some(Scalar::BOOL),
        None => Scalar::named(name),
    }
}

pub fn table(name: &str) -> Option<&'static TableDef> {
    SCHEMA.tables.get(name)
}

/// Whether some op can have an attribute of this name. They are named after the fields.
pub fn has_attribute(name: &str) -> bool {
    SCHEMA.tables.values().any(|table| table.field(name).is_some())
}

pub fn cases(name: &str) -> &'static [&'static str] {
    &SCHEMA.cases[name]
}

pub fn case_name(cases_of: &str, code: i64) -> Option<&'static str> {
    cases(cases_of).get(usize::try_from(code).ok()?).copied().filter(|&name| name != "-")
}

pub fn case_code(cases_of: &str, name: &str) -> Option<i64> {
    cases(cases_of).iter().position(|&case| case == name).map(|code| code as i64)
}

/// Some of a table's fields, with a bit for each slot.
pub type Slots = u32;

pub fn slots(of_table: &str, names: &[&str]) -> Slots {
    let fields = SCHEMA.tables[of_table].fields.iter().filter(|field| names.contains(&field.name));
    fields.fold(0, |slots, field| slots | 1 << field.slot)
}

impl Field {
    /// Of one item, if it is a vector of numbers or a string.
    pub fn item_bytes(&self) -> u64 {
        if let Kind::Scalars(scalar) = self.kind { scalar.bytes() as u64 } else { 1 }
    }
}

impl TableDef {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

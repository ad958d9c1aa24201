//! A report with controls, as data. The page draws it, and the CLI prints the same blocks as text.
//!
//! A panel is a function of the model and a [`Context`]. Its controls only change settings, attach
//! files or start jobs, so links, undo and a rebuilt worker need nothing from the panel itself.

mod context;
mod job;

pub use context::{Attachment, Context, SAMPLES, Settings, renamed};
pub use job::{Job, Output, Progress};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Topic {
    Placement,
    Quantize,
    Accuracy,
    Findings,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Panel {
    pub blocks: Vec<Block>,
    /// The share that is done, if the work stopped early. The page then asks again at once.
    pub done: Option<f32>,
    /// What the graph can be coloured by.
    pub heat: Option<Heat>,
    /// What the page does unasked to show a new result, with an id that only that result has.
    pub reveal: Option<(u32, Action)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heat {
    pub label: String,
    /// By function, then by op number. NaN where an op has no value.
    pub numbers: Vec<Vec<f32>>,
}

/// In every text, what stands between backticks is shown as code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Block {
    /// With a note beside it.
    Title(String, String),
    Heading(String),
    Text(Tone, String),
    /// Names and values.
    Facts(Vec<(String, String)>),
    /// A few figures, shown large.
    Readings(Vec<(String, String)>),
    /// One of a list: a title, a line under it, and what a click does.
    Item(String, String, Option<Action>),
    /// A label, a type, a name, a note, and links.
    Tensor([String; 4], Vec<Control>),
    /// A labelled bar, filled to a share from 0 to 1.
    Share(String, f32),
    Table(Table),
    Plot(Plot),
    /// Text to copy, such as a command.
    Code(String),
    /// Side by side, as far as they fit.
    Controls(Vec<Control>),
    /// Blocks that belong together, in a frame.
    Card(Vec<Block>),
    /// Hidden under its title until the user opens it.
    Fold(String, Vec<Block>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Tone {
    #[default]
    Plain,
    Quiet,
    /// The one line that answers the user's question.
    Verdict,
    Warning,
    Error,
}

/// Give a table no more rows than a person would read, and a button for more.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// For screen readers.
    pub label: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub title: String,
    pub is_number: bool,
    /// What a click on the title does, such as changing a setting that holds the order.
    pub action: Option<Action>,
    /// The rows are sorted by this column; true for descending.
    pub sorted: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub cells: Vec<String>,
    pub action: Option<Action>,
    pub is_current: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plot {
    pub title: String,
    /// What the plot shows, for those who cannot see it.
    pub description: String,
    /// The values of a series are spread evenly over this range.
    pub x_range: (f32, f32),
    /// The first is drawn as bars and the others as lines. They are named if there are several.
    pub series: Vec<(String, Vec<f32>)>,
    pub is_logarithmic: bool,
    /// The bars that stand out, by index.
    pub marked: Vec<u32>,
    /// Where to draw vertical lines, such as the ends of a range.
    pub rules: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Control {
    Button(String, Action),
    /// The button that most users want.
    MainButton(String, Action),
    /// A button that looks like a link, and whether it is the current one.
    Link(String, bool, Action),
    /// Shows `value`, and stores what the user enters in the setting `key`.
    Field {
        label: String,
        key: String,
        value: String,
        input: Input,
    },
    /// Attaches the chosen files under `key`. `accept` is as in HTML.
    Files {
        label: String,
        key: String,
        accept: String,
        multiple: bool,
    },
    /// Stores the chosen file's text in the setting `key`.
    Load {
        label: String,
        key: String,
        accept: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    /// Values, each with its label.
    Choice(Vec<(String, String)>),
    /// `true` or `false`.
    Switch,
    /// Stores its value while it is dragged.
    Slider {
        min: f64,
        max: f64,
        step: f64,
    },
    /// A slider from 1 to this number, with the text to show beside it.
    Steps(u32, String),
    /// With the text to show while it is empty.
    Line(String),
    Lines,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    /// One step of undo. An empty value removes the setting, and the files attached under its key.
    Set(Vec<(String, String)>),
    /// Selects an op and brings it into view.
    GoTo {
        function: usize,
        op: u32,
    },
    /// Shows the function that the selected op calls.
    Call(usize),
    /// Shows a line of the MLIR text.
    ShowLine(usize),
    Show(Topic),
    /// Colours the graph by the panel's [`Heat`].
    Color,
    /// Downloads a text that holds all that a setting does.
    Save {
        key: String,
        name: String,
        text: String,
    },
    /// Attaches files of the site's `samples/` folder, each under its key.
    AttachSamples(Vec<(String, String)>),
    /// Asks for another model, and opens it on this panel with the open one attached under the key.
    OpenBeside(String),
    /// In order, so that a job sees the settings and files from the actions before it.
    All(Vec<Action>),
    /// One after another, with progress. The user can cancel them.
    Run(Vec<Job>),
}

impl Block {
    pub fn heading(text: impl Into<String>) -> Self {
        Self::Heading(text.into())
    }

    pub fn text(tone: Tone, text: impl Into<String>) -> Self {
        Self::Text(tone, text.into())
    }

    /// One link on a line of its own.
    pub fn link(label: impl Into<String>, action: Action) -> Self {
        Self::Controls(vec![Control::Link(label.into(), false, action)])
    }

    pub fn facts<'n>(facts: impl IntoIterator<Item = (&'n str, String)>) -> Self {
        Self::Facts(facts.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Column {
    pub fn text(title: &str) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    pub fn number(title: &str) -> Self {
        Self { is_number: true, ..Self::text(title) }
    }
}

impl Control {
    pub fn field(label: &str, key: &str, value: impl Into<String>, input: Input) -> Self {
        Self::Field { label: label.into(), key: key.into(), value: value.into(), input }
    }
}

impl From<Vec<Block>> for Panel {
    fn from(blocks: Vec<Block>) -> Self {
        Self { blocks, ..Self::default() }
    }
}

impl Input {
    pub fn choice<'c>(choices: impl IntoIterator<Item = (&'c str, &'c str)>) -> Self {
        Self::Choice(
            choices.into_iter().map(|(value, label)| (value.into(), label.into())).collect(),
        )
    }
}

impl Action {
    pub fn set(key: &str, value: impl Into<String>) -> Self {
        Self::Set(vec![(key.into(), value.into())])
    }
}

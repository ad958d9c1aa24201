//! TFLite flatbuffers to IR and back.
//!
//! A model reads as the TFL dialect. What that dialect cannot say is kept in the `litelens.*`
//! attributes of [`kept`], so that the writer gives back the same model.

mod builder;
pub mod bundle;
mod file;
mod flex;
mod implied;
mod memo;
mod metadata;
mod names;
mod options;
mod pages;
mod parameters;
mod read;
mod read_graph;
mod read_op;
mod schema;
mod signature;
mod sparsity;
mod state;
mod table;
mod tensor;
mod trailer;
mod write;
mod write_graph;
mod write_tensor;

pub use flex::decode as decode_custom_options;
pub use implied::spelled_out;
pub use metadata::normalisation;
pub use names::has_builtin;
pub use options::INTERMEDIATES;
pub use parameters::{Blockwise, blockwise, kept_scales};
pub use read::{operator_count, read};
pub use schema::has_attribute;
pub use trailer::{class_names, packed_files};
pub use write::{write, written_size};

pub const IDENTIFIER: &str = "TFL3";

/// Attributes of TensorFlow's own that the reader and the writer share.
pub mod dialect {
    pub const SCHEMA_VERSION: &str = "tfl.schema_version";
    pub const DESCRIPTION: &str = "tfl.description";
    pub const METADATA: &str = "tfl.metadata";
    pub const EXPORTED_NAMES: &str = "tf_saved_model.exported_names";
    pub const INDEX_PATH: &str = "tf_saved_model.index_path";
}

/// Names of the attributes that hold what the TFL dialect cannot say.
pub mod kept {
    /// On the module: fields of the root table that the IR has no other place for.
    pub const MODEL: &str = "litelens.model";
    pub const BUFFER_COUNT: &str = "litelens.buffer_count";
    /// On the module: the op codes that no op of the file had.
    pub const SPARE_CODES: &str = "litelens.spare_codes";
    /// On the module: tells whether the graph is still the one that metadata describes by index.
    pub const GRAPH_DIGEST: &str = "litelens.graph_digest";
    /// On the module: buffers that no tensor and no metadata entry uses.
    pub const LOOSE_BUFFERS: &str = "litelens.loose_buffers";
    /// On the module: the buffers that lie after the flatbuffer.
    pub const OUTSIDE_BUFFERS: &str = "litelens.outside_buffers";
    /// On the module: what follows the model, such as a zip, and where it began.
    pub const TRAILER: &str = "litelens.trailer";
    pub const TRAILER_OFFSET: &str = "litelens.trailer_offset";
    /// On the module: parts of the file that the reader does not know, and so cannot write.
    pub const UNKNOWN: &str = "litelens.unknown";
    /// On a function: fields of its subgraph table.
    pub const SUBGRAPH: &str = "litelens.subgraph";
    /// On an op: fields of its operator table.
    pub const OPERATOR: &str = "litelens.operator";
    /// On an op: option fields that are no attribute of the TFL op.
    pub const OPTIONS: &str = "litelens.options";
    /// On an op: the name of its options table, where it is not the usual one.
    pub const OPTIONS_TABLE: &str = "litelens.options_table";
    /// On an op: its custom options lie after the flatbuffer.
    pub const OUTSIDE_OPTIONS: &str = "litelens.outside_options";
    /// On a constant: it is an operand that the file left out.
    pub const IMPLIED: &str = "litelens.implied";
    /// On a value: the tensor's bytes, where they are not this op's constant.
    pub const DATA: &str = "data";
    /// On a value: its op writes to a tensor that already has a value.
    pub const REWRITES: &str = "rewrites";
}

//! The arguments that name a model, and the one that names a model to write.

use crate::files;
use clap::Args;
use litelens::diagnostic::Result;
use litelens::ir::Blob;
use litelens::workspace::{Format, Member, Workspace, bundle_members};
use std::path::PathBuf;

#[derive(Args)]
pub struct Input {
    /// A .tflite or MLIR file, or a bundle of models (.task, .litertlm, .zip)
    pub file: PathBuf,
    /// The name of one model in a bundle
    #[arg(long)]
    pub model: Option<String>,
}

impl Input {
    /// With `all`, every model of a bundle unless one is named. Each comes with its name there.
    pub fn open(&self, all: bool) -> Result<Vec<(Option<String>, Workspace)>> {
        let file = files::open(&self.file)?;
        let Some(members) = self.members(&file, all)? else {
            return Ok(vec![(None, Workspace::open(file)?)]);
        };
        let open = |member: &Member| {
            member.unpack().and_then(Workspace::open).map_err(|error| error.within(&member.name))
        };
        members.iter().map(|member| Ok((Some(member.name.clone()), open(member)?))).collect()
    }

    /// Of the model alone, if it is in a bundle. 0 for a pipe, which has been read already.
    pub fn model_bytes(&self) -> Result<u64> {
        let file = if self.file.is_file() { files::open(&self.file)? } else { Blob::default() };
        Ok(self.members(&file, false)?.map_or(file.len(), |members| members[0].size))
    }

    fn members(&self, file: &Blob, all: bool) -> Result<Option<Vec<Member>>> {
        let Some(mut members) = bundle_members(file)? else { return Ok(None) };
        let names =
            members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ");
        members.retain(|member| self.model.as_ref().is_none_or(|name| *name == member.name));
        if members.is_empty() || (members.len() > 1 && !all) {
            litelens::fail!("this is a bundle; choose one of its models with --model: {names}");
        }
        Ok(Some(members))
    }
}

pub fn parse_output(path: &str) -> Result<(PathBuf, Format), &'static str> {
    let format = match path.to_ascii_lowercase().rsplit_once('.') {
        Some((_, "tflite")) => Format::Tflite,
        Some((_, "mlir")) => Format::Mlir,
        _ => return Err("it must end in .tflite or .mlir"),
    };
    Ok((path.into(), format))
}

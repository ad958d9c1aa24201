//! The arguments that name a model, and the one that names a model to write.

use crate::files;
use clap::Args;
use litelens::diagnostic::{Error, Result};
use litelens::ir::Blob;
use litelens::workspace::{Format, Member, Workspace, bundle_members};
use std::path::{Path, PathBuf};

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

    fn members(&self, file: &Blob, all: bool) -> Result<Option<Vec<Member>>> {
        let Some(mut members) = bundle_members(file)? else {
            let misplaced = |_| Error::new("this is no bundle, so --model has nothing to choose");
            return self.model.as_ref().map(misplaced).map_or(Ok(None), Err);
        };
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

/// Another ending is most likely a slip that would replace a model. `/dev/stdout` has none.
pub fn ending_in(ending: &'static str) -> impl Fn(&str) -> Result<PathBuf, String> + Clone {
    move |path| match Path::new(path).extension() {
        Some(other) if !other.eq_ignore_ascii_case(ending) => {
            Err(format!("it must end in .{ending}"))
        }
        _ => Ok(path.into()),
    }
}

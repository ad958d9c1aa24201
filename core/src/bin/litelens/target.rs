//! The arguments that choose a target.

use clap::Args;
use litelens::diagnostic::{Error, Result};
use litelens::fail;
use litelens::panel::Context;
use litelens::place::{Profile, tac};
use litelens::workspace::Workspace;
use litelens::workspace::plan::{self, keys};
use std::path::Path;

#[derive(Args)]
pub struct Target {
    /// gpu, xnnpack, nnapi, edgetpu, ethos-u55, tac, or a profile's JSON file [default: gpu]
    #[arg(long, value_parser = parse_target)]
    target: Option<String>,
    /// The most partitions that the target takes, or `any` [default: the runtime's]
    #[arg(long, value_name = "N", value_parser = parse_cap)]
    max_partitions: Option<String>,
    /// For tac: GPU, NNAPI and CPU, the most wanted first [default: GPU,CPU]
    #[arg(long, value_name = "LIST", value_parser = parse_devices)]
    devices: Option<String>,
}

fn is_built_in(name: &str) -> bool {
    plan::Target::names().any(|known| known.eq_ignore_ascii_case(name))
}

fn parse_target(name: &str) -> Result<String, String> {
    let could_be_file = name.contains(['.', '/', '\\']) || Path::new(name).is_file();
    let names = plan::Target::names().collect::<Vec<_>>().join(", ");
    (is_built_in(name) || could_be_file)
        .then(|| name.into())
        .ok_or(format!("it must be {names} or a profile's file"))
}

fn parse_cap(text: &str) -> Result<String> {
    plan::Target::parse_cap(text).map(|_| text.into())
}

fn parse_devices(list: &str) -> Result<String> {
    tac::Options::for_devices(list).map(|_| list.into())
}

impl Target {
    pub fn is_given(&self) -> bool {
        self.target.is_some()
    }

    pub fn is_tac(&self) -> bool {
        self.target.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(plan::Target::TAC))
    }

    pub fn check(&self) -> Result<()> {
        match (self.is_tac(), &self.devices, &self.max_partitions) {
            (false, Some(_), _) => fail!("--devices is for --target tac"),
            (true, _, Some(_)) => {
                fail!("TAC has no limit on partitions; leave out --max-partitions")
            }
            _ => Ok(()),
        }
    }

    pub fn check_for_quantizing(&self) -> Result<()> {
        if self.is_tac() {
            fail!("TAC says nothing of the forms that a device takes; name the device as --target");
        }
        if self.max_partitions.is_some() && !self.is_given() {
            fail!("--max-partitions needs a --target");
        }
        self.check()
    }

    pub fn apply(&self, workspace: &mut Workspace) -> Result<()> {
        self.apply_with(workspace, &mut Context::default())
    }

    /// Adds the target's settings to those that `context` has.
    pub fn apply_with(&self, workspace: &mut Workspace, context: &mut Context) -> Result<()> {
        let settings = &mut context.settings;
        match self.target.as_deref() {
            Some(path) if !is_built_in(path) => {
                let text = std::fs::read_to_string(path).map_err(Error::from);
                let checked = text.and_then(|text| Profile::from_json(&text).map(|_| text));
                settings.set(keys::PROFILE, &checked.map_err(|error| error.within(path))?);
            }
            name => settings.set(keys::TARGET, name.unwrap_or_default()),
        }
        settings.set(&keys::cap(""), self.max_partitions.as_deref().unwrap_or_default());
        settings.set(keys::DEVICES, self.devices.as_deref().unwrap_or_default());
        workspace.set_target(context);
        workspace.target_fault().cloned().map_or(Ok(()), Err)
    }
}

//! The arguments that choose samples.

use crate::console::Console;
use crate::files;
use clap::Args;
use litelens::diagnostic::{Error, Result};
use litelens::panel::Settings;
use litelens::samples::{File, Options, RANDOM_COUNT, Samples, is_sample_name};
use litelens::workspace::Workspace;
use std::path::{Path, PathBuf};

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Samples")]
pub struct Sampling {
    /// .npy files, a .npz keyed by input name, PNG or JPEG images, a folder of these, or
    /// `random[:COUNT]`
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub samples: Vec<PathBuf>,
    /// The class of each sample: a CSV file of `file,label` rows, or a .npy file or text of numbers
    /// in the samples' order
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The signature to run [default: the first that the samples fit; all that they fit, to calibrate]
    #[arg(long, value_name = "KEY")]
    signature: Option<String>,
    /// Sets an input's dynamic dimensions, as in image=1,224,224,3
    #[arg(long, value_name = "NAME=DIMS")]
    input_shape: Vec<String>,
    /// Inputs get (x - mean) / std. One number, or one per channel between commas
    #[arg(long, allow_hyphen_values = true)]
    mean: Option<String>,
    /// See --mean
    #[arg(long, allow_hyphen_values = true)]
    std: Option<String>,
    /// How an image gets the input's size [default: stretch]
    #[arg(long, value_parser = ["stretch", "crop"])]
    resize: Option<String>,
    /// Keep variables from one sample to the next
    #[arg(long)]
    stateful: bool,
}

impl Sampling {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// Warns of samples that look wrong.
    pub fn open(&self, console: &mut Console, workspace: &Workspace) -> Result<Samples> {
        Ok(self.open_all(console, workspace)?.remove(0))
    }

    /// As [`Samples::open_all`].
    pub fn open_all(&self, console: &mut Console, workspace: &Workspace) -> Result<Vec<Samples>> {
        let (options, mut found) = (self.options()?, Vec::new());
        for path in self.samples.iter().filter(|_| options.random.is_none()) {
            found.extend(list(path)?.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?);
        }
        let labels = self.labels.as_deref().map(open).transpose()?;
        let all = Samples::open_all(workspace.model(), &found, labels.as_ref(), &options)?;
        all[0].describe()?.warnings.into_iter().for_each(|warning| console.warn(warning));
        Ok(all)
    }

    /// Through the settings that the page keeps.
    pub fn options(&self) -> Result<Options> {
        if self.samples.is_empty() {
            litelens::fail!("this needs samples to run the model on: give --samples");
        }
        let mut settings = Settings::default();
        let given = [
            ("signature", &self.signature),
            ("mean", &self.mean),
            ("std", &self.std),
            ("resize", &self.resize),
        ];
        for (key, value) in given {
            settings.set(key, value.as_deref().unwrap_or_default());
        }
        settings.set("input-shape", &self.input_shape.join(";"));
        settings.set("stateful", if self.stateful { "true" } else { "" });
        settings.set("random", self.random().unwrap_or_default());
        Options::read(&settings)
    }

    fn random(&self) -> Option<&str> {
        let [only] = &self.samples[..] else { return None };
        match only.to_str().filter(|_| !only.exists())? {
            "random" => Some(RANDOM_COUNT),
            other => other.strip_prefix("random:"),
        }
    }
}

/// A file, or the samples in a folder by name. A folder with none may have one folder per class.
fn list(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = |folder: &Path| {
        folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()
    };
    let is_sample =
        |path: &PathBuf| is_sample_name(&path.file_name().unwrap_or_default().to_string_lossy());
    let mut paths = entries(path)?;
    if !paths.iter().any(is_sample) {
        paths.retain(|path| path.is_dir());
        paths = paths.iter().map(|folder| entries(folder)).collect::<Result<Vec<_>>>()?.concat();
    }
    paths.retain(is_sample);
    paths.sort();
    if paths.is_empty() {
        litelens::fail!("{} holds no .npy, .npz, PNG or JPEG files", path.display());
    }
    Ok(paths)
}

/// A folder can hold more files than may be open at once, so each is opened for each read.
struct Reopened(PathBuf, u64);

impl litelens::ir::Source for Reopened {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        let file = files::open(&self.0).and_then(|file| file.read_at(offset, buffer));
        file.map_err(std::io::Error::other)
    }
}

fn open(path: &Path) -> Result<File> {
    let name = path.display().to_string();
    let within = |error: Error| error.within(&name);
    let mut file = files::open(path).map_err(within)?;
    if path.is_file() {
        file = litelens::ir::Blob::new(std::sync::Arc::new(Reopened(path.into(), file.len())));
    }
    Ok((name, file))
}

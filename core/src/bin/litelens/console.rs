//! What every command prints: diagnostics, progress, and its result as JSON or as text.

use crate::input::Input;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use litelens::diagnostic::{Diagnostic, Error, Result, Severity};
use litelens::panel::Block;
use litelens::workspace::Workspace;
use serde::Serialize;
use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

pub struct Console {
    pub is_json: bool,
    has_printed: bool,
    has_failed: bool,
    /// Diagnostics are about this file.
    file: Option<PathBuf>,
    diagnostics: Vec<Diagnostic>,
    warned: HashSet<String>,
}

#[derive(Serialize)]
struct WithDiagnostics<'r, T> {
    #[serde(flatten)]
    result: &'r T,
    diagnostics: &'r [Diagnostic],
}

/// Ends the process with status 2 if the arguments are at fault. Call it before any work.
pub fn usage<T>(checked: Result<T>) -> T {
    let kind = clap::error::ErrorKind::ArgumentConflict;
    checked.unwrap_or_else(|error| clap::Error::raw(kind, format!("{error}\n")).exit())
}

impl Console {
    pub fn new(is_json: bool) -> Self {
        let (file, diagnostics, warned) = Default::default();
        Self { is_json, has_printed: false, has_failed: false, file, diagnostics, warned }
    }

    /// With `all`, every model of a bundle unless one is named. Each comes with its name there.
    pub fn open_all(&mut self, input: &Input, all: bool) -> Result<Vec<Opened>> {
        self.file = Some(input.file.clone());
        let opened = input.open(all)?.into_iter().map(|(name, workspace)| {
            workspace.diagnostics().iter().for_each(|found| self.report(found.clone()));
            // Freeing a large model takes as long as reading it, and the process is about to end.
            (name, Box::leak(Box::new(workspace)))
        });
        Ok(opened.collect())
    }

    /// Opens one model for `work`, and places its error in the model's text.
    pub fn with_model(
        &mut self,
        input: &Input,
        work: impl FnOnce(&mut Self, &mut Workspace) -> Result<()>,
    ) -> Result<()> {
        let (_, workspace) = self.open_all(input, false)?.remove(0);
        if let Err(error) = work(self, workspace) {
            self.report(workspace.diagnose(&error));
        }
        Ok(())
    }

    /// An error makes the exit status 1.
    pub fn report(&mut self, diagnostic: Diagnostic) {
        let is_error = diagnostic.severity == Severity::Error;
        let place = diagnostic.line.zip(diagnostic.column);
        let mut text = format!(
            "{}{}: {}: {}\n",
            self.file.as_deref().unwrap_or("litelens".as_ref()).display(),
            place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default(),
            if is_error { "error" } else { "warning" },
            crate::text::plain(&diagnostic.message)
        );
        let snippet = diagnostic.snippet.iter().flat_map(|snippet| snippet.lines());
        text.extend(snippet.map(|line| format!("  {line}\n")));
        // `eprintln!` panics once a reader such as `head` has gone.
        _ = io::stderr().write_all(text.as_bytes());
        self.has_failed |= is_error;
        self.diagnostics.push(diagnostic);
    }

    pub fn warn(&mut self, message: impl Into<String>) {
        let warning = Diagnostic::new(Severity::Warning, &Error::new(message), None);
        if self.warned.insert(warning.message.clone()) {
            self.report(warning);
        }
    }

    /// A bar that shows only on a terminal, until it is dropped.
    pub fn progress(&self, label: &'static str) -> impl FnMut(f32) + use<> {
        const STEPS: f32 = 1000.0;
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {eta}");
        let bar = ProgressBar::new(STEPS as u64)
            .with_style(style.expect("the template is valid"))
            .with_message(label)
            .with_finish(ProgressFinish::AndClear);
        move |share| bar.set_position((share * STEPS) as u64)
    }

    /// Call it once, last. With `--json`, `diagnostics` is added to the fields of `result`.
    pub fn print(
        &mut self,
        result: &impl Serialize,
        blocks: impl FnOnce() -> Vec<Block>,
    ) -> Result<()> {
        self.has_printed = true;
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let written = if self.is_json {
            let whole = WithDiagnostics { result, diagnostics: &self.diagnostics };
            serde_json::to_writer(&mut out, &whole)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
        } else {
            crate::text::write(&mut out, &blocks())
        };
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn finish(mut self, result: Result<()>) -> ExitCode {
        if let Err(error) = result {
            self.report(error.into());
        }
        if !self.has_printed {
            self.has_failed |=
                self.print(&litelens::workspace::Inspection::default(), Vec::new).is_err();
        }
        ExitCode::from(u8::from(self.has_failed))
    }
}

pub type Opened = (Option<String>, &'static mut Workspace);

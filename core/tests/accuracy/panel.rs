use crate::common::{listing, open, project};
use litelens::panel::{Action, Attachment, Block, Context, Control, Output, Plot, Tone, Topic};
use litelens::workspace::{Work, Workspace};

/// Does what the page does with a panel's actions.
struct Page {
    workspace: Workspace,
    context: Context,
    workers: usize,
    next_id: u32,
    download: Vec<u8>,
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(project(&format!("www/samples/{name}"))).unwrap()
}

fn flatten(blocks: Vec<Block>) -> Vec<Block> {
    let inside = |block| match block {
        Block::Card(blocks) | Block::Fold(_, blocks) => flatten(blocks),
        block => vec![block],
    };
    blocks.into_iter().flat_map(inside).collect()
}

impl Page {
    fn new(workers: usize) -> Self {
        let name = "shapes-outlier.tflite";
        let context = Context { file_name: name.into(), ..Context::default() };
        Self { workspace: open(sample(name)), context, workers, next_id: 0, download: Vec::new() }
    }

    fn blocks(&mut self) -> Vec<Block> {
        flatten(self.workspace.panel(Topic::Accuracy, &self.context, &|| false).unwrap().blocks)
    }

    fn text(&mut self, wanted: Tone) -> String {
        let text = |block| match block {
            Block::Text(tone, text) if tone == wanted => Some(text),
            _ => None,
        };
        self.blocks().into_iter().filter_map(text).collect()
    }

    fn plot(&mut self, title: &str) -> Plot {
        let plot = |block| match block {
            Block::Plot(plot) if plot.title.starts_with(title) => Some(plot),
            _ => None,
        };
        self.blocks().into_iter().find_map(plot).unwrap()
    }

    fn button(&mut self, name: &str) -> Option<Action> {
        let controls = self.blocks().into_iter().flat_map(|block| match block {
            Block::Controls(controls) => controls,
            _ => Vec::new(),
        });
        controls.into_iter().find_map(|control| match control {
            Control::Button(label, action)
            | Control::MainButton(label, action)
            | Control::Link(label, _, action) => label.starts_with(name).then_some(action),
            _ => None,
        })
    }

    fn click(&mut self, name: &str) {
        let action = self.button(name).unwrap_or_else(|| panic!("there is no button {name}"));
        self.act(action);
    }

    fn attach(&mut self, key: &str, name: &str, files: Vec<Vec<u8>>) {
        self.context.attachments.retain(|file| file.key != key);
        for bytes in files {
            self.next_id += 1;
            let (key, name, id) = (key.into(), name.into(), self.next_id);
            self.context.attachments.push(Attachment { key, name, id, content: bytes.into() });
        }
    }

    fn run(&mut self, job: &str, part: (usize, usize)) -> Vec<u8> {
        let mut bytes = Vec::new();
        let work = Work { context: &self.context, part, sink: &mut bytes, progress: &mut |_| {} };
        self.workspace.run_job(job, work).unwrap();
        bytes
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::All(actions) => actions.into_iter().for_each(|action| self.act(action)),
            Action::Set(pairs) => {
                pairs.iter().for_each(|(key, value)| self.context.settings.set(key, value))
            }
            Action::AttachSamples(files) => {
                files.iter().for_each(|(key, name)| self.attach(key, name, vec![sample(name)]))
            }
            Action::Run(jobs) => {
                for job in jobs {
                    let parts =
                        if matches!(job.output, Output::AttachParts(_)) { self.workers } else { 1 };
                    let files: Vec<_> =
                        (0..parts).map(|part| self.run(&job.name, (part, parts))).collect();
                    match job.output {
                        Output::Attach(key) | Output::AttachParts(key) => {
                            self.attach(&key, "", files)
                        }
                        _ => self.download = files.concat(),
                    }
                }
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn three_clicks_give_the_same_fixed_model_on_any_number_of_workers() {
    let models = [1, 3, 40].map(|workers| {
        let mut page = Page::new(workers);
        page.click("Run on the sample images");
        assert_eq!(
            page.text(Tone::Verdict),
            "In static int8 the output is ruined, and `stem/conv` is the problem."
        );
        page.click("Fix: equalize");
        assert!(page.text(Tone::Verdict).starts_with("Fixed."));
        page.click("Download the fixed model");
        page.download
    });
    assert!(models.iter().all(|model| *model == models[0]));
    assert_eq!(listing(&open(&models[0])).iter().filter(|op| op.ends_with(" int8")).count(), 8);
}

#[test]
fn results_are_shown_only_for_the_settings_and_samples_that_made_them() {
    let mut page = Page::new(2);
    page.click("Run on the sample images");
    let changes = [
        ("std", "2"),
        ("preset", "static-16x8"),
        ("ranges", "percentile"),
        ("keep-float", "head/pool"),
        ("rule.head", "float"),
    ];
    for (key, value) in changes {
        page.context.settings.set(key, value);
        assert!(page.text(Tone::Verdict).contains("settings have changed"), "{key}");
        assert_eq!(page.button("Download the quantized"), None);
        page.context.settings.set(key, "");
        assert!(page.text(Tone::Verdict).contains("is the problem"), "{key}");
    }
    page.attach("samples", "other.npy", vec![sample("shapes-images.npy")]);
    assert!(page.button("Measure again").is_some());
}

#[test]
fn histograms_follow_the_range_without_a_run() {
    let mut page = Page::new(1);
    page.click("Run on the sample images");
    page.context.op = Some(1);
    let (whole, error) = (page.plot("Activations"), page.plot("Rounding error"));
    let half = whole.rules[1] / 2.0;
    page.context.settings.set("selected.range-max", &half.to_string());
    assert!((page.plot("Activations").rules[1] / half - 1.0).abs() < 0.01);
    assert!(page.plot("Rounding error").x_range.1 > 100.0 * error.x_range.1);
    page.click("Use this range");
    assert_eq!(page.context.settings.get("clip"), Some(&*format!("down/conv=0,{half}")));
}

#[test]
fn random_inputs_are_labelled_and_give_no_download() {
    let mut page = Page::new(1);
    page.click("Quick look");
    assert!(page.text(Tone::Warning).contains("random"));
    assert_eq!(page.button("Download the quantized"), None);
}

#[test]
fn a_bad_setting_is_named_and_leaves_the_controls() {
    let mut page = Page::new(1);
    page.click("Run on the sample images");
    for (key, value) in [
        ("mean", "abc"),
        ("clip", "stem/conv=3"),
        ("keep-float", "nowhere"),
        ("input-shape", "image=1,x,-2"),
    ] {
        page.context.settings.set(key, value);
        assert!(page.text(Tone::Error).contains(value), "{key}: {}", page.text(Tone::Error));
        assert!(page.button("Remove").is_some());
        page.context.settings.set(key, "");
    }
}

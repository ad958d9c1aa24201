//! A constant: the histograms of its values and of its quantization error, and the values.

use super::super::{App, Session, WeightState};
use super::widgets::{button, checkbox, el, section, select, slider, text};
use crate::protocol::{Request, Task};
use litelens::format::{count, counted, number};
use litelens::quant::{Distribution, ErrorReport, Scheme};
use litelens::workspace::TensorPage;
use yew::prelude::*;

/// Positions of a clip slider, from zero to the end of the values.
const CLIP_STEPS: u32 = 1000;

impl App {
    pub(super) fn weight_panel(&self, session: &Session, weight: &WeightState) -> Html {
        let details = session
            .details
            .iter()
            .flat_map(|details| details.operands.iter().chain(&details.results));
        let tensor =
            details.into_iter().find(|tensor| tensor.weight.as_ref() == Some(&weight.info));
        let role = tensor
            .map(|tensor| tensor.role.as_str())
            .filter(|role| !role.is_empty())
            .unwrap_or("constant");
        let mut parts = vec![text(
            "h3",
            "",
            format!("{} the {role}", if weight.info.is_float { "Quantizing" } else { "Values of" }),
        )];
        match (&weight.error, &weight.measured) {
            (Some(error), _) => {
                parts.push(text("p", "reason", format!("Cannot read it: {error}.")))
            }
            (_, Some((distribution, report))) => {
                let plot = |index: usize, caption: String| {
                    html! { <figure>{ text("figcaption", "", caption.clone()) }<canvas role="img" aria-label={caption} ref={&self.nodes.plots[index]} /></figure> }
                };
                parts.extend([
                    plot(
                        0,
                        format!(
                            "{}, from {} to {}",
                            counted(distribution.count, "value"),
                            number(distribution.min.into()),
                            number(distribution.max.into())
                        ),
                    ),
                    plot(1, "Error: quantized minus original".into()),
                    readings(distribution, report),
                    self.controls(session.scheme, weight, distribution),
                ]);
            }
            _ if weight.info.is_float => parts.push(text("p", "hint", "Reading the weights…")),
            _ => {}
        }
        parts.push(self.values(session, weight));
        el("section", "weight", parts)
    }

    fn scheme_change<T: 'static>(
        &self,
        change: impl Fn(&mut Scheme, T) + Clone + 'static,
    ) -> Callback<T> {
        self.on(move |app, value: T| {
            if let Some(session) = &mut app.session {
                session.change_scheme(|scheme| change(scheme, value));
            }
        })
    }

    fn controls(&self, scheme: Scheme, weight: &WeightState, distribution: &Distribution) -> Html {
        let axes =
            weight.info.shape.iter().enumerate().map(|(axis, &size)| {
                format!("per axis {axis} ({})", counted(size as u64, "scale"))
            });
        let mut controls = vec![slider(
            "Bits",
            Scheme::BITS.into_inner(),
            scheme.bits,
            scheme.bits.to_string(),
            self.scheme_change(|scheme, bits| scheme.bits = bits),
        )];
        let largest = distribution.max.max(-distribution.min);
        let ends = if scheme.symmetric {
            [-largest, largest]
        } else {
            [distribution.min.min(0.0), distribution.max.max(0.0)]
        };
        let bounds: [f32; 2] = scheme.clip.map_or(ends, Into::into);
        let sides: &[(usize, &str)] = if scheme.symmetric {
            &[(1, "Clip at ±")]
        } else {
            &[(0, "Clip below"), (1, "Clip above")]
        };
        for &(side, label) in sides {
            let clip = self.scheme_change(move |scheme, step: u32| {
                let mut bounds: [f32; 2] = scheme.clip.map_or(ends, Into::into);
                bounds[side] = ends[side] * (step as f32 / CLIP_STEPS as f32);
                bounds[0] = if scheme.symmetric { -bounds[1] } else { bounds[0] };
                scheme.clip = (bounds != ends).then(|| bounds.into());
            });
            let step = if ends[side] == 0.0 {
                CLIP_STEPS
            } else {
                (bounds[side] / ends[side] * CLIP_STEPS as f32).round() as u32
            };
            controls.push(slider(label, (1, CLIP_STEPS), step, number(bounds[side].into()), clip));
        }
        let switches = vec![
            checkbox(
                "Symmetric",
                scheme.symmetric,
                self.scheme_change(|scheme, symmetric| {
                    (scheme.symmetric, scheme.clip) = (symmetric, None)
                }),
            ),
            checkbox(
                "Narrow range",
                scheme.narrow_range,
                self.scheme_change(|scheme, is_narrow| scheme.narrow_range = is_narrow),
            ),
        ];
        let granularities = ["per tensor".to_owned()].into_iter().chain(axes).collect();
        let choose =
            self.scheme_change(|scheme, choice: usize| scheme.axis = choice.checked_sub(1));
        controls.extend([
            select("Scales", granularities, scheme.axis.map_or(0, |axis| axis + 1), choose),
            el("div", "links", switches),
        ]);
        el("div", "controls", controls)
    }

    pub(super) fn show_values(&mut self, start: u64) {
        if let Some(Session { weight: Some(weight), client, settings, .. }) = &mut self.session {
            client.request(Request::Values {
                function: settings.view.function,
                value: weight.info.value,
                start,
            });
        }
    }

    fn values(&self, session: &Session, weight: &WeightState) -> Html {
        let (function, value) = (session.settings.view.function, weight.info.value);
        let save = |label, dequantized| {
            button(
                "link",
                label,
                self.click(move |app| {
                    app.export(
                        Task::Npy { function, value, dequantized },
                        &format!("-tensor-{value}.npy"),
                    )
                }),
            )
        };
        let go = |label, start: u64| {
            button("link", label, self.click(move |app| app.show_values(start)))
        };
        let mut links = vec![save("Save as .npy", false)];
        links.extend(weight.info.is_quantized.then(|| save("Save dequantized", true)));
        let Some(page) = &weight.values else {
            return el("div", "links", [go("Show values", 0)].into_iter().chain(links).collect());
        };
        links.extend(
            (page.start > 0).then(|| go("Previous", page.start.saturating_sub(TensorPage::LEN))),
        );
        links.extend(
            (page.start + TensorPage::LEN < page.total)
                .then(|| go("Next", page.start + TensorPage::LEN)),
        );
        let row = |tag, cells: [Option<&str>; 3]| {
            el("tr", "", cells.into_iter().flatten().map(|cell| text(tag, "", cell)).collect())
        };
        let has_real = page.values.iter().any(|value| value.real.is_some());
        let heading = row(
            "th",
            [
                Some("Index"),
                Some(if has_real { "q" } else { "Value" }),
                has_real.then_some("scale × (q − zero point)"),
            ],
        );
        let rows = page.values.iter().map(|value| {
            row("td", [Some(&value.index), Some(&value.stored), value.real.as_deref()])
        });
        el(
            "div",
            "",
            vec![
                el(
                    "table",
                    "values",
                    vec![el("thead", "", vec![heading]), el("tbody", "", rows.collect())],
                ),
                el("div", "links", links),
            ],
        )
    }
}

fn readings(distribution: &Distribution, report: &ErrorReport) -> Html {
    let sqnr = report.sqnr_db.map_or("exact".into(), |decibels| {
        format!("{} dB", number((decibels * 10.0).round() / 10.0))
    });
    let rows = [
        ("SQNR", sqnr),
        ("Max error", number(report.max_error.into())),
        ("Clipped", format!("{}%", number(100.0 * report.clipped_share))),
    ];
    let span = |(least, greatest): (f64, f64)| {
        if least == greatest {
            number(least)
        } else {
            format!("{} to {}", number(least), number(greatest))
        }
    };
    let noise = report.sqnr_db.map_or("No value changes".into(), |decibels| {
        format!(
            "The error is {}% of the values (RMS)",
            number((10f64.powf(-decibels / 20.0) * 1e5).round() / 1e3)
        )
    });
    let (scales, points) = (report.scales, report.zero_points);
    let mut meaning = format!(
        "{noise}. Scale {}, zero point {}.",
        span((scales.0.into(), scales.1.into())),
        span((points.0.into(), points.1.into()))
    );
    if distribution.non_finite > 0 {
        meaning +=
            &format!(" {} NaN or infinite values are left out.", count(distribution.non_finite));
    }
    el(
        "div",
        "readings",
        vec![
            section("", &rows.map(|(name, value)| (name.to_owned(), value))),
            text("p", "hint", meaning),
        ],
    )
}

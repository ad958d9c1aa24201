use crate::common::{export, open, open_clean};
use crate::{T, function, precisions};
use litelens::edit::{Editor, Place};
use litelens::ir::{Attr, Model, OpId, Scalar};
use litelens::ops;
use litelens::workspace::{Format, Workspace};

fn chain(names: &[&str]) -> Model {
    let mut body = format!("%v0 = \"tfl.abs\"(%x) : ({T}) -> {T}\n");
    for (at, name) in names.iter().enumerate() {
        body += &format!("%v{} = \"tfl.{name}\"(%v{at}) : ({T}) -> {T}\n", at + 1);
    }
    body += &format!("%y = \"tfl.exp\"(%v{}) : ({T}) -> {T} loc(\"y\")", names.len());
    open(export(&open_clean(&function(&body)), Format::Tflite)).model().clone()
}

fn find(model: &Model, name: &str) -> Vec<OpId> {
    let all = model.descendants(model.documents[0].module, |_| true);
    all.into_iter().filter(|&op| model[op].name == name).collect()
}

fn reopened(editor: Editor) -> Workspace {
    open(export(&Workspace::of(editor.finish()), Format::Tflite))
}

#[test]
fn inserted_ops_keep_their_order_and_get_unique_names() {
    let mut editor = Editor::new(chain(&["neg"]));
    let neg = find(&editor, "tfl.neg")[0];
    let (value, ty) = (editor[neg].results[0], editor[editor[neg].results[0]].ty.clone());
    let [first, second] = [(); 2].map(|()| editor.tensor("y", ty.clone()));
    editor.convert(Place::Following(value), "tfl.sin", value, first);
    editor.convert(Place::Following(first), "tfl.cos", first, second);
    let last = find(&editor, "tfl.exp")[0];
    editor.set_operand(last, 0, second);
    let edited = reopened(editor);
    assert_eq!(precisions(&edited), ["abs f32", "neg f32", "sin f32", "cos f32", "exp f32"]);
    let inspection = edited.inspect();
    let names: Vec<_> =
        inspection.modules[0].functions[0].ops[2..].iter().map(|op| op.outputs[0]).collect();
    assert_eq!(names, ["y_1", "y_2", "y"]);
}

#[test]
fn a_new_type_gives_a_new_version_and_stale_metadata_goes() {
    let mut model = chain(&["tanh"]);
    let module = model.documents[0].module;
    let entries = [("OfflineMemoryAllocation", "plan".into()), ("labels", "cat".into())];
    model[module].attributes.set("tfl.metadata", Attr::Dict(entries.into()));
    let mut editor = Editor::new(model);
    let input = editor[find(&editor, "tfl.tanh")[0]].operands[0];
    editor.retype(input, editor[input].ty.with_element(Scalar::I8.into()));
    let edited = reopened(editor);
    let model = edited.model();
    assert_eq!(model[find(model, "tfl.tanh")[0]].int(ops::VERSION), Some(2));
    let metadata = model[model.documents[0].module].attr("tfl.metadata");
    assert_eq!(metadata, Some(&Attr::Dict([("labels", "cat".into())].into())));
}

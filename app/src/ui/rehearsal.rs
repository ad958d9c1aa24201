//! A browser's first layout of each control, first use of each font and first call of each function
//! take longer than reading a small model. So the empty page draws a tiny one behind its welcome.

use super::opening::Opening;
use super::{App, Source};
use crate::protocol::Request;

const MODEL: &str = r#"%1 = "tfl.add"(%0, %0) {fused_activation_function = "RELU"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
%2 = "tfl.ceil"(%1) : (tensor<4xf32>) -> tensor<4xf32>"#;

impl App {
    pub fn rehearse(&mut self) {
        let is_idle = self.session.is_none()
            && self.opening.is_none()
            && self.notice.is_none()
            && self.linked.is_none();
        let file = web_sys::Blob::new_with_str_sequence(&js_sys::Array::of1(&MODEL.into()));
        if let (Ok(file), Some(mut client)) = (file, self.spare.take_if(|_| is_idle)) {
            client.start(Request::Rehearse, &file);
            self.opening = Some(Opening::Reading(Source::new(file, String::new(), None), client));
            self.is_rehearsing = true;
        }
    }

    /// Returns whether there was one. Its worker is the spare again, unless it is still busy.
    pub(super) fn end_rehearsal(&mut self) -> bool {
        if !std::mem::take(&mut self.is_rehearsing) {
            return false;
        }
        self.spare = self.session.take().and_then(|session| session.client.into_idle());
        self.opening = None;
        self.graph.clear();
        true
    }
}

//! The page's end of the view worker. A newer request replaces a waiting one of its kind.

use super::host::Worker;
use crate::protocol::{Request, Setup, encode};
use std::collections::VecDeque;
use std::mem::{Discriminant, discriminant};
use wasm_bindgen::JsValue;

pub struct Client {
    /// Tells its replies from those that an ended worker has left behind.
    pub id: u32,
    worker: Worker,
    /// Its worker is the small one that draws the first graph and can do nothing else.
    pub is_limited: bool,
    running: Option<Request>,
    waiting: VecDeque<Request>,
    /// For the last `Configure`.
    attachments: Vec<JsValue>,
}

impl Client {
    pub fn new(id: u32, worker: Worker, is_limited: bool) -> Self {
        Self {
            id,
            worker,
            is_limited,
            running: None,
            waiting: VecDeque::new(),
            attachments: Vec::new(),
        }
    }

    pub fn open(&mut self, file: &web_sys::Blob, member: usize) {
        self.start(Request::Open(member), file);
    }

    pub fn start(&mut self, request: Request, file: &web_sys::Blob) {
        self.worker.send(&encode(self.running.insert(request), &[file.into()]));
    }

    pub fn request(&mut self, request: Request) {
        self.waiting.retain(|waiting| discriminant(waiting) != discriminant(&request));
        self.waiting.push_back(request);
        self.resume();
    }

    /// Goes before what is waiting, whose answers depend on it.
    pub fn configure(&mut self, setup: Setup, attachments: Vec<JsValue>) {
        self.waiting.retain(|waiting| !matches!(waiting, Request::Configure(_)));
        self.waiting.push_front(Request::Configure(setup));
        self.attachments = attachments;
        self.resume();
    }

    /// The request that a reply answers, and whether a newer one of its kind is waiting.
    pub fn answered(&mut self) -> Option<(Request, bool)> {
        let request = self.running.take()?;
        let kind: Discriminant<Request> = discriminant(&request);
        Some((request, self.waiting.iter().any(|waiting| discriminant(waiting) == kind)))
    }

    /// Drops the requests that are about the model as it was before an edit.
    pub fn forget_questions(&mut self) {
        self.waiting.retain(|request| {
            matches!(
                request,
                Request::Edit(_) | Request::Configure(_) | Request::OpAtLine(_) | Request::Text
            )
        });
    }

    pub fn resume(&mut self) {
        if self.running.is_none() {
            let can_answer =
                |request: &Request| !self.is_limited || matches!(request, Request::Scene(_));
            self.running =
                self.waiting.iter().position(can_answer).and_then(|next| self.waiting.remove(next));
            if let Some(request) = &self.running {
                let files = if matches!(request, Request::Configure(_)) {
                    &self.attachments[..]
                } else {
                    &[]
                };
                self.worker.send(&encode(request, files));
            }
        }
    }

    /// Takes on what another client has not finished.
    pub fn take_over(&mut self, other: &mut Self) {
        self.attachments = std::mem::take(&mut other.attachments);
        other
            .running
            .take()
            .into_iter()
            .chain(other.waiting.drain(..))
            .for_each(|request| self.request(request));
    }

    pub fn into_idle(mut self) -> Option<Self> {
        self.waiting.clear();
        self.running.is_none().then_some(self)
    }

    pub fn end(&self) {
        self.worker.end();
    }

    pub fn is_laying_out(&self) -> bool {
        self.running.iter().chain(&self.waiting).any(|request| matches!(request, Request::Scene(_)))
    }
}

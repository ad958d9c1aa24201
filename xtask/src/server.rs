//! Serves a folder on loopback.

use anyhow::{Result, anyhow};
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::thread::JoinHandle;
use tiny_http::{Header, Request, Response, Server};

/// Port 0 takes any free one. Returns the URL.
pub fn start(root: PathBuf, port: u16) -> Result<(String, JoinHandle<()>)> {
    let server = Server::http(("127.0.0.1", port)).map_err(|error| {
        anyhow!("cannot listen on port {port}: {error}. Choose another with --port")
    })?;
    let url = format!("http://{}/", server.server_addr());
    // A request fails only when its browser has gone.
    Ok((
        url,
        std::thread::spawn(move || {
            server.incoming_requests().for_each(|request| _ = respond(&root, request))
        }),
    ))
}

fn respond(root: &Path, request: Request) -> std::io::Result<()> {
    let path = request.url().split('?').next().unwrap_or_default().trim_start_matches('/');
    let path = Path::new(if path.is_empty() { "index.html" } else { path }).to_owned();
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    let Some(file) = Some(root.join(&path)).filter(|file| is_inside && file.is_file()) else {
        return request.respond(Response::empty(404));
    };
    let kind = match path.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let headers = [
        ("Content-Type", kind),
        ("Cache-Control", "no-cache"),
        ("Access-Control-Allow-Origin", "*"),
    ];
    let headers =
        headers.into_iter().filter_map(|(name, value)| Header::from_bytes(name, value).ok());
    request.respond(headers.fold(Response::from_file(File::open(file)?), Response::with_header))
}

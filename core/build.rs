//! Turns the default device profile from JSON into postcard's encoding. A mistake in it then
//! fails the build, and the page needs no JSON parser before its first graph.
#![allow(dead_code, reason = "only the profile's types are used here")]

#[path = "src/place/profile.rs"]
mod profile;
#[path = "src/place/requirement.rs"]
mod requirement;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=src/place/profiles/gpu.json");
    let profile: profile::Profile =
        serde_json::from_str(include_str!("src/place/profiles/gpu.json"))?;
    let path = std::path::Path::new(&std::env::var("OUT_DIR")?).join("gpu.postcard");
    Ok(std::fs::write(path, postcard::to_allocvec(&profile).map_err(|error| error.to_string())?)?)
}

//! Files that hold several models: zips such as MediaPipe's `.task`, and `.litertlm`.

use super::IDENTIFIER;
use super::table::Flatbuffer;
use crate::diagnostic::{Error, Result};
use crate::ir::Blob;
use crate::{fail, limits};
use rawzip::{CompressionMethod, ZipArchiveEntryWayfinder, ZipLocator};

pub const LITERTLM_MAGIC: &[u8] = b"LITERTLM";

/// A model in a bundle.
pub struct Member {
    pub name: String,
    pub size: u64,
    stored: Blob,
    deflated: bool,
}

impl Member {
    pub fn unpack(&self) -> Result<Blob> {
        if !self.deflated {
            return Ok(self.stored.clone());
        }
        limits::UNPACKED_BYTES.check(self.size.max(self.stored.len()))?;
        match miniz_oxide::inflate::decompress_to_vec_with_limit(
            &self.stored.to_vec()?,
            self.size as usize,
        ) {
            Ok(bytes) => Ok(bytes.into()),
            Err(_) => fail!("{} is damaged: it cannot be unpacked", self.name),
        }
    }
}

struct Reader(Blob);

impl rawzip::ReaderAt for Reader {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<usize> {
        let len = self.0.len().saturating_sub(offset).min(buffer.len() as u64) as usize;
        self.0
            .read_at(offset.min(self.0.len()), &mut buffer[..len])
            .map_err(std::io::Error::other)?;
        Ok(len)
    }
}

pub struct Zip {
    archive: rawzip::ZipArchive<Reader>,
    pub entries: Vec<Entry>,
    pub directory: u64,
    pub end_record: u64,
}

pub struct Entry {
    pub name: String,
    pub size: u64,
    /// Where its own header and its record in the directory start.
    pub header: u64,
    pub record: u64,
    method: CompressionMethod,
    wayfinder: ZipArchiveEntryWayfinder,
}

fn damaged(error: rawzip::Error) -> Error {
    Error::new(format!("the zip is cut short or damaged ({error})"))
}

impl Zip {
    pub fn open(file: Blob) -> Result<Self> {
        let (mut buffer, len) = (vec![0; rawzip::RECOMMENDED_BUFFER_SIZE], file.len());
        let archive = ZipLocator::new()
            .locate_in_reader(Reader(file), &mut buffer, len)
            .map_err(|(_, error)| damaged(error))?;
        let (mut entries, mut records) = (Vec::new(), archive.entries(&mut buffer));
        while let Some(record) = records.next_entry().map_err(damaged)? {
            entries.push(Entry {
                name: String::from_utf8_lossy(record.file_path().as_ref()).into(),
                size: record.uncompressed_size_hint(),
                header: record.local_header_offset(),
                record: record.central_directory_offset(),
                method: record.compression_method(),
                wayfinder: record.wayfinder(),
            });
        }
        Ok(Self {
            directory: archive.directory_offset(),
            end_record: archive.eocd_offset(),
            entries,
            archive,
        })
    }
}

/// The models in a zip, and in the zips that it holds.
pub fn zip_members(file: Blob) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for member in zip_entries(file)? {
        if member.name.ends_with(".task") && !member.deflated {
            let inner = zip_entries(member.stored.clone())?.into_iter();
            members.extend(
                inner.map(|inner| Member {
                    name: format!("{}/{}", member.name, inner.name),
                    ..inner
                }),
            );
        } else {
            members.push(member);
        }
    }
    members.retain(|member| is_model(member).unwrap_or(false));
    Ok(members)
}

pub fn zip_entries(file: Blob) -> Result<Vec<Member>> {
    let Zip { archive, entries, .. } = Zip::open(file.clone())?;
    let member = |entry: Entry| {
        let deflated = entry.method == CompressionMethod::DEFLATE;
        if !deflated && entry.method != CompressionMethod::STORE {
            fail!("{} is compressed with a method other than Deflate; unzip it first", entry.name);
        }
        let (start, end) =
            archive.get_entry(entry.wayfinder).map_err(damaged)?.compressed_data_range();
        Ok(Member {
            name: entry.name,
            size: entry.size,
            stored: file.slice(start, end - start)?,
            deflated,
        })
    };
    entries.into_iter().map(member).collect()
}

/// By content: the models in a language model's `.task` have no file extension.
fn is_model(member: &Member) -> Result<bool> {
    let mut head = member.stored.head(1024)?;
    if member.deflated {
        head = miniz_oxide::inflate::decompress_to_vec_with_limit(&head, 8)
            .unwrap_or_else(|partial| partial.output);
    }
    Ok(head.get(4..8) == Some(IDENTIFIER.as_bytes()))
}

pub fn litertlm_members(file: Blob) -> Result<Vec<Member>> {
    // The magic, three version numbers, padding and the header's end come before the header.
    const HEADER_START: u64 = 32;
    const MODEL_SECTION: i64 = 3;
    let header =
        Flatbuffer::new(file.slice(HEADER_START, file.len().saturating_sub(HEADER_START))?);
    let Some(sections) = header.root("LmHeader")?.table("sections")? else { return Ok(Vec::new()) };
    let mut members: Vec<Member> = Vec::new();
    for (index, section) in sections.tables("objects")?.iter().enumerate() {
        let section = section?;
        if section.int("type")? != MODEL_SECTION {
            continue;
        }
        let mut name = format!("section_{index}");
        for item in section.tables("items")?.iter() {
            let item = item?;
            if let (Some("model_type"), Some(value)) =
                (item.text("key")?.as_deref(), item.table("value")?)
            {
                name = value.text("value")?.unwrap_or_default().into();
            }
        }
        let (begin, end) = (section.int("begin")? as u64, section.int("end")? as u64);
        let stored = file.slice(begin, end.saturating_sub(begin))?;
        members.push(Member { name, size: stored.len(), stored, deflated: false });
    }
    Ok(members)
}

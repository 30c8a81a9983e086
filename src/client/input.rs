//! Turns what the user names into plans to send.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;

use super::actions;
use super::checkout::Checkout;
use super::tool::Tool;
use crate::plan::unpack::{is_packed, unpack};
use crate::plan::{self, stored};
use crate::report::values::printable;
use crate::source::{SavedPlan, is_saved_plan};

/// The most that a compressed plan may unpack to on the user's own machine.
pub const MAX_BYTES: usize = 2 << 30;

/// The plan of one stack.
pub struct Unit {
    pub stack: String,
    pub compressed: Bytes,
    /// What `source` made of the saved plan, compressed too. The saved plan itself is never sent.
    pub source: Option<Bytes>,
    /// What rendered it, if it was a saved plan.
    pub tool: Option<Tool>,
    /// Where that ran, and where the apply must run.
    pub folder: PathBuf,
}

/// What the user named.
pub struct Named<'a> {
    pub file: &'a Path,
    /// The saved plan, if `file` is its JSON.
    pub saved: Option<&'a Path>,
    /// The folder that was planned.
    pub folder: &'a Path,
    pub stack: Option<&'a str>,
    pub tool: Option<Tool>,
}

/// A plan's JSON, which may be compressed, and its saved plan.
pub struct PlanFiles {
    pub json: Vec<u8>,
    pub saved: Option<SavedFile>,
    tool: Option<Tool>,
}

pub struct SavedFile {
    pub path: PathBuf,
    pub plan: SavedPlan,
    /// Where its code is, if that was found.
    checkout: Option<Checkout>,
}

impl SavedFile {
    fn open(path: &Path, bytes: Vec<u8>, folder: &Path) -> anyhow::Result<Self> {
        let open = || anyhow::Ok(SavedPlan::open(&unpack(bytes, MAX_BYTES)?, MAX_BYTES)?);
        let plan = open().with_context(|| path.display().to_string())?;
        Ok(Self { path: path.to_owned(), checkout: Checkout::find(folder, path, &plan), plan })
    }

    /// With `-chdir`, the tool ran in another folder than the job does.
    fn planned_in(&self, given: &Path) -> PathBuf {
        self.checkout.as_ref().and_then(Checkout::unit).unwrap_or_else(|| given.to_owned())
    }
}

/// `-` is standard input.
pub fn read_file(file: &Path) -> anyhow::Result<Vec<u8>> {
    let mut piped = Vec::new();
    let read = if file == Path::new("-") {
        std::io::stdin().read_to_end(&mut piped).map(|_| piped)
    } else {
        std::fs::read(file)
    };
    let in_cache = r#" (Terragrunt saves a plan in its cache folder, unless you plan with -out="$PWD/tfplan")"#;
    read.with_context(|| {
        format!("can't read {}{}", file.display(), if Path::new("terragrunt.hcl").exists() { in_cache } else { "" })
    })
}

impl PlanFiles {
    /// `folder` is the one that was planned.
    pub fn read(file: &Path, saved: Option<&Path>, tool: Option<Tool>, folder: &Path) -> anyhow::Result<Self> {
        let bytes = read_file(file)?;
        if is_saved_plan(&bytes) && file != Path::new("-") {
            ensure!(saved.is_none(), "{} is a saved plan itself. Give its JSON, or leave out --saved.", file.display());
            let saved = SavedFile::open(file, bytes, folder)?;
            let (tool, json) = Tool::render(tool, file, &saved.planned_in(folder))?;
            return Ok(Self { json, saved: Some(saved), tool: Some(tool) });
        }
        let saved = saved.map(|path| SavedFile::open(path, read_file(path)?, folder));
        Ok(Self { json: bytes, saved: saved.transpose()?, tool: None })
    }

    fn into_unit(self, stack: String, folder: &Path) -> anyhow::Result<Unit> {
        let compress = |bytes: &[u8]| zstd::bulk::compress(bytes, 1).map(Bytes::from);
        let Some(saved) = self.saved else {
            let compressed = if is_packed(&self.json) { self.json.into() } else { compress(&self.json)? };
            return Ok(Unit { stack, compressed, source: None, tool: None, folder: folder.to_owned() });
        };
        let name = saved.path.display().to_string();
        let outline = plan::outline(unpack(self.json, MAX_BYTES)?.into())?;
        let checkout = saved.checkout.as_ref();
        let mut followed = saved.plan.follow(&outline, checkout.map(|it| it as _)).context(name.clone())?;
        followed.saved.folders = checkout.and_then(|checkout| checkout.folders(followed.reads.as_ref()));
        let warning = match &followed.saved.code {
            Err(why) => Some(format!("{name} is compared as JSON alone: {why}.")),
            Ok(_) if checkout.is_none() && !outline.effects.is_empty() => Some(format!(
                "The code of {name} is not in {}, so the files that it reads are not compared. Name its folder with --dir.",
                folder.display()
            )),
            Ok(_) => None,
        };
        if let Some(warning) = warning {
            eprintln!("planparity: {}", printable(&warning));
            actions::annotate("warning", "planparity", &warning);
        }
        Ok(Unit {
            stack,
            compressed: compress(&outline.json_without_credentials())?,
            source: Some(compress(&stored::encode_source(&followed.saved))?),
            tool: self.tool,
            folder: saved.planned_in(folder),
        })
    }
}

pub fn units(named: &Named) -> anyhow::Result<Vec<Unit>> {
    let here = named.folder;
    if !named.file.is_dir() {
        let files = PlanFiles::read(named.file, named.saved, named.tool, here)?;
        return Ok(vec![files.into_unit(named.stack.unwrap_or("default").to_owned(), here)?]);
    }
    // Terragrunt writes UNIT/tfplan.json below --json-out-dir, and UNIT/tfplan.tfplan below --out-dir.
    let mut units = Vec::new();
    for entry in walkdir::WalkDir::new(named.file).sort_by_file_name() {
        let file = entry?.into_path();
        if !file.ends_with("tfplan.json") {
            continue;
        }
        let unit = file.strip_prefix(named.file)?.parent().unwrap_or(Path::new(""));
        let saved = named.saved.unwrap_or(named.file).join(unit).join("tfplan.tfplan");
        let saved = Some(saved).filter(|saved| named.saved.is_some() || saved.exists());
        let folder = unit.to_string_lossy();
        let parts: Vec<_> = named.stack.into_iter().chain([&*folder]).filter(|part| !part.is_empty()).collect();
        let stack = if parts.is_empty() { "default".to_owned() } else { parts.join("/") };
        let folder = here.join(unit);
        units.push(PlanFiles::read(&file, saved.as_deref(), named.tool, &folder)?.into_unit(stack, &folder)?);
    }
    let folder = named.file.display();
    ensure!(
        !units.is_empty(),
        "There is no tfplan.json in {folder}. Run `terragrunt run --all --out-dir SAVED --json-out-dir JSON -- plan`, and give `JSON --saved SAVED`."
    );
    Ok(units)
}

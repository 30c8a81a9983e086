//! The plans that are measured.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::tofu::Stack;

pub struct Pair {
    pub name: String,
    pub approved: PathBuf,
    pub current: PathBuf,
    pub matches: bool,
}

impl Pair {
    pub fn bytes(&self) -> usize {
        self.current.metadata().unwrap().len() as usize
    }
}

pub fn cache(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.json"))
}

/// The pairs in `benches/data`, made with Terraform and real providers.
pub fn real() -> Vec<Pair> {
    let pair = |name: &str| {
        let [approved, current] = ["approved", "current"].map(|side| {
            let packed =
                std::fs::read(format!("{}/benches/data/{name}/{side}.json.zst", env!("CARGO_MANIFEST_DIR"))).unwrap();
            let file = cache(&format!("{name}-{side}"));
            std::fs::write(&file, zstd::decode_all(&packed[..]).unwrap()).unwrap();
            file
        });
        Pair { name: format!("`{name}`"), approved, current, matches: true }
    };
    ["aws-create-1000", "state-2000-change-20"].map(pair).into()
}

/// OpenTofu's plan for `total` resources, of which `changing` get `version`. It is made once.
async fn planned(total: usize, changing: usize, version: &str) -> PathBuf {
    let file = cache(&format!("tofu-{total}-{changing}-{version}"));
    if file.exists() {
        return file;
    }
    eprintln!("planning {}", file.display());
    // The state is written directly, since applying 20,000 resources takes hours. OpenTofu's time
    // also grows with the square of a `count`, so there are many small ones.
    let (stack, group) = (Stack::default(), total.min(100));
    let instance = |group_number: usize, index: usize| {
        let value = json!({ "name": format!("service-{group_number}-{index}"), "port": 8000 + index, "version": "v1" });
        let typed =
            json!({ "value": value, "type": ["object", { "name": "string", "port": "number", "version": "string" }] });
        let attributes = json!({ "id": uuid::Uuid::from_u128(fastrand::Rng::with_seed((group_number * group + index) as u64).u128(..)), "input": typed, "output": typed, "triggers_replace": null });
        json!({ "index_key": index, "schema_version": 0, "attributes": attributes })
    };
    let resources = (0..total / group).map(|number| {
        let instances: Vec<_> = (0..group).map(|index| instance(number, index)).collect();
        let provider = "provider[\"terraform.io/builtin/terraform\"]";
        json!({ "mode": "managed", "type": "terraform_data", "name": format!("g{number}"), "provider": provider, "instances": instances })
    });
    let state = json!({ "version": 4, "terraform_version": "1.8.0", "serial": 1, "lineage": "bench", "resources": resources.collect::<Vec<_>>() });
    std::fs::write(stack.file("terraform.tfstate"), state.to_string()).unwrap();
    let code = (0..total / group).map(|number| {
        let version = format!("{} + count.index < {changing} ? var.release : \"v1\"", number * group);
        let input = format!(
            "{{ name = \"service-{number}-${{count.index}}\", port = 8000 + count.index, version = {version} }}"
        );
        format!("resource \"terraform_data\" \"g{number}\" {{\n  count = {group}\n  input = {input}\n}}\n")
    });
    let tree = [("main.tf".into(), code.collect::<String>() + "variable \"release\" {}")].into();
    let json = stack.plan(&tree, &["-refresh=false", &format!("-var=release={}", version.trim_end_matches('b'))]).await;
    std::fs::write(&file, json).unwrap();
    file
}

pub async fn generated(total: usize, all_change: bool, matches: bool) -> Pair {
    let changing = if all_change { total } else { 5 };
    let (approved, current) =
        (planned(total, changing, "v2").await, planned(total, changing, if matches { "v2b" } else { "v3" }).await);
    let name = format!(
        "{total} resources, {}, {}",
        if all_change { "all change" } else { "5 change" },
        if matches { "match" } else { "mismatch" }
    );
    Pair { name, approved, current, matches }
}

/// Few and all resources changing, matching and not.
pub async fn of_size(total: usize) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (all_change, matches) in [(false, true), (false, false), (true, true), (true, false)] {
        pairs.push(generated(total, all_change, matches).await);
    }
    pairs
}

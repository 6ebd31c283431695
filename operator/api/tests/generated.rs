//! The CRDs on disk are those of the code.

use std::path::Path;
use std::{env, fs};

use kube::ResourceExt;

/// A template includes the chart's copies, because Helm never upgrades what is in a chart's `crds/`.
const FOLDERS: [&str; 2] = ["crds", "charts/klamm-operator/definitions"];
const REMEDY: &str = "UPDATE_CRDS=1 cargo test -p klamm-api";

#[test]
fn the_crds_are_current() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let definitions = klamm_api::definitions();
    for folder in FOLDERS.map(|folder| repository.join(folder)) {
        for definition in &definitions {
            let yaml = serde_yaml::to_string(definition).unwrap();
            let wanted = format!("# Generated from operator/api by: {REMEDY}\n---\n{yaml}");
            let file = folder.join(format!("{}.yaml", definition.name_any()));
            if env::var_os("UPDATE_CRDS").is_some() {
                fs::create_dir_all(&folder).unwrap();
                fs::write(&file, &wanted).unwrap();
            }
            let is_current = fs::read_to_string(&file).is_ok_and(|found| found == wanted);
            assert!(is_current, "{} is stale; run {REMEDY}", file.display());
        }
        let files = fs::read_dir(&folder).unwrap().count();
        assert_eq!(files, definitions.len(), "{} has a file too many", folder.display());
    }
}

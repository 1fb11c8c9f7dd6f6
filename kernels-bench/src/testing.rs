use hepta_models::{Hub, LocalModel, ModelFiles, Settings};

pub fn tiny_llama() -> LocalModel {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../models/tests/fixtures/llama");
    LocalModel::open(&ModelFiles::open(folder, &Hub::new(true)).unwrap(), &Settings::default()).unwrap()
}

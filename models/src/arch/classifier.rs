//! Text classifiers of the BERT and RoBERTa families, on candle-transformers' encoders.

use std::collections::HashMap;
use std::path::PathBuf;

use candle_core::{DType, Device, IndexOp, Module, Tensor};
use candle_nn::{Linear, VarBuilder, linear};
use candle_transformers::models::{bert, xlm_roberta};
use rayon::prelude::*;
use serde_json::Value;

use crate::error::refuse;
use crate::load::Checkpoint;
use crate::local::NUMERICS_VERSION;
use crate::text::EncoderTokenizer;
use crate::threads;
use crate::{Error, ModelFiles, Result};

const USUAL_LABELS: [&str; 2] = ["toxic", "toxicity"];

enum Config {
    Bert(bert::Config),
    Roberta(xlm_roberta::Config),
}

enum Network {
    Bert { encoder: bert::BertModel, pooler: Linear, head: Linear },
    Roberta(xlm_roberta::XLMRobertaForSequenceClassification),
}

/// Gives the probability of one label. Opening checks the files; the weights load at the first score.
pub struct Classifier {
    tokenizer: EncoderTokenizer,
    config: Config,
    labels: usize,
    label: usize,
    /// Whether each label has its own sigmoid, rather than all one softmax.
    independent: bool,
    weights: Vec<PathBuf>,
    fingerprint: String,
    threads: rayon::ThreadPool,
    network: Option<Network>,
}

impl Classifier {
    /// Without a `label`, it is the one called `toxic` or `toxicity`.
    pub fn open(files: &ModelFiles, label: Option<&str>, threads: Option<usize>) -> Result<Self> {
        let mut json = files.config()?;
        let kind = json["model_type"].as_str().unwrap_or_default().to_owned();
        if !["bert", "roberta", "xlm-roberta"].contains(&kind.as_str()) {
            refuse!(
                "the architecture `{kind}` is unsupported for a classifier; hepta runs bert, roberta and xlm-roberta"
            );
        }
        match &mut json["position_embedding_type"] {
            unset @ Value::Null => *unset = "absolute".into(),
            set if *set == "absolute" => {}
            other => refuse!("config.json sets `position_embedding_type` to {other}, which is unsupported"),
        }
        let config = match kind.as_str() {
            "bert" => serde_json::from_value(json.clone()).map(Config::Bert),
            _ => serde_json::from_value(json.clone()).map(Config::Roberta),
        };
        let config = config.map_err(|error| Error::Input(format!("config.json: {error}")))?;

        let mut names: Vec<&str> =
            (0..).map_while(|index: usize| json["id2label"][index.to_string()].as_str()).collect();
        if names.is_empty() {
            names = vec!["LABEL_0", "LABEL_1"];
        }
        let wanted = label.as_ref().map_or(&USUAL_LABELS[..], std::slice::from_ref);
        let Some(label) = names.iter().position(|name| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)))
        else {
            refuse!("it has no label `{}`; pass --toxicity-label with one of {}", wanted[0], names.join(", "));
        };
        let independent = names.len() == 1 || json["problem_type"] == "multi_label_classification";
        let (tokenizer, weights) = (EncoderTokenizer::open(files)?, files.weights()?);
        if weights.adapter.is_some() {
            refuse!("a classifier cannot take an adapter; merge it with PEFT");
        }
        let checkpoint = Checkpoint::open(&weights)?;
        if !checkpoint.has("classifier.weight") && !checkpoint.has("classifier.out_proj.weight") {
            refuse!("its weights have no classification head");
        }
        let fingerprint =
            blake3::hash(format!("{NUMERICS_VERSION} {json} {} {label}", tokenizer.hash).as_bytes()).to_string();
        let threads = threads::pool(threads)?;
        Ok(Self {
            tokenizer,
            config,
            labels: names.len(),
            label,
            independent,
            weights: weights.shards,
            fingerprint,
            threads,
            network: None,
        })
    }

    pub fn weight_files(&self) -> &[PathBuf] {
        &self.weights
    }

    /// A hash of all that decides a score besides the weights and the text.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// A text longer than the encoder's window gets the highest score of its windows. Each window runs alone, so a
    /// score does not depend on the other texts.
    pub fn score(&mut self, texts: &[&str]) -> Result<Vec<f64>> {
        let network = match self.network.take() {
            Some(network) => network,
            None => self
                .load()
                .map_err(|error| Error::Input(format!("its weights do not fit its configuration: {error}")))?,
        };
        let window = match &self.config {
            Config::Bert(config) => config.max_position_embeddings,
            // RoBERTa's positions start after the padding index.
            Config::Roberta(config) => config.max_position_embeddings.saturating_sub(config.pad_token_id as usize + 1),
        };
        let of_text = |text: &&str| {
            let windows = self.tokenizer.windows(text, window)?;
            windows.iter().try_fold(0.0, |highest, tokens| Ok(self.probability(&network, tokens)?.max(highest)))
        };
        let scores = self.threads.install(|| texts.par_iter().map(of_text).collect());
        self.network = Some(network);
        scores
    }

    pub fn unload(&mut self) {
        self.network = None;
    }

    fn load(&self) -> candle_core::Result<Network> {
        let mut tensors = HashMap::new();
        for path in &self.weights {
            // Checkpoints converted from TensorFlow keep its names for a norm's parameters.
            let rename = |name: String| {
                name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
            };
            tensors.extend(
                candle_core::safetensors::load(path, &Device::Cpu)?
                    .into_iter()
                    .map(|(name, tensor)| (rename(name), tensor)),
            );
        }
        let weights = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
        Ok(match &self.config {
            Config::Bert(config) => Network::Bert {
                encoder: bert::BertModel::load(weights.pp("bert"), config)?,
                pooler: linear(config.hidden_size, config.hidden_size, weights.pp("bert.pooler.dense"))?,
                head: linear(config.hidden_size, self.labels, weights.pp("classifier"))?,
            },
            Config::Roberta(config) => {
                Network::Roberta(xlm_roberta::XLMRobertaForSequenceClassification::new(self.labels, config, weights)?)
            }
        })
    }

    fn probability(&self, network: &Network, tokens: &[u32]) -> Result<f64> {
        let ids = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let logits = match network {
            Network::Bert { encoder, pooler, head } => {
                head.forward(&pooler.forward(&encoder.forward(&ids, &ids.zeros_like()?, None)?.i((.., 0))?)?.tanh()?)?
            }
            Network::Roberta(model) => model.forward(&ids, &ids.ones_like()?, &ids.zeros_like()?)?,
        };
        let logits: Vec<f64> = logits.i(0)?.to_dtype(DType::F64)?.to_vec1()?;
        let own = logits[self.label];
        let total =
            if self.independent { 1.0 + (-own).exp() } else { logits.iter().map(|logit| (logit - own).exp()).sum() };
        if total.is_nan() {
            return Err(Error::Failure("its scores are not finite; its weights may be damaged".into()));
        }
        Ok(1.0 / total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{files, fixture, read_json};

    #[test]
    fn both_families_match_transformers_on_short_texts_and_over_windows() {
        for family in ["bert", "roberta"] {
            let expected: Vec<(String, f64)> =
                serde_json::from_value(read_json(fixture(family).join("expected.json"))).unwrap();
            let mut classifier = Classifier::open(&files(&fixture(family)), None, None).unwrap();
            let scores = classifier.score(&expected.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>()).unwrap();
            for ((text, want), got) in expected.iter().zip(scores) {
                assert!((got - want).abs() < 1e-5, "{family} gives {text:?} {got}, not {want}");
            }
        }
    }

    #[test]
    fn a_missing_label_and_a_decoder_are_refused() {
        let refusal =
            |family, label| Classifier::open(&files(&fixture(family)), label, None).err().unwrap().to_string();
        assert!(refusal("bert", Some("rude")).contains("one of insult, toxic"));
        assert!(refusal("llama", None).contains("`llama` is unsupported"));
    }
}

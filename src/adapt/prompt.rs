//! A prompt's settings, under HELM's names, and the text that they make.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::error::{bad_input, refuse, unknown};
use crate::scenario::Instance;
use crate::text::is_space;

const MOST_REPEATS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    #[serde(rename = "generation")]
    Generation,
    #[serde(rename = "multiple_choice_joint")]
    Joint,
    #[serde(rename = "multiple_choice_separate_original")]
    SeparateOriginal,
    #[serde(rename = "multiple_choice_separate_calibrated")]
    SeparateCalibrated,
    #[serde(rename = "language_modeling")]
    LanguageModeling,
}

impl Method {
    const ALL: [Self; 5] =
        [Self::Generation, Self::Joint, Self::SeparateOriginal, Self::SeparateCalibrated, Self::LanguageModeling];

    pub fn parse(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|method| method.to_string() == name);
        found.ok_or_else(|| unknown("method", name, Self::ALL.map(|method| method.to_string())))
    }

    pub fn is_separate(self) -> bool {
        matches!(self, Self::SeparateOriginal | Self::SeparateCalibrated)
    }

    pub fn is_choice(self) -> bool {
        self == Self::Joint || self.is_separate()
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Substitution {
    /// A regular expression.
    pub source: String,
    pub target: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prompt {
    pub method: Method,
    pub system: String,
    /// For a chat model: whether each shot is a turn and its reply, and whether it may think before it answers.
    pub shots_as_turns: bool,
    pub thinking: bool,
    pub global_prefix: String,
    pub global_suffix: String,
    pub instructions: String,
    pub instance_prefix: String,
    pub input_prefix: String,
    pub input_suffix: String,
    pub reference_prefix: String,
    pub reference_prefix_characters: Vec<String>,
    pub reference_suffix: String,
    pub output_prefix: String,
    pub output_suffix: String,
    pub substitutions: Vec<Substitution>,
    pub multi_label: bool,
    pub max_train_instances: usize,
    pub sample_train: bool,
    /// Never shows an instance its own input, and draws shots from the instances if there is no train split.
    pub exclude_own_shot: bool,
    /// Lets an input that has no passage be cut, because the question is elsewhere.
    pub shorten_input: bool,
    pub num_train_trials: usize,
    pub num_trials: usize,
    pub num_outputs: usize,
    pub max_tokens: usize,
    /// For timing: repeats or cuts the prompt to this many tokens, with no template, and generates all `max_tokens`.
    pub num_prompt_tokens: Option<usize>,
    pub temperature: f64,
    pub top_p: Option<f64>,
    pub stop_sequences: Vec<String>,
}

impl Prompt {
    /// The settings that HELM's scenarios usually give a method.
    pub fn new(method: Method) -> Self {
        let (input_prefix, output_prefix, suffix, shots, max_tokens) = match method {
            Method::Generation => ("Input: ", "Output: ", "\n", 5, 100),
            Method::Joint => ("Question: ", "Answer: ", "\n", 5, 1),
            _ => ("", " ", "", 0, 1),
        };
        Self {
            method,
            system: String::new(),
            shots_as_turns: false,
            thinking: true,
            global_prefix: String::new(),
            global_suffix: String::new(),
            instructions: String::new(),
            instance_prefix: "\n".into(),
            input_prefix: input_prefix.into(),
            input_suffix: suffix.into(),
            reference_prefix: "A. ".into(),
            reference_prefix_characters: Vec::new(),
            reference_suffix: "\n".into(),
            output_prefix: output_prefix.into(),
            output_suffix: suffix.into(),
            substitutions: Vec::new(),
            multi_label: false,
            max_train_instances: shots,
            sample_train: true,
            exclude_own_shot: false,
            shorten_input: false,
            num_train_trials: 1,
            num_trials: 1,
            num_outputs: 1,
            max_tokens,
            num_prompt_tokens: None,
            temperature: 0.0,
            top_p: None,
            stop_sequences: vec!["\n".into()],
        }
    }

    /// The method's defaults, with `fields` laid over them.
    pub fn from_fields(method: Method, mut fields: toml::Table) -> Result<Self> {
        fields.remove("method");
        let mut all = toml::Table::try_from(Self::new(method))?;
        all.extend(fields);
        all.try_into().map_err(|error| bad_input(format!("[prompt]: {}", error.to_string().trim_end())))
    }

    /// The inverse of [`Self::from_fields`], with the fields that people most often edit always present.
    pub fn changed_fields(&self) -> Result<toml::Table> {
        let defaults = toml::Table::try_from(Self::new(self.method))?;
        let always = ["method", "instructions", "input_prefix", "output_prefix", "max_train_instances"];
        let mut fields = toml::Table::try_from(self)?;
        fields.retain(|key, value| always.contains(&key) || defaults.get(key) != Some(value));
        Ok(fields)
    }

    pub fn check(&self) -> Result<()> {
        let repeats = [
            ("num_train_trials", self.num_train_trials),
            ("num_trials", self.num_trials),
            ("num_outputs", self.num_outputs),
        ];
        if let Some((name, count)) = repeats.iter().find(|(_, count)| !(1..=MOST_REPEATS).contains(count)) {
            refuse!("{name} is {count}; it must be from 1 to {MOST_REPEATS}");
        }
        if self.max_tokens == 0 && matches!(self.method, Method::Generation | Method::Joint) {
            refuse!("max_tokens is 0; it must be at least 1");
        }
        if self.num_prompt_tokens.is_some_and(|count| count == 0 || self.method != Method::Generation) {
            refuse!("num_prompt_tokens must be at least 1, and the method generation");
        }
        if !(self.temperature.is_finite() && self.temperature >= 0.0) {
            refuse!("temperature is {}; it must be 0 or more", self.temperature);
        }
        self.substitute(String::new()).map(drop)
    }

    /// Without shots, every draw of them gives the same prompt.
    pub fn train_trials(&self) -> usize {
        if self.max_train_instances == 0 { 1 } else { self.num_train_trials }
    }

    fn first_label(&self) -> Result<char> {
        let first = self.reference_prefix.chars().find(|character| character.is_alphanumeric());
        first.ok_or_else(|| bad_input("reference_prefix needs a letter or digit to count from"))
    }

    /// The labels of a joint choice's options.
    pub fn labels(&self, count: usize) -> Result<Vec<String>> {
        let labels: Vec<String> = match &self.reference_prefix_characters[..] {
            [] => (self.first_label()?..)
                .take_while(|label| label.is_alphanumeric())
                .take(count)
                .map(String::from)
                .collect(),
            own => own.iter().take(count).cloned().collect(),
        };
        if labels.len() < count {
            refuse!("there are {count} choices and only {} labels for them", labels.len());
        }
        Ok(labels)
    }

    /// For the separate methods, the text up to the option.
    pub fn render(&self, instance: &Instance, shots: &[&Instance]) -> Result<String> {
        let mut blocks = Vec::from_iter((!self.instructions.is_empty()).then(|| self.instructions.clone()));
        for shot in shots {
            blocks.push(format!(
                "{}{}{}{}",
                self.question(shot)?,
                self.output_prefix,
                self.answer(shot)?,
                self.output_suffix
            ));
        }
        let (tail, suffix) = match self.method.is_separate() {
            true => (&self.output_prefix[..], ""),
            false => (self.output_prefix.trim_end_matches(is_space), &self.global_suffix[..]),
        };
        blocks.push(self.question(instance)? + tail);
        self.substitute(format!("{}{}{suffix}", self.global_prefix, blocks.join(&self.instance_prefix)))
    }

    /// Each shot's question and answer, then the instance's question. What opens the prompt opens the first turn.
    pub fn turns(&self, instance: &Instance, shots: &[&Instance]) -> Result<Vec<String>> {
        let mut layout = Self { global_suffix: String::new(), ..self.clone() };
        let mut turns = Vec::new();
        for shot in shots {
            turns.extend([layout.render(shot, &[])?.trim_end().into(), self.substitute(self.answer(shot)?)?]);
            (layout.global_prefix, layout.instructions) = Default::default();
        }
        turns.push(Self { global_suffix: self.global_suffix.clone(), ..layout }.render(instance, &[])?);
        Ok(turns)
    }

    fn question(&self, instance: &Instance) -> Result<String> {
        let mut block = format!("{}{}{}", self.input_prefix, instance.input, self.input_suffix);
        if self.method == Method::Joint {
            for (label, option) in self.labels(instance.references.len())?.iter().zip(&instance.references) {
                block.extend(
                    [&self.reference_prefix.replace(self.first_label()?, label), &option.text, &self.reference_suffix]
                        .map(String::as_str),
                );
            }
        }
        Ok(block)
    }

    fn answer(&self, shot: &Instance) -> Result<String> {
        let names = match self.method {
            Method::Joint => self.labels(shot.references.len())?,
            _ => shot.references.iter().map(|reference| reference.text.clone()).collect(),
        };
        let correct = names.into_iter().zip(&shot.references).filter(|(_, reference)| reference.correct);
        let shown: Vec<String> =
            correct.map(|(name, _)| name).take(if self.multi_label { usize::MAX } else { 1 }).collect();
        Ok(if shown.is_empty() { "n/a".into() } else { shown.join(", ") })
    }

    fn substitute(&self, text: String) -> Result<String> {
        self.substitutions.iter().try_fold(text, |text, Substitution { source, target }| {
            Ok(regex::Regex::new(source).map_err(bad_input)?.replace_all(&text, target).into_owned())
        })
    }
}

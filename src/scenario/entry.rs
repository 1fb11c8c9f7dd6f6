//! Run entries, such as `mmlu:subject=all,max_train_instances=0`, resolved to scenarios with every setting fixed.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::catalogue::{ScenarioFile, built_in_scenarios};
use super::definition::{Definition, Values};
use super::read::Format;
use super::template::{Templates, Variables};
use super::{FileOptions, Metrics, Split};
use crate::adapt::{Method, Prompt};
use crate::error::{bad_input, refuse, unknown};

/// HELM's run expanders that hepta has.
const EXPANDERS: [&str; 11] = [
    "method",
    "max_train_instances",
    "max_eval_instances",
    "num_train_trials",
    "num_trials",
    "num_outputs",
    "num_output_tokens",
    "temperature",
    "stop",
    "eval_split",
    "data_augmentation",
];
const MOST_RUNS: usize = 10_000;

type Arguments = IndexMap<String, String>;

/// The runs that one entry's list of parameter values stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub entry: String,
    /// The parameter that tells the members apart.
    pub by: String,
    pub size: usize,
}

#[derive(Clone)]
pub struct Scenario {
    /// The entry as typed, with one value for each key.
    pub entry: String,
    pub group: Option<Group>,
    /// Whether it was asked for only through `all`.
    pub implied: bool,
    pub file: Arc<ScenarioFile>,
    pub variables: Variables,
    pub prompt: Prompt,
    pub metrics: Metrics,
    pub max_instances: Option<usize>,
    /// The only split to evaluate; without it, valid and test are pooled.
    pub split: Option<Split>,
    pub perturbations: Option<String>,
}

/// Resolves a built-in scenario's entry, a scenario file's, or a data file. Paths are relative to `folder`.
pub fn resolve(entry: &str, folder: &Path, options: &FileOptions) -> Result<Vec<Scenario>> {
    let (name, typed) = if folder.join(entry).is_file() { (entry, Arguments::new()) } else { parse(entry)? };
    let (file, aliased) = find(name, &typed, folder, options)?;
    let definition = &file.definition;
    let context = || format!("entry {entry}");

    let mut combinations = vec![Arguments::new()];
    let mut varied = IndexMap::new();
    for (key, value) in &typed {
        let values = if aliased.contains_key(key) {
            vec![value.clone()]
        } else {
            expand(definition, key, value).with_context(context)?
        };
        if combinations.len() * values.len() > MOST_RUNS {
            refuse!("entry {entry} stands for more than {MOST_RUNS} runs");
        }
        if values.len() > 1 && definition.parameters.contains_key(key) {
            varied.insert(key.as_str(), (value, values.len()));
        }
        let with = |earlier: &Arguments, value: &String| {
            earlier.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
        };
        combinations =
            combinations.iter().flat_map(|earlier| values.iter().map(|value| with(earlier, value))).collect();
    }

    let scenario = |arguments: Arguments| {
        let mut scenario = build(&file, &arguments, options).with_context(context)?;
        scenario.entry = spell(name, &arguments);
        scenario.implied = varied.values().any(|(value, _)| *value == "all");
        let mut whole = arguments;
        whole.extend(varied.iter().map(|(key, (value, _))| (key.to_string(), value.to_string())));
        scenario.group = (!varied.is_empty()).then(|| Group {
            entry: spell(name, &whole),
            by: varied.keys().copied().collect::<Vec<_>>().join("_and_"),
            size: varied.values().map(|(_, count)| count).product(),
        });
        Ok(scenario)
    };
    combinations.into_iter().map(scenario).collect()
}

/// HELM's syntax has no escapes, and of a repeated key the last value counts.
fn parse(entry: &str) -> Result<(&str, Arguments)> {
    let Some((name, rest)) = entry.split_once(':') else { return Ok((entry, Arguments::new())) };
    let pair = |pair: &str| match pair.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
        None => refuse!("entry {entry}: expected key=value after the name, and found `{pair}`"),
    };
    Ok((name, rest.split(',').map(pair).collect::<Result<_>>()?))
}

fn spell(name: &str, arguments: &Arguments) -> String {
    let pairs: Vec<String> = arguments.iter().map(|(key, value)| format!("{key}={value}")).collect();
    if pairs.is_empty() { name.to_owned() } else { format!("{name}:{}", pairs.join(",")) }
}

/// The scenario's file, and the arguments that only served to name it.
fn find(name: &str, typed: &Arguments, folder: &Path, options: &FileOptions) -> Result<(Arc<ScenarioFile>, Arguments)> {
    for file in built_in_scenarios() {
        for alias in std::iter::once(&file.definition.name).chain(&file.definition.aliases) {
            let (alias, fixed) = parse(alias)?;
            if alias == name && fixed.iter().all(|(key, value)| typed.get(key) == Some(value)) {
                return Ok((file.clone(), fixed));
            }
        }
    }
    let path = folder.join(name);
    let file = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        ScenarioFile::read(&path)?
    } else if path.is_file() || Format::of(&path).is_ok() {
        ScenarioFile::for_data_file(options.describe(&path)?)?
    } else {
        let definitions = built_in_scenarios().iter().map(|file| &file.definition);
        return Err(unknown(
            "scenario",
            name,
            definitions.flat_map(|known| std::iter::once(&known.name).chain(&known.aliases)),
        ));
    };
    Ok((file, Arguments::new()))
}

/// The values that `a|b` or `all` stands for.
fn expand(definition: &Definition, key: &str, value: &str) -> Result<Vec<String>> {
    let mut listed: Vec<String> = Vec::new();
    for value in value.split('|').map(|value| value.trim().to_owned()) {
        if !listed.contains(&value) {
            listed.push(value);
        }
    }
    let Some(parameter) = definition.parameters.get(key) else {
        return match (key, value) {
            ("max_train_instances", "all") => Ok([0, 1, 2, 4, 8, 16].map(|shots| shots.to_string()).into()),
            ("model" | "model_deployment", _) => refuse!("give the model with --model, not with `{key}=`"),
            _ if EXPANDERS.contains(&key) => Ok(listed),
            _ => Err(unknown("key", key, definition.parameters.keys().map(String::as_str).chain(EXPANDERS))),
        };
    };
    let Some(allowed) = parameter.values.as_ref().map(Values::names) else { return Ok(listed) };
    match listed.iter().find(|value| !allowed.contains(value)) {
        None => Ok(listed),
        Some(_) if value == "all" || value == "default_sweep" => Ok(allowed),
        Some(wrong) => Err(unknown(key, wrong, allowed)),
    }
}

fn build(file: &Arc<ScenarioFile>, arguments: &Arguments, options: &FileOptions) -> Result<Scenario> {
    let definition = &file.definition;
    let mut variables = Variables::new();
    for (name, parameter) in &definition.parameters {
        let Some(value) = arguments.get(name).or(parameter.default.as_ref()) else {
            let example = parameter.values.as_ref().and_then(|values| values.names().into_iter().next());
            let example = example.map(|value| format!(", such as {name}={value} or {name}=all")).unwrap_or_default();
            refuse!("it needs a value for `{name}`{example}; `hepta list {}` shows them", definition.name);
        };
        variables.insert(name.clone(), value.as_str().into());
        if let Some(Values::Tables(tables)) = &parameter.values {
            let further = tables.get(value).into_iter().flatten();
            variables.extend(further.map(|(name, value)| (name.clone(), Serde(value).into())));
        }
    }
    let mut scenario = Scenario {
        entry: String::new(),
        group: None,
        implied: false,
        file: file.clone(),
        prompt: prompt(definition, arguments.get("method"), &variables)?,
        variables,
        metrics: definition.metrics.clone(),
        max_instances: None,
        split: None,
        perturbations: None,
    };
    options.apply(&mut scenario.prompt, &mut scenario.metrics)?;
    for (key, value) in arguments.iter().filter(|(key, _)| !definition.parameters.contains_key(*key)) {
        apply_expander(&mut scenario, key, value)?;
    }
    scenario.prompt.check()?;
    scenario.metrics = crate::metrics::resolve(&scenario.metrics, scenario.prompt.method)?;
    Ok(scenario)
}

fn prompt(definition: &Definition, method: Option<&String>, variables: &Variables) -> Result<Prompt> {
    let Some(own) = definition.prompt.get("method").and_then(toml::Value::as_str) else {
        refuse!("[prompt] needs a `method`");
    };
    let own = Method::parse(own)?;
    let method = method.map_or(Ok(own), |method| Method::parse(method))?;
    let mut fields = match (own, method) {
        _ if own == method || own.is_separate() && method.is_separate() => definition.prompt.clone(),
        (Method::Joint, _) if method.is_separate() => toml::Table::new(),
        (_, Method::Joint) if own.is_separate() => definition.joint_prompt.clone().unwrap_or_default(),
        _ => refuse!("its method is {own}, which cannot be changed to {method}"),
    };
    let templates = Templates::new();
    for (key, value) in &mut fields {
        if let toml::Value::String(text) = value {
            *text = templates.text(text, variables).with_context(|| format!("prompt.{key}"))?;
            if let Some(count) = text.parse().ok().filter(|_| key.starts_with("max_") || key.starts_with("num_")) {
                *value = toml::Value::Integer(count);
            }
        }
    }
    Prompt::from_fields(method, fields)
}

fn apply_expander(scenario: &mut Scenario, key: &str, value: &str) -> Result<()> {
    let wrong = |expected: &str| bad_input(format!("`{key}` must be {expected}, not `{value}`"));
    let count = || value.parse::<usize>().map_err(|_| wrong("a whole number"));
    let prompt = &mut scenario.prompt;
    match (key, value) {
        ("max_train_instances", "zero") => prompt.max_train_instances = 0,
        ("max_train_instances", "one") => prompt.max_train_instances = 1,
        ("max_train_instances", _) => prompt.max_train_instances = count()?,
        ("max_eval_instances", "0") => return Err(wrong("at least 1")),
        ("max_eval_instances", _) => scenario.max_instances = Some(count()?),
        ("num_train_trials", _) => prompt.num_train_trials = count()?,
        ("num_trials", _) => prompt.num_trials = count()?,
        ("num_outputs", _) => prompt.num_outputs = count()?,
        ("num_output_tokens", _) => prompt.max_tokens = count()?,
        ("temperature", _) => prompt.temperature = value.parse().map_err(|_| wrong("a number"))?,
        ("stop", "none") => prompt.stop_sequences.clear(),
        ("stop", _) => {
            let marks = [("hash", "###"), ("semicolon", ";"), ("br", "<br>")];
            let mark =
                marks.iter().find(|(name, _)| *name == value).ok_or_else(|| wrong("none, hash, semicolon or br"))?.1;
            (prompt.stop_sequences, prompt.instance_prefix) = (vec![mark.to_owned()], format!("{mark}\n\n"));
        }
        ("eval_split", _) => {
            let split =
                Split::parse(value).filter(|&split| split != Split::Train).ok_or_else(|| wrong("test or valid"))?;
            (scenario.split, scenario.metrics.split) = (Some(split), split);
        }
        ("data_augmentation", _) => scenario.perturbations = Some(value.to_owned()),
        // `method` was used already, and any other key is part of an alias.
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{golden, list, scenarios};

    #[test]
    fn entries_parse_as_helms_do() {
        for case in list(&golden("run_entries")["parse"]) {
            let parsed = parse(case["entry"].as_str().unwrap());
            let Some(want) = case["parsed"]["args"].as_object() else {
                assert!(parsed.is_err());
                continue;
            };
            let (name, arguments) = parsed.unwrap();
            assert_eq!((name, arguments.len()), (case["parsed"]["class_name"].as_str().unwrap(), want.len()));
            for (key, want) in want {
                assert!(
                    *want == arguments[key] || want.as_f64().is_some_and(|want| arguments[key].parse() == Ok(want))
                );
            }
        }
    }

    #[test]
    fn built_in_prompts_are_helms() {
        let defaults = &golden("prompts")["adapter_spec_defaults"];
        for index in [0, 2, 3, 4] {
            let case = &golden("run_entries")["expand"][index];
            let entry =
                case["entry"].as_str().unwrap().replace(",model=openai/gpt2", "").replace("model=openai/gpt2,", "");
            let ours = serde_json::to_value(&scenarios(&entry)[0].prompt).unwrap();
            let mut keys =
                vec!["method", "instructions", "input_prefix", "input_suffix", "output_prefix", "output_suffix"];
            keys.extend(["instance_prefix", "reference_prefix", "max_train_instances", "temperature"]);
            if ours["method"] == "generation" {
                keys.extend(["max_tokens", "stop_sequences", "num_outputs"]);
            }
            for key in keys {
                assert_eq!(
                    &ours[key],
                    case["runs"][0]["adapter_spec"].get(key).unwrap_or(&defaults[key]),
                    "{entry} {key}"
                );
            }
        }
    }

    #[test]
    fn lists_expand_and_only_parameters_form_groups() {
        let runs = scenarios("mmlu:subject=anatomy|virology,max_train_instances=0|2");
        assert_eq!(runs.len(), 4);
        assert_eq!(runs[3].entry, "mmlu:subject=virology,max_train_instances=2");
        let entry = "mmlu:subject=anatomy|virology,max_train_instances=2".into();
        assert_eq!(runs[3].group, Some(Group { entry, by: "subject".into(), size: 2 }));
        assert_eq!(scenarios("mmlu:subject=all").len(), 57);
        assert_eq!(scenarios("bbq:subject=all").len(), 1);
        assert_eq!(
            scenarios("commonsense:dataset=openbookqa,method=multiple_choice_joint")[0].prompt.max_train_instances,
            5
        );
    }
}

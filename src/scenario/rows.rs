//! A source's rows, through a scenario's templates, to instances.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{Serde, ValueKind};

use super::definition::{Mapping, Source};
use super::read::{self, Row};
use super::template::{Template, Templates, Variables, scalar};
use super::{Data, DataFolder, Instance, Reference, Scenario, Split, Twin};
use crate::error::{bad_input, refuse};
use crate::random::{Python, Random};

/// A row on its way to being an instance.
#[derive(Clone)]
struct Candidate {
    place: String,
    split: Split,
    variables: Variables,
}

pub fn load(scenario: &Scenario, folder: &DataFolder) -> Result<Data> {
    let definition = &scenario.file.definition;
    let mapping = definition.instance.as_ref().context("a scenario has [instance] or [table]")?;
    let (source, files) = folder.fetch(&definition.sources, &scenario.file.home, &scenario.variables)?;

    let mut candidates = Vec::new();
    let mut add = |file: &str, split: Split, row: Row| {
        let mut variables = scenario.variables.clone();
        variables.extend([("file".to_owned(), file.into()), ("row".to_owned(), Serde(&row.cells).into())]);
        variables.extend(row.cells.iter().map(|(name, cell)| (name.clone(), Serde(cell).into())));
        candidates.push(Candidate { place: format!("{file}, {}", row.place), split, variables });
    };
    for file in &files {
        let split = if file.split == "all" { Split::Test } else { split(&file.split)? };
        let rows = read::rows(Path::new(&file.path), &file.bytes, source.format, source.columns.as_deref());
        rows.with_context(|| file.path.clone())?.into_iter().for_each(|row| add(&file.path, split, row));
    }
    for (index, cells) in source.rows.iter().enumerate() {
        add("rows", Split::Test, Row::numbered(index, serde_json::from_value(serde_json::to_value(cells)?)?));
    }
    if let Some(generator) = source.generator {
        for (index, (split, cells)) in generator.rows(&scenario.variables)?.into_iter().enumerate() {
            add("generator", split, Row::numbered(index, cells));
        }
    }

    let templates = Templates::new();
    let mut candidates = derive(candidates, source, &templates)?;
    if let Some(seed) = mapping.shuffle_seed {
        Python::new(seed).shuffle(&mut candidates);
    }
    let (maker, count, mut ids) = (Maker::new(mapping, &templates)?, candidates.len(), HashSet::new());
    let mut instances = Vec::with_capacity(count);
    for (index, mut candidate) in candidates.into_iter().enumerate() {
        candidate.variables.extend([("row_index".to_owned(), index.into()), ("row_count".to_owned(), count.into())]);
        let instance = maker.instance(index, &candidate).with_context(|| candidate.place.clone())?;
        if !ids.insert(instance.id.clone()) {
            refuse!("{}: the id `{}` is used twice", candidate.place, instance.id);
        }
        instances.push(instance);
    }
    let files = files.into_iter().map(|file| (file.path, blake3::hash(&file.bytes).to_string())).collect();
    Ok(Data { instances, files, skipped: 0, caveat: source.caveat.clone() })
}

fn split(name: &str) -> Result<Split> {
    Split::parse(name).ok_or_else(|| bad_input(format!("`{name}` is not a split; they are train, valid and test")))
}

/// Applies a source's `each`, `fields` and `keep`.
fn derive(mut candidates: Vec<Candidate>, source: &Source, templates: &Templates) -> Result<Vec<Candidate>> {
    for (name, template) in compile_all(templates, "each", &source.each)? {
        let mut exploded = Vec::new();
        for candidate in candidates {
            for item in
                template.list(&candidate.variables).with_context(|| format!("{}: each.{name}", candidate.place))?
            {
                let mut copy = candidate.clone();
                copy.variables.insert(name.to_owned(), item);
                exploded.push(copy);
            }
        }
        candidates = exploded;
    }
    let fields = compile_all(templates, "fields", &source.fields)?;
    let keep = source.keep.as_deref().map(|keep| templates.compile(keep)).transpose().context("keep")?;
    let mut kept = Vec::with_capacity(candidates.len());
    for mut candidate in candidates {
        let Candidate { place, variables, .. } = &mut candidate;
        for (name, template) in &fields {
            let value = template.value(variables).with_context(|| format!("{place}: fields.{name}"))?;
            variables.insert(name.to_string(), value);
        }
        match keep.as_ref().map(|keep| keep.value(variables)).transpose().with_context(|| format!("{place}: keep"))? {
            Some(verdict) if verdict.kind() != ValueKind::Bool => refuse!("{place}: `keep` must be true or false"),
            Some(verdict) if !verdict.is_true() => {}
            _ => kept.push(candidate),
        }
    }
    Ok(kept)
}

fn compile_all<'a>(
    templates: &'a Templates,
    table: &str,
    sources: &'a IndexMap<String, String>,
) -> Result<Vec<(&'a str, Template<'a>)>> {
    let compile = |(name, source): (&'a String, &'a String)| {
        Ok((name.as_str(), templates.compile(source).with_context(|| format!("{table}.{name}"))?))
    };
    sources.iter().map(compile).collect()
}

/// The compiled `[instance]` table.
struct Maker<'a> {
    parts: IndexMap<&'static str, Template<'a>>,
    extra: Vec<(&'a str, Template<'a>)>,
}

impl<'a> Maker<'a> {
    fn new(mapping: &'a Mapping, templates: &'a Templates) -> Result<Self> {
        let Mapping { id, split, passage, input, messages, choices, references, group, twins, .. } = mapping;
        let names = ["id", "split", "passage", "input", "messages", "choices", "references", "group", "twins"];
        let mut parts = IndexMap::new();
        for (name, source) in
            names.into_iter().zip([id, split, passage, input, messages, choices, references, group, twins])
        {
            if let Some(source) = source {
                parts.insert(name, templates.compile(source).with_context(|| format!("instance.{name}"))?);
            }
        }
        Ok(Self { parts, extra: compile_all(templates, "instance.extra", &mapping.extra)? })
    }

    fn part<T>(&self, name: &str, read: impl FnOnce(&Template) -> Result<T>) -> Result<Option<T>> {
        self.parts.get(name).map(read).transpose().with_context(|| format!("instance.{name}"))
    }

    fn instance(&self, index: usize, candidate: &Candidate) -> Result<Instance> {
        let variables = &candidate.variables;
        let text = |name| self.part(name, |template| template.text(variables));
        let texts = |name| self.part(name, |template| template.texts(variables));
        let choices = texts("choices")?;
        let references = |answers: Vec<String>| match &choices {
            None => Ok(Reference::accepted(answers)),
            Some(choices) => match answers.iter().find(|answer| !choices.contains(answer)) {
                Some(answer) => refuse!("the reference `{answer}` is not one of the choices"),
                None => Ok(Reference::options(choices.clone(), &answers)),
            },
        };
        let mut instance = Instance {
            id: text("id")?.unwrap_or_else(|| format!("id{index}")),
            split: text("split")?.map_or(Ok(candidate.split), |name| split(&name))?,
            input: text("input")?.unwrap_or_default(),
            references: references(texts("references")?.unwrap_or_default())?,
            has_choices: choices.is_some(),
            group: texts("group")?.and_then(|groups| groups.into_iter().find(|group| !group.is_empty())),
            ..Instance::default()
        };
        if let Some(passage) = text("passage")? {
            instance.set_passage_and_question(&passage, &instance.input.clone());
        }
        let turns = |template: &Template| serde_json::from_value(json(&template.value(variables)?)?).map_err(bad_input);
        if let Some(messages) = self.part("messages", turns)? {
            instance.set_messages(messages);
        }
        // A twin is a text with the instance's answers, or a pair of a text and its own answer.
        for twin in self.part("twins", |template| template.list(variables))?.unwrap_or_default() {
            let (input, references) = match twin.kind() {
                ValueKind::Seq => {
                    let item =
                        |index| scalar(&twin.get_item_by_index(index).unwrap_or_default()).context("instance.twins");
                    (item(0)?, references(vec![item(1)?])?)
                }
                _ => (scalar(&twin).context("instance.twins")?, instance.references.clone()),
            };
            instance.twins.push(Twin { input, references });
        }
        for (name, template) in &self.extra {
            let value = template.value(variables).with_context(|| format!("instance.extra.{name}"))?;
            instance.extra.insert(name.to_string(), json(&value)?);
        }
        Ok(instance)
    }
}

fn json(value: &Value) -> Result<serde_json::Value> {
    serde_json::to_value(value).map_err(bad_input)
}

//! `hepta list`.

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{ContentArrangement, Table, presets};

use super::Output;
use crate::error::unknown;
use crate::metrics::CATALOGUE;
use crate::perturb::Perturbation;
use crate::scenario::{Definition, built_in_scenarios, built_in_suites};

const TOPICS: [&str; 4] = ["scenarios", "suites", "metrics", "perturbations"];

#[derive(clap::Args)]
pub struct Arguments {
    /// scenarios, suites, metrics, perturbations, or a scenario's name for its parameters [default: the first two]
    topic: Option<String>,
}

impl Arguments {
    pub fn run(self, output: Output) -> Result<()> {
        for topic in self.topic.as_deref().map_or(TOPICS[..2].to_vec(), |topic| vec![topic]) {
            let mut table = Table::new();
            table
                .load_preset(presets::NOTHING)
                .set_content_arrangement(ContentArrangement::Dynamic)
                .add_rows(lines(topic)?);
            writeln!(output, "{topic}\n{}\n", table.trim_fmt())?;
        }
        Ok(())
    }
}

fn lines(topic: &str) -> Result<Vec<[String; 2]>> {
    let definitions = || built_in_scenarios().iter().map(|file| &file.definition);
    Ok(match topic {
        "scenarios" => definitions().map(|definition| [usage(definition), definition.description.clone()]).collect(),
        "suites" => built_in_suites().into_iter().map(|suite| [suite.name, suite.description]).collect(),
        "metrics" => {
            let note = |twin: Option<&str>| {
                twin.map(|twin| format!("has HELM's quirks; the sound one is {twin}")).unwrap_or_default()
            };
            CATALOGUE.iter().map(|metric| [metric.name.into(), note(metric.twin)]).collect()
        }
        "perturbations" => {
            let help = |one: &Perturbation| {
                one.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default()
            };
            Perturbation::value_variants()
                .iter()
                .map(|one| [one.name(), format!("{}: {}", one.family(), help(one))])
                .collect()
        }
        name => match definitions().find(|definition| definition.name == name) {
            Some(definition) => details(definition),
            None => {
                return Err(unknown(
                    "topic or scenario",
                    name,
                    definitions().map(|known| &known.name[..]).chain(TOPICS),
                ));
            }
        },
    })
}

fn usage(definition: &Definition) -> String {
    let needed: Vec<String> = definition
        .parameters
        .iter()
        .filter(|(_, it)| it.default.is_none())
        .map(|(name, _)| format!("{name}=…"))
        .collect();
    if needed.is_empty() { definition.name.clone() } else { format!("{}:{}", definition.name, needed.join(",")) }
}

fn details(definition: &Definition) -> Vec<[String; 2]> {
    let facts = [
        ("about", Some(&definition.description)),
        ("licence", definition.licence.as_ref()),
        ("citation", definition.citation.as_ref()),
    ];
    let mut lines: Vec<[String; 2]> =
        facts.into_iter().filter_map(|(name, fact)| Some([name.into(), fact?.clone()])).collect();
    for (name, parameter) in &definition.parameters {
        let values = parameter.values.as_ref().map_or("any value".into(), |values| values.names().join(" "));
        let default = parameter.default.as_ref().map(|default| format!(" (default \"{default}\")")).unwrap_or_default();
        lines.push([format!("{name}="), values + &default]);
    }
    lines
}

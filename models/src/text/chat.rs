//! Chat templates, rendered under the Jinja settings that transformers uses.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, context};
use serde_json::Value;

use crate::{Error, Message, ModelFiles, Result};

const NAME: &str = "chat template";
/// Instructions that one rendering may take: far above any real template, but an endless loop stops.
const FUEL: u64 = 10_000_000;

pub struct Template(Environment<'static>);

impl Template {
    /// The template's source: its own file, or in `tokenizer_config.json`, alone or as the default of several.
    pub fn find(files: &ModelFiles, settings: &Value) -> Result<Option<String>> {
        let saved = match &settings["chat_template"] {
            Value::Array(named) => {
                named.iter().find(|entry| entry["name"] == "default").map(|entry| &entry["template"])
            }
            single => Some(single),
        };
        let saved = saved.and_then(Value::as_str).map(str::to_owned);
        Ok(files.text("chat_template.jinja")?.or(saved).filter(|source| !source.is_empty()))
    }

    pub fn new(source: &str, special_tokens: [(&'static str, Option<String>); 4]) -> Result<Self> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(invalid)?);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
            Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        for (name, text) in special_tokens {
            if let Some(text) = text {
                environment.add_global(name, text);
            }
        }
        environment.add_template_owned(NAME, source.to_owned()).map_err(invalid)?;
        Ok(Self(environment))
    }

    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let values =
            context! { messages => Serde(messages), add_generation_prompt => true, tools => (), documents => () };
        self.0.get_template(NAME).and_then(|template| template.render(values)).map_err(invalid)
    }
}

fn invalid(error: minijinja::Error) -> Error {
    Error::Input(format!("the chat template failed: {error}; pass --chat off to run without it"))
}

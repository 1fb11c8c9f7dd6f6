//! The seam between evaluation and inference.

use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::instruments::Instruments;
use crate::{Message, Request, Response, Result, Work};

/// Something that answers requests.
pub trait Model {
    fn description(&self) -> &Description;

    fn tokenizer(&self) -> &dyn Tokenize;

    /// The files whose contents, with [`Description::fingerprint`], decide every answer.
    fn weight_files(&self) -> Vec<PathBuf>;

    /// Answers the requests in any order, and returns what was really computed.
    fn answer(&mut self, requests: &[Request], sink: &mut dyn Sink) -> Result<Work>;

    /// Frees the weights; the next answer loads them again.
    fn unload(&mut self);

    #[doc(hidden)]
    fn instruments(&mut self) -> Option<&mut dyn Instruments> {
        None
    }
}

/// What building a prompt needs to know about a model.
pub trait Tokenize: Sync {
    /// The most tokens that the model can be fed.
    fn window(&self) -> usize;

    /// Whether prompts should be sent as conversations.
    fn uses_chat(&self) -> bool;

    /// Whether they should be even where a benchmark is usually run without a chat template.
    fn insists_on_chat(&self) -> bool {
        false
    }

    /// Whether a given text can be scored as a conversation's reply.
    fn scores_in_chat(&self) -> bool {
        true
    }

    /// A conversation as the chat template writes it, if that can be known.
    fn templated(&self, _messages: &[Message], _thinking: bool) -> Result<Option<String>> {
        Ok(None)
    }

    /// The tokens of the request's longest sequence, counting all that it may generate.
    fn length(&self, request: &Request) -> Result<usize>;

    /// The tokens of a text, with no special tokens added.
    fn encode(&self, text: &str) -> Result<Vec<u32>>;

    /// The token that stands for an empty context.
    fn start_token(&self) -> Result<u32>;
}

/// Receives responses as they finish.
pub trait Sink: Send {
    /// Takes the response to the request at `index`. Breaking abandons the rest of the batch.
    fn response(&mut self, index: usize, response: Response) -> ControlFlow<()>;

    /// Hears that the request at `index` has generated one more token.
    fn token(&mut self, _index: usize) {}

    /// Hears the estimated share of the batch's work that is done, from 0 to 1.
    fn progress(&mut self, _done: f64) {}
}

/// Collects responses by their index.
impl Sink for Vec<Option<Response>> {
    fn response(&mut self, index: usize, response: Response) -> ControlFlow<()> {
        if self.len() <= index {
            self.resize(index + 1, None);
        }
        self[index] = Some(response);
        ControlFlow::Continue(())
    }
}

/// A model with every `auto` setting resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Description {
    pub architecture: String,
    pub parameters: u64,
    pub window: usize,
    /// The hub commit, for a model that came from the hub.
    pub revision: Option<String>,
    pub dtype: String,
    pub kernel: String,
    /// `cpu`, `cuda:N` or `metal`, and the name of any GPU.
    pub device: String,
    pub gpu: Option<String>,
    pub chat: bool,
    /// These two change the time that an answer takes, and on the CPU never the answer.
    pub threads: usize,
    pub batch_tokens: usize,
    /// A hash of all that decides an answer besides the weights and the request.
    pub fingerprint: String,
    /// For a model that runs elsewhere, whose precision and device are unknown and left empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<Server>,
}

/// Where a served model is, and what it gives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Server {
    pub address: String,
    /// Its name there.
    pub model: String,
    /// Whether there are log-probabilities of the text that it generates, and of text that it is given.
    pub logprobs: bool,
    pub scores: bool,
    pub concurrency: usize,
}

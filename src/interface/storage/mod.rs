//! Saving and loading priors and agents. `docs/formats.md` describes the bytes.

mod envelope;
mod file;

use std::path::Path;

use self::envelope::Contents;
use super::model::spec_bytes;
use super::{Agent, Model, Prior};
use crate::codec::{Decoder, Encoder};
use crate::error::{Result, ensure};
use crate::family::{self, AgentOptions};

impl Prior {
    /// The prior and its model's spec, as bytes that every later version reads.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        envelope::seal(Contents::Prior, |output| self.encode(output))
    }

    /// Reads what [`Self::to_bytes`] wrote. A `model`, needed only for its callbacks, must match the saved one.
    pub fn from_bytes(bytes: &[u8], model: Option<&Model>) -> Result<Self> {
        envelope::open(Contents::Prior, bytes, |input| Self::decode(input, model))
    }

    /// Replaces a file atomically: after any failure, the old one is whole.
    pub fn save_file(&self, path: impl AsRef<Path>) -> Result<()> {
        file::replace(path.as_ref(), &self.to_bytes()?)
    }

    /// [`Self::from_bytes`] for a file.
    pub fn load_file(path: impl AsRef<Path>, model: Option<&Model>) -> Result<Self> {
        Self::from_bytes(&file::read(path.as_ref())?, model)
    }

    fn encode(&self, output: &mut Encoder) -> Result<()> {
        output.put(&(self.model.family.family(), self.model.spec_len))?;
        self.model.family.save(output)?;
        output.put(&self.report)?;
        self.family.save(output)
    }

    fn decode(input: &mut Decoder, model: Option<&Model>) -> Result<Self> {
        let (family, spec): (&str, &[u8]) = input.take()?;
        let model = if let Some(model) = model {
            let same = model.family.family() == family && spec_bytes(&*model.family)? == spec;
            ensure!(same, ModelMismatch, "the saved model's spec differs from the given one's");
            model.clone()
        } else {
            let mut spec = Decoder::new(spec);
            let model = Model::new(family::load_model(family, &mut spec)?)?;
            spec.finish()?;
            model
        };
        Ok(Self { report: input.take()?, family: model.family.clone().load_prior(input)?, model })
    }
}

impl Agent {
    /// The agent with its generator, prior and spec, as bytes that every later version reads.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        envelope::seal(Contents::Agent, |output| {
            self.prior.encode(output)?;
            output.put(&(self.options.rule, self.options.remaining_steps))?;
            self.save_state(output)
        })
    }

    /// Reads what [`Self::to_bytes`] wrote. A `model`, needed only for its callbacks, must match the saved one.
    pub fn from_bytes(bytes: &[u8], model: Option<&Model>) -> Result<Self> {
        envelope::open(Contents::Agent, bytes, |input| {
            let prior = Prior::decode(input, model)?;
            let (rule, remaining_steps) = input.take()?;
            Self::restore(&prior, &AgentOptions { rule, remaining_steps, user_data: None }, input)
        })
    }

    /// Replaces a file atomically: after any failure, the old one is whole.
    pub fn save_file(&self, path: impl AsRef<Path>) -> Result<()> {
        file::replace(path.as_ref(), &self.to_bytes()?)
    }

    /// [`Self::from_bytes`] for a file.
    pub fn load_file(path: impl AsRef<Path>, model: Option<&Model>) -> Result<Self> {
        Self::from_bytes(&file::read(path.as_ref())?, model)
    }
}

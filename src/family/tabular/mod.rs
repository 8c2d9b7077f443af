//! The tabular family.

use std::sync::Arc;

use crate::codec::Decoder;
use crate::error::{Result, error};

pub(crate) const NAME: &str = "tabular";

pub(crate) fn load_model(_: &mut Decoder) -> Result<Arc<dyn super::Model>> {
    Err(error!(Unsupported, "this version has no {NAME} models"))
}

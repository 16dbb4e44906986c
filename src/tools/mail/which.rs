//! The arguments that name one message or many.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{mail::Address, tools::ToolError};

const MAX_IDS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Which {
    message_id: Option<String>,
    /// Several at once, in place of message_id.
    #[serde(default)]
    message_ids: Vec<String>,
    pub email: Option<Address>,
}

pub enum Ids {
    One(String),
    Many(Vec<String>),
}

impl Which {
    pub fn ids(&self) -> Result<Ids, ToolError> {
        let one = self.message_id.clone().filter(|id| !id.is_empty());
        match (one, self.message_ids.len()) {
            (None, 0) => Err(ToolError::invalid("give `message_id` or `message_ids`")),
            (Some(id), 0) => Ok(Ids::One(id)),
            (one, ..=MAX_IDS) => {
                let mut seen = std::collections::HashSet::new();
                Ok(Ids::Many(one.iter().chain(&self.message_ids).filter(|id| seen.insert(*id)).cloned().collect()))
            }
            _ => Err(ToolError::invalid(format!("`message_ids` takes at most {MAX_IDS} ids"))),
        }
    }
}

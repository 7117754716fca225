//! What became of an event of the catalogue.

use std::fmt;

/// What became of an event.
pub enum Outcome {
    /// It gave this template.
    Built(String),
    /// The folder covers it already.
    Covered(String),
    /// No arrival stands out from the noise.
    Unheard(String),
    /// It gave none for another reason.
    Refused(String),
}

impl Outcome {
    pub(super) fn too_little_data() -> Self {
        Self::Refused("the archive has too little valid data around it; it needs noise before, and the event".into())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Built(template) => write!(f, "built {template}"),
            Self::Covered(reason) | Self::Unheard(reason) | Self::Refused(reason) => write!(f, "no template: {reason}"),
        }
    }
}

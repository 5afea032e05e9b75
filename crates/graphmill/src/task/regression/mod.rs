//! Regression: one number per node, or several.

mod by_target;
mod errors;
mod labels;
mod nodes;
mod objective;

pub(crate) use self::by_target::ByTarget;
pub(crate) use self::labels::Amounts;
pub(crate) use self::nodes::Regression;

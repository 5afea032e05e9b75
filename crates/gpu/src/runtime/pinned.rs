pub(super) const SOURCE: &str = include_str!("zero_copy.cu");

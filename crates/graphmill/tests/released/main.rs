//! A program written against an earlier release still compiles and works.
//!
//! Each release has a module that uses all of its public interface. A new release adds a module
//! for what it added. The earlier ones are never edited to make them pass.

/// Compiles only if each type implements the traits of its group.
macro_rules! assert_traits {
    ($([$($bounds:tt)+] for $($type:ty),+;)+) => {$(
        const _: () = {
            const fn implements<T: $($bounds)+>() {}
            $(implements::<$type>();)+
        };
    )+};
}

/// Compiles only if each struct has these public fields, with these types.
macro_rules! assert_fields {
    ($($struct:ident { $($field:ident: $type:ty,)+ })+) => {$(
        const _: fn($struct) = |value| {
            $(let _: $type = value.$field;)+
        };
    )+};
}

/// Asserts that each enum has these variants, and that it reads and writes them under these names.
macro_rules! assert_choices {
    ($($enum:ident { $($variant:ident = $name:literal),+ $(,)? })+) => {$(
        assert_traits! {
            [Copy + Debug + Display + Eq + FromStr<Err = String> + Plain] for $enum;
            [Serialize + DeserializeOwned] for $enum;
        }
        const _: &[&str] = $enum::NAMES;
        $(
            assert!($enum::NAMES.contains(&$name), "{} lacks {}", stringify!($enum), $name);
            assert_eq!($name.parse(), Ok($enum::$variant));
            assert_eq!($enum::$variant.to_string(), $name);
            assert_eq!(serde_json::to_value($enum::$variant).unwrap(), $name);
            assert_eq!(serde_json::from_value::<$enum>($name.into()).unwrap(), $enum::$variant);
        )+
    )+};
}

mod v0_1_0;

use std::panic::{RefUnwindSafe, UnwindSafe};

/// The traits that the compiler gives to plain data, and that a new private field can take away.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

//! Declaring a setting once, so that no front can miss it.
//!
//! [`settings!`](crate::settings!) defines a struct of optional fields together with a list that
//! describes them. The command line makes its flags from that list, and Python its keywords.

use std::ffi::OsStr;
use std::fmt::Display;
use std::num::{IntErrorKind, ParseIntError};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use crate::size::Size;

/// A struct that [`settings!`](crate::settings!) has defined.
pub trait Declared: Default + Clone + Send + Sync + 'static {
    /// A description of each field.
    fn settings() -> Vec<Setting<Self>>;

    /// These settings, with those of `fallback` where they are not given.
    fn or(self, fallback: Self) -> Self;
}

/// Reads some text into a value, or says what was expected.
type Assign<T> = Arc<dyn Fn(&mut T, &OsStr) -> Result<(), String> + Send + Sync>;

/// How many values a setting takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Takes {
    /// None: to name it turns it on.
    Nothing,
    /// None to turn it on, or `=false` to turn off what a recipe has turned on.
    NothingOrBool,
    /// One.
    #[default]
    One,
    /// One, which is a list that may begin with a minus sign.
    List,
    /// One each time that it is named.
    Many,
}

/// How a setting is written and shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Form {
    /// The heading that it stands under in the help.
    pub topic: &'static str,
    /// How many values it takes.
    pub takes: Takes,
    /// What the help calls its value.
    pub value_name: Option<&'static str>,
    /// The values that it can have, if they are few.
    pub choices: &'static [&'static str],
    /// What holds if it is not given, in words.
    pub default: Option<&'static str>,
    /// Other names that the command line knows it by.
    pub aliases: &'static [&'static str],
}

/// One field of the struct `T`.
#[derive(Clone)]
pub struct Setting<T> {
    /// The field's name.
    pub name: &'static str,
    /// The field's documentation.
    pub about: &'static str,
    /// How it is written and shown.
    pub form: Form,
    assign: Assign<T>,
}

impl<T> Setting<T> {
    /// Sets this field of `settings` from the `text` that a user gave.
    pub fn assign(&self, settings: &mut T, text: &OsStr) -> Result<(), String> {
        (self.assign)(settings, text)
    }
}

/// The declaration of a setting whose value is a `V`, before it is tied to its field.
pub struct Entry<V> {
    form: Form,
    assign: Assign<Option<V>>,
}

fn as_text(text: &OsStr) -> Result<&str, String> {
    text.to_str().ok_or_else(|| "this is not UTF-8 text".into())
}

/// A setting that `parse` reads.
pub fn parsed<V: 'static>(
    value_name: &'static str,
    parse: fn(&str) -> Result<V, String>,
) -> Entry<V> {
    Entry {
        form: Form { value_name: Some(value_name), ..Form::default() },
        assign: Arc::new(move |field, text| {
            *field = Some(parse(as_text(text)?)?);
            Ok(())
        }),
    }
}

/// A setting that its own type reads.
pub fn value<V: FromStr<Err: Display> + 'static>(value_name: &'static str) -> Entry<V> {
    parsed(value_name, |text| text.parse().map_err(|problem: V::Err| problem.to_string()))
}

/// A whole number that is not negative.
pub fn count<V: FromStr<Err = ParseIntError> + 'static>(value_name: &'static str) -> Entry<V> {
    parsed(value_name, |text| {
        text.parse().map_err(|error: ParseIntError| match error.kind() {
            IntErrorKind::PosOverflow => "this number is too large".into(),
            IntErrorKind::Zero => "this number must be at least 1".into(),
            _ => "expected a whole number that is not negative".into(),
        })
    })
}

/// A number of bytes, written as a [`Size`].
pub fn size() -> Entry<u64> {
    parsed("SIZE", |text| Ok(text.parse::<Size>()?.0))
}

/// One of a few `names`.
pub fn choice<V: FromStr<Err = String> + 'static>(
    value_name: &'static str,
    names: &'static [&'static str],
) -> Entry<V> {
    let mut entry = value(value_name);
    entry.form.choices = names;
    entry
}

/// A setting that is on if it is named.
pub fn switch() -> Entry<bool> {
    let mut entry = parsed("", |_| Ok(true));
    entry.form = Form { takes: Takes::Nothing, ..Form::default() };
    entry
}

/// A [`switch`] that can also be turned off.
pub fn toggle() -> Entry<bool> {
    let mut entry =
        parsed("false", |text| text.parse().map_err(|_| "expected true or false".into()));
    entry.form.takes = Takes::NothingOrBool;
    entry
}

/// A path, which need not be UTF-8.
pub fn path(value_name: &'static str) -> Entry<PathBuf> {
    Entry {
        form: Form { value_name: Some(value_name), ..Form::default() },
        assign: Arc::new(|field, text| {
            if text.is_empty() {
                return Err("expected a path".into());
            }
            *field = Some(text.into());
            Ok(())
        }),
    }
}

/// A collection, to which `add` adds each value that is given.
pub fn repeated<V: Default + 'static>(
    value_name: &'static str,
    add: fn(&mut V, &str) -> Result<(), String>,
) -> Entry<V> {
    Entry {
        form: Form { takes: Takes::Many, value_name: Some(value_name), ..Form::default() },
        assign: Arc::new(move |field, text| add(field.get_or_insert_default(), as_text(text)?)),
    }
}

impl<V: 'static> Entry<V> {
    /// Says that its value is a list, which may begin with a minus sign.
    pub fn list(mut self) -> Self {
        self.form.takes = Takes::List;
        self
    }

    /// Puts it under a heading of the help.
    pub fn under(mut self, topic: &'static str) -> Self {
        self.form.topic = topic;
        self
    }

    /// Says in words what holds if it is not given.
    pub fn by_default(mut self, default: &'static str) -> Self {
        self.form.default = Some(default);
        self
    }

    /// Gives it other names on the command line.
    pub fn also(mut self, aliases: &'static [&'static str]) -> Self {
        self.form.aliases = aliases;
        self
    }

    /// Ties it to a `field` of `T`.
    pub fn of<T: 'static>(
        self,
        name: &'static str,
        about: &'static str,
        field: fn(&mut T) -> &mut Option<V>,
    ) -> Setting<T> {
        let Self { form, assign } = self;
        let assign = Arc::new(move |settings: &mut T, text: &OsStr| assign(field(settings), text));
        Setting { name, about: about.trim(), form, assign }
    }
}

/// Defines a struct whose fields are all optional, and implements [`Declared`] for it. Each field is
/// written `name: Type = entry`, where the [`Entry`] comes from a function of this module.
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[doc = $about:literal])+ $field:ident: $type:ty = $entry:expr,)+
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[doc = $about])+ pub $field: Option<$type>,)+
        }

        #[doc(hidden)]
        impl $crate::settings::Declared for $name {
            fn settings() -> Vec<$crate::settings::Setting<Self>> {
                vec![$($entry.of(stringify!($field), concat!($($about),+), |it: &mut Self| &mut it.$field)),+]
            }

            fn or(self, fallback: Self) -> Self {
                Self { $($field: self.$field.or(fallback.$field)),+ }
            }
        }
    };
}

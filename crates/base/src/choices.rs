/// Defines options whose value is one of a few names, spelled the same in flags and in files.
#[macro_export]
macro_rules! choices {
    ($(#[$doc:meta] $type:ident { $($(#[$about:meta])+ $variant:ident = $name:literal,)+ })+) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, ::serde::Serialize, ::serde::Deserialize)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$about])+ #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            /// The names that `parse` accepts and `to_string` writes.
            pub const NAMES: &'static [&'static str] = &[$($name),+];
        }

        impl ::std::fmt::Display for $type {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.pad(Self::NAMES[*self as usize])
            }
        }

        impl ::std::str::FromStr for $type {
            type Err = String;

            fn from_str(name: &str) -> ::std::result::Result<Self, String> {
                match name {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(format!("'{name}' is not one of {}", Self::NAMES.join(", "))),
                }
            }
        }
    )+};
}

//! Choosing a proxy from the environment.
//!
//! ureq can do this itself, but prefers `ALL_PROXY` to the scheme's own variable, and connects
//! directly, without a word, if the proxy is one that it cannot use.

use std::env;

use ureq::http::Uri;
use ureq::{Proxy, ProxyBuilder, ProxyProtocol};

use crate::ImportJob;

/// A variable that is set.
struct Setting {
    name: String,
    value: String,
}

impl Setting {
    /// The variable `name`, in upper or else lower case. An empty one counts as not set.
    fn find(name: &str) -> Option<Self> {
        [name.to_uppercase(), name.to_lowercase()].into_iter().find_map(|name| {
            let value = env::var_os(&name)?.to_string_lossy().trim().to_owned();
            (!value.is_empty()).then_some(Self { name, value })
        })
    }

    /// The proxy that it names, or why that is of no use. The value may hold a password, so it
    /// is never shown.
    fn proxy(&self) -> Result<Proxy, String> {
        let name = &self.name;
        let not_a_url = |_| format!("{name} is not the URL of a proxy, such as http://host:3128");
        let named = Proxy::new(&self.value).map_err(not_a_url)?;
        if !matches!(named.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) {
            return Err(format!("{name} names a SOCKS proxy, which graphmill cannot use"));
        }
        // Only a builder takes the exceptions, which must also hold after a redirect.
        let mut builder = Proxy::builder(named.protocol()).host(named.host()).port(named.port());
        if let Some(username) = named.username() {
            builder = builder.username(username);
        }
        if let Some(password) = named.password() {
            builder = builder.password(password);
        }
        with_exceptions(builder).build().map_err(not_a_url)
    }
}

/// The proxy to fetch `url` through, if any; or why the one that is set cannot be used.
pub(super) fn choose(url: &Uri, job: ImportJob<'_>) -> Result<Option<Proxy>, String> {
    let is_https = url.scheme_str() == Some("https");
    let own_variable = if is_https { "https_proxy" } else { "http_proxy" };
    let other_variable = if is_https { "http_proxy" } else { "https_proxy" };

    if let Some(setting) = Setting::find(own_variable).or_else(|| Setting::find("all_proxy")) {
        return match setting.proxy() {
            Ok(proxy) => Ok(Some(proxy)),
            Err(_) if is_exception(url) => Ok(None),
            Err(problem) => Err(format!(
                "{problem}; set {own_variable} to an HTTP proxy, or unset {} to connect directly",
                setting.name
            )),
        };
    }
    // Many people set only one of the two. It was not meant for this URL, so it is no error if it
    // cannot serve.
    match Setting::find(other_variable).map(|setting| setting.proxy()) {
        Some(Err(problem)) => {
            (job.announce)(&format!("{problem}; connecting directly"));
            Ok(None)
        }
        usable => usable.transpose(),
    }
}

/// Adds the hosts of `NO_PROXY`.
fn with_exceptions(builder: ProxyBuilder) -> ProxyBuilder {
    let hosts = Setting::find("no_proxy").map(|it| it.value).unwrap_or_default();
    hosts.split(',').map(str::trim).fold(builder, ProxyBuilder::no_proxy)
}

/// Whether `NO_PROXY` covers `url`. ureq matches it only as part of a proxy, for which any will do.
fn is_exception(url: &Uri) -> bool {
    let any_proxy = with_exceptions(Proxy::builder(ProxyProtocol::Http)).build();
    any_proxy.is_ok_and(|it| it.is_no_proxy(url))
}

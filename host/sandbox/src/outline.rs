//! What a component imports, and whether the host has it.

use serde::Serialize;
use stepwell_rules::base::text;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

/// The package of the plugin contract.
pub const CONTRACT: &str = "stepwell:plugin/";
/// The interfaces that the host has, by package, and the series of their versions.
const PROVIDED: [(&str, &str, &str); 9] = [
    (crate::std_imports::PACKAGE, "0.1", "schemas"),
    (CONTRACT, "0.1", "types http files commands leases host"),
    ("wasi:io/", "0.2", "error poll streams"),
    ("wasi:clocks/", "0.2", "monotonic-clock wall-clock"),
    ("wasi:random/", "0.2", "random insecure insecure-seed"),
    ("wasi:http/", "0.2", "types outgoing-handler"),
    ("wasi:filesystem/", "0.2", "types preopens"),
    (
        "wasi:sockets/",
        "0.2",
        "network instance-network ip-name-lookup tcp tcp-create-socket udp udp-create-socket",
    ),
    (
        "wasi:cli/",
        "0.2",
        "environment exit stdin stdout stderr terminal-input terminal-output terminal-stdin terminal-stdout terminal-stderr",
    ),
];

#[derive(Debug, Serialize)]
pub struct Import {
    pub name: String,
    pub provided: bool,
}

/// Those that need something of the host, which a mere type does not.
pub fn imports(component: &Component) -> Vec<Import> {
    let (engine, outline) = (component.engine(), component.component_type());
    let is_type = |item: &ComponentItem| matches!(item, ComponentItem::Type(_));
    let needs_host = |item: &ComponentItem| match item {
        ComponentItem::ComponentInstance(instance) => {
            !instance.exports(engine).all(|(_, export)| is_type(&export.ty))
        }
        other => !is_type(other),
    };
    let import = |name: &str| Import {
        name: text::clip(name, 200).into_owned(),
        provided: is_provided(name),
    };
    outline
        .imports(engine)
        .filter(|(_, import)| needs_host(&import.ty))
        .map(|(name, _)| import(name))
        .collect()
}

fn is_provided(name: &str) -> bool {
    PROVIDED.iter().any(|(package, series, interfaces)| {
        interfaces
            .split(' ')
            .any(|interface| is_version_of(name, &format!("{package}{interface}"), series))
    })
}

/// Whether `name` is that interface, in any release of a series such as `0.2`.
fn is_version_of(name: &str, interface: &str, series: &str) -> bool {
    let patch =
        || name.strip_prefix(interface)?.strip_prefix('@')?.strip_prefix(series)?.strip_prefix('.');
    patch().is_some_and(|patch| patch.parse::<u32>().is_ok())
}

/// The objection to a name that belongs to a package of the host's, but to another series.
pub fn other_version(name: &str) -> Option<String> {
    let (package, series, _) = PROVIDED.iter().find(|(package, ..)| name.starts_with(package))?;
    let interface = name.split('@').next().unwrap_or(name);
    let contract = if *package == CONTRACT { "plugin.wit" } else { "WASI" };
    let objection = format!(
        "is built for another version of {contract}: it has `{name}`, and stepwell has {series}.x; build it against that"
    );
    (!is_version_of(name, interface, series)).then_some(objection)
}

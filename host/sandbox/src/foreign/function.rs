//! An exported function: the input has its parameters by name, and `err` is a failure.

use stepwell_rules::base::json::Shape;
use stepwell_rules::base::{Json, text};
use stepwell_rules::plan::{Export, Schema};
use stepwell_rules::run::{Ending, Reason, Trouble};
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Instance, Val};
use wasmtime::{Result, Store, format_err};

use super::lower::Lowering;
use super::{lift, schema};
use crate::contract::document;
use crate::guest::Guest;

/// A small component can export one large interface under any number of names.
pub const MOST_FUNCTIONS: usize = 4096;
const NAME_BYTES: usize = 200;

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// Without its package and version.
    interface: Option<String>,
    index: ComponentExportIndex,
    signature: ComponentFunc,
}

impl Function {
    /// All but the functions of resources and of WASI's own worlds, up to one too many.
    pub fn find_all(component: &Component) -> Vec<Self> {
        let (engine, shape, mut found) =
            (component.engine(), component.component_type(), Vec::new());
        let function = |interface: Option<&str>, name: &str, item| {
            let ComponentItem::ComponentFunc(signature) = item else { return None };
            // componentize-py exports `init` for its own use.
            if name.starts_with('[')
                || name.len() > NAME_BYTES
                || (interface, name) == (Some("exports"), "init")
            {
                return None;
            }
            let within =
                interface.and_then(|interface| component.get_export_index(None, interface));
            let index = component.get_export_index(within.as_ref(), name)?;
            let short = |full: &str| full.split('@').next()?.rsplit('/').next().map(str::to_owned);
            Some(Self {
                name: name.to_owned(),
                interface: interface.and_then(short),
                index,
                signature,
            })
        };
        let is_offered = |name: &str| !name.starts_with("wasi:") && name.len() <= NAME_BYTES;
        for (name, export) in shape.exports(engine).filter(|(name, _)| is_offered(name)) {
            match export.ty {
                _ if found.len() > MOST_FUNCTIONS => break,
                ComponentItem::ComponentInstance(interface) => {
                    let inside = interface
                        .exports(engine)
                        .filter_map(|(inner, export)| function(Some(name), inner, export.ty));
                    found.extend(inside.take(MOST_FUNCTIONS + 1));
                }
                item => found.extend(function(None, name, item)),
            }
        }
        found
    }

    pub fn full_name(&self) -> String {
        self.interface
            .as_ref()
            .map_or_else(|| self.name.clone(), |interface| format!("{interface}.{}", self.name))
    }

    pub fn export(&self, schemas: &mut schema::Writer) -> Export {
        let names: Vec<_> =
            self.signature.params().map(|(name, _)| text::clip(name, 40)).take(40).collect();
        let summary =
            text::clip(&format!("The function {}({}).", self.full_name(), names.join(", ")), 200)
                .into_owned();
        let export = Export { summary, interface: self.interface.clone(), ..Export::default() };
        match schemas.function(&self.signature) {
            Ok((input, output)) => Export {
                input: Schema::new(Some(&input)),
                output: Schema::new(Some(&output)),
                ..export
            },
            Err(obstacle) => Export { obstacle: Some(obstacle.to_owned()), ..export },
        }
    }

    pub async fn call(
        &self,
        store: &mut Store<Guest>,
        instance: &Instance,
        input: &Json,
    ) -> Result<Ending> {
        let caps = store.data().caps;
        let arguments = match Lowering::new(caps.host_call_bytes)
            .fields(self.signature.params(), input.part())
        {
            Ok(fields) => fields.into_iter().map(|(_, value)| value).collect::<Vec<_>>(),
            Err(trouble) => return Ok(Ending::Stopped(trouble)),
        };
        let function = instance
            .get_func(&mut *store, self.index)
            .ok_or_else(|| format_err!("the function is gone"))?;
        let mut results = vec![Val::Bool(false); self.signature.results().len()];
        function.call_async(store, &arguments, &mut results).await?;

        let json = |value: Option<&Val>| {
            document("output", &lift::to_json(value, caps.output)?, caps.output, &caps)
        };
        let ending = match results.first() {
            Some(Val::Result(Ok(value))) => json(value.as_deref()).map(Ending::Done),
            Some(Val::Result(Err(error))) => {
                json(error.as_deref()).map(|error| Ending::Stopped(failure(error)))
            }
            value => json(value).map(Ending::Done),
        };
        Ok(ending.unwrap_or_else(Ending::Stopped))
    }
}

fn failure(error: Json) -> Trouble {
    let message = match error.part().shape() {
        Shape::String(text) => text,
        _ if error.as_str() == "null" => "the function returned an error".to_owned(),
        _ => format!("the function returned the error {error}"),
    };
    Trouble { data: Some(error), ..Trouble::new(Reason::Error, message) }
}

//! An exported function: the input has its parameters by name, and `err` is a failure.

use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Instance, Val};
use wasmtime::{Result, Store, format_err};

use super::lower::Lowering;
use super::{lift, schema};
use crate::base::json::Shape;
use crate::base::{Json, text};
use crate::plan::{Export, Schema};
use crate::run::{Ending, Reason, Trouble};
use crate::sandbox::contract::document;
use crate::sandbox::guest::Guest;

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// Without its package and version.
    interface: Option<String>,
    index: ComponentExportIndex,
    signature: ComponentFunc,
}

impl Function {
    /// All but the functions of resources, and those of WASI's own worlds.
    pub fn find_all(component: &Component) -> Vec<Self> {
        let (engine, shape, mut found) =
            (component.engine(), component.component_type(), Vec::new());
        let mut add = |interface: Option<&str>, name: &str, item| {
            let within =
                interface.and_then(|interface| component.get_export_index(None, interface));
            let short = |full: &str| full.split('@').next()?.rsplit('/').next().map(str::to_owned);
            if let ComponentItem::ComponentFunc(signature) = item
                && let Some(index) = component
                    .get_export_index(within.as_ref(), name)
                    .filter(|_| !name.starts_with('['))
            {
                found.push(Self {
                    name: name.to_owned(),
                    interface: interface.and_then(short),
                    index,
                    signature,
                });
            }
        };
        for (name, export) in shape.exports(engine).filter(|(name, _)| !name.starts_with("wasi:")) {
            match export.ty {
                ComponentItem::ComponentInstance(interface) => {
                    interface
                        .exports(engine)
                        .for_each(|(function, export)| add(Some(name), function, export.ty));
                }
                item => add(None, name, item),
            }
        }
        found
    }

    pub fn full_name(&self) -> String {
        self.interface
            .as_ref()
            .map_or_else(|| self.name.clone(), |interface| format!("{interface}.{}", self.name))
    }

    pub fn export(&self) -> Export {
        let names: Vec<_> = self.signature.params().map(|(name, _)| name).collect();
        let summary =
            text::clip(&format!("The function {}({}).", self.full_name(), names.join(", ")), 200)
                .into_owned();
        let export = Export { summary, interface: self.interface.clone(), ..Export::default() };
        match schema::of_function(&self.signature) {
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

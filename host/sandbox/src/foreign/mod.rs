//! Components that know nothing of Stepwell. Each exported function is a step of one round, and so
//! is a `wasi:cli/run` program.

mod function;
mod lift;
mod lower;
mod program;
mod schema;

use std::collections::{BTreeMap, HashMap};

use stepwell_rules::base::Json;
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::plan::Export;
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Result, Store, format_err};

use self::function::{Function, MOST_FUNCTIONS};
use self::program::Program;
pub use self::program::Returned;
use super::guest::Guest;

pub struct Foreign {
    /// Under each name that the catalogue finds it by.
    functions: HashMap<String, Function>,
    program: Option<Program>,
}

impl Foreign {
    /// Finds the steps. The error follows the file's name in a sentence.
    pub fn survey(
        pre: &InstancePre<Guest>,
        caps: &HostCaps,
    ) -> Result<(Self, BTreeMap<String, Export>), String> {
        let program = Program::find(pre);
        let found = Function::find_all(pre.component());
        if found.len() > MOST_FUNCTIONS {
            return Err(format!("is refused: it exports more than {MOST_FUNCTIONS} functions"));
        }
        let mut uses = HashMap::<&str, usize>::from([(Program::STEP, program.iter().count())]);
        found.iter().for_each(|function| *uses.entry(&function.name).or_default() += 1);

        let (mut functions, mut exports, mut schemas) =
            (HashMap::new(), BTreeMap::new(), schema::Writer::new(caps));
        for function in &found {
            let full = function.full_name();
            let name = if uses[function.name.as_str()] == 1 { &function.name } else { &full };
            exports.insert(name.clone(), function.export(&mut schemas));
            functions.extend([(name.clone(), function.clone()), (full, function.clone())]);
        }
        exports.extend(program.as_ref().map(|_| (Program::STEP.to_owned(), Program::export())));
        match exports.is_empty() {
            true => Err(
                "exports no steps, no function and no `wasi:cli/run`, so there is nothing to run"
                    .to_owned(),
            ),
            false => Ok((Self { functions, program }, exports)),
        }
    }

    fn program_for(&self, step: &str) -> Option<&Program> {
        self.program.as_ref().filter(|_| step == Program::STEP)
    }

    /// Does what must precede instantiation.
    pub fn prepare(&self, guest: &mut Guest, step: &str, input: &Json) {
        self.program_for(step).inspect(|_| Program::connect(guest, input));
    }

    pub async fn call(
        &self,
        store: &mut Store<Guest>,
        instance: &Instance,
        step: &str,
        input: &Json,
    ) -> Result<Returned> {
        if let Some(program) = self.program_for(step) {
            return program.run(store, instance).await;
        }
        let function =
            self.functions.get(step).ok_or_else(|| format_err!("there is no function `{step}`"))?;
        function.call(store, instance, input).await.map(Returned::Ending)
    }
}

//! One suite, for each kind of store.

#![allow(clippy::duplicate_mod)]

#[allow(dead_code)]
#[path = "../../../../../tests/support/postgres.rs"]
pub mod server;

#[path = "."]
mod on_sqlite {
    use std::path::Path;

    use crate::store::Location;

    const IS_FOLDER: bool = true;

    fn location(folder: &Path) -> Location {
        Location::Folder(folder.into())
    }

    mod suite;
}

#[path = "."]
mod on_postgres {
    use std::path::Path;

    use super::server::Cluster;
    use crate::store::Location;

    const IS_FOLDER: bool = false;

    fn location(_: &Path) -> Location {
        Location::parse(Cluster::shared().database().as_ref(), &|_| None).unwrap()
    }

    mod suite;
}

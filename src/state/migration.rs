//! Versions of an SQLite file. Its `user_version` counts the migrations that it has had.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Transaction, TransactionBehavior};

use crate::files;

/// One step in a file's list. A step that has been released never changes: add another after it.
pub enum Migration {
    Sql(&'static str),
    /// Takes in a file or folder that an earlier release kept, if it is there. `from` is relative to the SQLite
    /// file's folder, and `import` gets the whole path.
    Import {
        from: &'static str,
        import: fn(&Connection, &Path) -> Result<()>,
    },
}

/// Refuses a file that a newer release has written.
pub(super) fn version(connection: &Connection, migrations: &[Migration]) -> Result<usize> {
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let known = migrations.len();
    ensure!(found as usize <= known, "it has format {found}, and this momentd reads format {known}");
    Ok(found as usize)
}

/// Runs the migrations that the file at `path` has not had, and leaves the commit to the caller.
pub(super) fn apply(transaction: &Transaction, migrations: &[Migration], path: &Path) -> Result<()> {
    for (index, migration) in migrations.iter().enumerate().skip(version(transaction, migrations)?) {
        match migration {
            Migration::Sql(statements) => transaction.execute_batch(statements)?,
            Migration::Import { from, import } => {
                let old = path.with_file_name(from);
                if files::exists(&old)? {
                    import(transaction, &old).with_context(|| format!("cannot read {}", old.display()))?;
                }
            }
        }
        transaction.pragma_update(None, "user_version", index as u32 + 1)?;
    }
    Ok(())
}

/// Commits all of the migrations that are due, or none.
pub(super) fn migrate(connection: &mut Connection, migrations: &[Migration], path: &Path) -> Result<()> {
    if version(connection, migrations)? < migrations.len() {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        apply(&transaction, migrations, path)?;
        transaction.commit()?;
    }
    Ok(())
}

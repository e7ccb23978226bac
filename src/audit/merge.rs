//! Joins two audit logs, so that restoring a backup loses no entry.

use std::collections::HashMap;

use anyhow::Result;

use super::Audit;

/// When, who and what, and then its `seq`, its kind and its JSON.
type Row = (i64, String, String, i64, String, String);

impl Audit {
    fn rows(&self) -> Result<Vec<Row>> {
        let query = "SELECT at_ns, who, action, seq, kind, json FROM entries ORDER BY seq";
        self.file.read(|tables| {
            Ok(tables.prepare(query)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }

    /// Adds the entries of a `later` log after its own. One that both have takes its outcome from there.
    pub fn take_in(&self, later: &Self) -> Result<()> {
        let own = self.rows()?.into_iter().map(|(at, who, action, seq, ..)| ((at, who, action), seq));
        let (mut own, rows) = (HashMap::<_, _>::from_iter(own), later.rows()?);
        self.file.write(true, |tables| {
            let mut insert = tables.prepare("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)")?;
            for (at, who, action, _, kind, json) in rows {
                insert.execute((
                    own.remove(&(at, who.clone(), action.clone())),
                    kind,
                    at,
                    who,
                    action,
                    json,
                ))?;
            }
            Ok(())
        })
    }
}

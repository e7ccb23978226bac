//! The `audit` operation.

use anyhow::Result;
use rusqlite::Connection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Audit, Entry};
use crate::api::{Call, Code, Lane, Operation, Problem, When, limit, time};
use crate::sync::lock;

const MOST_LISTED: usize = 1000;
const QUERY: &str = "SELECT seq, json FROM entries
    WHERE seq < ifnull(?1, 1 << 62) AND at_ns >= ifnull(?2, at_ns) AND at_ns <= ifnull(?3, at_ns)
        AND who = ifnull(?4, who) COLLATE NOCASE AND (?5 IS NULL OR instr(lower(action || '/'), lower(?5 || '/')) = 1)
    ORDER BY seq DESC LIMIT ?6";

/// List who changed, erased or exported what, and who was refused.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAudit {
    /// Only this caller's entries.
    pub who: Option<String>,
    /// Only this action, or those under it: `hold` gives `hold/theft/set`.
    pub action: Option<String>,
    #[schemars(with = "Option<When>")]
    pub since: Option<String>,
    #[schemars(with = "Option<When>")]
    pub until: Option<String>,
    /// Only earlier entries. Give the last `seq` of a truncated list to go on from there.
    pub before_seq: Option<i64>,
    /// The default is 100.
    #[schemars(range(min = 1, max = MOST_LISTED))]
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditList {
    /// The newest first.
    pub entries: Vec<Entry>,
    /// There are earlier ones.
    pub truncated: bool,
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

impl Operation for ListAudit {
    type Owner = Audit;
    type Reply = AuditList;
    const TOPIC: &str = "audit";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;

    fn serve(&self, audit: &Audit, call: &Call) -> Result<AuditList, Problem> {
        let most = limit(self.limit, MOST_LISTED)?;
        let since = time("since", &self.since, call.received)?.map(|time| time.nanos());
        let until = time("until", &self.until, call.received)?.map(|time| time.nanos());
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err(Problem::new(Code::InvalidTime, "since must be before until"));
        }
        let values = (self.before_seq, since, until, given(&self.who), given(&self.action), most as u32 + 1);
        let read = |tables: &Connection| -> Result<Vec<Entry>> {
            let mut query = tables.prepare(QUERY)?;
            let rows = query.query_map(values, |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
            rows.map(|row| {
                let (seq, json) = row?;
                Ok(Entry { seq, ..serde_json::from_str(&json)? })
            })
            .collect()
        };
        audit.catch_up();
        let _writing = lock(&audit.writing);
        let mut entries = audit.file.read(read)?;
        let truncated = entries.len() > most;
        entries.truncate(most);
        Ok(AuditList { entries, truncated })
    }
}

//! The audit log: who changed, erased or exported what, and who was refused.
//!
//! An entry is written before its work starts and completed afterwards, so a crash cannot hide what was begun. The
//! daemon and commands write to the same file. Nothing here is derived from footage, so erasing leaves it alone.

mod details;
mod list;
mod merge;
#[cfg(test)]
mod tests;

use std::sync::Mutex;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use details::telling;
pub use list::ListAudit;

use crate::api::{Caller, Code, Problem, Role, Stamp};
use crate::archive::Reserve;
use crate::config::Config;
use crate::files;
use crate::state::{Database, Migration};
use crate::sync::lock;
use crate::time::{Clock, SystemClock, Time, Wall};
use crate::words::words;

pub const FILE: &str = "audit.sqlite";
/// Of each kind, while they wait in memory.
const MOST_WAITING: usize = 500;
const MIGRATIONS: &[Migration] = &[Migration::Sql(
    "CREATE TABLE entries (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, at_ns INTEGER NOT NULL, who TEXT NOT NULL,
        action TEXT NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX entries_by_kind ON entries (kind)",
)];

/// Each kind has room of its own, so that no flood of lesser entries pushes out an erasure or an export.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// Footage is destroyed, or leaves the device. That cannot be undone, so it is refused if it cannot be logged.
    Footage,
    /// It goes ahead even if its entry has to wait, as a hold or a pause must not fail for the log's sake.
    Change,
    Refusal,
}

impl Kind {
    fn most(self) -> u32 {
        match self {
            Self::Footage => 10_000,
            Self::Change => 20_000,
            Self::Refusal => 2000,
        }
    }
}

words! {
    /// `refused` is for the caller's role. `unfinished` is still running, or was cut short by a stop or a crash.
    #[schemars(rename = "AuditOutcome")]
    Outcome { Done = "done", Failed = "failed", Refused = "refused", Unfinished = "unfinished" }
}

/// Something that was done to the device, or tried.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "AuditEntry")]
pub struct Entry {
    /// It rises with each entry, whatever the clock does.
    pub seq: i64,
    pub at: Stamp,
    /// Whether a time service had set the clock by then.
    pub clock_synced: bool,
    /// A named user, or else words such as `account root`, `http.token_file` or `an MQTT client`.
    pub who: String,
    pub role: Role,
    /// `http`, `mqtt`, `command` or `signal`.
    pub via: String,
    /// A request's topic, such as `erase` or `hold/theft/set`, or else what a command, an order or a reload did.
    pub action: String,
    /// The telling fields of the request and its reply. An address has only its host and port.
    #[schemars(with = "std::collections::BTreeMap<String, Value>")]
    pub details: Map<String, Value>,
    pub outcome: Outcome,
    /// Why it failed, or was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

/// An entry on its way to the file. Its `seq` is 0 until it has been there.
#[derive(Clone)]
pub struct Draft(Kind, Entry);

impl Draft {
    fn new(caller: &Caller, kind: Kind, action: &str, details: Value) -> Self {
        let entry = Entry {
            seq: 0,
            at: SystemClock.wall().into(),
            clock_synced: SystemClock.synced(),
            who: caller.name.clone(),
            role: caller.role,
            via: caller.via.into(),
            action: details::plain(&crate::name::excerpt(action)),
            details: details::cleaned(details),
            outcome: Outcome::Unfinished,
            error: None,
        };
        Self(kind, entry)
    }

    /// Adds what is known only now.
    pub fn add(&mut self, details: Value) {
        let mut all = details::cleaned(details);
        all.append(&mut self.1.details);
        self.1.details = details::within_limit(all);
    }

    fn end(&mut self, outcome: Outcome, error: Option<&Problem>) {
        self.1.outcome = outcome;
        self.1.error = error.map(|error| Problem::new(error.code, details::plain(&error.message)));
        let Entry { who, via, action, .. } = &self.1;
        // A second record, in a file that the daemon's user cannot change. Users' words stay out of it.
        tracing::info!("audit: {action:?} by {who} ({via}): {outcome}");
    }
}

pub struct Audit {
    file: Database,
    reserve: Reserve,
    /// Held while writing, so that whoever lists the entries waits for those that are on their way.
    writing: Mutex<()>,
    waiting: Mutex<Vec<Draft>>,
    failure: Mutex<Option<String>>,
}

impl Audit {
    fn new(config: &Config) -> Self {
        Self {
            file: Database::new(config.data_dir.join(FILE), MIGRATIONS),
            reserve: Reserve::new(&config.data_dir, config.retention(None).max_bytes),
            writing: Mutex::default(),
            waiting: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    /// It makes the file now, while there is room. A failure shows as the fault.
    pub fn for_daemon(config: &Config) -> Self {
        let audit = Self::new(config);
        drop(audit.store(None));
        audit
    }

    pub fn for_command(config: &Config) -> Result<Self> {
        // The daemon could not write to a file that another user has made.
        if !files::exists(&config.data_dir.join(FILE))? {
            files::own_dir(&config.data_dir)?;
        }
        Ok(Self::new(config))
    }

    /// Gives the last one's `seq`.
    fn write(&self, drafts: &[Draft]) -> Result<i64> {
        self.file.write(true, |tables| {
            for Draft(kind, entry) in drafts {
                let (seq, kind) = (Some(entry.seq).filter(|seq| *seq > 0), <&str>::from(kind));
                let (at, json) =
                    (Time::<Wall>::from_timestamp(entry.at.0).nanos(), serde_json::to_string(entry)?);
                let row = (seq, kind, at, &entry.who, &entry.action, json);
                tables.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", row)?;
            }
            for kind in [Kind::Footage, Kind::Change, Kind::Refusal] {
                if drafts.iter().any(|draft| draft.0 == kind && draft.1.seq == 0) {
                    let trim = "DELETE FROM entries WHERE kind = ?1 AND seq <=
                        (SELECT seq FROM entries WHERE kind = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)";
                    tables.execute(trim, (<&str>::from(kind), kind.most()))?;
                }
            }
            Ok(tables.last_insert_rowid())
        })
    }

    /// Writes those that wait, which go on waiting if that fails, and then `draft`. Gives its `seq`.
    fn store(&self, draft: Option<&Draft>) -> Result<i64> {
        let _writing = lock(&self.writing);
        let mut drafts = std::mem::take(&mut *lock(&self.waiting));
        let waited = drafts.len();
        drafts.extend(draft.cloned());
        let write = || self.write(&drafts);
        // On a full disk, the write-ahead log can be used again once it has been folded into the file.
        let fold = || self.file.read(|tables| Ok(tables.execute_batch("PRAGMA wal_checkpoint(PASSIVE)")?));
        let outcome =
            write().or_else(|_| fold().and_then(|()| write())).or_else(|_| self.reserve.lend(write));
        let failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
        if let Some(why) = &failure {
            // The next try opens it afresh, in case a damaged file has been moved away.
            self.file.close();
            lock(&self.waiting).splice(..0, drafts.drain(..waited));
            if self.fault().is_none() {
                tracing::error!("the audit log cannot be written: {why}");
            }
        }
        *lock(&self.failure) = failure;
        outcome
    }

    fn defer(&self, draft: Draft) {
        let mut waiting = lock(&self.waiting);
        let alike = Vec::from_iter((0..waiting.len()).filter(|index| waiting[*index].0 == draft.0));
        if alike.len() >= MOST_WAITING {
            waiting.remove(alike[0]);
        }
        waiting.push(draft);
    }

    /// Call it before the work, and [`Self::finish`] after. `details` is an object.
    pub fn begin(&self, caller: &Caller, kind: Kind, action: &str, details: Value) -> Result<Draft, Problem> {
        let mut draft = Draft::new(caller, kind, action, details);
        match self.store(Some(&draft)) {
            Ok(seq) => draft.1.seq = seq,
            Err(error) if kind == Kind::Footage => {
                let why = format!("nothing was done, as it could not be written to the audit log: {error:#}");
                let problem = Problem::new(Code::Failed, why);
                draft.end(Outcome::Failed, Some(&problem));
                self.defer(draft);
                return Err(problem);
            }
            Err(_) => {}
        }
        Ok(draft)
    }

    pub fn finish(&self, mut draft: Draft, error: Option<&Problem>) {
        draft.end(if error.is_some() { Outcome::Failed } else { Outcome::Done }, error);
        if self.store(Some(&draft)).is_err() {
            self.defer(draft);
        }
    }

    /// Does `work`, and logs it. `details` is an object.
    pub fn record<T>(
        &self,
        caller: &Caller,
        kind: Kind,
        action: &str,
        details: Value,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let draft = self.begin(caller, kind, action, details)?;
        let outcome = work();
        self.finish(draft, outcome.as_ref().err().map(Problem::of).as_ref());
        outcome
    }

    /// Notes a request that the caller's role does not allow. It never waits for the disk.
    pub fn refused(&self, caller: &Caller, action: &str, details: Value, why: &Problem) {
        let mut draft = Draft::new(caller, Kind::Refusal, action, details);
        draft.end(Outcome::Refused, Some(why));
        self.defer(draft);
    }

    /// Writes the entries that wait in memory.
    pub fn catch_up(&self) {
        let is_behind = !lock(&self.waiting).is_empty();
        if is_behind || self.fault().is_some() {
            drop(self.store(None));
        }
    }

    /// Why the latest entries could not be written.
    pub fn fault(&self) -> Option<String> {
        lock(&self.failure).clone()
    }

    pub fn close(&self) {
        self.catch_up();
        self.file.close();
    }
}

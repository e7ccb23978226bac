//! The latest answers, so that a verdict can name one. They are also the log of what was asked.

use std::collections::BTreeMap;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Feedback;
use super::store::Store;
use crate::api::{Call, Lane, Operation, Problem, Stamp, limit};
use crate::archive::{Answers, Touched};
use crate::evidence::{Given, Recall};
use crate::name::Name;
use crate::search::{Answer, AnswerLog, AnswerStatus, Moment};
use crate::state::{json, texts};
use crate::time::{Mapping, Time, Wall};

pub const MOST_ANSWERS: u32 = 2000;

/// List the questions that were asked.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuestions {
    /// The default is 100.
    #[schemars(range(min = 1, max = MOST_ANSWERS))]
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QuestionList {
    /// The newest first.
    pub questions: Vec<Question>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Question {
    pub answer_id: Name,
    pub asked_at: Stamp,
    pub text: String,
    /// `mqtt` or `http`.
    pub via: String,
    pub status: AnswerStatus,
    /// How many moments the answer had.
    pub moments: usize,
}

impl Operation for ListQuestions {
    type Owner = Feedback;
    type Reply = QuestionList;
    const TOPIC: &str = "questions";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;

    fn serve(&self, feedback: &Feedback, _: &Call) -> Result<QuestionList, Problem> {
        let most = limit(self.limit, MOST_ANSWERS as usize)?;
        Ok(QuestionList { questions: feedback.store.questions(most as u32)? })
    }
}

impl Store {
    pub(super) fn add_answer(&self, asked: Time<Wall>, question: &Question, given: &Given) -> Result<()> {
        self.file.write(false, |tables| {
            let id = question.answer_id.as_str();
            let row = (id, asked.nanos(), serde_json::to_string(question)?, serde_json::to_string(given)?);
            tables.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", row)?;
            tables.execute("DELETE FROM answers WHERE rowid <= last_insert_rowid() - ?", [MOST_ANSWERS])?;
            Ok(())
        })
    }

    pub(super) fn questions(&self, limit: u32) -> Result<Vec<Question>> {
        let query = "SELECT question FROM answers ORDER BY rowid DESC LIMIT ?";
        let rows = self.file.read(|tables| texts(tables, query, [limit]))?;
        Ok(rows.iter().map(|row| serde_json::from_str(row)).collect::<Result<_, _>>()?)
    }
}

impl AnswerLog for Store {
    fn remember(&self, answer: &Answer, via: &str, mapping: &Mapping) -> Result<()> {
        let last = BTreeMap::from_iter(
            answer.coverage.iter().map(|stretch| ((&stretch.camera, &stretch.zone), stretch)),
        );
        let given = Given {
            text: answer.searched.as_ref().map_or(&answer.text, |searched| &searched.text).clone(),
            moments: answer.moments.iter().map(|moment| moment.stretch.clone()).collect(),
            marks: answer.moments.iter().map(Moment::mark).collect(),
            searched: last.into_values().cloned().collect(),
            at: mapping.current(),
            wall_ns: mapping.now(),
        };
        let question = Question {
            answer_id: answer.answer_id.clone(),
            asked_at: mapping.now().into(),
            text: answer.text.clone(),
            via: via.into(),
            status: answer.status,
            moments: answer.moments.len(),
        };
        self.add_answer(mapping.now(), &question, &given)
    }
}

impl Recall for Store {
    fn recall(&self, id: &str) -> Result<Option<Given>> {
        self.file.read(|tables| json(tables, "SELECT json FROM answers WHERE id = ?", [id]))
    }
}

impl Answers for Store {
    fn erase_moments(&self, mapping: &Mapping, touched: Touched) -> Result<()> {
        self.file.write(true, |tables| {
            for id in texts(tables, "SELECT id FROM answers", [])? {
                let Some(mut given) = json::<Given>(tables, "SELECT json FROM answers WHERE id = ?", [&id])?
                else {
                    continue;
                };
                let moved = mapping.wall(given.at) - given.wall_ns;
                if given.erase(|moment| touched(moment, moved)) {
                    tables.execute(
                        "UPDATE answers SET json = ? WHERE id = ?",
                        (serde_json::to_string(&given)?, id),
                    )?;
                }
            }
            Ok(())
        })?;
        self.file.scrub()
    }

    fn forget_answers(&self, before: Time<Wall>) -> Result<()> {
        let delete = "DELETE FROM answers WHERE asked_ns < ?";
        let count = self.file.read(|tables| Ok(tables.execute(delete, [before.nanos()])?))?;
        if count > 0 { self.file.scrub() } else { Ok(()) }
    }
}
